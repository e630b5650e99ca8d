"""The routes and pages about trials, without a browser."""

import csv
import json
import os
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

import memtrial
from memtrial.reviewers import Reviewers
from support import ablations
from support.approvals import Desk
from support.group_trials import LABEL, MEMBERS
from support.lost_commits import lose_the_answer_to_a_commit
from support.suites import Project
from support.transcript_trials import coding_trial
from web.served import serving
from web.trial_stores import ODD_NAME, every_kind, shipped, words_of

# What the app can do itself.
COMMANDS = r"memtrial (accept|promote|reject|rollback|report|trials|memory log)|--(reason|override|by|group|untested)\b"


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    """Tests only read it."""
    folder = tmp_path_factory.mktemp("kinds")
    made = every_kind(url := f"sqlite:///{folder / 'store.db'}", folder)
    with serving(url, folder) as made.app:
        yield made


def shown(app, path, status=200, **query):
    response = app.client.get(path, params=query, follow_redirects=True)
    assert response.status_code == status, words_of(response)
    return words_of(response)


def badge(app, path, within=""):
    html = app.client.get(path).text.partition("<main")[2]
    return re.search(r'<span class="badge (\w+)">(.*?)</span>', html[html.index(within) :]).groups()


def test_no_page_names_a_command_for_what_the_app_can_do(kinds):
    trials = (kinds.grouped, kinds.untested, kinds.conversation, kinds.system)
    paths = [f"{page}/{trial.id}" for trial in trials for page in ("trials", "impact")]
    paths += ["", "impact", "rollback", "experiments", "ablations", f"impact/{kinds.grouped.id}/accept"]
    paths += [f"experiments/{kinds.experiment.id}", f"ablations/{kinds.app.get('ablations')[0]['id']}"]
    assert {path: found[0] for path in paths if (found := re.search(COMMANDS, shown(kinds.app, path)))} == {}
    assert "--group" in kinds.grouped.to_html() and "--untested --reason" in kinds.untested.to_html()
    assert "memtrial report" in kinds.experiment.to_html() and "memtrial report" in kinds.ablation.to_html()
    assert shown(kinds.app, "trials/ffffffff", 404).count("The Trials page lists them.") == 1


@pytest.mark.parametrize(
    ("action", "body", "in_app", "flag"),
    [
        ("reject", {"reason": " "}, "Reason field", "--reason"),
        ("promote", {"reason": " ", "override": True}, "Reason field", "--reason"),
        ("promote", {}, '"Ship it anyway"', "--override and a --reason"),
        ("accept", {"reason": " ", "cases": ["C20"]}, "Reason field", "--reason"),
        ("accept", {"reason": "Why"}, "a case, a group or what is untested", "--case ID"),
        ("accept", {"reason": "Why", "cases": ["C99"]}, 'Case: "C99" is not one of', "--case: "),
        ("accept", {"reason": "Why", "cases": ["C22"]}, "did not find C22 harmed", "use --group"),
        ("accept", {"reason": "Why", "groups": ["a=b"]}, "Group: trial", "--group: "),
        ("accept", {"reason": "Why", "untested": True}, "there is none to accept", "--untested"),
    ],
)
def test_a_refusal_names_the_page_s_field_in_the_app_and_the_flag_elsewhere(kinds, action, body, in_app, flag):
    said = kinds.app.client.post(f"api/v1/trials/{kinds.grouped.id}/{action}", json=body).json()["error"]
    assert in_app in said and "--" not in said
    with pytest.raises(memtrial.MemtrialError, match=flag):
        getattr(memtrial.Project(kinds.app.memory), action)(kinds.grouped, **body)


def test_a_pass_that_was_not_fully_tested_is_green_on_no_page(kinds):
    app, trial = kinds.app, kinds.untested
    assert trial.gate == "pass" and app.get("trials", q=trial.id)[0]["untested"] == list(trial.conclusion.untested)
    words = ("undecided", "Passed, not fully tested")
    assert badge(app, f"trials/{trial.id}") == badge(app, f"impact/{trial.id}", 'id="decide"') == words
    assert badge(app, f"?q={trial.id}") == ("undecided", "Passed")
    assert "Passed not fully tested" in shown(app, "impact")
    assert "2 inconclusive" in shown(app, "", q="bad.md") and "2 inconclusive" in shown(app, "experiments")
    assert re.search("Decide.*Inconclusive.*2 cases", shown(app, f"impact/{kinds.experiment.trials[1].id}"))
    assert re.search("Decide.*Fragile", shown(app, f"impact/{kinds.grouped.id}"))
    assert "What was not tested" in shown(app, f"impact/{trial.id}")
    assert f'class="inconclusive" href="/trials/{trial.id}"' in app.client.get("").text


def test_a_pass_that_cannot_ship_or_was_accepted_is_not_green(local, url, tmp_path):
    desk = Desk(tmp_path)
    clean, part = desk.run("old.md", "fine.md", db=url), desk.run("old.md", "fine.md", db=url, cases=["C0"])
    assert badge(local, f"impact/{clean.id}") == badge(local, f"?q={clean.id}") == ("pass", "Passed")
    assert badge(local, f"impact/{part.id}") == ("undecided", "Passed, on a part of the suite")
    local.post(f"trials/{clean.id}/reject", reason="No.")
    assert badge(local, f"trials/{clean.id}") == ("undecided", "Passed, but cannot be promoted")

    failed = desk.fail(lasting=True, db=url)
    local.post(f"trials/{failed.id}/accept", reason="Intended.", cases=["C1"])
    assert "it failed" in local.post(f"trials/{failed.id}/promote", 409)["error"]
    again = desk.run("old.md", "new.md", db=url)
    assert badge(local, f"impact/{again.id}") == ("undecided", "Passed, as accepted")
    assert "Passed as accepted" in shown(local, "impact")
    assert local.post(f"trials/{again.id}/promote")["accepted"] == [["triage", "C1"]]


def test_experiments_ablations_and_runs_are_served(kinds):
    app, experiment = kinds.app, kinds.experiment
    (listed,) = app.get("experiments", q="BAD.md")
    assert (listed["id"], [each["treatment_label"] for each in listed["trials"]]) == (
        experiment.id,
        [ODD_NAME, "bad.md"],
    )
    assert (
        app.get("experiments", q="nothing") == app.get("experiments", offset=1) == app.get("ablations", q="no!") == []
    )
    assert app.get(f"experiments/{experiment.id[:6]}")["differences"] == json.loads(experiment.to_json())["differences"]
    assert f'href="/experiments/{experiment.id}"' in app.client.get(f"impact/{experiment.trials[0].id}").text
    assert app.get(f"ablations/{app.get('ablations', q='100%_')[0]['id']}") == json.loads(kinds.ablation.to_json())
    for route in ("experiments/ffff", "ablations/ffff", f"trials/{kinds.system.id}/runs"):
        app.get(route, 404, agent="nobody", case="A")

    wrong = next(
        run
        for run in app.get(f"trials/{kinds.conversation.id}/runs", agent="bot", case="A")
        if run["arm"] == "treatment"
    )
    assert (wrong["outcome"], [turn["reply"] for turn in wrong["turns"]][1:]) == (
        "wrong",
        ["Heard Will I be refunded?. Guaranteed!", "Heard Thanks."],
    )
    runs = app.get(f"trials/{kinds.system.id}/runs", agent=kinds.system.cases[0].agent, case="A")
    assert {hit["text"] for run in runs for hit in run["retrieved"]} >= {"city: Porto", "city: Lisbon"}
    assert re.search("Where it broke.*What the builds took", shown(app, f"impact/{kinds.system.id}"))


def test_a_run_s_diff_is_served(local, url, tmp_path):
    case = (trial := coding_trial(tmp_path, ("short",), db=url, repetitions=3)).cases[0]
    runs = local.get(f"trials/{trial.id}/runs", agent=case.agent, case=case.case)
    assert any("+    return 2" in run["workspace"]["diff"] for run in runs)


def test_an_ablation_goes_when_its_text_is_erased_and_outlasts_its_trial(app, db_url, tmp_path):
    found = ablations.ablate(ablations.desk(tmp_path, memory="- ALPHA rule.\n- Secret note.\n"), db=db_url)
    (listed,) = app.get("ablations", q="MEMORY.md desk")
    assert (listed["headline"], listed["trial"]) == (found.headline, found.trial.id)
    memtrial.prune(db=db_url, older_than=0)
    assert "Its trial has since been pruned" in shown(app, f"ablations/{listed['id']}")
    assert app.memory.erase(containing="Secret note", dry_run=True).remains_in == ()
    assert app.memory.erase(containing="Secret note").remains_in == ()
    assert app.get("ablations") == []


def test_trials_and_reviews_are_searched_and_paged(app, db_url, tmp_path):
    desk, trials = shipped(db_url, tmp_path)
    desk.write(ODD_NAME, "- Odd.\n")
    odd, waiting = desk.run("old.md", ODD_NAME, db=db_url), desk.run("live", "3.csv", db=db_url)

    def found(route, field, **query):
        return [each[field] for each in app.get(route, **query)]

    assert found("trials", "id", q="DESK .csv", limit=2, offset=1) == [trials[2].id, trials[1].id]
    assert (
        found("trials", "id", q="<i>é")
        == found("trials", "id", q="0%_!")
        == found("trials", "id", q="old.md")
        == [odd.id]
    )
    assert [found("trials", "id", q=word) for word in ("treatment", "command", "0%m", "\0")] == [[]] * 4
    assert (found("trials", "id", gate="fail"), len(app.get("trials", gate="pass"))) == ([], 5)
    assert (found("reviews/waiting", "id"), found("reviews/waiting", "id", offset=1)) == ([waiting.id], [])
    assert (
        found("reviews", "trial", q="ana approved", limit=1, offset=1)
        == found("reviews", "trial", q="14%")
        == [trials[1].id]
    )
    assert "No trial fits that." in shown(app, "", q="nothing", gate="")

    for number in range(20):
        app.post(f"trials/{odd.id}/reject", reason=f"No, take {number}.")
    assert "Now 30%" not in shown(app, "impact") and "Now 30%" in shown(app, "impact", reviews=20)


def test_a_rejection_from_a_stale_page_is_refused(local, url, tmp_path):
    trial = Desk(tmp_path).run("old.md", "fine.md", db=url)
    seen = local.get(f"trials/{trial.id}/impact")["seen"]
    assert local.post(f"trials/{trial.id}/reject", reason="No.", seen=seen)["message"].startswith("Rejected.")
    assert "changed since" in local.post(f"trials/{trial.id}/reject", 409, reason="No.", seen=seen)["error"]
    assert len(local.get("reviews")) == 1


def test_a_rejection_whose_commit_is_not_confirmed_is_not_called_stale(local, url, tmp_path, monkeypatch):
    trial = Desk(tmp_path).run("old.md", "fine.md", db=url)
    seen, database = local.get(f"trials/{trial.id}/impact")["seen"], local.memory.namespace.database
    lose_the_answer_to_a_commit(database, monkeypatch)
    assert local.post(f"trials/{trial.id}/reject", reason="No.", seen=seen)["outcome"] == "rejected"
    assert (database.retries, len(local.get("reviews"))) == (1, 1)


def test_what_covers_every_user_refuses_to_pass_for_one_user_s(local, url, tmp_path):
    desk, trials = shipped(url, tmp_path, (30, 14))
    waiting = desk.run("live", "3.csv", db=url)
    for path in (f"impact/{waiting.id}", f"api/v1/trials/{waiting.id}/impact", "rollback", "api/v1/rollback"):
        assert "cannot be confined" in shown(local, path, 400, user_id="ana")
    for route in ("rollback", f"trials/{waiting.id}/promote"):
        local.post(f"{route}?user_id=ana", 400)
    assert local.memory.versions.refs()["live"] == trials[-1].treatment


def test_a_pass_whose_memory_lost_a_text_is_not_green_in_the_list(local, url, tmp_path):
    trial = Desk(tmp_path).run("old.md", "fine.md", db=url)
    local.memory.erase(containing="Be clear")
    assert badge(local, f"impact/{trial.id}")[0] == badge(local, f"?q={trial.id}")[0] == "undecided"
    assert "Cannot be promoted: a text of its memory was erased" in shown(local, "")


def test_a_third_value_is_named_before_it_is_kept(local, url, tmp_path):
    desk, _ = shipped(url, tmp_path, (30,))
    trial = desk.run("live", "3.csv", db=url)
    stale, newer = local.get(f"trials/{trial.id}/impact")["seen"], local.memory.believe("window", "21 days")
    standing = local.get(f"trials/{trial.id}/impact")
    assert ([each["id"] for each in standing["conflicts"]], standing["obstacles"]) == ([newer.id], [])
    assert re.search("Decide.*1 newer belief would be kept.*21 days.*Approve", shown(local, f"impact/{trial.id}"))
    local.post(f"trials/{trial.id}/promote", 409, seen=stale)
    done = local.post(f"trials/{trial.id}/promote", seen=standing["seen"])
    assert (done["kept"], done["message"].endswith("That kept 1 newer belief.")) == (standing["conflicts"], True)
    assert "1 newer belief would be kept" in shown(local, "rollback")


def test_a_rollback_does_what_was_shown_once_however_many_click(app, db_url, tmp_path):
    assert "nothing to roll back" in app.get("rollback", 400)["error"]
    _, trials = shipped(db_url, tmp_path)
    stale = app.get("rollback")["seen"]
    decision = app.memory.decide("Refuse order 7.", because=app.memory.beliefs())
    assert "changed since" in app.post("rollback", 409, seen=stale)["error"]

    preview = app.get("rollback")
    (change,) = preview["changes"]
    assert (change["before"]["text"][:6], change["after"]["text"][:7]) == ("7 days", "14 days")
    assert (preview["target"], preview["invalidates"]["decisions"][0]["id"]) == (trials[1].treatment, decision.id)
    with ThreadPoolExecutor(4) as pool:
        clicks = list(pool.map(lambda _: app.client.post("api/v1/rollback", json={"seen": preview["seen"]}), range(4)))
    assert sorted(click.status_code for click in clicks) == [200, 409, 409, 409]
    assert (app.memory.versions.refs()["live"], app.memory.get(decision.id).status) == (preview["target"], "invalid")
    assert "is live now" in app.post("rollback", 409, seen=preview["seen"], version=preview["target"])["error"]
    assert "--" not in app.get("rollback", 404, version="ffffffff")["error"]
    assert len(app.get("reviews", q="rolled_back")) == 1


def test_a_rollback_to_a_rejected_version_needs_an_override(local, url, tmp_path):
    _, trials = shipped(url, tmp_path, (30, 14))
    local.post(f"trials/{trials[0].id}/reject", reason="Too long.")
    assert "rejected" in local.get("rollback")["obstacles"][0] and "Override and roll back" in shown(local, "rollback")
    assert '"Roll back anyway"' in local.post("rollback", 409)["error"]
    assert '"Roll back" takes it back' in local.post(f"trials/{trials[1].id}/reject", 409, reason="No.")["error"]
    assert "Reason field" in local.post("rollback", 400, override=True)["error"]
    assert local.post("rollback", override=True, reason="Outage.")["version_id"] == trials[0].treatment
    assert "rejected" in local.get("reviews")[0]["waived"]


def test_all_that_would_fall_can_be_paged_to(local, url, tmp_path):
    desk, _ = shipped(url, tmp_path, (30,))
    trial, beliefs = desk.run("live", "3.csv", db=url), local.memory.beliefs()
    decisions = [local.memory.decide(f"Refuse order {number}.", because=beliefs) for number in range(31)]
    local.memory.plan(decisions[0].id, "refuse")
    local.memory.believe("derived", "So it is derived.", because=beliefs)
    for path, query in ((f"impact/{trial.id}", {}), ("rollback", {"version": local.get("rollback")["target"]})):
        first, second = (shown(local, path, falls=offset, **query) for offset in (0, 30))
        assert len(set(re.findall(r"Refuse order \d+", first + second))) == 31
        assert re.search("It would be blocked.*So it is derived.*31 to 33 of 33", second)


def test_accepting_writes_the_file_once_under_the_reviewer(local, url, tmp_path):
    project = Project(tmp_path, top='untested = "block"')
    project.write("key.csv", "id,decision,reviewed\nC0,link,no\nC1,link,no\nC2,link,no\n")
    trial = project.run(db=url)
    offer, route = local.get(f"trials/{trial.id}/acceptable"), f"trials/{trial.id}/accept"
    assert (trial.gate, [each["kind"] for each in offer["choices"]], offer["problem"]) == (
        "undecided",
        ["untested"],
        "",
    )
    local.client.headers["Authorization"] = f"Bearer {Reviewers(local.memory).add('Ana', 'approve')}"
    body = {"reason": "=Seen by eye.", "untested": True, "actor": "Someone else"}
    assert "Commit accepted.csv" in local.post(route, seen=offer["seen"], **body)["message"]
    assert "changed since" in local.post(route, 409, seen=offer["seen"], **body)["error"]
    assert local.post(route, **body)["changed"] is False
    with (tmp_path / "accepted.csv").open(encoding="utf-8") as file:
        assert [(row["untested"], row["by"]) for row in csv.DictReader(file)] == [("draft_key", "Ana (signed in)")]
    assert "Accepted by Ana (signed in): =Seen by eye." in shown(local, f"impact/{trial.id}/accept")

    before, again = local.get(f"trials/{trial.id}/impact")["seen"], project.run(db=url)
    assert again.gate == "pass" and "Untested, and accepted." in shown(local, f"impact/{again.id}")
    assert badge(local, f"impact/{again.id}") == ("undecided", "Passed, as accepted")
    assert local.get(f"trials/{again.id}/impact")["seen"] != before


def test_a_key_of_several_users_points_to_the_picker(local):
    for user in ("ana", "bo"):
        local.memory.scoped(user_id=user).believe("city", f"{user} lives here.")
    said = local.get("history", 400, key="city")["error"]
    assert "choosing a user" in said and "--" not in said


def test_what_can_be_accepted_is_listed(kinds):
    choices = kinds.app.get(f"trials/{kinds.grouped.id}/acceptable")["choices"]
    named = [(each["kind"], each["name"], each["fragile"]) for each in choices]
    assert {("group", LABEL, False), ("case", "C20", True)} <= set(named)


def test_a_server_that_cannot_write_beside_the_trial_s_suite_says_why(local, url, tmp_path, monkeypatch):
    trial = Desk(tmp_path / "elsewhere").fail(db=url)

    def refusal():
        said = local.post(f"trials/{trial.id}/accept", 409, reason="Intended.", cases=["C1"])["error"]
        page = shown(local, f"impact/{trial.id}/accept")
        assert said.removesuffix(" Nothing was accepted.") in page and "Accept, and write" not in page
        return said

    assert "This server has no suite at" in refusal()
    here = Project(tmp_path)
    here.edit("memtrial.toml", '"desk"', '"another"')
    assert 'of the suite "desk", but this server has "another"' in refusal()
    here.edit("memtrial.toml", '"another"', '"desk"')
    with monkeypatch.context() as patch:
        patch.setattr(os, "access", lambda path, mode: path != tmp_path)  # no mode stops root
        assert "This server may not write" in refusal()
    here.write("accepted.csv", "name,age\nAna,3\n")
    assert 'has no column "edit". Accepting writes' in refusal()
    assert [path.read_text() for path in tmp_path.rglob("accepted.csv")] == ["name,age\nAna,3\n"]


def test_the_advice_on_a_hindered_trial_can_be_followed(local, url, tmp_path):
    desk = Desk(tmp_path)
    failed, fine, brief = desk.fail(db=url), *(desk.run("old.md", name, db=url) for name in ("fine.md", "brief.md"))
    page = f"impact/{failed.id}"
    assert "accept that, and run it again." in shown(local, page)
    assert "counts the whole memory" in shown(local, page)
    assert "not enough" not in shown(local, f"{page}/accept")
    local.post(f"trials/{failed.id}/accept", reason="Intended.", cases=["C1"])
    assert "already in accepted.csv. Commit that, and run it again." in shown(local, page)
    local.post(f"trials/{fine.id}/promote")
    assert "counts the whole memory" not in shown(local, page)
    for path in (page, f"{page}/accept", f"impact/{brief.id}"):
        assert "it again with live as the control." in shown(local, path)
    local.post(f"trials/{failed.id}/reject", reason="No.")
    for path in (page, f"{page}/accept"):
        assert "A rejection never lapses" in shown(local, path) and "run it again" not in shown(local, path)


def test_an_edit_that_is_live_by_override_is_not_green(local, url, tmp_path):
    failed = Desk(tmp_path).fail(db=url)
    local.post(f"trials/{failed.id}/promote", override=True, reason="Urgent.")
    assert 'harmed">This is live, though it did not pass' in local.client.get(f"impact/{failed.id}").text


def test_the_runs_shown_first_show_a_loss_that_most_runs_escaped(kinds):
    for case in MEMBERS:
        traces = shown(kinds.app, f"impact/{kinds.grouped.id}", agent="triage", case=case).partition("side by side")[2]
        assert re.findall(r"(Control|Treatment) (right|wrong)", traces) == [
            ("Control", "right"),
            ("Treatment", "wrong"),
        ]
