"""The table that compares an experiment's memories, as text that every report shows alike."""

from collections.abc import Mapping
from typing import NamedTuple

from memtrial.experiments.figures import BuildFigures, Difference, Figures, Measure
from memtrial.experiments.record import ExperimentRecord
from memtrial.reports.groups import harmed_groups, helped_left_out
from memtrial.reports.standing import obstacles
from memtrial.sources.system import is_system
from memtrial.trials.record import TrialRecord
from memtrial.verdicts.words import Gate, Verdict
from memtrial.wording import dollars, duration, plural, whole

TITLES = {Measure.RIGHT: "Right", Measure.TOKENS: "Tokens", Measure.COST: "Cost", Measure.SECONDS: "Latency"}
BUILD_COST, BUILD_TIME = "Build cost", "Build time"


class Cell(NamedTuple):
    figure: str
    detail: str = ""
    """What goes under it: the range of its difference from the control, or what a build's cost was for."""
    difference: Difference | None = None


class Row(NamedTuple):
    label: str
    trial: TrialRecord | None
    """None for the control."""
    result: str
    helped: str
    harmed: str
    cells: Mapping[str, Cell]
    """By the title of the column. Every row has the same ones."""
    builds: BuildFigures | None


def rows(experiment: ExperimentRecord) -> list[Row]:
    """The control's first."""
    control, *treatments = experiment.figures
    against = {(each.label, each.measure): each for each in experiment.differences if each.against == control.label}
    versions = [experiment.trials[0].plan.control, *(trial.plan.treatment for trial in experiment.trials)]
    systems = {own.label for own, version in zip(experiment.figures, versions, strict=True) if is_system(version)}

    def cell(measure: Measure, own: Figures) -> Cell:
        difference = against.get((own.label, measure))
        return Cell(_figure(measure, own), show_range(difference) if difference else "", difference)

    def cells(own: Figures) -> dict[str, Cell]:
        of_builds = _build_cells(own.builds, own.label in systems) if systems else {}
        return {title: cell(measure, own) for measure, title in TITLES.items()} | of_builds

    return [
        Row(control.label, None, "control", "", "", cells(control), control.builds),
        *(
            Row(own.label, trial, result(trial), _helped(trial), _harmed(trial), cells(own), own.builds)
            for own, trial in zip(treatments, experiment.trials, strict=True)
        ),
    ]


def result(trial: TrialRecord) -> str:
    if trial.gate is not Gate.PASS:
        return "failed" if trial.gate is Gate.FAIL else "undecided"
    if trial.passed_untested:
        return "not fully tested"
    if obstacles(trial):
        return "cannot be promoted"
    return "passed, as accepted" if trial.gaps or count(trial, Verdict.HARMED) or harmed_groups(trial) else "passed"


def count(trial: TrialRecord, verdict: Verdict) -> int:
    return sum(own[verdict] for own in trial.conclusion.counts.values())


def show_change(measure: Measure, change: float) -> str:
    """With its sign. A share's is in points."""
    size = abs(change)
    if measure is Measure.RIGHT:
        shown = f"{size * 100:.{int(0 < size < 0.01)}f}"
    elif measure is Measure.TOKENS:
        shown = f"{size:,.{int(0 < size < 1)}f}"
    elif measure is Measure.COST:
        shown = dollars(size)
    else:
        shown = duration(size) if size >= 0.001 else f"{size * 1000:.1f} ms"
    return f"{'-' if change < 0 else '+'}{shown}" if change else "0"


def show_range(difference: Difference) -> str:
    if difference.low is None or difference.high is None:
        return "no range"
    if difference.low == difference.high == 0:
        return "the same"
    low, high = (show_change(difference.measure, end) for end in (difference.low, difference.high))
    return low if low == high else f"{low} to {high}"


def _figure(measure: Measure, figures: Figures) -> str:
    value = getattr(figures, measure)
    if value is None:
        return "unknown"
    if measure is Measure.RIGHT:
        share = min(max(value, 0.01), 0.99) if 0 < value < 1 else value  # only all is 100%, and only none 0%
        cases = figures.cases_right or 0
        return f"{cases:,.{int(cases % 1 > 0)}f} of {figures.cases:,}, {share:.0%}"
    return whole(value) if measure is Measure.TOKENS else dollars(value) if measure is Measure.COST else duration(value)


def _build_cells(builds: BuildFigures | None, is_built: bool) -> dict[str, Cell]:
    if not builds:
        return dict.fromkeys((BUILD_COST, BUILD_TIME), Cell("unknown" if is_built else "not built"))
    amounts = [plural(builds.calls, "call")] if builds.calls is not None else []
    amounts += [plural(builds.tokens, "token")] if builds.tokens else []
    return {
        BUILD_COST: Cell(dollars(builds.cost), ", ".join(amounts)),
        BUILD_TIME: Cell(duration(builds.seconds), plural(builds.users, "user")),
    }


def _helped(trial: TrialRecord) -> str:
    return _so_far(trial, whole(count(trial, Verdict.HELPED)))


def _harmed(trial: TrialRecord) -> str:
    partly = sum(bool(helped_left_out(trial, agent)) for agent in trial.alarms)
    wider = {"group": len(harmed_groups(trial)), "whole suite": len(trial.alarms) - partly}
    parts = [whole(count(trial, Verdict.HARMED)), *(plural(number, noun) for noun, number in wider.items() if number)]
    if partly:
        parts.append(f"{plural(partly, 'suite')} where not helped")
    return _so_far(trial, " + ".join(parts))


def _so_far(trial: TrialRecord, found: str) -> str:
    return found if trial.conclusion.finished else f"{found} so far"
