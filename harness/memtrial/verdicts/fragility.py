"""Whether a confirmed harm is the edit's doing, or would have come of any change to the memory's text.

A real model's borderline answers move when its prompt changes at all, and the same way on every run. The harm stands
unless fresh runs show that. A run that gives no answer shows nothing.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice

from memtrial.verdicts.calls import PLACEBOS, Call, Outcome, Test, lot
from memtrial.verdicts.case import CaseState, GroupName, Padded, PlaceboCheck, Subject, pass_rate, passes
from memtrial.verdicts.evidence import PairEvidence
from memtrial.verdicts.groups import GUESSES, SMALLEST_GROUP, batch_size, even_draws
from memtrial.verdicts.words import Arm, Phase

FEWEST_CASES = 20
"""Fragility excuses at most one of an agent's cases in this many."""
_NUMBERS = range(1, PLACEBOS + 1)
_RUNS_FOR_A_CASE, _RUNS_FOR_A_GROUP = 2, 12
"""With each placebo, in each round of the search."""
_PLACEBO_IS_WORSE, _EDIT_IS_WORSE = 10, 20
_GIVE_UP = 0.2
_ROUNDS_A_CASE, _ROUNDS_A_GROUP = 12, 60
"""The edit has this many fresh rounds to show itself worse than the placebo."""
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
    check.excuse = yield from trial.breaks_control(_ROUNDS_A_CASE)
    if not check.excuse and _is_steady(case, case.harm.mask):
        check.excuse = yield from trial.mends_treatment()
    check.finished = True


def check_group(check: PlaceboCheck, cases: Sequence[CaseState], members: Sequence[int], mask: int) -> Test[None]:
    check.excuse = yield from _Placebos(cases, members, [mask]).breaks_control(_ROUNDS_A_GROUP)
    check.finished = True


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

    def breaks_control(self, rounds: int) -> Test[Padded | None]:
        worst = yield from self._worst_placebo()
        if worst is None:
            return None
        memories = control, placebo, treatment = Padded(Arm.CONTROL), worst, Padded(Arm.TREATMENT)
        placebo_is_worse = PairEvidence(_GIVE_UP, rounds, GUESSES)
        edit_is_worse = {mask: PairEvidence(0) for mask in self._masks}
        drawn = telling = 0
        while drawn < 4 * rounds:
            batch = yield from self._fresh_rounds(memories, batch_size(drawn, 4 * rounds))
            drawn += len(batch)
            for runs in (runs for runs in batch if not runs[placebo].blank):
                placebo_is_worse.add(self._is_right(runs[control]), self._is_right(runs[placebo]))
                for mask, evidence in edit_is_worse.items():
                    evidence.add(not runs[placebo].wrong & mask, not runs[treatment].wrong & mask)
                telling += self._is_right(runs[control])
            if any(evidence.peak >= _EDIT_IS_WORSE for evidence in edit_is_worse.values()):
                return None
            if placebo_is_worse.peak < _PLACEBO_IS_WORSE:
                if placebo_is_worse.given_up:
                    return None
            elif telling >= rounds:
                return worst
        return None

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
        draws = even_draws(self._cases, self._members)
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
