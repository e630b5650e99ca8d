import json
import shlex
import shutil
import subprocess

import pytest

import memtrial
from memtrial.causes import job
from memtrial.location import open_memory
from memtrial.sources import read_memory
from memtrial_memory import Claim
from support.model_server import ModelServer, Response
from support.suites import Project, run_command

# C0 and C2 need GOOD. BAD harms C1 and C3, and HIDDEN harms C3 alone. C2 and C3 are held out.
AGENT = """
    memory = request.memory
    if case in ("C0", "C2"):
        return RIGHT if "GOOD" in memory else WRONG
    return WRONG if "BAD" in memory or ("HIDDEN" in memory and case == "C3") else RIGHT
"""
KEY = "id,decision,role,split\nC0,link,help,dev\nC1,link,,dev\nC2,link,help,holdout\nC3,link,,holdout\n"


def project_with(folder, treatment="- A plain note.\n- This is GOOD. This is BAD. So it goes.\n", **settings):
    project = Project(folder, AGENT, cases=4, **settings)
    project.write("key.csv", KEY)
    project.write("treatment.md", treatment)
    return project


def test_the_edit_that_keeps_the_help_is_chosen_and_tried_on_the_whole_suite(tmp_path):
    project = project_with(tmp_path, agent='version = "1"')
    failed = project.run()
    done = project.command("propose", "--patch", "fix.patch", "--json", "out.json")
    report = json.loads((tmp_path / "out.json").read_text())
    assert (done.returncode, report["control"], report["whole_suite"]) == (0, failed.control, True)
    assert [case["verdict"] for case in report["cases"]] == ["helped", "no_change", "helped", "no_change"]
    for shown in ("drop the sentence", "held out", "used by 2 trials", f"memtrial promote {report['trial']}"):
        assert shown in done.stdout
    assert "live" not in project.command("memory", "refs").stdout.split()

    subprocess.run(["git", "apply", "fix.patch"], cwd=tmp_path, check=True)
    assert (tmp_path / "treatment.md").read_text() == "- A plain note.\n- This is GOOD. So it goes.\n"
    again = project.run()
    assert (again.id, again.calls.made) == (report["trial"], 0)


def test_the_search_is_never_handed_a_held_out_case(tmp_path, monkeypatch):
    """Everything that the searches get, and every call until the proposal's own trial, is of dev cases."""
    from memtrial.proposals import job as proposing

    handed = []
    search, choose, trial_job = job._BlameJob.run, proposing._choose, proposing.TrialJob
    monkeypatch.setattr(job._BlameJob, "run", lambda *given: (handed.extend(given[1]), search(*given))[1])
    monkeypatch.setattr(proposing, "_choose", lambda *given: (handed.extend(given[2] + given[3]), choose(*given))[1])
    monkeypatch.setattr(
        proposing, "TrialJob", lambda *given: (calls.extend(project.take_calls()), trial_job(*given))[1]
    )
    with ModelServer(lambda request: '{"reworded": "This is fine.", "narrowed": "This is still BAD."}') as server:
        project, calls = (
            project_with(tmp_path, tables=f'[model]\ntype = "openai"\nmodel = "m"\nbase_url = "{server.url}"'),
            [],
        )
        failed = project.run()
        project.take_calls()
        memtrial.propose(failed)
    assert {effect.item.case_id for effect in handed} == {call["case"] for call in calls} == {"C0", "C1"}
    told = json.dumps(server.requests)
    assert ("topic1" in told, "topic2" in told, "topic3" in told) == (True, False, False)


def test_harm_in_held_out_cases_alone_is_not_blamed_until_they_are_spent(tmp_path):
    project = project_with(tmp_path, "- A plain note.\n- This is GOOD. This is HIDDEN.\n")
    failed = project.run()
    project.take_calls()
    blame = memtrial.blame(failed)
    assert (blame.causes, blame.unexplained[0].cases, project.take_calls()) == ([], ["C3"], [])
    done = project.command("propose")
    assert (done.returncode, "held out" in done.stderr) == (3, True)

    assert memtrial.blame(failed, holdout=True).causes[0].changes[0].text == "This is HIDDEN."
    assert memtrial.propose(failed).trial.notes["holdout"] == {"uses": 2, "spent": ["C3"]}


def test_a_models_rewording_wins_when_only_it_keeps_the_help(tmp_path):
    with ModelServer(lambda request: '{"reworded": "Still BAD and GOOD.", "narrowed": "Just GOOD."}') as server:
        model = f'[model]\ntype = "openai"\nmodel = "m"\nbase_url = "{server.url}"'
        proposal = memtrial.propose(
            project_with(tmp_path, "- A plain note.\n- GOOD and BAD.\n- Other.\n", tables=model).run()
        )
    assert (proposal.name, proposal.changes[-1].after.text) == ("narrow the sentence's scope", "Just GOOD.")
    assert [(score.harms_left, score.helps_kept) for score in proposal.scores] == [(0, 0), (1, None), (0, 1)]


def test_a_model_that_is_unavailable_is_said_to_be(tmp_path):
    with ModelServer(lambda request: Response(401, "no")) as server:
        model = f'[model]\ntype = "openai"\nmodel = "m"\nbase_url = "{server.url}"'
        proposal = memtrial.propose(project_with(tmp_path, tables=model).run())
    assert (proposal.name, "model was unavailable" in proposal.warnings[0]) == ("drop the sentence", True)


def test_of_two_that_harm_only_together_the_one_that_helps_is_kept(tmp_path):
    project = project_with(tmp_path, "- A plain note.\n- First.\n- GOOD.\n")
    project.edit("agent.py", '"BAD" in memory', '"GOOD" in memory and "First" in memory')
    assert [change.before.text for change in memtrial.propose(project.run()).changes] == ["First."]


def test_there_is_no_proposal_when_the_whole_edit_is_the_harm(tmp_path):
    with pytest.raises(memtrial.NoProposalError, match="Keep the control"):
        memtrial.propose(project_with(tmp_path, "- A plain note.\n- BAD.\n").run())


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("crlf.md", b"\xef\xbb\xbf- BAD.\r\n- GOOD.  \r\n\r\n", b"\xef\xbb\xbf- GOOD.  \r\n\r\n"),
        ("mixed.md", b"# T \r\n* GOOD.\n* x\r\n* Fine. BAD.", b"# T \r\n* GOOD.\n* x\r\n* Fine."),
        ("caf\xe9 notes.txt", b"Caf\xe9 GOOD.\n\nBAD.\n\nEnd\n", b"Caf\xe9 GOOD.\n\nEnd\n"),
        ("deep/rules.md", b"---\nowner: ops\n---\n1. BAD.\n2. GOOD.\n", b"---\nowner: ops\n---\n2. GOOD.\n"),
        ("m.csv", b'key,text\r\na,"GOOD, ""so"". BAD."\r\nb,x\r\n', b'key,text\r\na,"GOOD, ""so""."\r\nb,x\r\n'),
        ("rows.csv", b"key,text\na,BAD.\nb,GOOD.\n", b"key,text\nb,GOOD.\n"),
        ("m.json", b'[\n {"text": "GOOD."},\n {"text": "BAD."}\n]\n', b'[\n {"text": "GOOD."}\n]\n'),
        ("m.jsonl", b'{"text": "\\u00e9 GOOD. BAD."}\n', b'{"text": "\\u00e9 GOOD."}\n'),
    ],
)
def test_git_applies_the_patch_and_no_other_byte_changes(tmp_path, name, before, after):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    project = project_with(tmp_path / "suite")
    path = project.folder / "memory" / name
    path.parent.mkdir(parents=True)
    path.write_bytes(before)
    treatment = "memory" if "/" in name else f"memory/{name}"
    proposal = memtrial.propose(project.run("none", treatment))
    subprocess.run(["git", "apply", "--whitespace=nowarn", "-"], input=proposal.patch, cwd=project.folder, check=True)
    assert path.read_bytes() == after
    assert read_memory(project.folder / treatment).version.id == proposal.version


def test_a_file_that_changed_since_gets_no_patch(tmp_path):
    project = project_with(tmp_path)
    failed = project.run()
    project.write("treatment.md", "- Something else.\n")
    proposal = memtrial.propose(failed)
    assert (proposal.trial.gate, proposal.patch, "no longer" in proposal.warnings[0]) == ("pass", None, True)


def test_a_harmful_heading_is_put_back_and_its_entries_are_kept(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    project = project_with(tmp_path, "# BAD\n\n- One.\n- Two.\n- GOOD.\n")
    project.write("control.md", "# Desk\n\n- One.\n- Two.\n")
    proposal = memtrial.propose(project.run())
    assert [change.text for change in proposal.blame.causes[0].changes] == ["The heading: BAD"]
    assert proposal.trial.plan.treatment.text == "# Desk\n\n- One.\n- Two.\n- GOOD.\n"


def test_proposing_again_finishes_a_stopped_proposal_and_then_repeats_it(tmp_path):
    project = project_with(tmp_path)
    failed = project.run()
    memtrial.blame(failed)
    stopped = memtrial.propose(failed, max_calls=25)
    finished = memtrial.propose(stopped.trial)
    assert (stopped.trial.gate, finished.trial.gate, finished.trial.id) == ("undecided", "pass", stopped.trial.id)
    project.take_calls()
    assert (memtrial.propose(suite=tmp_path).patch, project.take_calls()) == (finished.patch, [])
    assert b"-- This is GOOD. This is BAD." in finished.patch


def test_a_proposal_that_mends_a_proposal_patches_the_first_file(tmp_path):
    project = project_with(tmp_path, "- A plain note.\n- GOOD. BAD. HIDDEN.\n")
    first = memtrial.propose(project.run())
    memtrial.blame(first.trial, holdout=True)
    second = memtrial.propose(first.trial.id, suite=tmp_path)
    assert (first.trial.gate, second.trial.gate) == ("fail", "pass")
    assert second.patch.endswith(b"-- GOOD. BAD. HIDDEN.\n+- GOOD.\n")


@pytest.mark.parametrize("transfer", [shutil.move, shutil.copytree])
def test_a_checkout_that_is_elsewhere_now_is_the_one_mended(tmp_path, monkeypatch, transfer):
    project = project_with(tmp_path / "old")
    with monkeypatch.context() as patched:
        patched.chdir(project.folder)
        memtrial.run(control="control.md", treatment="treatment.md")
    project.take_calls()
    transfer(tmp_path / "old", tmp_path / "new")
    proposal = memtrial.propose(suite=tmp_path / "new")
    assert (proposal.trial.gate, proposal.patch_folder, project.take_calls()) == ("pass", tmp_path / "new", [])


def test_the_commands_that_are_printed_work_from_where_they_were_printed(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    project_with(tmp_path / "suite").run()
    (here := tmp_path / "other").mkdir()
    said = run_command(here, "propose", "--suite", "../suite").stdout
    subprocess.run(said.partition("memory's files: ")[2].splitlines()[0], shell=True, cwd=here, check=True)
    assert "BAD" not in (tmp_path / "suite" / "treatment.md").read_text()
    assert run_command(here, *said.partition("To ship it: memtrial ")[2].split()).returncode == 0


def test_harm_by_a_change_of_scope_is_named_and_gets_no_empty_patch(tmp_path):
    project = project_with(tmp_path, tables='[memory]\nscope = { user_id = "id" }')
    project.write("old.csv", "key,text,user_id\na,BAD,C0\n")
    project.write("new.csv", "key,text,user_id\na,BAD,C1\nb,GOOD,C0\n")
    proposal = memtrial.propose(project.run("old.csv", "new.csv"))
    assert proposal.blame.causes[0].changes[0].before == "BAD (under user_id: C0)"
    assert (proposal.trial.gate, proposal.patch, "metadata" in proposal.warnings[0]) == ("pass", None, True)


def test_a_rejected_proposal_is_not_offered_for_shipping_again(tmp_path):
    project = project_with(tmp_path)
    memtrial.reject(memtrial.propose(project.run()).trial, reason="Too blunt", actor="ops")
    said = project.command("propose").stdout
    assert ("ops rejected this proposal" in said, "To ship it" in said) == (True, False)


@pytest.mark.parametrize(
    ("harmful", "advice"),
    [({"rule": "This is GOOD. This is BAD."}, "believe"), ({"rule": "This is GOOD.", "other": "BAD"}, "retract")],
)
def test_harm_that_agents_learned_is_mended_by_the_command_that_propose_gives(tmp_path, harmful, advice):
    project = project_with(tmp_path)
    with open_memory(beside=tmp_path) as memory:
        memory.believe("note", "A plain note.")
        memory.release(memory.snapshot())
        memory.believe_all([Claim(key, text) for key, text in harmful.items()])
        proposal = memtrial.propose(project.run("live", "now"))
        words = shlex.split(proposal.warnings[-1].partition("run: memtrial ")[2])
        assert words[1] == advice and project.command(*words).returncode == 0
        assert not any("still holds" in warning for warning in memtrial.propose(proposal.trial).warnings)
        memtrial.promote(proposal.trial)
        assert memory.snapshot().id == memory.versions.resolve("live") == proposal.version
