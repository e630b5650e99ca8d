"""The tests of a group of cases, and of an agent's whole suite, for harm too mild to show in any one case."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice
from statistics import fmean

from memtrial.verdicts.calls import Call, Test, lot
from memtrial.verdicts.case import WHOLE_ANSWER, CaseState, GroupName, Pairs, PlaceboCheck, has_drifted, passes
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
_MOST_CASES_A_BUILD, _FEWEST_BUILDS = 20, 60
# How many standard errors make a suspect. Adaptive screening says least, and a suite's test is its only net.
Z_GROUP, Z_QUICK_GROUP, Z_HELP = 1.55, 2.2, 2.8
Z_QUICK_SUITE, Z_REUSED_SUITE, Z_SUITE = 0.9, 1.6, 2.3
_Z_MORE_FOR_A_FIELD = 0.6
_UNLIKELY = 1e-4
_TOO_OFTEN_BLANK = 0.2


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
    evidence: float = 1.0
    """The highest e-value that fresh pairs reached."""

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


def by_build(cases: Sequence[CaseState], members: Sequence[int]) -> dict[int, list[int]]:
    """For the first of each lot of cases that share their builds, all of them."""
    sharing: dict[object, list[int]] = {}
    for index in members:
        sharing.setdefault(cases[index].subject.build or index, []).append(index)
    return {own[0]: own for own in sharing.values()}


def _in_turn(sharing: Sequence[int], number: int) -> list[int]:
    size = min(len(sharing), _MOST_CASES_A_BUILD)
    return [sharing[(number * size + step) % len(sharing)] for step in range(size)]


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
    """On fresh pairs. Groups that share a case share its pairs. Cases that share a build count as one pair."""
    better, worse = ARMS if group.suspected is Verdict.HARMED else ARMS[::-1]
    evidence, against = _bets(group)
    sharing = by_build(cases, group.cases)
    draws = even_draws(cases, list(sharing))
    asked = {first: own[:_MOST_CASES_A_BUILD] for first, own in sharing.items()}
    most_pairs = max(most_pairs * len(asked) // sum(map(len, asked.values())), min(most_pairs, _FEWEST_BUILDS))
    drawn = 0
    fresh: Pairs = {arm: [] for arm in ARMS}
    both_wrong: list[int] = []
    while drawn < most_pairs and not against.given_up:
        batch = [
            (_in_turn(sharing[first], number), number) for first, number in islice(draws, batch_size(drawn, most_pairs))
        ]
        drawn += len(batch)
        outcomes = yield [
            Call(index, Phase.GROUP, number, arm)
            for together, number in batch
            for index in together
            for arm in arms_in_order(index, Phase.GROUP, number)
        ]
        for together, number in batch:
            runs = {arm: [outcomes[Call(index, Phase.GROUP, number, arm)] for index in together] for arm in ARMS}
            passed = {arm: passes(own, group.mask) for arm, own in runs.items()}
            won = passed[better] > passed[worse], passed[worse] > passed[better]
            evidence.add(*won)
            if not all(each.blank for each in runs[Arm.CONTROL]):
                against.add(*won)
            both_wrong = [] if any(passed.values()) else [*both_wrong, together[0]]
            for arm in ARMS:
                fresh[arm] += runs[arm]
        group.evidence = evidence.peak
        if evidence.peak >= threshold:
            group.verdict, group.reason = group.suspected, Reason.CONFIRMED
            return
        if _chance_of_failing(cases, both_wrong, group.mask) < _UNLIKELY:
            group.reason = Reason.ERRORS
            return
    may_drift = len(sharing) == len(group.cases)  # one unlucky build would look like that
    if group.suspected is Verdict.HARMED and _was_not_itself(
        screening_runs(cases, group.cases), fresh, group.mask, may_drift
    ):
        group.reason = Reason.ERRORS
    elif against.given_up:
        group.verdict, group.reason = Verdict.NO_CHANGE, Reason.FLAKY
    else:
        group.reason = Reason.NOISY


def screening_runs(cases: Sequence[CaseState], members: Sequence[int]) -> Pairs:
    """As many from each arm of a case, so that adaptive screening does not tilt them."""
    pairs = [pair for index in members for pair in zip(*unbiased_runs(cases[index]), strict=False)]
    return {arm: [pair[place] for pair in pairs] for place, arm in enumerate(ARMS)}


def _bets(group: GroupState) -> tuple[PairEvidence, PairEvidence]:
    """Every pair counts towards convicting it. Only those in which the control answered count towards clearing it."""
    if group.name == WHOLE_SUITE:
        patience = max(_PATIENCE, min(2 * len(group.cases), _MOST_PATIENCE))
        return PairEvidence(0, guesses=_SUITE_GUESSES), PairEvidence(_SUITE_GIVE_UP, patience, _SUITE_GUESSES)
    return PairEvidence(0, guesses=_GUESSES), PairEvidence(_GIVE_UP, _PATIENCE, _GUESSES)


def _was_not_itself(before: Pairs, after: Pairs, mask: int, may_drift: bool) -> bool:
    """Of the agent, in the fresh pairs."""
    blank_before, blank_after = (fmean(run.blank for run in pairs[Arm.CONTROL]) for pairs in (before, after))
    return blank_after >= max(_TOO_OFTEN_BLANK, 3 * blank_before) or (may_drift and has_drifted(before, after, mask))


def _chance_of_failing(cases: Sequence[CaseState], failed: Sequence[int], mask: int) -> float:
    """That the control fails these cases in a row, if it is as it was in screening. One that is down does."""
    return math.prod(cases[index].chance_of_failing(times, mask) for index, times in Counter(failed).items())
