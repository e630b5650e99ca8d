"""Near relatives of the ordinary mistakes, which their first fixes let through."""

import subprocess
from contextlib import nullcontext
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

import pytest
from click.testing import CliRunner

from support.suites import Project


@pytest.mark.parametrize("decision", [None, "unavailable"])
def test_a_case_whose_replies_hold_no_value_is_untested_and_runs_again(tmp_path, decision):
    body = f"""
        if case == "C3" and LOG.with_name("down").exists(): return {{"decision": {decision!r}}}
        return WRONG if edited and case == "C3" else RIGHT
    """
    project = Project(tmp_path, body, cases=5, top='untested = "block"', agent='version = "1"')
    project.write("down", "")
    trial = project.run()
    assert (trial.gate, [each.reason for each in trial.untested]) == ("undecided", ["unanswered"])
    (tmp_path / "down").unlink()
    assert project.run().gate == "fail"


def test_a_case_that_is_simply_wrong_holds_nothing_back(tmp_path):
    project = Project(tmp_path, 'return WRONG if case == "C3" else RIGHT', cases=5, top='untested = "block"')
    assert project.run().gate == "pass"


def test_a_renamed_folder_is_not_mistaken_for_one_that_gave_it_a_file(tmp_path, monkeypatch):
    project = Project(tmp_path, 'return RIGHT if "desk" in request.memory and not edited else WRONG')
    monkeypatch.chdir(tmp_path)
    for name in ("archive/aged", "notes/desk", "notes/tone"):
        project.write(f"{name}.md", f"- About {name}.\n")
    commit = "-c user.name=ci -c user.email=ci@example.com commit -m Start"
    for command in ("init", "add .", commit, "mv notes rules", "mv archive/aged.md rules/aged.md"):
        subprocess.run(["git", *command.split()], check=True, capture_output=True)
    project.write("rules/new.md", "- EDITED.\n")
    trial = project.run("git:HEAD:rules", "rules")
    assert (trial.gate, "is git:HEAD:notes" in trial.warnings[0]) == ("fail", True)


@pytest.mark.parametrize(("gate_exit", "benchmark_exit"), [(1, 1), (3, 0)])
def test_the_fault_benchmark_fails_if_faults_invent_harm(monkeypatch, gate_exit, benchmark_exit):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    spec = spec_from_file_location("fault_benchmark", Path(__file__).parents[2] / "benchmarks/faults.py")
    spec.loader.exec_module(benchmark := module_from_spec(spec))
    monkeypatch.setattr(benchmark, "Forker", nullcontext)
    monkeypatch.setattr(benchmark, "play", lambda scenario, forker: benchmark.Exits(gate_exit, None))
    done = CliRunner().invoke(benchmark.main, ["--harmful", "0", "--harmless", "20"], catch_exceptions=False)
    assert done.exit_code == benchmark_exit
