"""The tests of a group of cases, and of an agent's whole suite, for harm too mild to show in any one case."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, islice

from memtrial.verdicts.calls import Call, Test, lot
from memtrial.verdicts.case import WHOLE_ANSWER, CaseState, GroupName, PlaceboCheck, passes
from memtrial.verdicts.evidence import PairEvidence
from memtrial.verdicts.screening import unbiased_runs
from memtrial.verdicts.words import ARMS, Arm, Phase, Reason, Verdict

WHOLE_SUITE = GroupName("", "")
SMALLEST_GROUP = 3
_GUESSES, _SUITE_GUESSES = (0.7, 0.8, 0.92), (0.65, 0.72, 0.85)
"""At how often the better arm wins a pair whose runs disagree."""
_GIVE_UP, _SUITE_GIVE_UP = 0.1, 0.15
_PATIENCE, _MOST_PATIENCE = 28, 200
_SMALLEST_BATCH = 6
_SMALLEST_CHANGE = 0.05
# How many standard errors make a suspect. Adaptive screening says least, and a suite's test is its only net.
Z_GROUP, Z_QUICK_GROUP, Z_HELP = 1.55, 2.2, 2.8
Z_QUICK_SUITE, Z_REUSED_SUITE, Z_SUITE = 0.9, 1.6, 2.3
_Z_MORE_FOR_A_FIELD = 0.6
_UNLIKELY = 1e-4


@dataclass
class GroupState:
    """A group that screening made a suspect."""

    agent: str
    name: GroupName
    cases: list[int]
    mask: int = WHOLE_ANSWER
    suspected: Verdict = Verdict.HARMED
    accepted: bool = False
    verdict: Verdict = Verdict.INCONCLUSIVE
    reason: Reason = Reason.BUDGET
    placebos: PlaceboCheck | None = None
    evidence: PairEvidence = field(init=False)

    def __post_init__(self) -> None:
        if self.name == WHOLE_SUITE:
            patience = max(_PATIENCE, min(2 * len(self.cases), _MOST_PATIENCE))
            self.evidence = PairEvidence(_SUITE_GIVE_UP, patience, _SUITE_GUESSES)
        else:
            self.evidence = PairEvidence(_GIVE_UP, _PATIENCE, _GUESSES)

    @property
    def fails_the_gate(self) -> bool:
        return self.verdict is Verdict.HARMED and not self.accepted

    @property
    def is_doubtful(self) -> bool:
        is_open = self.reason in (Reason.NOISY, Reason.FRAGILE)
        return is_open and self.suspected is Verdict.HARMED and not self.accepted


def suspect_fields(cases: Sequence[CaseState], suspected: Verdict, bar: float, is_suite: bool = False) -> int | None:
    """The mask under which screening shows these cases to have changed that way, if there is one."""
    runs = [own for own in map(unbiased_runs, cases) if len({each.wrong for each in own[0] + own[1]}) > 1]
    scores = {}
    for mask in cases[0].masks if len(runs) >= SMALLEST_GROUP else ():
        changes, variance = [], 0.0
        for better, worse in (own if suspected is Verdict.HARMED else own[::-1] for own in runs):
            more, fewer, total = passes(better, mask), passes(worse, mask), len(better) + len(worse)
            changes.append(more / len(better) - fewer / len(worse))
            # Of that change, were the case's runs dealt to the arms at random.
            variance += (more + fewer) * (total - more - fewer) / (total - 1) / len(better) / len(worse)
        changes.sort(reverse=True)
        change = math.fsum([changes[1], *changes[1:]])  # one case that broke is not its whole group
        if changes[SMALLEST_GROUP - 1] > 0 and (is_suite or change >= _SMALLEST_CHANGE * len(cases)):
            scores[mask] = change / math.sqrt(variance) - (mask != WHOLE_ANSWER) * _Z_MORE_FOR_A_FIELD
    return max((mask for mask, z in scores.items() if z >= bar), key=scores.__getitem__, default=None)


def even_draws(cases: Sequence[CaseState], members: Sequence[int]) -> Iterator[tuple[int, int]]:
    """A case and a repetition, for ever. Each case comes once before any comes twice."""
    shuffled = sorted(members, key=lambda index: lot(cases[index].subject.key, "draw"))
    return ((index, repetition) for repetition in count() for index in shuffled)


def batch_size(drawn: int, most: int) -> int:
    """A long test asks for more at a time, so that its calls can run side by side."""
    return min(max(_SMALLEST_BATCH, drawn // 4), most - drawn)


def confirm_group(
    group: GroupState,
    cases: Sequence[CaseState],
    threshold: float,
    most_pairs: int,
    arms_in_order: Callable[[int, Phase, int], Sequence[Arm]],
) -> Test[None]:
    """On fresh pairs. Groups that share a case share its pairs."""
    better, worse = ARMS if group.suspected is Verdict.HARMED else ARMS[::-1]
    draws, drawn = even_draws(cases, group.cases), 0
    both_wrong: list[int] = []
    while drawn < most_pairs:
        batch = list(islice(draws, batch_size(drawn, most_pairs)))
        outcomes = yield [
            Call(index, Phase.GROUP, number, arm)
            for index, number in batch
            for arm in arms_in_order(index, Phase.GROUP, number)
        ]
        for index, number in batch:
            passed = {arm: not outcomes[Call(index, Phase.GROUP, number, arm)].wrong & group.mask for arm in ARMS}
            group.evidence.add(passed[better], passed[worse])
            both_wrong = [] if any(passed.values()) else [*both_wrong, index]
            drawn += 1
        if group.evidence.peak >= threshold:
            group.verdict, group.reason = group.suspected, Reason.CONFIRMED
            return
        if _chance_of_failing(cases, both_wrong, group.mask) < _UNLIKELY:
            group.reason = Reason.ERRORS
            return
        if group.evidence.given_up:
            group.verdict, group.reason = Verdict.NO_CHANGE, Reason.FLAKY
            return
    group.reason = Reason.NOISY


def _chance_of_failing(cases: Sequence[CaseState], failed: Sequence[int], mask: int) -> float:
    """That the control fails these cases in a row, if it is as it was in screening. One that is down does."""
    chance = 1.0
    for index, times in Counter(failed).items():
        before = cases[index].pairs(Phase.SCREEN)[Arm.CONTROL]
        wrong = len(before) - passes(before, mask)
        chance *= math.prod((wrong + 1 + run) / (len(before) + 2 + run) for run in range(times))
    return chance
