"""An experiment, or what one would take, in the terminal."""

from collections.abc import Iterator, Mapping

from memtrial import Estimate
from memtrial.causes.findings import stored_blame
from memtrial.cli.fixes import print_blame
from memtrial.cli.output import print_table, print_wide_table, say
from memtrial.cli.summary import (
    COLOURS,
    print_accept_commands,
    print_blame_command,
    print_builds,
    print_cautions,
    print_harm,
    print_totals,
)
from memtrial.reports.experiment import sentences
from memtrial.reports.experiment.table import Row, rows
from memtrial.reports.sentences import resume_lead
from memtrial.reports.standing import shown_gate
from memtrial.reports.warnings import alerts, cautions
from memtrial.results import Experiment
from memtrial.runner.budget import known_total
from memtrial.verdicts.words import Gate
from memtrial.wording import dollars, duration, plural, whole


def print_experiment(experiment: Experiment, where: str, will_blame: bool = False) -> None:
    """`where` is from `where_words`."""
    say(experiment.headline, colour=COLOURS[sentences.experiment_gate(experiment)], bold=True)
    for alert in sentences.merged(experiment, alerts):
        say(f"WARNING: {alert}", colour="yellow", bold=True)
    say()
    table = rows(experiment)
    headers = ["memory", "result", "helped", "harmed", *map(str.lower, table[0].cells)]
    print_wide_table(headers, [line for row in table for line in _lines(row)])
    for title, said in sentences.separation(experiment).items():
        say(f"{title}: {said}")
    for note in sentences.table_notes(experiment):
        say(note)
    for label, trial in zip(experiment.head.labels[1:], experiment.trials, strict=True):
        say()
        say(f"{label}, trial {trial.id}. {trial.headline}", colour=COLOURS[shown_gate(trial)])
        print_harm(trial)
        if trial.gate is Gate.FAIL and not will_blame:
            if blame := stored_blame(trial):
                print_blame(blame)
            else:
                print_blame_command(trial, where)
        print_accept_commands(trial, where)
    say()
    print_cautions(sentences.merged(experiment, cautions))
    say(f"Experiment {experiment.id}. {sentences.calls_summary(experiment)}")
    say(f"For one trial's own report: memtrial report TRIAL{where}")
    if not experiment.finished:
        say(f"{resume_lead(*experiment.trials)}, on the same store: {experiment.head.command}")


def print_estimates(estimates: Mapping[str, Estimate]) -> None:
    """By treatment."""
    each = estimates.values()
    calls, seconds, costs = sum(own.calls for own in each), sum(own.seconds for own in each), [own.cost for own in each]
    print_totals(calls, seconds, known_total(costs))
    print_table(
        ["treatment", "calls", "cost", "time", "based on"], [_estimate_row(*pair) for pair in estimates.items()]
    )
    say()
    for label, estimate in estimates.items():
        print_builds(estimate, label)
    print_cautions(list(dict.fromkeys(warning for own in each for warning in own.warnings)))
    if more := max(agent.harmed_calls for own in each for agent in own.agents):
        say(f"One harmed case would take up to {plural(more, 'more call')} to confirm.")
    say("The control's runs are shared, and count for the first treatment that needs them.")
    say("The table is screening alone. A suspect group can take several hundred more calls. No call was made.")


def _lines(row: Row) -> Iterator[list[str]]:
    """The ranges go under their figures, since a terminal is narrow."""
    yield [row.label, row.result, row.helped, row.harmed, *(cell.figure for cell in row.cells.values())]
    if any(ranges := [cell.detail for cell in row.cells.values()]):
        yield ["", "", "", "", *(f"({each})" if each else "" for each in ranges)]


def _estimate_row(label: str, estimate: Estimate) -> list[str]:
    most = estimate.calls + sum(agent.most_calls - agent.calls for agent in estimate.agents)
    calls = whole(estimate.calls) + f" to {most:,}" * (most > estimate.calls)
    measured = [*(agent.measured for agent in estimate.agents), *(arm.measured for arm in estimate.builds if arm.calls)]
    basis = "earlier runs" if all(measured) else "a guess"
    return [label, calls, dollars(estimate.cost), duration(estimate.seconds), basis]
