"""Each memory's share right, tokens, cost and latency, and which differences the data can tell from none."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import combinations
from statistics import fmean, median

from memtrial.experiments.intervals import paired_range
from memtrial.runner.budget import known_total
from memtrial.trials.case_result import CaseResult
from memtrial.trials.record import TrialRecord
from memtrial.trials.runs import Run
from memtrial.verdicts.rules import Rules
from memtrial.verdicts.screening import first_runs
from memtrial.verdicts.words import Arm, Phase, Status

_CLOCK_NOISE = 0.001  # seconds. A smaller difference in latency is memtrial's own


class Measure(StrEnum):
    """What an experiment compares. Each is for one run, and a mean over the cases."""

    RIGHT = "right"
    TOKENS = "tokens"
    COST = "cost"
    SECONDS = "seconds"


@dataclass(frozen=True)
class BuildFigures:
    """What a system took to build each user's memory once, whenever it did. None is unknown."""

    users: int
    calls: int | None
    tokens: int | None
    cost: float | None
    seconds: float | None
    """The sum over its builds, which may have run side by side."""


@dataclass(frozen=True)
class Figures:
    """One memory's screening runs in an experiment, with each case counting alike. None is unknown."""

    label: str
    cases: int
    """Those that any treatment affects. It is 0 if its trial lacks runs of some, and then all is unknown."""
    right: float | None
    """The share of runs that were right."""
    tokens: float | None
    """In and out, for one run."""
    cost: float | None
    """US dollars, for one run."""
    seconds: float | None
    """The mean of the cases' median latencies."""
    builds: BuildFigures | None = None
    """For a memory system that has figures."""

    @property
    def cases_right(self) -> float | None:
        """In one run of each. It is a whole number unless a case's runs disagree."""
        return None if self.right is None else round(self.right * self.cases, 6)


@dataclass(frozen=True)
class Difference:
    """One memory's figure less another's, case by case."""

    measure: Measure
    label: str
    against: str
    """The label of the control, or of an earlier treatment."""
    estimate: float
    low: float | None
    """With `high`, a range. All of a measure's ranges hold together 95% of the time. None for too few cases."""
    high: float | None

    @property
    def separated(self) -> bool:
        """Whether the data can tell the two apart."""
        return self.low is not None and self.high is not None and (self.low > 0 or self.high < 0)


_Place = tuple[str, str]
"""An agent's name and a case's id."""
_ByCase = Mapping[str, float]


def compare(labels: Sequence[str], trials: Sequence[TrialRecord]) -> tuple[list[Figures], list[Difference]]:
    """`labels` are the control's and then the treatments'."""
    control: dict[_Place, list[Run]] = {}
    treatments = [_screening(trial, control) for trial in trials]
    places = {place for own in treatments for place in own or ()}
    control = {place: runs for place, runs in control.items() if place in places}
    # Where a treatment leaves a case's input as it was, the control's runs are its runs too.
    arms = [control, *({} if own is None else control | own for own in treatments)]
    values = [{measure: _by_case(measure, arm) for measure in Measure} for arm in arms]
    whole = [trial for trial, own in zip(trials, treatments, strict=True) if own]
    builds = [
        _builds(whole[0], Arm.CONTROL) if whole else None,
        *(_builds(trial, Arm.TREATMENT) if own else None for trial, own in zip(trials, treatments, strict=True)),
    ]
    figures = list(map(_figures, labels, values, builds))
    users = [{}, *(_users_if_builds_vary(trial) for trial in trials)]
    pairs = list(combinations(range(len(labels)), 2))
    differences = [
        _difference(measure, labels[later], labels[earlier], changes, users[later] | users[earlier], len(pairs))
        for measure in Measure
        for earlier, later in pairs
        if (changes := _changes(values[earlier][measure], values[later][measure]))
    ]
    return figures, differences


def _figures(label: str, values: Mapping[Measure, _ByCase], builds: BuildFigures | None) -> Figures:
    right, tokens, cost, seconds = (fmean(values[each].values()) if values[each] else None for each in Measure)
    return Figures(label, len(values[Measure.RIGHT]), right, tokens, cost, seconds, builds)


def _builds(trial: TrialRecord, arm: Arm) -> BuildFigures | None:
    if not (note := trial.notes.get("first_builds", {}).get(arm.value)):
        return None
    tokens = [note["input_tokens"], note["output_tokens"]]
    return BuildFigures(note["builds"], note["calls"], known_total(tokens), note["cost"], note["seconds"])


def _users_if_builds_vary(trial: TrialRecord) -> dict[str, str]:
    """By case."""
    return {case.case: each.build for case, each in zip(trial.cases, trial.plan.subjects, strict=True) if each.build}


def _screening(trial: TrialRecord, control: dict[_Place, list[Run]]) -> dict[_Place, list[Run]] | None:
    """The treatment's runs, or None if a case lacks them. It adds to `control` the cases that are not there yet."""
    treatment = {}
    for case, subject in zip(trial.cases, trial.plan.subjects, strict=True):
        if subject.affected:
            before, after = _fair_runs(case, trial.plan.settings.rules)
            if before:
                control.setdefault((case.agent, case.case), before)
            treatment[case.agent, case.case] = after if before else []
    return treatment if all(treatment.values()) and not trial.plan.erased else None


def _fair_runs(case: CaseResult, rules: Rules) -> tuple[list[Run], list[Run]]:
    """In each arm, those that it would have had whatever they showed. The rest go to doubtful cases, and would tilt."""

    def first(arm: Arm, count: int) -> list[Run]:
        own = (run for run in case.runs if run.call.phase is Phase.SCREEN and run.call.arm is arm)
        return [run for run in own if run.call.number < count and run.status is not Status.MISSING]

    counts = first_runs(rules)
    control = first(Arm.CONTROL, counts.control)
    may_stop_at_once = rules.is_adaptive and not any(run.passed for run in control)
    return control, first(Arm.TREATMENT, 1 if may_stop_at_once else counts.treatment)


def _by_case(measure: Measure, arm: Mapping[_Place, Sequence[Run]]) -> _ByCase:
    """Empty if any run's figure is unknown. A case's agents are not independent, so they make one value."""
    found: defaultdict[str, list[float]] = defaultdict(list)
    for (_, case), runs in arm.items():
        if measure in (Measure.TOKENS, Measure.COST):
            runs = [run for run in runs if run.status is not Status.CRASHED]  # a crash reports neither
        known = [value for run in runs if (value := _value(measure, run)) is not None]
        if len(known) < len(runs):
            return {}
        if known:
            found[case].append(median(known) if measure is Measure.SECONDS else fmean(known))
    return {case: fmean(own) for case, own in found.items()}


def _value(measure: Measure, run: Run) -> float | None:
    if measure is Measure.RIGHT:
        return run.passed
    if measure is Measure.TOKENS:
        return run.attempt.tokens.total
    return run.attempt.cost if measure is Measure.COST else run.attempt.seconds


def _changes(before: _ByCase, after: _ByCase) -> _ByCase:
    """Rounded, so that equal figures do not differ in their last bit."""
    return {case: round(after[case] - value, 12) for case, value in before.items() if case in after}


def _difference(
    measure: Measure, label: str, against: str, changes: _ByCase, users: Mapping[str, str], pairs: int
) -> Difference:
    clusters = [users.get(case, case) for case in changes] if users else ()
    ends = paired_range(list(changes.values()), pairs, of_shares=measure is Measure.RIGHT, clusters=clusters)
    noise = _CLOCK_NOISE * (measure is Measure.SECONDS)
    low, high = (ends[0] - noise, ends[1] + noise) if ends else (None, None)
    return Difference(measure, label, against, fmean(changes.values()), low, high)
