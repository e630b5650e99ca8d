"""Running several treatments against one control."""

import json
import subprocess
from collections import Counter

import pytest

import memtrial
from memtrial.reports.experiment.markdown import render_markdown
from support.experiments import BODY, PRICE, Shop, arms, invoke
from support.suites import memtrial_command
from support.systems import SystemProject

SCREENING = 6 * 5


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


def gates(experiment):
    return [trial.gate for trial in experiment.trials]


def calls_by_arm(shop):
    words = ("much", "more", "FIX", "BAD")
    return Counter(next((word for word in words if word in call["memory"]), "control") for call in shop.take_calls())


@pytest.mark.parametrize("fresh", [False, True])
def test_the_control_is_screened_once_as_the_dry_run_says(shop, fresh):
    estimate = invoke(shop.folder, "run", *arms("same.md", "alike.md"), "--dry-run", *["--fresh"] * fresh)
    assert f"would make {3 * SCREENING} calls" in estimate.stdout
    assert not shop.take_calls()
    assert "no trial yet" in invoke(shop.folder, "trials").stdout

    experiment = shop.experiment("same.md", "alike.md", fresh=fresh)
    made = calls_by_arm(shop)
    assert (experiment.gate, made["control"]) == ("pass", SCREENING)
    assert made.total() == sum(trial.calls.made for trial in experiment.trials) == 3 * SCREENING


def test_harm_by_one_fails_the_experiment_and_is_confirmed_on_runs_of_its_own(shop, db_url):
    experiment = shop.experiment("fix.md", "bad.md", "same.md", db=db_url)
    assert (experiment.gate, gates(experiment)) == ("fail", ["pass", "fail", "pass"])
    runs = experiment.trials[1].cases[1].runs
    assert {(run.call.phase, run.origin) for run in runs if run.call.arm == "control"} >= {
        ("screen", "reused"),
        ("confirm", "made"),
    }
    assert not any(run.origin == "reused" for run in runs if run.call.phase == "confirm")
    with memtrial.Project.open(db=db_url) as project:
        assert project.find_experiment(experiment.id[:6]).figures == experiment.figures


def test_a_share_of_the_error_budget_asks_for_more_evidence_than_a_trial_alone(shop):
    def pairs(trial):
        return sum(run.call.phase == "confirm" for run in trial.cases[1].runs)

    shared = shop.experiment("bad.md", "same.md", "alike.md", "fix.md").trials[0]
    alone = shop.run(treatment="bad.md")
    assert (alone.gate, shared.gate) == ("fail", "fail")
    assert pairs(alone) < pairs(shared)


def test_an_outage_of_one_treatment_is_undecided_and_never_green(tmp_path):
    shop = Shop(tmp_path, 'if "more" in request.memory: raise Unavailable("down", retry_after=0.001)' + BODY)
    done = invoke(tmp_path, "run", *arms("alike.md", "fix.md"), "--json", "out.json", "--markdown", "out.md")
    report = json.loads((tmp_path / "out.json").read_text())
    assert (done.exit_code, report["gate"], report["best"]) == (3, "undecided", None)
    assert [(each["gate"], each["right"]) for each in report["treatments"]] == [("undecided", None), ("pass", 1)]
    assert "✅" not in (tmp_path / "out.md").read_text().splitlines()[0]
    assert invoke(shop.folder, "run", *arms("alike.md", "bad.md")).exit_code == 1


def test_passes_on_a_part_of_the_suite_are_not_green_and_can_still_be_compared(shop):
    markdown = render_markdown(shop.experiment("same.md", "alike.md", cases=["C0", "C1"]))
    assert "✅" not in markdown and "on a part of the suite" in markdown
    assert markdown.count("⚠️ passed") == 2 and "The data cannot say which" in markdown


def test_one_limit_of_calls_covers_all_and_the_same_command_pays_for_nothing_twice(shop):
    stopped = shop.experiment("same.md", "alike.md", max_calls=70)
    assert (gates(stopped), len(shop.take_calls())) == (["pass", "undecided"], 70)
    resumed = shop.experiment("same.md", "alike.md")
    assert (resumed.id, resumed.gate, calls_by_arm(shop)) == (stopped.id, "pass", {"more": 20})


def test_one_limit_of_cost_covers_all(tmp_path):
    shop = Shop(tmp_path, "return Reply(RIGHT, cost=1)")
    assert shop.experiment("same.md", "alike.md", max_cost=70).gate == "undecided"
    assert len(shop.take_calls()) == 70


def test_a_killed_experiment_is_not_green_and_resumes(tmp_path):
    kills = 'if "more" in request.memory and Path("kill").exists(): os.kill(int(Path("kill").read_text()), 9)'
    shop = Shop(tmp_path, kills + BODY)
    words = arms("same.md", "alike.md", "fix.md")
    with subprocess.Popen(memtrial_command("run", *words, "--fresh"), cwd=tmp_path) as process:
        shop.write("kill", str(process.pid))
    assert process.returncode == -9
    (tmp_path / "kill").unlink()
    shop.take_calls()
    assert "same.md passed" in (shown := invoke(tmp_path, "report").stdout)
    assert "alike.md and fix.md are undecided" in shown

    assert invoke(tmp_path, "run", *words).exit_code == 0
    assert "much" not in calls_by_arm(shop)
    with memtrial.Project.open(tmp_path) as project:
        assert len(project.trials()) == 3


def test_fail_fast_spares_the_later_treatments(shop):
    assert gates(shop.experiment("bad.md", "same.md", fail_fast=True)) == ["fail", "undecided"]
    assert "much" not in calls_by_arm(shop)


def test_one_treatment_is_blamed_mended_or_promoted_by_its_id(tmp_path):
    shop = Shop(tmp_path, agent=PRICE)
    shop.write("bad.md", "- A plain note.\n- Be kind.\n- This is BAD.\n")
    good, bad = shop.experiment("fix.md", "bad.md").trials
    for command in (["blame"], ["propose"], ["promote", "--reason", "Best"]):
        with pytest.raises(memtrial.InputError, match=rf"{good.id} for fix.md \(pass\), {bad.id} for bad.md \(fail\)"):
            invoke(tmp_path, *command)
    assert "This is BAD." in invoke(tmp_path, "blame", bad.id).stdout
    assert memtrial.propose(bad.id, suite=tmp_path).trial.gate == "pass"
    with pytest.raises(memtrial.MemtrialError, match=r"harm|fail"):
        memtrial.promote(bad.id, suite=tmp_path, reason="No")
    assert invoke(tmp_path, "promote", good.id, "--reason", "Best").exit_code == 0


@pytest.mark.parametrize(
    ("treatments", "message"),
    [
        (["same.md", "same.md"], "same.md is given twice"),
        (["same.md", "control.md"], "control.md is the same memory as the control"),
        (["same.md", "sane.md"], "sane.md"),
        (["same.md"], "For one, run a trial"),
        (["same.md"] * 21, "from 2 to 20"),
    ],
)
def test_a_mistake_in_any_treatment_is_named_before_any_call(shop, treatments, message):
    with pytest.raises(memtrial.InputError, match=message):
        shop.experiment(*treatments)
    assert not shop.take_calls()


@pytest.mark.parametrize("fresh", [False, True])
def test_systems_share_the_builds_of_the_control(tmp_path, fresh):
    project = SystemProject(tmp_path)
    project.system("third", 'skip = "city"')
    words = [*arms("new.system.toml", "third.system.toml", control="old.system.toml"), *["--fresh"] * fresh]
    assert f"would make {3 * 2 * 5 + 3 * 3} calls" in invoke(tmp_path, "run", *words, "--dry-run").stdout
    assert invoke(tmp_path, "run", *words).exit_code == 1
    assert len(project.take_adds()) == 3 * 3


def test_a_control_that_varies_is_built_once_for_each_repetition_and_not_for_each_treatment(tmp_path):
    project = SystemProject(tmp_path)
    for name in ("old", "new", "third"):
        project.system(name, f'note = "{name}"', top="")
    invoke(tmp_path, "run", *arms("new.system.toml", "third.system.toml", control="old.system.toml"), "--fresh")
    assert len(project.take_adds()) == 3 * 3 * 5
