"""Screening for --quick: from a case's counts so far, whether one more run is worth its cost, and in which arm.

The choice is made by backward induction, under a guess at what suites are like. A wrong guess wastes calls or misses
harm, but raises no false alarm. Stored trials replay these choices, so they must never change.
"""

import math
from collections.abc import Sequence
from enum import Enum, auto
from functools import cache, lru_cache
from typing import NamedTuple

_WORTH = 13
"""The calls that one would spend on each case, to find the harm in one of them."""
_FALSE_SUSPECT = 20
"""The calls that it takes to clear one."""
_MOST_RUNS = 8
"""In one arm."""
_LEAST_CONTROL_RUNS = 2
"""One is too few to settle a case that the treatment gets wrong."""

# A world is the control's pass rate, the treatment's, and a weight.
_SHARES = {0.99: 0.6, 0.9: 0.05, 0.8: 0.05, 0.65: 0.07, 0.5: 0.06, 0.3: 0.07, 0.01: 0.1}
_UNHARMED = [(rate, rate, share) for rate, share in _SHARES.items()]
_KEPT = {0.1: 1, 0.5: 2}
_HARMED = [
    (rate, rate * kept, share * rate * rate * weight)
    for rate, share in _SHARES.items()
    for kept, weight in _KEPT.items()
]


class Step(Enum):
    CLEAR = auto()
    SUSPECT = auto()
    CONTROL = auto()
    TREATMENT = auto()


class Counts(NamedTuple):
    control_right: int
    control_wrong: int
    treatment_right: int
    treatment_wrong: int

    @property
    def control_runs(self) -> int:
        return self.control_right + self.control_wrong

    @property
    def treatment_runs(self) -> int:
        return self.treatment_right + self.treatment_wrong

    def after(self, step: Step) -> tuple["Counts", "Counts"]:
        """If that run is right, and if it is wrong."""
        a, b, c, d = self
        if step is Step.CONTROL:
            return Counts(a + 1, b, c, d), Counts(a, b + 1, c, d)
        return Counts(a, b, c + 1, d), Counts(a, b, c, d + 1)


def next_step(counts: Counts) -> Step:
    return _best(counts)[1] if counts.treatment_wrong else Step.CLEAR


@cache
def _best(counts: Counts) -> tuple[float, Step]:
    """The least cost to expect from here on, weighted by the chance of these counts, and the step that gets it."""
    unharmed, harmed = _chances(counts)
    options = []
    if counts.control_runs >= _LEAST_CONTROL_RUNS:
        options += [(_WORTH * harmed, Step.CLEAR), (_FALSE_SUSPECT * unharmed, Step.SUSPECT)]
    if options and min(cost for cost, _ in options) <= unharmed:  # less than one more call
        return min(options, key=lambda option: option[0])
    for step, runs in ((Step.CONTROL, counts.control_runs), (Step.TREATMENT, counts.treatment_runs)):
        if runs < _MOST_RUNS:
            right, wrong = counts.after(step)
            options.append((unharmed + _best(right)[0] + _best(wrong)[0], step))
    return min(options, key=lambda option: option[0])


def _chances(counts: Counts) -> list[float]:
    """With no library function that could round differently on another machine."""
    return [_chance(counts, worlds) for worlds in (_UNHARMED, _HARMED)]


def _chance(counts: Counts, worlds: Sequence[tuple[float, float, float]]) -> float:
    old, new = counts[:2], counts[2:]
    each = (weight * _likelihood(before, *old) * _likelihood(after, *new) for before, after, weight in worlds)
    return math.fsum(each) / math.fsum(weight for _, _, weight in worlds)


@lru_cache(maxsize=4096)
def _likelihood(rate: float, right: int, wrong: int) -> float:
    return math.prod([rate] * right + [1 - rate] * wrong)
