"""What every report of an experiment says in words."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from memtrial.experiments.figures import Difference, Measure
from memtrial.experiments.intervals import CONFIDENCE, FEWEST_CASES
from memtrial.experiments.record import ExperimentRecord, worst
from memtrial.reports.experiment.table import TITLES, result
from memtrial.reports.standing import is_candidate, shown_gate
from memtrial.trials.record import TrialRecord
from memtrial.trials.runs import Origin
from memtrial.verdicts.words import Arm, Gate, Phase
from memtrial.wording import listed, plural

Name = Callable[[str], str]
"""Writes a memory's label, as a format needs it."""

_OUTCOMES = {
    "failed": ("does harm", "do harm"),
    "undecided": ("is undecided", "are undecided"),
    "not fully tested": ("was not fully tested", "were not fully tested"),
    "cannot be promoted": ("passed but cannot be promoted", "passed but cannot be promoted"),
    "passed, as accepted": ("passed as accepted", "passed as accepted"),
    "passed": ("passed", "passed"),
}
_DOES_BETTER = {
    Measure.RIGHT: "is right more often than",
    Measure.TOKENS: "uses fewer tokens than",
    Measure.COST: "costs less than",
    Measure.SECONDS: "was faster than",
}
_MOST_PAIRS = 6
_EMPTY = "the empty memory"


def treatments(experiment: ExperimentRecord) -> list[tuple[str, TrialRecord]]:
    """Each one's label, with its trial."""
    return list(zip(experiment.head.labels[1:], experiment.trials, strict=True))


def experiment_gate(experiment: ExperimentRecord) -> Gate:
    """The gate whose colour the headline takes. It is green only if every trial's is."""
    return worst([shown_gate(trial) for trial in experiment.trials])


def best(experiment: ExperimentRecord) -> str | None:
    """The treatment that passed, and that the data shows to be right more often than the control and each other pass.

    None is named while a treatment has no figures, since that one might be better.
    """
    passed = _candidates(experiment)
    if any(trial.gate is Gate.UNDECIDED and not trial.conclusion.finished for trial in experiment.trials):
        return None
    behind = _behind(_of(experiment, Measure.RIGHT))
    rivals = {experiment.head.labels[0], *passed}
    return next((label for label in passed if rivals - {label} <= set(behind[label])), None)


def headline(experiment: ExperimentRecord, name: Name = str) -> str:
    name = _in_prose(name)
    by_result: dict[str, list[str]] = {each: [] for each in _OUTCOMES}
    for label, trial in treatments(experiment):
        by_result[result(trial)].append(name(label))
    parts = [f"{listed(own, 3)} {_OUTCOMES[each][len(own) > 1]}" for each, own in by_result.items() if own]
    part = "" if experiment.trials[0].plan.settings.whole_suite else ", on a part of the suite"
    return f"Of {len(experiment.trials)} treatments{part}, {'; '.join(parts)}.{_choice(experiment, name)}"


def separation(experiment: ExperimentRecord, name: Name = str) -> dict[str, str]:
    """By the title of each measure that is known for two memories, which of them the data can tell apart."""
    name = _in_prose(name)
    marked = {experiment.head.labels[0]: "the control"} | {
        label: name(label) + ("" if is_candidate(trial) else f" ({result(trial)})")
        for label, trial in treatments(experiment)
    }
    plain = {label: name(label) for label in marked} | {experiment.head.labels[0]: "the control"}
    said = {}
    for measure in Measure:
        if differences := _of(experiment, measure):
            leads = [
                f"{marked[label]} {_DOES_BETTER[measure]} {listed([plain[other] for other in others])}."
                for label, others in sorted(_behind(differences).items(), key=lambda lead: -len(lead[1]))
            ]
            leads = list(map(_as_opening, leads))
            unsure = [f"{plain[each.label]} from {plain[each.against]}" for each in differences if not each.separated]
            pairs = _any_of(unsure) if leads or len(unsure) == 1 else "any two of them"
            said[TITLES[measure]] = " ".join([*leads, *[f"The data cannot separate {pairs}."] * bool(unsure)])
    return said


def table_notes(experiment: ExperimentRecord, name: Name = str) -> Iterator[str]:
    """How to read the table."""
    control, *others = experiment.figures
    if control.cases:
        memories = len(experiment.figures)
        yield (
            f"Figures are for one screening run, averaged over the {plural(control.cases, 'case')} that any treatment "
            "affects. A range is the difference from the control, in points for the share right. It takes these cases "
            f"as a sample of their like, and allows for all {memories * (memories - 1) // 2} pairs, at "
            f"{CONFIDENCE:.0%}. So one case can be harmed for certain while the share right is not shown to differ."
        )
    if any(each.low is None for each in experiment.differences):
        yield (
            f"A range needs {FEWEST_CASES} cases, or {FEWEST_CASES} users if a system builds a different memory each "
            "time."
        )
    if any(own.builds for own in experiment.figures):
        yield "Build cost and time are for building each user's memory once, with times added up. They have no range."
    if lacking := [_in_prose(name)(own.label) for own in others if not own.cases]:
        yield f"There are no figures for {listed(lacking)}, since some or all of the cases have no runs."
    if any(each.separated for each in _of(experiment, Measure.SECONDS)):
        yield "The treatments ran one after another, so a change in the agent's load can look like one in latency."


def calls_summary(experiment: ExperimentRecord) -> str:
    made = sum(trial.calls.made for trial in experiment.trials)
    return (
        f"{plural(made, 'call')} made. The trials share {plural(shared_runs(experiment), 'run')} of the control, "
        f"and one error budget of {experiment.trials[0].plan.settings.rules.promise:.0%}."
    )


def shared_runs(experiment: ExperimentRecord) -> int:
    """The control's screening runs that serve more than one trial."""
    seen: set[str] = set()
    shared: set[str] = set()
    for trial in experiment.trials:
        runs = [run for case in trial.cases for run in case.runs if run.call.phase is Phase.SCREEN]
        runs = [run for run in runs if run.call.arm is Arm.CONTROL]
        shared |= seen & {run.result.id for run in runs if run.origin is Origin.REUSED}
        seen |= {run.result.id for run in runs}
    return len(shared)


def merged(experiment: ExperimentRecord, of: Callable[[TrialRecord], Sequence[str]]) -> list[str]:
    """Each trial's warnings, once. One that is not about all of them begins with whose it is."""
    owners: defaultdict[str, list[str]] = defaultdict(list)
    for label, trial in treatments(experiment):
        for warning in dict.fromkeys(of(trial)):
            owners[warning].append(_in_prose(str)(label))
    everyone = len(experiment.trials)
    return [warning if len(own) == everyone else f"{listed(own)}: {warning}" for warning, own in owners.items()]


def _in_prose(name: Name) -> Name:
    """With `--treatment none`, "none does harm" would read as the opposite of what it means."""
    return lambda label: _EMPTY if label == "none" else name(label)


def _as_opening(sentence: str) -> str:
    """A user's label keeps its case."""
    return f"T{sentence[1:]}" if sentence.startswith(("the control ", f"{_EMPTY} ")) else sentence


def _any_of(pairs: Sequence[str]) -> str:
    more = len(pairs) - _MOST_PAIRS
    return ", or ".join([*pairs[:_MOST_PAIRS], *[plural(more, "more pair")] * (more > 0)])


def _choice(experiment: ExperimentRecord, name: Name) -> str:
    passed = _candidates(experiment)
    if label := best(experiment):
        others = " and the others that passed" * (len(passed) > 1)
        return " " + _as_opening(f"{name(label)} is right more often than the control{others}.")
    differences = [each for each in _of(experiment, Measure.RIGHT) if {each.label, each.against} <= set(passed)]
    beaten = {other for others in _behind(differences).values() for other in others}
    leading = [name(label) for label in passed if label not in beaten]
    return f" The data cannot say which of {listed(leading, 3)} is right most often." if leading[1:] else ""


def _candidates(experiment: ExperimentRecord) -> list[str]:
    return [label for label, trial in treatments(experiment) if is_candidate(trial)]


def _of(experiment: ExperimentRecord, measure: Measure) -> list[Difference]:
    return [each for each in experiment.differences if each.measure is measure]


def _behind(differences: Sequence[Difference]) -> defaultdict[str, list[str]]:
    """For each memory, those that the data shows to do worse than it."""
    behind: defaultdict[str, list[str]] = defaultdict(list)
    for each in differences:
        if each.separated:
            is_better = (each.estimate > 0) == (each.measure is Measure.RIGHT)
            behind[each.label if is_better else each.against].append(each.against if is_better else each.label)
    return behind
