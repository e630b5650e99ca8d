"""Unaffected cases, reuse, regrading, narrowing and the dry run."""

from collections import Counter

import pytest

import memtrial
from support.suites import Project, verdicts

KNOWN = 'version = "1"'
HARMS_C1 = 'return WRONG if edited and case == "C1" else RIGHT'


def by_arm(project):
    counts = Counter(call["edited"] for call in project.take_calls())
    return counts[False], counts[True]


def test_unaffected_cases_get_no_calls(tmp_path):
    project = Project(tmp_path, HARMS_C1, tables='[memory]\ndelivery = "recall"\ntop_k = 1')
    project.write("control.md", "- topic0 note\n- topic1 note\n- topic2 note\n")
    project.write("treatment.md", "- topic0 note\n- topic1 note EDITED\n- topic2 note\n- nobody asks this\n")
    trial = project.run()
    assert {call["case"] for call in project.take_calls()} == {"C1"}
    assert verdicts(trial)["C0"] == ("no_change", "unaffected")
    assert [change.after.text for change in trial.undelivered] == ["nobody asks this"]
    assert verdicts(project.run(run_unaffected=True))["C0"] == ("no_change", "stable")


def test_the_same_memory_twice_passes_with_no_calls(tmp_path):
    trial = Project(tmp_path).run("control.md", "control.md")
    assert (trial.gate, trial.calls.made) == ("pass", 0)


def test_screening_runs_are_reused_by_memory_and_repetition(tmp_path, db_url):
    project = Project(tmp_path, cases=1, agent=KNOWN)
    project.run(db=db_url)
    assert by_arm(project) == (5, 5)
    project.write("treatment.md", "- EDITED again.\n")
    assert project.run(db=db_url).calls == (5, 5, 0)
    assert by_arm(project) == (0, 5)
    project.edit("memtrial.toml", "name =", "repetitions = 7\nname =")
    project.run(db=db_url)
    assert by_arm(project) == (2, 2)
    project.write("next.md", "- Tomorrow's edit.\n")
    project.run("treatment.md", "next.md", db=db_url)  # yesterday's treatment is today's control
    assert by_arm(project) == (7, 0)


def test_reused_runs_never_convict(tmp_path):
    project = Project(tmp_path, 'return WRONG if LOG.with_name("drifted").exists() else RIGHT', cases=1, agent=KNOWN)
    project.run()
    project.write("drifted", "")
    project.write("treatment.md", "- EDITED again.\n")
    (case,) = project.run().cases
    assert case.verdict != "harmed"
    assert {(run.call.arm, run.origin) for run in case.runs if run.call.phase == "confirm"} == {
        ("control", "made"),
        ("treatment", "made"),
    }


def test_the_same_command_returns_a_known_agents_finished_trial_until_fresh(tmp_path):
    project = Project(tmp_path, HARMS_C1, agent=KNOWN)
    first, again, fresh, after = project.run(), project.run(), project.run(fresh=True), project.run()
    assert (again.id, again.calls.made, again.cases) == (first.id, 0, first.cases)
    assert (fresh.id != first.id, fresh.calls, after.id) == (True, first.calls, fresh.id)


@pytest.mark.parametrize(
    ("agent", "top", "change"),
    [
        ("", "", None),
        (KNOWN, "reuse_days = 0", None),
        (KNOWN, "", ("agent.py", "import json", "import re, json")),
        (KNOWN, "", ("memtrial.toml", 'version = "1"', 'version = "2"')),
        ('depends = ["*.txt"]', "", ("rules.txt", "old", "new")),
        (KNOWN, "", ("cases.csv", "ticket", "message")),
    ],
    ids=["unknown", "expired", "source", "version", "depends", "cases"],
)
def test_nothing_is_reused_unless_it_is_known_to_be_the_same(tmp_path, agent, top, change):
    project = Project(tmp_path, agent=agent, top=top)
    project.write("rules.txt", "old")
    first = project.run()
    if change:
        project.edit(*change)
    second = project.run()
    assert (second.id != first.id, second.calls) == (True, (30, 0, 0))


def test_crashes_are_not_reused(tmp_path):
    project = Project(tmp_path, "assert not edited\nreturn RIGHT", cases=1, agent=KNOWN)
    project.run(confirm=False)
    project.take_calls()
    project.run("none", confirm=False)
    assert by_arm(project) == (5, 5)


def test_a_corrected_key_regrades_and_calls_only_for_new_suspects(tmp_path):
    project = Project(tmp_path, 'return WRONG if edited and case != "C0" else RIGHT', agent=KNOWN)
    project.edit("key.csv", "C2,link", "C2,link|new")
    first = project.run()
    project.take_calls()
    project.write("key.csv", "id,decision,note\nC2,link|new,\nC1,link,checked\nC0,link,\n")
    noted = project.run()
    assert (noted.id != first.id, verdicts(noted), project.take_calls()) == (True, verdicts(first), [])

    project.edit("key.csv", "link|new", "link")
    corrected = project.run()
    assert verdicts(corrected)["C2"] == verdicts(corrected)["C1"] == ("harmed", "confirmed")
    calls = Counter(call["case"] for call in project.take_calls())
    assert calls["C0"] == 0
    assert calls["C1"] <= 2 < calls["C2"] <= 20  # C1's confirmation goes on to the threshold for two suspects
    assert verdicts(memtrial.load(first.id, suite=tmp_path)) == verdicts(first)


def test_agent_case_and_split_narrow_a_trial(tmp_path):
    tables = '[agents.support]\ntype = "python"\ntarget = "agent.py:decide"\nanswer_key = "key.csv"'
    project = Project(tmp_path, tables=tables)
    project.write("key.csv", "id,decision,split\nC0,link,dev\nC1,link,holdout\nC2,link,\n")
    done, report = project.run_json("--agent", "support", "--split", "dev", "--case", "C1,C2")
    assert [(case["agent"], case["case"]) for case in report["cases"]] == [("support", "C2")]
    assert (report["whole_suite"], done.stdout.startswith("Passed, on a part of the suite")) == (False, True)
    assert report["command"].endswith("--split dev --agent support --case C1,C2")


def test_a_dry_run_counts_the_calls_and_makes_none(tmp_path):
    project = Project(tmp_path, "return Reply(RIGHT, cost=0.01)", agent=KNOWN)
    done = project.command("run", *project.ARMS, "--dry-run")
    assert (done.returncode, project.take_calls()) == (0, [])
    assert "30 calls" in done.stdout
    assert "unknown cost" in done.stdout
    project.run()
    assert memtrial.estimate(tmp_path, tmp_path / "control.md", tmp_path / "treatment.md").calls == 0
    estimate = memtrial.estimate(tmp_path, tmp_path / "control.md", "none", quick=True)
    assert (estimate.calls, estimate.agents[0].most_calls, estimate.cost) == (9, 15, pytest.approx(0.09))
    assert project.run("control.md", "none", quick=True).calls.made == 9
