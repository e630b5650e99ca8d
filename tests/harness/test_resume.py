"""Stopping, however it happens, loses nothing."""

import json
import subprocess

import pytest

import memtrial
from support.suites import Project, memtrial_command, verdicts

NOISY = """
    signal_file = LOG.with_name("signal")
    if signal_file.exists() and len(LOG.read_text().splitlines()) == 60:
        os.kill(os.getpid(), int(signal_file.read_text()))
        time.sleep(30)
    return RIGHT if rng.random() < (0.1 if edited and case == "C3" else 0.85) else WRONG
"""


def without_invocation(report):
    for case in report["cases"]:
        (case["failure"] or {}).pop("run", None)  # a random id
    return {name: report[name] for name in ("trial", "gate", "alarms", "cases")}


@pytest.mark.parametrize(("signal", "exit_code"), [(9, -9), (2, 3), (15, 3)])
def test_a_stopped_trial_resumes_to_the_same_end_as_an_unbroken_one(tmp_path, db_url, signal, exit_code):
    _, unbroken = Project(tmp_path / "unbroken", NOISY, cases=10).run_json()
    project = Project(tmp_path / "broken", NOISY, cases=10)
    project.write("signal", str(signal))
    assert project.command("run", *project.ARMS, "--concurrency", 1, "--db", db_url).returncode == exit_code
    halfway = memtrial.load(db=db_url)
    assert (halfway.gate, sum(len(case.runs) for case in halfway.cases)) == ("undecided", 59)

    (project.folder / "signal").unlink()
    _, resumed = project.run_json("--db", db_url)
    assert without_invocation(resumed) == without_invocation(unbroken)
    assert resumed["calls"] == {"made": unbroken["calls"]["made"] - 59, "reused": 59, "errors": 0}


def test_max_calls_stops_cleanly_and_each_invocation_goes_on(tmp_path):
    project = Project(tmp_path)
    first = project.run(max_calls=25)
    assert (first.gate, len(project.take_calls())) == ("undecided", 25)
    assert verdicts(first)["C2"] == ("inconclusive", "budget")
    last = project.run(max_calls=5)
    assert (last.id, last.gate, len(project.take_calls())) == (first.id, "pass", 5)


def test_max_cost_is_not_overspent(tmp_path):
    project = Project(tmp_path, "return Reply(RIGHT, cost=0.01)")
    trial = project.run(max_cost=0.125)
    assert (trial.gate, len(project.take_calls())) == ("undecided", 12)
    assert project.run().gate == "pass"


def test_max_cost_stops_at_once_when_the_cost_is_unknown(tmp_path):
    project = Project(tmp_path)
    assert "cost is unknown" in project.run(max_cost=1).warnings[0]
    assert len(project.take_calls()) == 1


def test_fail_fast_stops_at_the_first_confirmed_harm_and_can_be_resumed(tmp_path):
    project = Project(tmp_path, 'return WRONG if edited and case in ("C1", "C40") else RIGHT', cases=50)
    stopped = project.run(fail_fast=True, concurrency=1)
    assert (stopped.gate, verdicts(stopped)["C1"], verdicts(stopped)["C40"][1]) == (
        "fail",
        ("harmed", "confirmed"),
        "budget",
    )
    assert stopped.calls.made <= 50
    resumed = project.run()
    assert (resumed.id, [case.case for case in resumed.cases if case.verdict == "harmed"]) == (
        stopped.id,
        ["C1", "C40"],
    )


def test_a_case_whose_control_crashed_runs_again_in_both_arms(tmp_path):
    project = Project(tmp_path, 'assert edited or case != "C1" or LOG.with_name("mended").exists()\nreturn RIGHT')
    assert verdicts(project.run())["C1"] == ("inconclusive", "errors")
    project.take_calls()
    project.write("mended", "")
    assert project.run().gate == "pass"
    assert [call["case"] for call in project.take_calls()] == ["C1"] * 10


def test_two_processes_on_one_trial_agree(tmp_path, db_url):
    body = 'time.sleep(0.05)\nreturn RIGHT if random.random() < (0.1 if edited and case == "C3" else 0.8) else WRONG'
    project = Project(tmp_path, body, cases=10, agent='version = "1"')
    commands = (memtrial_command("run", *project.ARMS, "--db", db_url, "--json", f"{n}.json") for n in (0, 1))
    for process in [subprocess.Popen(command, cwd=tmp_path) for command in commands]:
        assert process.wait(60) in (0, 1)
    first, second = (without_invocation(json.loads((tmp_path / f"{n}.json").read_text())) for n in (0, 1))
    assert first == second
