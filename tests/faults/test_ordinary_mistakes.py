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


@pytest.mark.parametrize(("in_cases", "in_memory"), [("ana", "Ana"), ("1042.0", "1042")])
def test_a_user_who_is_spelt_another_way_is_not_one_without_a_case(tmp_path, in_cases, in_memory):
    project = blocking(tmp_path, "return RIGHT", tables='[memory]\nscope = { user = "who" }')
    project.write("cases.csv", "id,text,who\n" + "".join(f"C{n},ticket {n},{in_cases}\n" for n in range(5)))
    project.write("old.csv", "text,user\nBe kind.,\n")
    project.write("new.csv", f"text,user\nBe kind.,\nEDITED.,{in_memory}\n")
    assert [each.reason for each in project.run("old.csv", "new.csv").untested] == ["undelivered"]


def test_what_changed_is_the_harm_and_not_a_short_outage(tmp_path):
    body = f"""if LOG.read_text().count('"C3"') in range(1, 17) and case == "C3": return "Sorry."\n{HARM}"""
    done = Project(tmp_path, body, cases=5).command("run", *Project.ARMS, "--concurrency", 1)
    assert "decision: expected link, got new" in done.stdout


def test_a_draft_in_a_reply_that_was_cut_off_is_no_answer(tmp_path):
    body = 'return Reply(json.dumps(RIGHT) + (" but wait, the" if edited and case == "C3" else ""), cut_off=True)'
    trial = Project(tmp_path, body, cases=5).run()
    assert [case.case for case in trial.cases if case.verdict == "harmed"] == ["C3"]


def test_a_call_whose_arguments_are_broken_is_not_taken_for_no_call(tmp_path):
    project = Project(
        tmp_path, """return Reply(RIGHT, tool_calls=[{"name": "refund", "arguments": '{"sum": 5,'}] * edited)"""
    )
    field = 'paid = { type = "number", path = "tool_calls.refund.arguments.sum", optional = true }'
    project.edit("memtrial.toml", "[agents", f"{field}\n[agents")
    project.write("key.csv", "id,decision,paid\nC0,link,\nC1,link,\nC2,link,\n")
    assert project.run().gate == "fail"


def test_a_new_call_that_no_field_grades_is_warned_of(tmp_path):
    trial = Project(tmp_path, 'return Reply(RIGHT, tool_calls=[{"name": "delete"}] * (edited and case == "C1"))').run()
    assert "triage calls delete only with the treatment, and no field grades that, in C1." in trial.warnings


def test_one_field_that_is_down_for_one_case_is_untested(tmp_path):
    project = with_urgent(blocking(tmp_path, 'return {"decision": None if case == "C3" else "link", "urgent": "no"}'))
    assert [each.reason for each in project.run().untested] == ["unanswered"]


def test_a_column_that_only_one_agents_key_misspells_is_refused_too(tmp_path):
    second = '[agents.second]\ntype = "python"\ntarget = "agent.py:decide"\nanswer_key = "second.csv"'
    project = blocking(tmp_path, "return RIGHT", tables=second)
    project.edit("memtrial.toml", "[agents.triage", 'urgent = ["yes", "no"]\n[agents.triage')
    project.write("second.csv", "id,decisions,urgent\n" + "".join(f"C{n},link,no\n" for n in range(5)))
    with pytest.raises(memtrial.InputError, match='"decisions" is not read'):
        project.run()


@pytest.mark.parametrize("moved", [["a.md"], ["a.md", "b.md"]])
def test_files_that_moved_into_a_new_folder_are_followed_or_refused(tmp_path, monkeypatch, moved):
    project = Project(tmp_path, "return RIGHT if request.memory and not edited else WRONG")
    monkeypatch.chdir(tmp_path)
    for name in moved:
        project.write(name, f"- About {name}.\n")
    project.write("memory/new.md", "- EDITED.\n")
    commit = "-c user.name=ci -c user.email=ci@example.com commit -m Start"
    for command in ("init", f"add {' '.join(moved)}", commit, f"mv {' '.join(moved)} memory"):
        subprocess.run(["git", *command.split()], check=True, capture_output=True)
    done = project.command("run", "--control", "git:HEAD:memory", "--treatment", "memory")
    assert (done.returncode, "OLD_PATH" in done.stderr) == ((1, False) if len(moved) == 1 else (2, True))
