"""The approver sees all that promoting will do, and is refused if that has changed since."""

import csv
import json
import re

import pytest
from click.testing import CliRunner

import memtrial
from memtrial.cli import cli
from memtrial.cli.summary import print_trial
from memtrial.reports.markdown import render_markdown
from support.approvals import Desk, amend_conclusion
from web.served import serving


@pytest.fixture
def desk(tmp_path, monkeypatch):
    monkeypatch.setenv("MEMTRIAL_DB", f"sqlite:///{tmp_path / 'store.db'}")
    desk = Desk(tmp_path)
    for days in (30, 14, 7):
        desk.write(f"{days}.csv", f"key,text\nwindow,{days} days\n")
    return desk


@pytest.fixture
def app(desk):
    with serving(f"sqlite:///{desk.folder / 'store.db'}", desk.folder) as served:
        yield served


@pytest.fixture
def edit(desk):
    """A passing trial that changes the live belief `window`."""
    memtrial.promote(desk.run("none", "30.csv"))
    return desk.run("live", "14.csv")


def command(*arguments):
    done = CliRunner().invoke(cli, list(map(str, arguments)))
    assert done.exit_code == 0, done.output
    return done.output


def everywhere(app, trial):
    """The headline as the report, the API and Impact give it."""
    pages = (app.client.get(f"{route}/{trial.id}").text for route in ("trials", "impact"))
    headings = [re.search("<h1>(.*?)</h1>", page)[1] for page in pages]
    return [*headings, app.get(f"trials/{trial.id}")["headline"], command("report", trial.id).splitlines()[0]]


def test_a_stale_digest_is_refused_and_nothing_changes(app, edit):
    seen = app.get(f"trials/{edit.id}/impact")["seen"]
    assert seen in app.client.get(f"impact/{edit.id}").text
    decision = app.memory.decide("Refund order 7.", because=app.memory.beliefs())
    action = app.memory.plan(decision.id, "refund")
    for more in ({}, {"override": True, "reason": "Go"}):
        assert "changed since" in app.post(f"trials/{edit.id}/promote", 409, seen=seen, **more)["error"]
    assert [app.memory.get(each.id).status for each in (decision, action)] == ["valid", "pending"]

    seen = app.get(f"trials/{edit.id}/impact")["seen"]
    app.memory.believe("office", "The office is in Porto.")  # nothing to do with the edit
    assert app.post(f"trials/{edit.id}/promote", seen=seen)["version_id"] == edit.treatment


def test_the_digest_is_checked_inside_the_transaction(app, edit, monkeypatch):
    seen, release = app.get(f"trials/{edit.id}/impact")["seen"], memtrial.releases.release

    def late(*arguments, **options):
        app.memory.decide("Refund order 7.", because=app.memory.beliefs())
        return release(*arguments, **options)

    monkeypatch.setattr("memtrial.releases.release", late)
    with pytest.raises(memtrial.ConflictError, match="changed since"):
        memtrial.promote(edit, seen=seen)
    assert app.memory.versions.refs()["live"] == edit.control


def test_the_command_shows_what_it_would_do_and_takes_the_digest(desk, app, edit):
    stale = command("promote", "--dry-run").split()[-1]
    app.memory.decide("Refund order 7.", because=app.memory.beliefs())
    done = desk.command("promote", "--seen", stale)
    assert (done.returncode, "changed since" in done.stderr) == (2, True)
    shown = command("promote", "--dry-run")
    assert re.search(r"30 days +would end", shown) and re.search(r"Refund order 7\. +would be invalid", shown)
    assert "1 decision invalidated" in command("promote", "--seen", shown.split()[-1])


def test_a_trial_whose_control_is_no_longer_live_says_so(desk, app, edit):
    other = desk.run("live", "7.csv")
    assert all(headline.startswith("Ship") for headline in everywhere(app, other))
    memtrial.promote(edit)
    assert all(each.startswith("Passed, but") and "live has moved" in each for each in everywhere(app, other))


def test_a_rejected_trial_says_so(desk, app, edit):
    memtrial.reject(edit, reason="no")
    assert set(everywhere(app, edit)) == {"Passed, but cannot be promoted: it was rejected."}
    command("report", "--markdown", desk.folder / "r.md")
    assert re.match("### ⚠️ Passed, but .* rejected", (desk.folder / "r.md").read_text(encoding="utf-8"))
    assert "pass, but it was rejected" in command("trials")
    assert app.get("trials")[0]["obstacles"] == ["it was rejected"]


def test_a_newer_belief_is_shown_to_the_approver_and_outlasts_the_promotion(app, edit):
    seen = app.get(f"trials/{edit.id}/impact")["seen"]
    app.memory.believe("window", "21 days")
    standing, page = app.get(f"trials/{edit.id}/impact"), app.client.get(f"impact/{edit.id}").text
    assert (standing["obstacles"], [belief["text"] for belief in standing["conflicts"]]) == ([], ["21 days"])
    assert "21 days" in page and "would be kept" in page
    app.post(f"trials/{edit.id}/promote", 409, seen=seen)
    assert [belief["text"] for belief in app.post(f"trials/{edit.id}/promote")["kept"]] == ["21 days"]
    assert app.memory.history("window")[-1].text == "21 days"


def test_erasing_one_user_stops_neither_a_trial_nor_a_promotion_nor_a_rollback(app, desk, edit):
    memory = app.memory
    memory.scoped(user_id="7").believe("city", "Rome")
    for days in ("21 days", "28 days"):
        memory.believe("window", days)
        memory.release(memory.snapshot())
    memory.erase(where={"user_id": "7"})
    memory.believe("window", "35 days")
    trial = desk.run("live", "now")
    assert trial.gate == "pass"
    memtrial.promote(trial)
    for days in ("28 days", "21 days", "30 days"):
        memtrial.rollback()
        assert [entry.text for entry in memory.versions.get("live").entries] == [days]
        assert [belief.text for belief in memory.beliefs()] == [days]


@pytest.mark.parametrize("way", ["command", "api"])
def test_promotion_repeats_what_went_untested_and_what_was_accepted(app, edit, way):
    untested = "No case received 1 change."
    amend_conclusion(edit, untested=[untested], accepted=[("triage", "C2")])
    page = app.client.get(f"impact/{edit.id}").text.partition('id="decide"')[2]
    assert untested in page and re.search("Accepted harm.*triage.*C2", page, re.S)
    if way == "command":
        assert f"Warning: {untested}\nAccepted harm: triage on C2." in command("promote")
    else:
        done = app.post(f"trials/{edit.id}/promote")
        assert (done["untested"], done["accepted"]) == ([untested], [["triage", "C2"]])


def test_a_partial_trial_is_left_out_of_the_trend(desk, app):
    desk.set_agent('return WRONG if case == "C0" else RIGHT')
    desk.run("old.md", "fine.md")
    desk.run("old.md", "fine.md", cases=["C1"])
    page = app.client.get("").text
    assert re.search(r"latest\s+67% → 67%", page) and "Part of the suite" in page


def test_a_blank_name_is_refused(desk, app, edit):
    for verb in ("promote", "reject"):
        assert "needs a name" in app.post(f"trials/{edit.id}/{verb}", 400, actor=" ", reason="Why")["error"]
    for review in (memtrial.promote, memtrial.reject, memtrial.rollback):
        with pytest.raises(memtrial.InputError, match="needs a name"):
            review(actor="  ", reason="Why")
    done = desk.command("reject", "--by", "", "--reason", "Why")
    assert (done.returncode, "needs a name" in done.stderr, len(app.get("reviews"))) == (2, True, 1)


def test_the_list_of_trials_is_written_as_json_and_csv(desk):
    failed, passed = desk.fail(), desk.run("old.md", "fine.md")
    memtrial.reject(passed, reason="no")
    command("trials", "--json", desk.folder / "t.json", "--csv", desk.folder / "t.csv")
    listed = json.loads((desk.folder / "t.json").read_text())
    assert [(each["id"], each["obstacles"]) for each in listed] == [(passed.id, ["it was rejected"]), (failed.id, [])]
    rows = csv.DictReader((desk.folder / "t.csv").read_text().splitlines())
    assert [(row["gate"], row["harmed"], row["obstacles"]) for row in rows] == [
        ("pass", "0", "it was rejected"),
        ("fail", "1", ""),
    ]


def test_a_partial_or_accepted_pass_is_amber_in_the_terminal_and_in_markdown(desk, monkeypatch):
    monkeypatch.setattr("memtrial.cli.summary.say", lambda text="", colour=None, **_: colours.append(colour))
    clean, part = desk.run("old.md", "fine.md"), desk.run("old.md", "fine.md", cases=["C0"])
    memtrial.accept(desk.fail(lasting=True), cases=["C1"], reason="Intended.")
    accepted = desk.run("old.md", "new.md")
    for trial, colour, mark in ((clean, "green", "✅"), (part, "yellow", "⚠️"), (accepted, "yellow", "⚠️")):
        colours = []
        print_trial(trial)
        assert (trial.gate, colours[0]) == ("pass", colour) and f"### {mark} " in render_markdown(trial)
