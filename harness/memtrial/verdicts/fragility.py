"""Whether a confirmed harm is the edit's doing, or would have come of any change to the memory's text.

A real model's borderline answers move when its prompt changes at all, and the same way on every run. So a harm has to
beat the placebos. It stands if they cannot be tried, and a run that gives no answer shows nothing.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from memtrial.verdicts.calls import PLACEBO_NUMBERS, Call, Outcome, Test, lot
from memtrial.verdicts.case import (
    CaseState,
    GroupName,
    Padded,
    Pairs,
    PlaceboCheck,
    Subject,
    has_drifted,
    pass_rate,
    passes,
)
from memtrial.verdicts.groups import SMALLEST_GROUP, batch_size, even_draws, screening_runs
from memtrial.verdicts.words import ARMS, Arm, Phase

FEWEST_CASES = 20
"""Fragility excuses at most one of an agent's cases in this many."""
_RUNS_FOR_A_CASE, _RUNS_FOR_A_GROUP = 2, 12
"""With each placebo, in each round of the search."""
_ROUNDS_A_CASE, _MOST_ROUNDS_A_CASE, _MOST_ROUNDS_A_GROUP = 24, 96, 384
_PLAIN_LOSS, _STEADY_RATE = 0.2, 0.95
_LEAST_GAP, _MOST_GAP = 0.03, 0.15
_LARGE_GROUP, _LEAST_LOSS_OF_A_LARGE_GROUP = 24, 0.02
"""Its gaps are small enough to vanish by chance, so the placebo must be seen to do something."""
_STEADY_PAIRS = 8
_FEWEST_MENDED, _MENDED_PAIRS = 3, 4


class _Rates(NamedTuple):
    """The shares of fresh runs that were right."""

    control: float
    placebo: float
    edit: float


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
    check.excuse = yield from trial.breaks_control(
        (_ROUNDS_A_CASE, _stands_at_first), (_MOST_ROUNDS_A_CASE, _stands_at_last)
    )
    if not (check.excuse or trial.is_blind) and _is_steady(case, case.harm.mask):
        check.excuse = yield from trial.mends_treatment()
    check.finished = not trial.is_blind


def check_group(check: PlaceboCheck, cases: Sequence[CaseState], members: Sequence[int], mask: int) -> Test[None]:
    def stands(rates: _Rates) -> bool:
        """If the edit is behind the placebo by more than two borderline cases could explain."""
        if len(members) > _LARGE_GROUP and rates.control - rates.placebo < _LEAST_LOSS_OF_A_LARGE_GROUP:
            return True
        return rates.placebo - rates.edit >= min(max(2 / len(members), _LEAST_GAP), _MOST_GAP)

    rounds = min(max(8 * len(members), _MOST_ROUNDS_A_CASE), _MOST_ROUNDS_A_GROUP)
    trial = _Placebos(cases, members, [mask])
    check.excuse = yield from trial.breaks_control((rounds, stands))
    check.finished = not trial.is_blind


def _stands_at_first(rates: _Rates) -> bool | None:
    if rates.edit <= rates.placebo / 4 and rates.placebo - rates.edit >= _PLAIN_LOSS:
        return True
    return False if rates.control - rates.placebo >= _PLAIN_LOSS and rates.edit >= rates.placebo / 2 else None


def _stands_at_last(rates: _Rates) -> bool:
    """A case that placebos leave steady is robust. An unsteady one must lose half of its passes."""
    is_steady = rates.placebo > _STEADY_RATE
    return rates.placebo - rates.edit >= _PLAIN_LOSS and (is_steady or rates.edit <= rates.placebo / 2)


def _often_blank(outcomes: Collection[Outcome]) -> bool:
    return 4 * sum(outcome.blank for outcome in outcomes) >= len(outcomes)


def _is_steady(case: CaseState, mask: int) -> bool:
    """Whether the control is always right and the treatment always wrong, as at temperature 0."""
    control, treatment = _first_runs(case).values()
    return passes(control, mask) == len(control) and not passes(treatment, mask)


def _first_runs(case: CaseState) -> Pairs:
    """Those that it has whatever the threshold was. With --fail-fast that is higher than in a replay."""
    return {arm: case.pairs(Phase.SCREEN)[arm] + case.pairs(Phase.CONFIRM)[arm][:_STEADY_PAIRS] for arm in ARMS}


class _Placebos:
    def __init__(self, cases: Sequence[CaseState], members: Sequence[int], masks: Sequence[int]) -> None:
        """The first mask is the one that was confirmed. The edit is worse than a placebo if it is so in any."""
        self._cases, self._members, self._masks = cases, members, masks
        self._fresh = even_draws(cases, members)
        self.is_blind = False
        """The agent stopped answering as it did, so these runs settle nothing."""

    def breaks_control(self, *looks: tuple[int, Callable[[_Rates], bool | None]]) -> Test[Padded | None]:
        """Each look is a number of rounds, and says whether the harm stands. None is unclear."""
        placebo = yield from self._worst_placebo()
        if placebo is None:
            return None
        memories = Padded(Arm.CONTROL), placebo, Padded(Arm.TREATMENT)
        rounds: list[dict[Padded, Outcome]] = []
        for wanted, stands in looks:
            if not (yield from self._fill(rounds, memories, wanted)):
                self.is_blind = True
                return None
            plain, padded, edited = ([runs[memory] for runs in rounds] for memory in memories)
            if has_drifted(self._earlier_runs(), {Arm.CONTROL: plain, Arm.TREATMENT: edited}, self._masks[0]):
                self.is_blind = True
                return None
            found = [stands(_Rates(*(pass_rate(own, mask) for own in (plain, padded, edited)))) for mask in self._masks]
            if any(found):
                return None
            if found[0] is not None:
                return None if all(map(self._is_right, padded)) else placebo
        return None

    def _fill(self, rounds: list[dict[Padded, Outcome]], memories: Sequence[Padded], wanted: int) -> Test[bool]:
        """False if too many rounds had no answer. `memories` are the control, the placebo and the treatment."""
        blank = 0
        while len(rounds) < wanted and not self._is_settled(rounds):
            batch = yield from self._fresh_rounds(memories, batch_size(len(rounds), wanted))
            answered = [runs for runs in batch if not any(runs[memory].blank for memory in memories[:2])]
            rounds += answered
            if (blank := blank + len(batch) - len(answered)) > wanted:
                return False
        return True

    def _earlier_runs(self) -> Pairs:
        if self._members[1:]:
            return screening_runs(self._cases, self._members)
        return _first_runs(self._cases[self._members[0]])

    def _is_settled(self, rounds: Sequence[dict[Padded, Outcome]]) -> bool:
        """Whether one case keeps giving the same answers, as at temperature 0."""
        kinds = {frozenset((memory, outcome.wrong) for memory, outcome in runs.items()) for runs in rounds}
        return len(self._members) == 1 and len(rounds) >= _STEADY_PAIRS and len(kinds) == 1

    def mends_treatment(self) -> Test[Padded | None]:
        """A steady harm that comes and goes with fillers beside the edit is not due to what the edit says."""
        calls = self._searching(Arm.TREATMENT, PLACEBO_NUMBERS, [(self._members[0], 0)])
        outcomes = yield calls
        self.is_blind = _often_blank(outcomes.values()) and not _often_blank(self._earlier_runs()[Arm.TREATMENT])
        right = [call.placebo for call in calls if not any(outcomes[call].wrong & mask for mask in self._masks)]
        wrong = [call.placebo for call in calls if self._is_wrong(outcomes[call])]
        if self.is_blind or len(right) < _FEWEST_MENDED or not wrong:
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
        left, wrong = list(PLACEBO_NUMBERS), Counter[int]()
        while len(left) > 1:
            calls = self._searching(Arm.CONTROL, left, list(islice(draws, size)))
            outcomes = yield calls
            wrong.update(call.placebo for call in calls if self._is_wrong(outcomes[call]))
            self.is_blind = _often_blank(outcomes.values())
            if self.is_blind or wrong.total() <= 1:
                return None
            size *= 1 if self._members[1:] else 2  # those that are left are harder to tell apart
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
