import json

import memtrial
from memtrial.causes.findings import FRAGILE, HELD_OUT
from support.suites import Project

# In turn, one in five of the runs of the first 24 cases is wrong. That is too few to show in any one case.
AGENT = """
    number, turn = int(case[1:]), LOG.read_text().count(json.dumps({"case": case, "edited": edited})[:-1])
    return WRONG if edited and number < 24 and (number + turn) % 5 == 0 else RIGHT
"""


def project_with(folder, held_out=()):
    project = Project(folder, AGENT, top='groups = ["queue"]', agent="placebo = true\nconcurrency = 1")
    queues = ["refunds"] * 24 + ["other"] * 6
    project.write("cases.csv", "id,queue\n" + "".join(f"C{n},{queue}\n" for n, queue in enumerate(queues)))
    splits = ("holdout" if number in held_out else "dev" for number in range(len(queues)))
    project.write("key.csv", "id,decision,split\n" + "".join(f"C{n},link,{split}\n" for n, split in enumerate(splits)))
    project.write("treatment.md", "- A plain note.\n- One. EDITED. Two.\n- Three.\n")
    return project


def failed_by_groups(project):
    trial = project.run()
    assert (trial.gate, [case.case for case in trial.cases if case.verdict == "harmed"]) == ("fail", [])
    project.take_calls()
    return trial


def test_a_group_is_searched_as_one_with_even_draws_of_its_dev_cases(tmp_path):
    project = project_with(tmp_path, held_out=range(20, 24))
    failed_by_groups(project)
    done = project.command("blame", "--json", "blame.json")
    [cause] = json.loads((tmp_path / "blame.json").read_text())["causes"]
    assert (cause["changes"][0]["text"], cause["cases"], cause["groups"]) == ("EDITED.", [], ["queue=refunds"])
    assert (done.returncode, "harms triage on queue=refunds as a group:" in done.stdout) == (0, True)
    assert {call["case"] for call in project.take_calls()} == {f"C{number}" for number in range(20)}
    project.command("report", "--markdown", "out.md", "--html", "out.html")
    assert "on `queue=refunds` as a group" in (tmp_path / "out.md").read_text()
    assert "on <bdi>queue=refunds</bdi> as a group" in (tmp_path / "out.html").read_text()


def test_a_fix_is_proposed_for_a_group(tmp_path):
    proposal = memtrial.propose(failed_by_groups(project_with(tmp_path)))
    assert (proposal.changes[0].after.text, proposal.trial.gate) == ("One. Two.", "pass")


def test_a_group_that_is_held_out_is_not_blamed_until_it_is_spent(tmp_path):
    project = project_with(tmp_path, held_out=range(24))
    trial = failed_by_groups(project)
    blame = memtrial.blame(trial)
    assert ({harm.why for harm in blame.unexplained}, project.take_calls()) == ({HELD_OUT}, [])
    assert memtrial.blame(trial, holdout=True).causes[0].changes[0].text == "EDITED."


def test_a_whole_suite_alarm_is_searched_too(tmp_path):
    project = project_with(tmp_path)
    project.edit("memtrial.toml", 'groups = ["queue"]', "")
    project.edit("memtrial.toml", '["link", "new"]', '{ type = "text" }')  # so that the answers make no group
    [cause] = memtrial.blame(failed_by_groups(project)).causes
    assert (cause.changes[0].text, cause.groups) == ("EDITED.", ["all cases"])


def test_no_sentence_is_named_for_a_group_that_fillers_harm_as_much(tmp_path):
    project = project_with(tmp_path)
    project.edit("agent.py", '"EDITED" in request.memory', '"A plain note. " in request.memory')
    project.write("treatment.md", "- A plain note. One. Two.\n")
    blame = memtrial.blame(failed_by_groups(project))
    assert (blame.causes, blame.unexplained[0].groups, blame.unexplained[0].why) == ([], ["queue=refunds"], FRAGILE)
