"""Slips and bad luck that once let a harmful edit ship."""

import subprocess

import pytest

import memtrial
from support.suites import Project

HARM = 'return WRONG if edited and case == "C3" else RIGHT'
DOWN = 'LOG.with_name("down").exists()'


def blocking(folder, body, **more):
    return Project(folder, body, cases=5, top='untested = "block"', **{"agent": 'version = "1"', **more})


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (f"if {DOWN} and len(LOG.read_text().splitlines()) > 52: return RIGHT", "unsteady"),
        (f'if {DOWN} and case == "C3": return {{"error": "payroll is down"}}', "unanswered"),
    ],
)
def test_a_case_where_the_agent_was_not_itself_is_untested_and_runs_again(tmp_path, fault, reason):
    project = blocking(tmp_path, f"{fault}\n{HARM}")
    project.write("down", "")
    trial = project.run(concurrency=1)
    assert (trial.gate, [each.reason for each in trial.untested]) == ("undecided", [reason])
    (tmp_path / "down").unlink()
    project.take_calls()
    assert project.run().gate == "fail"
    assert {call["case"] for call in project.take_calls()} == {"C3"}


def test_a_case_that_never_gets_an_answer_can_be_accepted(tmp_path):
    project = blocking(tmp_path, 'return "I cannot say." if case == "C3" else RIGHT')
    memtrial.accept(project.run(), untested=True, reason="It always refuses that one")
    again = project.run()
    assert (again.gate, again.calls.made) == ("pass", 0)


def with_urgent(project):
    project.edit("memtrial.toml", "[agents", 'urgent = ["yes", "no"]\n[agents')
    project.write("key.csv", "id,decision,urgent\n" + "".join(f"C{n},link,no\n" for n in range(5)))
    return project


@pytest.mark.parametrize("decision", [None, "ERROR: quota exceeded"])
def test_an_outage_shows_although_one_field_keeps_its_default(tmp_path, decision):
    body = f"""
        down = len(LOG.read_text().splitlines()) > 30
        return {{"decision": {decision!r} if down else "new" if edited and case == "C3" else "link", "urgent": "no"}}
    """
    assert with_urgent(Project(tmp_path, body, cases=5)).run(concurrency=1).gate == "undecided"


def test_a_field_that_one_case_never_fills_does_not_hide_harm_to_another(tmp_path):
    body = 'return {"decision": "new" if edited and case == "C3" else "link", "urgent": None if case == "C3" else "no"}'
    assert with_urgent(Project(tmp_path, body, cases=5)).run().gate == "fail"


@pytest.mark.parametrize(("reads", "untested"), [("not vars(decide)", ["unread"]), ('request.case["id"] == "C0"', [])])
def test_an_agent_that_keeps_the_first_memory_is_told_from_one_that_seldom_needs_it(tmp_path, reads, untested):
    project = blocking(tmp_path, "return RIGHT")
    body = f"if {reads}:\n        decide.notes = request.memory\n    return dict(decision='link')"
    project.write("agent.py", f"def decide(request):\n    {body}")
    assert [each.reason for each in project.run().untested] == untested


def test_resuming_an_agent_that_has_no_version_is_warned_of(tmp_path):
    project = Project(tmp_path)
    assert not any("was resumed" in warning for warning in project.run(max_calls=5).warnings)
    assert any("was resumed" in warning for warning in project.run().warnings)


@pytest.mark.parametrize(("old", "new", "inner"), [("notes.md", "rules.md", ""), ("notes", "rules", "/desk.md")])
def test_a_memory_that_was_renamed_is_compared_with_its_old_self(tmp_path, monkeypatch, old, new, inner):
    project = Project(tmp_path, 'return RIGHT if request.memory and not (edited and case == "C3") else WRONG', cases=5)
    monkeypatch.chdir(tmp_path)
    notes = "".join(f"- Note number {n}.\n" for n in range(9))
    project.write(old + inner, notes)
    for command in ("init", "add .", "-c user.name=ci -c user.email=ci@example.com commit -m Start", f"mv {old} {new}"):
        subprocess.run(["git", *command.split()], check=True, capture_output=True)
    project.write(new + inner, notes + "- EDITED.\n")
    trial = project.run(f"git:HEAD:{new}", new)
    assert (trial.gate, len(trial.changes), "renamed" in trial.warnings[0]) == ("fail", 1, True)


def test_a_field_that_no_key_has_is_refused_where_untested_changes_block(tmp_path):
    project = with_urgent(blocking(tmp_path, "return RIGHT"))
    project.edit("key.csv", "decision", "decisions")
    with pytest.raises(memtrial.InputError, match='"decision" is in no answer key'):
        project.run()


def test_a_user_whose_name_differs_only_in_case_is_not_one_without_a_case(tmp_path):
    project = blocking(tmp_path, "return RIGHT", tables='[memory]\nscope = { user = "id" }')
    project.write("old.csv", "text,user\nBe kind.,\n")
    project.write("new.csv", "text,user\nBe kind.,\nEDITED.,c3\n")
    assert [each.reason for each in project.run("old.csv", "new.csv").untested] == ["undelivered"]


def test_what_changed_is_the_harm_and_not_a_short_outage(tmp_path):
    body = f"""if LOG.read_text().count('"C3"') in range(1, 17) and case == "C3": return "Sorry."\n{HARM}"""
    done = Project(tmp_path, body, cases=5).command("run", *Project.ARMS, "--concurrency", 1)
    assert "decision: expected link, got new" in done.stdout
