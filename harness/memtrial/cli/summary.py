"""A trial, or what one would take, in the terminal."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from memtrial import Estimate
from memtrial.cli.options import suite_folder
from memtrial.cli.output import print_table, print_warnings, say
from memtrial.reports.coverage import reach_lines
from memtrial.reports.fragile import FRAGILE_LEAD, fragile_lines
from memtrial.reports.groups import (
    accept_command,
    group_message,
    group_sentence,
    harmed_groups,
    helped_groups,
    suite_message,
    suite_note,
    suite_p,
    suite_state,
    worse,
)
from memtrial.reports.placebos import placebo_usage, standing_lines
from memtrial.reports.sentences import (
    calls_summary,
    change_summary,
    resume_lead,
    share_right,
    uneven_arms,
    what_changed,
)
from memtrial.reports.standing import shown_gate
from memtrial.reports.systems import (
    BUILD_TITLES,
    blame_step,
    build_rows,
    diagnosis_of,
    retrieved_lines,
    stages_summary,
    where_it_broke,
)
from memtrial.reports.warnings import alerts_under_headline, cautions
from memtrial.results import Trial
from memtrial.trials.case_result import CaseResult
from memtrial.trials.usage import Usage
from memtrial.verdicts.words import Gate, Verdict
from memtrial.wording import about_dollars, dollars, duration, plural, whole
from memtrial_memory.internal import excerpt

COLOURS = {Gate.PASS: "green", Gate.FAIL: "red", Gate.UNDECIDED: "yellow"}
_MOST_CHANGES = _MOST_DIAGNOSES = 5
_MOST_GROUPS, _MOST_HELPED_GROUPS = 5, 2
_MOST_HARMED = 15
_MOST_WARNINGS = 10


def print_trial(trial: Trial, by_split: bool = False) -> None:
    say(trial.headline, colour=COLOURS[shown_gate(trial)], bold=True)
    for alert in alerts_under_headline(trial):
        say(f"WARNING: {alert}", colour="yellow", bold=True)
    say()
    _print_counts(trial, by_split)
    print_harm(trial)
    _print_reach(trial)
    _print_usage(trial)
    if builds := build_rows(trial):
        say()
        print_table(list(map(str.lower, BUILD_TITLES)), builds)
    say()
    print_cautions(cautions(trial))
    say(f"Trial {trial.id}. {change_summary(trial)} {calls_summary(trial)}")
    if not trial.conclusion.finished:
        say(f"{resume_lead(trial)}, on the same store: {trial.head.invocation.command}")


def print_harm(trial: Trial) -> None:
    _print_harmed(trial)
    _print_groups(trial)
    _print_lines(f"Fragile. {FRAGILE_LEAD}", fragile_lines(trial), _MOST_HARMED, "yellow")


def print_cautions(warnings: Sequence[str]) -> None:
    print_warnings(warnings[:_MOST_WARNINGS])
    if len(warnings) > _MOST_WARNINGS:
        say(f"The report has {plural(len(warnings) - _MOST_WARNINGS, 'more warning')}.", colour="yellow")


def print_blame_command(trial: Trial, where: str) -> None:
    if step := blame_step(trial, where):
        say(f"To find the cause: {step}")


def print_accept_commands(trial: Trial, where: str) -> None:
    """`where` is from `where_words`."""
    if harmed := next((case for case in trial.cases if case.verdict is Verdict.HARMED and not case.accepted), None):
        say(f"If a harm is intended: memtrial accept {trial.id} --case {shlex.quote(harmed.case)} --reason WHY{where}")
    groups = [group for group in harmed_groups(trial) if not group.accepted][:_MOST_GROUPS]
    for command in dict.fromkeys(accept_command(trial, group) for group in groups):
        say(f"If the harm to a group is intended: {command}{where}")


def print_estimate(estimate: Estimate) -> None:
    print_totals(estimate.calls, estimate.seconds, estimate.cost)
    print_table(
        ["agent", "cases", "unaffected", "runs stored", "calls", "cost", "time", "based on"],
        [
            [
                agent.agent,
                *map(whole, (agent.cases, agent.unaffected, agent.stored)),
                whole(agent.calls) + (f" to {agent.most_calls:,}" if agent.most_calls > agent.calls else ""),
                dollars(agent.cost),
                duration(agent.seconds),
                "its earlier runs" if agent.measured else f"a guess of {agent.seconds_a_call:g} s a call",
            ]
            for agent in estimate.agents
        ],
    )
    say()
    print_builds(estimate)
    print_warnings(estimate.warnings)
    if any(agent.most_calls > agent.calls for agent in estimate.agents):
        say(
            "With --quick, the cost and time are for the lower figure, which holds if the first runs settle every "
            "case. The higher one is what screening takes without --quick."
        )
    for agent in (agent for agent in estimate.agents if agent.harmed_calls):
        say(
            f"One harmed case of {agent.agent} would take {plural(agent.harmed_calls, 'more call')} to confirm, in "
            f"about {duration(agent.harmed_seconds)}, at {about_dollars(agent.harmed_cost)}."
        )
    for agent in (agent for agent in estimate.agents if agent.probe_calls):
        say(f"If no case changes, up to {agent.probe_calls} more calls check that {agent.agent} reads its files.")
    if any(agent.cost is None and not agent.measured for agent in estimate.agents):
        say("To measure the cost and time first, run it with a small --max-calls. Those runs count toward the trial.")
    say("The table is screening alone. A suspect group can take several hundred more calls. No call was made.")


def print_totals(calls: int, seconds: float, cost: float | None) -> None:
    say(f"This would make {plural(calls, 'call')} in about {duration(seconds)}, at {about_dollars(cost)}.", bold=True)
    say()


def print_builds(estimate: Estimate, treatment: str = "The treatment's system") -> None:
    for arm in estimate.builds:
        name = "The control's system" if arm.arm == "control" else treatment
        say(
            f"{name} needs {plural(arm.builds, 'build')} ({arm.stored:,} more are stored), of "
            f"{plural(arm.conversations, 'conversation')} in all. That is {plural(arm.calls, 'call')} in about "
            f"{duration(arm.seconds)}, at {about_dollars(arm.cost)}."
        )


def where_words(options: Mapping[str, Any]) -> str:
    """What the next command needs to find the same store. A URL can hold a password, so it is never repeated."""
    suite, db = options.get("suite"), options.get("db")
    is_elsewhere = suite and suite_folder(suite) != Path.cwd()
    words = ["--db", "URL" if "://" in db else db] if db else ["--suite", str(suite)] if is_elsewhere else []
    words += ["--namespace", options["namespace"]] if options.get("namespace") else []
    return "".join(f" {shlex.quote(word)}" for word in words)


def _print_counts(trial: Trial, by_split: bool) -> None:
    verdicts = [verdict.replace("_", " ") for verdict in Verdict]
    holdout = trial.notes.get("holdout")
    if not (by_split and holdout):
        rows = [[agent, *own.values(), _suite_test(trial, agent)] for agent, own in trial.conclusion.counts.items()]
        print_table(["agent", *verdicts, "whole suite"], rows)
        return
    names, spent = {"dev": "dev", "holdout": "held out"}, set(holdout["spent"])
    counts: dict[tuple[str, str], Counter[Verdict]] = defaultdict(Counter)
    for case in trial.cases:
        counts["spent" if case.case in spent else names[case.split], case.agent][case.verdict] += 1
    rows = [[*group, *(counts[group][verdict] for verdict in Verdict)] for group in sorted(counts)]
    print_table(["cases", "agent", *verdicts], rows)
    say(f"The held-out cases have now been used by {plural(holdout['uses'], 'trial')}.")


def _suite_test(trial: Trial, agent: str) -> str:
    if agent not in trial.alarms:
        return suite_state(trial, agent)
    return f"{worse(trial, agent)} (p = {suite_p(trial, agent):.1g})"


def _print_harmed(trial: Trial) -> None:
    harmed = [case for case in trial.cases if case.verdict is Verdict.HARMED]
    if not harmed:
        return
    harmed.sort(key=lambda case: case.accepted)
    say()
    print_table(
        ["harmed", "case", "right before", "after", "what changed"],
        [
            [
                case.agent,
                case.case + " (accepted)" * case.accepted,
                *(f"{arm.passed}/{arm.runs}" for arm in (case.control, case.treatment)),
                what_changed(case),
            ]
            for case in harmed[:_MOST_HARMED]
        ],
    )
    if len(harmed) > _MOST_HARMED:
        say(f"The report has the other {len(harmed) - _MOST_HARMED:,}.")
    for line in standing_lines(trial):
        say(line)
    if trial.plan.has_system:
        _print_diagnoses(trial, harmed)


def _print_diagnoses(trial: Trial, harmed: Sequence[CaseResult]) -> None:
    say()
    say(f"Where it broke. {stages_summary(trial)}".rstrip(), bold=True)
    for case in harmed[:_MOST_DIAGNOSES]:
        say(f"  {case.agent} on {excerpt(case.case, 60)}: {where_it_broke(diagnosis_of(trial, case))}".rstrip())
        for line in retrieved_lines(trial, case):
            say(f"    {line}")
    if len(harmed) > _MOST_DIAGNOSES:
        say(f"  The report has the other {len(harmed) - _MOST_DIAGNOSES:,}.")


def _print_groups(trial: Trial) -> None:
    for agent in trial.alarms:
        if suite_note(trial, agent) and not trial.conclusion.counts[agent][Verdict.HARMED]:
            say()
            say(suite_message(trial, agent))
    _print_lines("Harmed groups:", [group_message(trial, group) for group in harmed_groups(trial)], _MOST_GROUPS)
    _print_lines("Helped groups:", list(map(group_sentence, helped_groups(trial))), _MOST_HELPED_GROUPS)


def _print_lines(title: str, lines: Sequence[str], most: int, colour: str | None = None) -> None:
    if lines:
        say()
        say(title, colour=colour)
    for line in lines[:most]:
        say(f"  {line}")
    if len(lines) > most:
        say(f"  The report has the other {len(lines) - most:,}.")


def _print_reach(trial: Trial) -> None:
    if lines := list(reach_lines(trial, _MOST_CHANGES)):
        say()
    for line in lines:
        say(line)


def _print_usage(trial: Trial) -> None:
    rows, placebos = [], placebo_usage(trial)
    for agent, arms in trial.usage.items():
        for arm, usage in arms.items():
            if figures := _figures(usage):
                rows.append(
                    [
                        agent,
                        arm,
                        whole(usage.runs),
                        share_right(trial, agent, arm),
                        *figures,
                        dollars(usage.cost_per_correct),
                    ]
                )
        if agent in placebos and (figures := _figures(placebos[agent])):
            rows.append([agent, "placebos", whole(placebos[agent].runs), "", *figures, ""])
    if rows:
        say()
        print_table(
            ["agent", "arm", "runs", "right in screening", "tokens in", "out", "median", "cost", "per correct"], rows
        )
        if words := uneven_arms(trial):
            say(words)


def _figures(usage: Usage) -> list[str]:
    """Empty if the agent reports neither tokens nor cost."""
    if usage.input_tokens is None and usage.output_tokens is None and usage.cost is None:
        return []
    return [whole(usage.input_tokens), whole(usage.output_tokens), duration(usage.median_seconds), dollars(usage.cost)]
