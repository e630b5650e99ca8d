"""What a trial was too small to detect, worked out from its own rules and threshold."""

import math
from collections import defaultdict

from memtrial.verdicts.case import GIVE_UP, MOST_PAIRS, QUICK_PAIRS, Rules
from memtrial.verdicts.evidence import wealth
from memtrial.verdicts.schedule import SUITE_BUDGET

_SOLID = 0.99
_NEGLIGIBLE = 1e-4


def chance_to_find(rate: float, rules: Rules, threshold: float) -> float:
    """The chance that one case which fell from 99% to `rate` is called harmed."""
    # In the order of `wealth`: fail-fail, fail-pass, pass-fail and pass-pass.
    pair = [control * treatment for control in (1 - _SOLID, _SOLID) for treatment in (1 - rate, rate)]
    suspected = _chance_to_drop(pair, rules.repetitions, rules.suspect_drop)
    if rules.quick and rules.repetitions > QUICK_PAIRS:
        stopped_early = pair[0] ** QUICK_PAIRS + pair[3] ** QUICK_PAIRS
        suspected -= stopped_early * _chance_to_drop(pair, rules.repetitions - QUICK_PAIRS, rules.suspect_drop)
    return suspected * _chance_to_confirm(pair, threshold) if rules.confirm else suspected


def fewest_cases_for_alarm(agent_count: int) -> int:
    """The whole-suite test cannot sound unless at least this many of an agent's cases lose a run."""
    return math.ceil(math.log2(agent_count / SUITE_BUDGET))


def _chance_to_drop(pair: list[float], pairs: int, least: int) -> float:
    chances = {0: 1.0}
    for _ in range(pairs):
        before, chances = chances, defaultdict(float)
        for drop, chance in before.items():
            for step, likelihood in zip((0, -1, 1, 0), pair, strict=True):
                chances[drop + step] += chance * likelihood
    return sum(chance for drop, chance in chances.items() if drop >= least)


def _chance_to_confirm(pair: list[float], threshold: float) -> float:
    confirmed = 0.0
    unsettled: dict[tuple[int, ...], float] = {(0, 0, 0, 0): 1.0}
    for _ in range(MOST_PAIRS):
        reached: dict[tuple[int, ...], float] = defaultdict(float)
        for counts, chance in unsettled.items():
            for kind, likelihood in enumerate(pair):
                reached[(*counts[:kind], counts[kind] + 1, *counts[kind + 1 :])] += chance * likelihood
        likely = {counts: chance for counts, chance in reached.items() if chance > _NEGLIGIBLE}
        confirmed += sum(chance for counts, chance in likely.items() if wealth(counts) >= threshold)
        unsettled = {counts: chance for counts, chance in likely.items() if GIVE_UP < wealth(counts) < threshold}
    return confirmed
