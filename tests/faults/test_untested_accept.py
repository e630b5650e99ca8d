"""`memtrial accept` lets through what a person names, for one edit, and nothing else."""

import csv
import json
from xml.etree import ElementTree

import pytest

import memtrial
from memtrial.reports.junit import render_junit
from support.suites import Project

KNOWN = 'version = "1"'
RECALL = '[memory]\ndelivery = "recall"\ntop_k = 1'


def harming(folder, *cases, count=5):
    return Project(folder, f"return WRONG if edited and case in {cases} else RIGHT", cases=count, agent=KNOWN)


def rows(folder):
    with (folder / "accepted.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_the_same_command_passes_with_no_call_until_the_row_is_deleted(tmp_path):
    project = harming(tmp_path, "C1")
    failed = project.run()
    assert project.command("accept", "--case", "C1", "--reason", "New policy", "--by", "ana").returncode == 0
    assert [(row["case"], row["changes"], row["by"]) for row in rows(tmp_path)] == [("C1", "added: EDITED.", "ana")]
    project.take_calls()
    done, report = project.run_json()
    assert (done.returncode, report["trial"], project.take_calls()) == (0, failed.id, [])
    assert [(case["case"], case["verdict"]) for case in report["cases"] if case["accepted"]] == [("C1", "harmed")]
    assert report["headline"] == "Passed, as accepted: this edit harms triage on 1 case."
    assert "Accepted by ana (New policy)" in done.stdout

    stored = memtrial.load(suite=tmp_path)
    assert (stored.conclusion.accepted, json.loads(stored.to_json())) == ((("triage", "C1"),), report)
    assert ElementTree.fromstring(render_junit(stored)).get("failures") == "0"
    (tmp_path / "accepted.csv").unlink()
    assert (project.run().gate, project.take_calls()) == ("fail", [])


def test_a_row_lapses_with_the_edit_and_outlasts_a_rebase(tmp_path):
    project = harming(tmp_path, "C1")
    memtrial.accept(project.run(), cases=["C1"], reason="Meant")
    for name in ("control.md", "treatment.md"):
        project.edit(name, "- A plain", "- Somebody else's line.\n- A plain")
    assert project.run().gate == "pass"
    project.edit("treatment.md", "EDITED.", "EDITED again.")
    trial = project.run()
    assert trial.gate == "fail" and "Lapsed in accepted.csv" in trial.warnings[0]
    memtrial.accept(trial, cases=["C1"], reason="Still meant")
    memtrial.accept(trial, cases=["C1"], reason="Twice")
    assert [row["reason"] for row in rows(tmp_path)] == ["Meant", "Still meant"]


def test_accepting_one_case_does_not_hide_one_that_fail_fast_left_open(tmp_path):
    project = harming(tmp_path, "C0", "C4")
    first = project.run(fail_fast=True, concurrency=1)
    (found,) = [case.case for case in first.cases if case.verdict == "harmed"]
    memtrial.accept(first, cases=[found], reason="Meant")
    assert project.run(fail_fast=True, max_calls=0).gate == "undecided"
    second = project.run(fail_fast=True, concurrency=1)
    assert (second.gate, second.headline) == ("fail", "Do not ship: this edit harms triage on 1 case.")


def test_accepted_cases_leave_the_whole_suite_test(tmp_path):
    cases = [f"C{n}" for n in range(9)]
    project = harming(tmp_path, *cases, count=12)
    assert project.run().alarms == ["triage"]
    memtrial.accept(suite=tmp_path, cases=[",".join(cases)], reason="Meant")
    trial = project.run()
    assert (trial.gate, trial.alarms, trial.calls.made) == ("pass", [], 0)


def test_a_thin_harm_beside_a_clear_one_is_tested_alone_once_that_is_accepted(tmp_path):
    body = """
        earlier = [line for line in LOG.read_text().splitlines() if f'"{case}", "edited": true' in line]
        return WRONG if edited and (case == "C0" or len(earlier) % 5 == 1) else RIGHT
    """
    project = Project(tmp_path, body, cases=12, agent=KNOWN)
    project.write("other.md", "- Another edit.\n")
    project.run(treatment="other.md")  # so that the control's runs are reused
    failed = project.run(concurrency=1)
    assert (failed.gate, failed.alarms) == ("fail", [])
    memtrial.accept(failed, cases=["C0"], reason="Meant")
    trial = project.run(concurrency=1)
    assert (trial.id, trial.gate, trial.calls.made > 0) == (failed.id, "fail", True)
    assert [(group.label, "C0" in group.cases) for group in trial.groups] == [("decision=link", False)]


def test_untested_changes_are_accepted_reason_by_reason(tmp_path):
    project = Project(tmp_path, agent=KNOWN, top='untested = "block"', tables=RECALL)
    project.write("control.md", "- topic0 note\n- topic1 note\n")
    project.write("treatment.md", "- topic0 note, reworded\n- topic1 note\n- unasked\n")
    with pytest.raises(memtrial.InputError, match="only a part"):
        memtrial.accept(project.run(cases=["C0"]), untested=True, reason="Rare")
    memtrial.accept(project.run(), untested=True, reason="Rare")
    trial = project.run()
    assert (trial.gate, trial.calls.made, trial.conclusion.untested) == ("pass", 0, ())
    assert trial.headline == "Passed, as accepted: 1 change reached no case."
    assert [each.accepted for each in trial.untested] == [True]
    project.write("agent.py", "def decide(request): return {'decision': 'link'}")
    assert project.run().headline.startswith("Do not ship yet: triage never read its memory")


def test_a_draft_key_can_be_accepted_under_strict(tmp_path):
    project = harming(tmp_path, "C0", count=1)
    project.write("key.csv", "id,decision,reviewed\nC0,link,no\n")
    memtrial.accept(project.run(strict=True), untested=True, reason="Looked at it")
    assert project.run(strict=True).gate == "pass"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"reason": "x"}, "Say what to accept"),
        ({"reason": " ", "cases": ["C1"]}, "needs a reason"),
        ({"reason": "x", "cases": ["C1"], "actor": " "}, "name is needed"),
        ({"reason": "x", "cases": ["C1", "C0"]}, "did not find C0 harmed.*It harmed C1"),
        ({"reason": "x", "cases": ["C11"]}, "Did you mean"),
        ({"reason": "x", "untested": True}, "no change untested"),
    ],
)
def test_what_the_trial_did_not_show_is_refused_and_nothing_is_written(tmp_path, arguments, message):
    trial = harming(tmp_path, "C1", count=2).run()
    with pytest.raises(memtrial.InputError, match=message):
        memtrial.accept(trial, **arguments)
    assert not (tmp_path / "accepted.csv").exists()


def test_the_file_is_read_as_a_spreadsheet_saves_it_and_its_own_columns_stay(tmp_path):
    project = harming(tmp_path, "C0", "C1", count=3)
    (row,) = memtrial.accept(project.run(), cases=["C0"], reason="Meant")
    saved = f"Accepted harms;;;;\r\nEdit;Agent;Case;Reason;Ticket\r\n{row.edit}; triage ;C0;Voulu, café;T-1\r\n;;;;\r\n"
    (tmp_path / "accepted.csv").write_bytes(saved.encode("utf-16"))
    memtrial.accept(suite=tmp_path, cases=["C1"], reason="=1+1")
    assert [(row["Reason"], row["Ticket"]) for row in rows(tmp_path)] == [("Voulu, café", "T-1"), ("'=1+1", "")]
    assert project.run().gate == "pass"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("edit,agent,case,reason\nedit-1,triage,C0,\n", "row 2, column reason"),
        ("edit,agent,case,reason\nedit-1,triage,,Meant\n", "a case, a group or"),
        ("edit,untested,reason\nedit-1,undeliverd,Meant\n", 'Did you mean "undelivered"'),
        ("name,price\ntea,1\n", 'no column "edit"'),
    ],
)
def test_a_bad_row_is_refused_before_any_call(tmp_path, text, message):
    project = harming(tmp_path, "C0")
    project.write("accepted.csv", text)
    with pytest.raises(memtrial.InputError, match=message):
        project.run()
    assert project.take_calls() == []


def test_a_row_for_no_known_case_accepts_nothing_and_says_so(tmp_path):
    project = harming(tmp_path, "C0", count=1)
    memtrial.accept(project.run(), cases=["C0"], reason="Meant")
    project.edit("accepted.csv", "triage", "Triage")
    trial = project.run()
    assert trial.gate == "fail" and "no such agent or case: the harm to Triage on C0" in trial.warnings[0]
