"""Where the marks of an experiment's chart go. Places are percentages of a panel's width, so its text never scales."""

from collections.abc import Sequence
from typing import NamedTuple

from memtrial.experiments.figures import Measure
from memtrial.reports.experiment.table import BUILD_COST, BUILD_TIME, TITLES, Row, count, show_change
from memtrial.verdicts.words import Verdict

_REACH = 47
"""From the middle to either end. The rest is room for a mark."""
_BAR_REACH = 36
_SIDES = {
    Measure.RIGHT: ("less often", "more often"),
    Measure.TOKENS: ("fewer", "more"),
    Measure.COST: ("cheaper", "dearer"),
    Measure.SECONDS: ("faster", "slower"),
}


class Bars(NamedTuple):
    row: Row
    harmed: float
    helped: float


class Mark(NamedTuple):
    row: Row
    text: str
    at: float | None = None
    """None where the difference is unknown."""
    ends: tuple[float, float] | None = None
    separated: bool = False


class Panel(NamedTuple):
    title: str
    sides: tuple[str, str]
    marks: Sequence[Mark]

    @property
    def is_known(self) -> bool:
        return any(mark.at is not None for mark in self.marks)


def bars(treatments: Sequence[Row]) -> list[Bars]:
    counts = [
        (row, count(row.trial, Verdict.HARMED), count(row.trial, Verdict.HELPED)) for row in treatments if row.trial
    ]
    most = max(1, *(max(harmed, helped) for _, harmed, helped in counts))
    return [Bars(row, *(round(_BAR_REACH * each / most, 2) for each in own)) for row, *own in counts]


def panels(treatments: Sequence[Row]) -> list[Panel]:
    return [Panel(TITLES[measure], _SIDES[measure], _marks(measure, treatments)) for measure in Measure]


def build_panels(rows: Sequence[Row]) -> dict[str, list[tuple[Row, float]]]:
    """By title, each system's bar. A panel in which all are unknown or nothing is left out."""
    built = [(row, row.builds) for row in rows if row.builds]
    amounts = {
        BUILD_COST: [(row, own.cost or 0) for row, own in built],
        BUILD_TIME: [(row, own.seconds or 0) for row, own in built],
    }
    return {
        title: [(row, round(100 * amount / most, 2)) for row, amount in own]
        for title, own in amounts.items()
        if (most := max((amount for _, amount in own), default=0))
    }


def _marks(measure: Measure, treatments: Sequence[Row]) -> list[Mark]:
    known = [each for row in treatments if (each := row.cells[TITLES[measure]].difference)]
    widest = max((abs(end or 0) for each in known for end in (each.low, each.estimate, each.high)), default=0)

    def place(change: float) -> float:
        return round(50 + _REACH * change / (widest or 1), 2)

    def mark(row: Row) -> Mark:
        if not (found := row.cells[TITLES[measure]].difference):
            return Mark(row, "unknown")
        ends = None if found.low is None or found.high is None else (place(found.low), place(found.high))
        text = show_change(measure, found.estimate) + " points" * (measure is Measure.RIGHT)
        return Mark(row, text, place(found.estimate), ends, found.separated)

    return list(map(mark, treatments))
