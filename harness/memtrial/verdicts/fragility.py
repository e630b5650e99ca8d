"""Whether a confirmed harm is the edit's doing, or would have come of any change to the memory's text.

A real model's borderline answers move when its prompt changes at all, and the same way on every run. So a harm has to
beat the placebos. It stands if they cannot be tried, and a run that gives no answer shows nothing.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import islice

from memtrial.verdicts.calls import PLACEBOS, Call, Outcome, Test, lot
from memtrial.verdicts.case import CaseState, GroupName, Padded, PlaceboCheck, Subject, pass_rate, passes
from memtrial.verdicts.groups import SMALLEST_GROUP, batch_size, even_draws
from memtrial.verdicts.words import ARMS, Arm, Phase

FEWEST_CASES = 20
"""Fragility excuses at most one of an agent's cases in this many."""
_NUMBERS = range(1, PLACEBOS + 1)
_RUNS_FOR_A_CASE, _RUNS_FOR_A_GROUP = 2, 12
"""With each placebo, in each round of the search."""
_ROUNDS_A_CASE, _ROUNDS_A_GROUP, _MOST_ROUNDS = 24, 96, 384
_KEPT_AT_MOST, _LOST_AT_LEAST = 1 / 3, 4
"""A case's harm stands if the edit keeps this share of the passes that the worst placebo gets, or less."""
_CASES_LOST, _LEAST_GAP, _MOST_GAP = 2, 0.03, 0.15
"""A group's stands if the edit is behind that placebo by more than a borderline case or two could explain."""
_STEADY_PAIRS = 8
_FEWEST_MENDED, _MENDED_PAIRS = 3, 4


class HarmTally:
    """One agent's harmed cases. Fragility excuses a few that are scattered, and never a pattern."""

    def __init__(self, case_count: int) -> None:
        self.is_pattern = False
        self.can_fail = False
        self._cases: set[int] = set()
        self._case_count = case_count
        self._in_group = Counter[GroupName]()

    def add(self, index: int, subject: Subject) -> None:
        if index not in self._cases:
            self._cases.add(index)
            self._in_group.update(subject.groups)
            self.can_fail |= subject.can_fail
            self.is_pattern |= FEWEST_CASES * len(self._cases) > self._case_count
            self.is_pattern |= any(self._in_group[name] >= SMALLEST_GROUP for name in subject.groups)


def check_case(check: PlaceboCheck, cases: Sequence[CaseState], index: int) -> Test[None]:
    case = cases[index]
    assert case.harm
    control, treatment = case.pairs(Phase.SCREEN).values()
    fell = [mask for mask in case.masks if pass_rate(control, mask) > pass_rate(treatment, mask)]
    trial = _Placebos(cases, [index], list(dict.fromkeys([case.harm.mask, *fell])))
    check.excuse = yield from trial.breaks_control(_ROUNDS_A_CASE, _case_is_worse)
    if not check.excuse and _is_steady(case, case.harm.mask):
        check.excuse = yield from trial.mends_treatment()
    check.finished = True


def check_group(check: PlaceboCheck, cases: Sequence[CaseState], members: Sequence[int], mask: int) -> Test[None]:
    gap = min(max(_CASES_LOST / len(members), _LEAST_GAP), _MOST_GAP)
    rounds = min(max(8 * len(members), _ROUNDS_A_GROUP), _MOST_ROUNDS)
    trial = _Placebos(cases, members, [mask])
    check.excuse = yield from trial.breaks_control(rounds, lambda edit, placebo, runs: placebo - edit >= gap * runs)
    check.finished = True


def _case_is_worse(edit: int, placebo: int, rounds: int) -> bool:
    return edit <= _KEPT_AT_MOST * placebo and placebo - edit >= _LOST_AT_LEAST


def _is_steady(case: CaseState, mask: int) -> bool:
    """Whether the control is always right and the treatment always wrong, as at temperature 0."""
    arms = zip(case.pairs(Phase.SCREEN).values(), case.pairs(Phase.CONFIRM).values(), strict=True)
    control, treatment = (screened + confirming[:_STEADY_PAIRS] for screened, confirming in arms)
    return passes(control, mask) == len(control) and not passes(treatment, mask)


class _Placebos:
    def __init__(self, cases: Sequence[CaseState], members: Sequence[int], masks: Sequence[int]) -> None:
        """The first mask is the one that was confirmed. The edit is worse than a placebo if it is so in any."""
        self._cases, self._members, self._masks = cases, members, masks
        self._fresh = even_draws(cases, members)

    def breaks_control(self, rounds: int, is_worse: Callable[[int, int, int], bool]) -> Test[Padded | None]:
        """`is_worse` judges the edit by the passes of the treatment and of the placebo, and the number of rounds."""
        placebo = yield from self._worst_placebo()
        if placebo is None:
            return None
        memories = control, _, treatment = Padded(Arm.CONTROL), placebo, Padded(Arm.TREATMENT)
        told: list[dict[Padded, Outcome]] = []
        drawn = 0
        while len(told) < rounds and not self._is_settled(told):
            if drawn >= 3 * rounds:
                return None
            batch = yield from self._fresh_rounds(memories, batch_size(len(told), rounds))
            drawn += len(batch)
            # An agent that is down fails with every memory.
            told += (runs for runs in batch if not runs[placebo].blank and any(map(self._is_right, runs.values())))
        padded, edited = ([runs[memory] for runs in told] for memory in (placebo, treatment))
        if all(map(self._is_right, padded)) or not any(self._is_right(runs[control]) for runs in told):
            return None
        stands = any(is_worse(passes(edited, mask), passes(padded, mask), len(told)) for mask in self._masks)
        return None if stands else placebo

    def _is_settled(self, rounds: Sequence[dict[Padded, Outcome]]) -> bool:
        """Whether one case keeps giving the same answers, as at temperature 0."""
        kinds = {frozenset((memory, outcome.wrong) for memory, outcome in runs.items()) for runs in rounds}
        return len(self._members) == 1 and len(rounds) >= _STEADY_PAIRS and len(kinds) == 1

    def mends_treatment(self) -> Test[Padded | None]:
        """A steady harm that comes and goes with fillers beside the edit is not due to what the edit says."""
        calls = self._searching(Arm.TREATMENT, _NUMBERS, [(self._members[0], 0)])
        outcomes = yield calls
        right = [call.placebo for call in calls if not any(outcomes[call].wrong & mask for mask in self._masks)]
        wrong = [call.placebo for call in calls if self._is_wrong(outcomes[call])]
        if len(right) < _FEWEST_MENDED or not wrong:
            return None
        # An agent that has fallen back on something else would now be right with every memory.
        mended, broken = Padded(Arm.TREATMENT, right[0]), Padded(Arm.TREATMENT, wrong[0])
        pairs = yield from self._fresh_rounds((mended, broken), _MENDED_PAIRS)
        return mended if all(self._is_right(runs[mended]) and self._is_wrong(runs[broken]) for runs in pairs) else None

    def _worst_placebo(self) -> Test[Padded | None]:
        """Each round keeps the worse half. None if the first shows that placebos do next to nothing."""
        most_hurt = sorted(self._members, key=self._drop, reverse=True)[:_RUNS_FOR_A_GROUP]
        draws = even_draws(self._cases, most_hurt)
        size = _RUNS_FOR_A_GROUP if self._members[1:] else _RUNS_FOR_A_CASE
        left, wrong = list(_NUMBERS), Counter[int]()
        while len(left) > 1:
            calls = self._searching(Arm.CONTROL, left, list(islice(draws, size)))
            outcomes = yield calls
            wrong.update(call.placebo for call in calls if self._is_wrong(outcomes[call]))
            if wrong.total() <= 1:
                return None
            left = sorted(left, key=lambda number: -wrong[number])[: (len(left) + 1) // 2]
        return Padded(Arm.CONTROL, left[0])

    def _drop(self, index: int) -> float:
        runs = [self._cases[index].pairs(phase) for phase in (Phase.SCREEN, Phase.GROUP)]
        control, treatment = (pass_rate([run for own in runs for run in own[arm]], self._masks[0]) for arm in ARMS)
        return control - treatment

    @staticmethod
    def _searching(arm: Arm, numbers: Iterable[int], draws: Sequence[tuple[int, int]]) -> list[Call]:
        return [Call.padded(index, Phase.PLACEBO, turn, arm, number) for number in numbers for index, turn in draws]

    def _fresh_rounds(self, memories: Sequence[Padded], count: int) -> Test[list[dict[Padded, Outcome]]]:
        """Each is one run with each memory, in random order."""
        rounds = []
        for index, turn in islice(self._fresh, count):
            key = self._cases[index].subject.key
            order = sorted((lot(key, turn, *memory), memory) for memory in memories)
            rounds.append({memory: Call.padded(index, Phase.PLACEBO_TEST, turn, *memory) for _, memory in order})
        outcomes = yield [call for calls in rounds for call in calls.values()]
        return [{memory: outcomes[call] for memory, call in calls.items()} for calls in rounds]

    def _is_right(self, outcome: Outcome) -> bool:
        return not outcome.wrong & self._masks[0]

    def _is_wrong(self, outcome: Outcome) -> bool:
        return not self._is_right(outcome) and not outcome.blank
