"""Which runs a trial needs next. It makes no calls: the runner and the simulations feed it outcomes alike.

The stages are screening, a health check if a case got no answer, confirming the suspects on fresh pairs, and the
whole-suite test. Given the same outcomes it asks for the same runs in whatever order they finish, which is what lets a
trial resume by replaying the store.
"""

from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from memtrial.verdicts.case import CaseState, Outcome, Rules, Subject
from memtrial.verdicts.sign_flip import sign_flip_p
from memtrial.verdicts.words import ARMS, Arm, Phase

# The two shares of the 5% promise. Help has a budget of its own, the size of the first.
CASE_BUDGET = 0.04
SUITE_BUDGET = 0.01
_HEALTH_CASES, _HEALTH_RUNS = 3, 6


class Call(NamedTuple):
    subject: int
    """An index into the schedule's subjects."""
    phase: Phase
    number: int
    arm: Arm


def first_arm(subject: int, number: int) -> Arm:
    """Neither arm always goes first in a pair, so a drift in the provider falls on both alike."""
    return ARMS[(subject + number) % 2]


class Schedule:
    """Take calls from `ready`, and `record` each one's outcome, until none is `waiting`.

    `stored` supplies the outcomes that need no call. With `eager`, suspects are confirmed during screening, against a
    threshold that counts every unscreened case as a suspect too. That finds harm sooner, for a few more pairs.
    """

    def __init__(
        self,
        subjects: Sequence[Subject],
        rules: Rules,
        stored: Callable[[Call], Outcome | None] = lambda call: None,
        eager: bool = False,
    ) -> None:
        self.rules = rules
        self.cases = [CaseState(subject) for subject in subjects]
        self.ready: dict[str, deque[Call]] = {subject.agent: deque() for subject in subjects}
        self.waiting = 0
        self.found_harm = False
        self.alarms: list[str] = []
        self.suite_p: dict[str, float] = {}
        self._stored = stored
        self._rechecked: set[str] = set()
        self._confirming = False
        self._health_cases: dict[str, list[int]] | None = None
        """For each agent that a case got no answer from, the cases that show whether it is up."""
        self._is_up: dict[str, bool] | None = None
        self._suspects: list[int] = []
        self._harm_suspects = self._help_suspects = 0
        affected = [index for index, subject in enumerate(subjects) if subject.affected]
        self._unscreened = len(affected)
        for index in affected:
            self._advance(index)
        if eager:
            self._start_confirming()
        self._next_stage()

    @property
    def harm_threshold(self) -> float:
        return max(self._harm_suspects + self._unscreened, 1) / CASE_BUDGET

    @property
    def help_threshold(self) -> float:
        return max(self._help_suspects + self._unscreened, 1) / CASE_BUDGET

    def record(self, call: Call, outcome: Outcome) -> None:
        case = self.cases[call.subject]
        case.record(call.phase, call.arm, outcome)
        case.waiting -= 1
        self.waiting -= 1
        if not case.waiting:
            self._advance(call.subject)
            self._next_stage()

    def is_harmed(self, case: CaseState) -> bool:
        return case.harm is not None and (not self.rules.confirm or case.harm.is_confirmed(self.harm_threshold))

    def is_helped(self, case: CaseState) -> bool:
        return case.help is not None and (not self.rules.confirm or case.help.is_confirmed(self.help_threshold))

    def _advance(self, index: int) -> None:
        """Ask for a case's next runs, going on for as long as they are already stored."""
        case = self.cases[index]
        while not case.waiting and not case.missing and (step := self._next_step(index)):
            self._ask(index, *step)

    def _next_step(self, index: int) -> tuple[Phase, range] | None:
        case = self.cases[index]
        if not case.subject.affected:  # it ran only for a health check
            return None
        if Phase.RECHECK in case.runs:
            left = case.screening_left(Phase.RECHECK, self.rules)
            return (Phase.RECHECK, left) if left else None
        if not case.screened:
            if left := case.screening_left(Phase.SCREEN, self.rules):
                return Phase.SCREEN, left
            if case.fails_to_reply(Arm.CONTROL):
                return None
            self._finish_screening(index)
        if not (case.harm or case.help):
            return None
        if self._is_up is None and self._needs_health_check(case):
            return None
        case.weigh_last_pair(bool(self._is_up and self._is_up.get(case.subject.agent)))
        self.found_harm |= case.subject.can_fail and self.is_harmed(case)
        if self._confirming and case.needs_pair(self.harm_threshold, self.help_threshold):
            return Phase.CONFIRM, range(case.weighed, case.weighed + 1)
        return None

    def _finish_screening(self, index: int) -> None:
        case = self.cases[index]
        case.name_suspects(self.rules)
        self._unscreened -= 1
        self._harm_suspects += case.harm is not None
        self._help_suspects += case.help is not None
        if case.harm or case.help:
            self._suspects.append(index)

    def _ask(self, index: int, phase: Phase, numbers: range, arms: Sequence[Arm] = ARMS) -> None:
        case = self.cases[index]
        queue = self.ready[case.subject.agent]
        for number in numbers:
            for arm in arms[:: 1 if first_arm(index, number) is Arm.CONTROL else -1]:
                call = Call(index, phase, number, arm)
                if outcome := self._stored(call):
                    case.record(phase, arm, outcome)
                    continue
                case.waiting += 1
                self.waiting += 1
                if phase is Phase.CONFIRM or numbers.start:  # finish what is started before starting more
                    queue.appendleft(call)
                else:
                    queue.append(call)

    def _start_confirming(self) -> None:
        self._confirming = self.rules.confirm
        for index in self._suspects:
            self._advance(index)

    def _next_stage(self) -> None:
        if not self.waiting and self._health_cases is None:
            self._check_health()
        if not self.waiting and self._is_up is None:
            self._is_up = {agent: self._answered(cases) for agent, cases in (self._health_cases or {}).items()}
            self._start_confirming()
        if not self.waiting:
            self._test_suites()

    @staticmethod
    def _needs_health_check(case: CaseState) -> bool:
        return case.harm is not None and Phase.CONFIRM not in case.runs and case.control_never_answers_right

    def _check_health(self) -> None:
        """A case that got no answer may just be too hard. That holds only if the agent still answers other cases."""
        silent = {
            self.cases[index].subject.agent for index in self._suspects if self._needs_health_check(self.cases[index])
        }
        self._health_cases = {agent: [] for agent in self.ready if agent in silent}
        for agent, chosen in self._health_cases.items():
            own = [(index, case) for index, case in enumerate(self.cases) if case.subject.agent == agent]
            steady = [index for index, case in own if case.control_always_answers and not case.missing]
            # With recall, the silent case may be the only one that ran.
            chosen += (steady or [index for index, case in own if not case.subject.affected])[:_HEALTH_CASES]
            for index in chosen:
                self._ask(index, Phase.HEALTH, range(_HEALTH_RUNS // len(chosen)), [Arm.CONTROL])

    def _answered(self, indexes: Sequence[int]) -> bool:
        runs = [outcome for index in indexes for outcome in self.cases[index].pairs(Phase.HEALTH)[Arm.CONTROL]]
        # One of several unaffected cases may be as hard as the silent one.
        allowed = 0 if any(self.cases[index].subject.affected for index in indexes) else _HEALTH_RUNS // 2
        return len(runs) == _HEALTH_RUNS and sum(outcome.blank for outcome in runs) <= allowed

    def _test_suites(self) -> None:
        self.found_harm = any(case.subject.can_fail and self.is_harmed(case) for case in self.cases)
        self.alarms = [agent for agent in self.ready if self._raises_alarm(agent)]

    def _raises_alarm(self, agent: str) -> bool:
        # Cases confirmed as helped are left out, or a few fixes would hide a thin harm to all the rest.
        # A case whose control fails to reply is not screened. To keep its mirror image would tilt the test.
        tested = [
            index
            for index, case in enumerate(self.cases)
            if case.subject.agent == agent and case.screened and case.subject.can_fail
            if not (self.rules.confirm and self.is_helped(case)) and not case.fails_to_reply(Arm.TREATMENT)
        ]
        if agent not in self._rechecked:
            if not self._drops_too_much(agent, tested, Phase.SCREEN):
                return False
            screening = (self.cases[index].pairs(Phase.SCREEN).values() for index in tested)
            reused = any(outcome.reused for pairs in screening for outcomes in pairs for outcome in outcomes)
            if not reused or not self.rules.confirm:
                return True
            if self.found_harm:  # the gate fails already, and reused runs never convict
                del self.suite_p[agent]
                return False
            self._recheck(agent, tested)
        if any(self.cases[index].waiting for index in tested):
            return False
        return self._drops_too_much(agent, [index for index in tested if not self.cases[index].missing], Phase.RECHECK)

    def _recheck(self, agent: str, tested: Sequence[int]) -> None:
        self._rechecked.add(agent)
        del self.suite_p[agent]
        for index in tested:
            self.cases[index].pairs(Phase.RECHECK)
            self._advance(index)

    def _drops_too_much(self, agent: str, tested: Sequence[int], phase: Phase) -> bool:
        self.suite_p[agent] = sign_flip_p(self.cases[index].fair_drop(phase) for index in tested)
        return self.suite_p[agent] <= SUITE_BUDGET / len(self.ready)
