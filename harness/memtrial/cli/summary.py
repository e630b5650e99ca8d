"""A trial, or what one would take, in the terminal."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from memtrial import Estimate
from memtrial.cli.options import suite_folder
from memtrial.cli.output import print_table, say
from memtrial.reports.coverage import reach_lines
from memtrial.reports.sentences import calls_summary, change_summary, what_changed
from memtrial.reports.standing import shown_gate
from memtrial.reports.warnings import alerts, cautions
from memtrial.results import Trial
from memtrial.verdicts.words import Gate, Verdict
from memtrial.wording import dollars, duration, plural, whole

_COLOURS = {Gate.PASS: "green", Gate.FAIL: "red", Gate.UNDECIDED: "yellow"}
_MOST_CHANGES = 5
_MOST_HARMED = 15
_MOST_WARNINGS = 10


def print_trial(trial: Trial, by_split: bool = False) -> None:
    say(trial.headline, colour=_COLOURS[shown_gate(trial)], bold=True)
    for alert in alerts(trial):
        say(f"WARNING: {alert}", colour="yellow", bold=True)
    say()
    _print_counts(trial, by_split)
    _print_harmed(trial)
    _print_reach(trial)
    _print_usage(trial)
    say()
    warnings = cautions(trial)
    for warning in warnings[:_MOST_WARNINGS]:
        say(f"Warning: {warning}", colour="yellow")
    if len(warnings) > _MOST_WARNINGS:
        say(f"The report has {plural(len(warnings) - _MOST_WARNINGS, 'more warning')}.", colour="yellow")
    say(f"Trial {trial.id}. {change_summary(trial)} {calls_summary(trial)}")
    if not trial.conclusion.finished:
        say(f"To resume, on the same store: {trial.head.invocation.command}")


def print_estimate(estimate: Estimate) -> None:
    say(
        f"This would make {plural(estimate.calls, 'call')} in about {duration(estimate.seconds)}, at "
        + ("an unknown cost." if estimate.cost is None else f"about {dollars(estimate.cost)}."),
        bold=True,
    )
    say()
    print_table(
        ["agent", "cases", "unaffected", "runs stored", "calls", "cost", "time", "based on"],
        [
            [
                agent.agent,
                *map(whole, (agent.cases, agent.unaffected, agent.stored)),
                whole(agent.calls) + (f" to {agent.most_calls:,}" if agent.most_calls > agent.calls else ""),
                dollars(agent.cost),
                duration(agent.seconds),
                "its earlier runs" if agent.measured else "a guess of 2 s a call",
            ]
            for agent in estimate.agents
        ],
    )
    say()
    for warning in estimate.warnings:
        say(f"Warning: {warning}", colour="yellow")
    say("Each case that seems to have changed takes about 15 more calls to confirm, and at most 80. No call was made.")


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
    if agent not in trial.conclusion.suite_p:
        return "not tested"
    return f"worse (p = {trial.conclusion.suite_p[agent]:.1g})" if agent in trial.alarms else "no alarm"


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


def _print_reach(trial: Trial) -> None:
    if trial.changes:
        say()
    for line in reach_lines(trial, _MOST_CHANGES):
        say(line)


def _print_usage(trial: Trial) -> None:
    rows = [
        [
            agent,
            arm,
            f"{usage.passed:,}/{usage.runs:,}",
            *(whole(usage.input_tokens), whole(usage.output_tokens), duration(usage.median_seconds)),
            *(dollars(usage.cost), dollars(usage.cost_per_correct)),
        ]
        for agent, arms in trial.usage.items()
        for arm, usage in arms.items()
        if usage.input_tokens is not None or usage.output_tokens is not None or usage.cost is not None
    ]
    if rows:
        say()
        print_table(["agent", "arm", "right", "tokens in", "out", "median", "cost", "per correct"], rows)
