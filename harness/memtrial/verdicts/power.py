"""What a trial was too small to detect, worked out from its own rules and threshold."""

import math
from collections import defaultdict
from functools import lru_cache

from memtrial.verdicts.adaptive import Counts, Step, next_step
from memtrial.verdicts.evidence import pair_wealth, wealth
from memtrial.verdicts.rules import USUAL_PAIRS, Rules
from memtrial.verdicts.screening import first_runs

_SOLID = 0.99
_NEGLIGIBLE = 1e-4
_Chances = dict[tuple[int, ...], float]


@lru_cache(maxsize=256)  # it is half the work of drawing a small report
def chance_to_find(rate: float, rules: Rules, threshold: float, before: float = _SOLID) -> float:
    """The chance that one case which fell from `before` to `rate` is called harmed."""
    suspected = _chance_to_suspect(before, rate, rules)
    return suspected * _chance_to_confirm(_pair(before, rate), rules, threshold) if rules.confirm else suspected


def fewest_cases_for_alarm(rules: Rules, agent_count: int) -> int:
    """The sign-flip test cannot sound unless at least this many of an agent's cases lose a run."""
    return math.ceil(math.log2(agent_count / rules.sign_flip_budget))


def _pair(before: float, after: float) -> list[float]:
    """In the order of `wealth`: fail-fail, fail-pass, pass-fail and pass-pass."""
    return [control * treatment for control in (1 - before, before) for treatment in (1 - after, after)]


def _chance_to_suspect(before: float, after: float, rules: Rules) -> float:
    first, pair = first_runs(rules), _pair(before, after)
    if rules.is_adaptive and rules.repetitions <= USUAL_PAIRS:
        return _chance_by_policy(Counts(0, 0, 0, 0), before, after, first.treatment)
    pairs = rules.repetitions if rules.screens_by_share else max(rules.repetitions, USUAL_PAIRS)
    early = min(first.treatment, pairs)
    # A case whose first runs all agree stops there.
    stopped_early = pair[0] ** early + pair[3] ** early
    return _chance_to_drop(pair, pairs, rules) - stopped_early * _chance_to_drop(pair, pairs - early, rules)


def _chance_by_policy(counts: Counts, before: float, after: float, first_treatments: int) -> float:
    is_due = counts.control_right or not counts.treatment_wrong
    if not counts.control_runs or (is_due and counts.treatment_runs < first_treatments):
        step = Step.TREATMENT if counts.control_runs else Step.CONTROL
    elif (step := next_step(counts)) in (Step.CLEAR, Step.SUSPECT):
        return step is Step.SUSPECT
    rate = before if step is Step.CONTROL else after
    right, wrong = (_chance_by_policy(each, before, after, first_treatments) for each in counts.after(step))
    return rate * right + (1 - rate) * wrong


def _chance_to_drop(pair: list[float], pairs: int, rules: Rules) -> float:
    agree, gain, loss = pair[0] + pair[3], pair[1], pair[2]
    return sum(
        math.comb(pairs, lost) * math.comb(pairs - lost, won) * loss**lost * gain**won * agree ** (pairs - lost - won)
        for lost in range(pairs + 1)
        for won in range(min(lost, pairs - lost + 1))
        if rules.is_suspect_drop(lost, won)
    )


def _chance_to_confirm(pair: list[float], rules: Rules, threshold: float) -> float:
    def confirms(counts: tuple[int, ...]) -> bool:
        return (wealth(counts) if rules.is_first_method else pair_wealth(counts[2], counts[1])) >= threshold

    confirmed, floor = 0.0, rules.floor(is_main=True)
    unsettled: _Chances = {(0, 0, 0, 0): 1.0}
    for _ in range(rules.most_pairs):
        reached: _Chances = defaultdict(float)
        for counts, chance in unsettled.items():
            for kind, likelihood in enumerate(pair):
                reached[(*counts[:kind], counts[kind] + 1, *counts[kind + 1 :])] += chance * likelihood
        likely = {counts: chance for counts, chance in reached.items() if chance > _NEGLIGIBLE}
        confirmed += sum(chance for counts, chance in likely.items() if confirms(counts))
        unsettled = {
            counts: chance for counts, chance in likely.items() if not confirms(counts) and wealth(counts) > floor
        }
    return confirmed
