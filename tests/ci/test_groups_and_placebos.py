"""What the reports say of harmed groups, fragile cases and placebos."""

import csv
import io
import json
import shlex
from dataclasses import replace

import pytest

import memtrial
from ci.test_ci_reports import assert_inert, junit
from ci.test_pytest_plugin import ARMS, run_pytest
from memtrial.cli.summary import print_trial
from memtrial.location import open_memory
from memtrial.reports.csv_report import render_csv
from memtrial.reports.junit import render_junit
from memtrial.reports.markdown import render_markdown
from support.group_trials import (
    FRAGILE_CASE,
    FRAGILE_GROUP,
    HARMED_CASE,
    HARMED_GROUP,
    LABEL,
    MEMBERS,
    MENDED_CASE,
    QUEUE,
    grouped_project,
)


@pytest.fixture(scope="module")
def by_a_group(tmp_path_factory):
    return grouped_project(tmp_path_factory.mktemp("group"), HARMED_GROUP, placebo=False).run()


def printed(trial, capsys):
    print_trial(trial)
    return capsys.readouterr().out


def case_data(trial, case):
    return next(each for each in json.loads(trial.to_json())["cases"] if each["case"] == case)


def not_passed(trial):
    return {name: tag for name, tag in junit(trial).items() if tag != "system-out"}


def test_a_group_alone_fails_every_report_and_is_named_with_its_rates(by_a_group, capsys):
    trial, group = by_a_group, by_a_group.groups[0]
    assert not trial.alarms and {case.verdict for case in trial.cases} == {"no_change"}
    fell = f"fell from 100% right to {group.treatment:.0%}"
    assert trial.headline == f"Do not ship: this edit harms triage where queue is {QUEUE} (6 cases {fell})."
    assert f"triage: the 6 cases where queue is {QUEUE} {fell}." in printed(trial, capsys)
    assert not_passed(trial) == {f"(group {LABEL})": "failure"}

    comment = render_markdown(trial)
    assert_inert(comment)
    assert fell in comment and f"memtrial blame {trial.id}" in comment and shlex.quote(LABEL) in comment
    assert "other1" not in comment + printed(trial, capsys)

    worst, *rest = json.loads(trial.to_json())["groups"]
    assert worst.items() >= {"agent": "triage", "by": "queue", "value": QUEUE, "verdict": "harmed"}.items()
    assert worst["cases"] == MEMBERS and rest and "harmed" not in {each["verdict"] for each in rest}
    rows = csv.DictReader(io.StringIO(render_csv(trial).removeprefix("\ufeff")))
    assert [row["case"] for row in rows if row["harmed_groups"] == LABEL and fell in row["note"]] == MEMBERS


def test_a_helped_group_is_named_and_says_what_its_rates_leave_out(tmp_path, capsys):
    project = grouped_project(tmp_path, "not edited and member and turn % 2")
    project.edit("memtrial.toml", "placebo = true", 'memory = { delivery = "recall", top_k = 1, query = ["text"] }')
    project.write("control.md", "".join(f"- About topic{number}.\n" for number in range(40)))
    project.write("treatment.md", "".join(f"- About topic{n}{' EDITED' * (n < 5)}.\n" for n in range(40)))
    trial = project.run()
    assert trial.gate == "pass" and not any(name.startswith("(group") for name in not_passed(trial))
    for report in (printed(trial, capsys), render_markdown(trial)):
        assert "Helped groups" in report and "the 5 cases where queue is" in report and "left out 1 more" in report


def test_the_printed_command_accepts_a_group_and_the_approver_is_told(tmp_path):
    project = grouped_project(tmp_path, HARMED_GROUP, placebo=False)
    failed = project.command("run", *project.ARMS)
    assert failed.returncode == 1 and "To find the cause: memtrial blame" in failed.stdout
    assert "1 group harmed   fail" in project.command("trials").stdout
    command = failed.stdout.partition("is intended: memtrial")[2].splitlines()[0]
    assert project.command(*shlex.split(command)).returncode == 0

    trial = project.run()
    assert trial.headline.startswith(f"Passed, as accepted: this edit harms triage where queue is {QUEUE}")
    assert not_passed(trial) == {f"(group {LABEL})": "skipped"}
    assert "accepted as intended" in render_markdown(trial) and "memtrial accept" not in render_markdown(trial)
    told = [line for line in project.command("promote", "--dry-run").stdout.splitlines() if "Accepted" in line]
    assert told == [f"Accepted harm: triage on the group {LABEL}."]
    assert memtrial.promote(suite=tmp_path).accepted_groups == (("triage", LABEL),)


def test_pytest_fails_the_gate_for_a_group_and_skips_a_fragile_case(tmp_path):
    grouped_project(tmp_path, HARMED_GROUP, FRAGILE_CASE)
    done, tests = run_pytest(tmp_path, *ARMS)
    assert {name: tag for name, tag in tests.items() if tag != "passed"} == {
        "triage[C20]": "skipped",
        "gate": "failure",
    }
    assert f"--group {shlex.quote(LABEL)}" in done.stdout and "Fragile: triage on C20" in done.stdout


def test_thousands_of_harmed_groups_fit_a_comment_and_a_page(by_a_group, capsys):
    found = by_a_group.conclusion.groups[0]
    many = [replace(by_a_group.groups[0], value=f"{number}{'` 😀`' * 400}") for number in range(3000)]
    conclusion = replace(by_a_group.conclusion, groups=[found._replace(value=group.value) for group in many])
    trial = replace(by_a_group, conclusion=conclusion)
    vars(trial)["groups"] = many
    comment = render_markdown(trial)
    assert len(comment.encode()) < 65_536 and "and 2,995 more" in comment and "in 2,999 more groups" in comment
    assert len(printed(trial, capsys).splitlines()) < 40
    assert "The JSON report has 2,800 more groups" in trial.to_html()


@pytest.mark.parametrize(
    ("wrong_when", "arm", "words"),
    [
        (FRAGILE_CASE, "control", "The old memory also went wrong"),
        (MENDED_CASE, "treatment", "The new memory was mended"),
    ],
)
def test_a_fragile_case_is_listed_with_its_fillers_and_is_no_pass(tmp_path, capsys, wrong_when, arm, words):
    project = grouped_project(tmp_path, wrong_when, cases=21)
    trial, calls = project.run(), project.take_calls()
    assert trial.gate == "pass" and "in 20 cases" in trial.headline and "1 case is fragile" in trial.headline
    assert not_passed(trial) == {"C20": "skipped"}
    data = case_data(trial, "C20")
    assert (data["reason"], data["placebos"]["arm"], case_data(trial, "C0")["placebos"]) == ("fragile", arm, None)
    for report in (printed(trial, capsys), render_markdown(trial), render_junit(trial), " ".join(trial.warnings)):
        assert words in report and all(filler in report for filler in data["placebos"]["fillers"])

    figures = json.loads(trial.to_json())["agents"]["triage"]
    parts = [figures[part] for part in ("control", "treatment", "placebos")]
    assert sum(part["runs"] for part in parts) == len(calls)
    assert sum(part["cost"] for part in parts) == pytest.approx(0.001 * len(calls))
    assert figures["control"]["passed"] == figures["control"]["runs"]
    assert f"{len(calls):,} calls made." in render_markdown(trial)


@pytest.mark.parametrize(
    ("strict", "words", "gate"), [(False, "1 group is fragile", {}), (True, "fragile group", {"(gate)": "error"})]
)
def test_a_fragile_group_is_mentioned_and_stops_strict(tmp_path, strict, words, gate):
    trial = grouped_project(tmp_path, FRAGILE_GROUP).run(strict=strict)
    assert words in trial.headline and "The old memory also went wrong" in render_markdown(trial)
    assert not_passed(trial) == {f"(group {LABEL})": "skipped", **gate}


def test_a_fragile_suite_is_not_shown_as_clear(tmp_path, capsys):
    project = grouped_project(tmp_path, "changed and slips", cases=20)
    project.edit("memtrial.toml", 'groups = ["queue"]', "")
    project.edit("memtrial.toml", '["link", "new"]', '{ type = "text" }')
    trial = project.run()
    assert trial.gate == "pass" and "1 whole suite is fragile" in trial.headline
    assert not_passed(trial) == {"(whole suite)": "skipped"}
    assert "no alarm" not in (shown := printed(trial, capsys)) and "The old memory also went wrong" in shown


@pytest.mark.parametrize(
    ("wrong_when", "settings", "why"),
    [
        (HARMED_CASE, {"cases": 22}, "did not explain it"),
        (HARMED_CASE, {"cases": 22, "placebo": False}, "placebos are off"),
        ("edited and case in ('C20', 'C21')", {"cases": 22}, "part of a pattern"),
        ("edited and case == 'C1'", {"cases": 3}, "too small to tell harm from fragility"),
    ],
)
def test_a_harmed_case_says_why_its_harm_stands(tmp_path, capsys, wrong_when, settings, why):
    trial = grouped_project(tmp_path, wrong_when, **settings).run()
    for report in (printed(trial, capsys), render_markdown(trial), render_junit(trial), trial.to_json()):
        assert why in report


def test_placebos_that_got_no_reply_are_said_to_be_unfinished(tmp_path, capsys):
    project = grouped_project(tmp_path, HARMED_CASE, cases=22)
    project.edit(
        "agent.py", "    return answer", "    if changed and not edited: raise Unavailable('down')\n    return answer"
    )
    project.edit("memtrial.toml", "placebo = true", "placebo = true\nretries = 0")
    trial = project.run()
    assert trial.gate == "fail" and trial.calls.errors
    assert "placebos have not finished" in (shown := printed(trial, capsys)) and "To resume" in shown


def test_quick_compares_cost_case_by_case_and_says_that_the_arms_differ(tmp_path, capsys):
    """Adaptive screening gives a case that is always wrong more of one arm's runs than of the other's."""
    trial = grouped_project(tmp_path, "member", cases=20).run(quick=True)
    control, treatment = trial.usage["triage"].values()
    assert control.runs < treatment.runs
    assert control.cost_per_correct == treatment.cost_per_correct == pytest.approx(0.001 * 20 / 14)
    assert "unequal numbers of runs" in (shown := printed(trial, capsys)) and "no alarm" in shown


def test_the_reports_outlast_the_erasure_of_the_memory_that_was_padded(tmp_path, capsys):
    grouped_project(tmp_path, HARMED_GROUP, FRAGILE_CASE).run()
    with open_memory(beside=tmp_path) as memory:
        memory.erase(containing="A plain note.")
    trial = memtrial.load(suite=tmp_path)
    for report in (
        printed(trial, capsys),
        render_markdown(trial),
        render_junit(trial),
        trial.to_json(),
        trial.to_html(),
    ):
        assert "Do not ship" in report or "failure" in report
        assert "A plain note" not in report


def test_the_promise_is_that_of_the_trials_method(tmp_path):
    trial = grouped_project(tmp_path, cases=1).run(confirm=False)
    assert "the 2% promise" in trial.warnings[0]
    first = replace(trial.plan.settings, rules=replace(trial.plan.settings.rules, method=1))
    assert "the 5% promise" in replace(trial, plan=replace(trial.plan, settings=first)).warnings[0]
