"""The first stages of a trial: screening, a health check if a case got no answer, and confirming the suspects."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile

from memtrial.verdicts.calls import Call, Outcome, lot
from memtrial.verdicts.case import CaseState, Subject, passes
from memtrial.verdicts.rules import Rules
from memtrial.verdicts.screening import Runs, has_no_baseline, most_runs, name_suspects, runs_wanted
from memtrial.verdicts.words import ARMS, Arm, Phase

_HEALTH_CASES, _HEALTH_RUNS = 3, 6


class CaseSchedule:
    def __init__(self, subjects: Sequence[Subject], rules: Rules, stored: Callable[[Call], Outcome | None]) -> None:
        self.rules = rules
        self.cases = [CaseState(subject, rules) for subject in subjects]
        self.ready: dict[str, deque[Call]] = {subject.agent: deque() for subject in subjects}
        self.waiting = 0
        self._stored = stored
        self._confirming = False
        self._health_cases: dict[str, list[int]] = {}
        """For each agent that a case got no answer from, the cases that show whether it is up."""
        self._is_up: dict[str, bool] | None = None
        self._suspects: list[int] = []
        self._newly_harmed: list[int] = []
        self._harm_suspects = self._help_suspects = 0
        affected = [index for index, subject in enumerate(subjects) if subject.affected]
        self._unscreened = len(affected)
        for index in affected:
            if rules.is_adaptive:
                self._take_reused(index)
            self._advance(index)

    @property
    def harm_threshold(self) -> float:
        return max(self._harm_suspects + self._unscreened, 1) / self.rules.case_budget

    @property
    def help_threshold(self) -> float:
        return max(self._help_suspects + self._unscreened, 1) / self.rules.help_budget

    def is_harmed(self, case: CaseState) -> bool:
        return case.harm is not None and (not self.rules.confirm or case.harm.is_confirmed(self.harm_threshold))

    def is_helped(self, case: CaseState) -> bool:
        return case.help is not None and (not self.rules.confirm or case.help.is_confirmed(self.help_threshold))

    def arms_in_order(self, index: int, phase: Phase, number: int) -> Sequence[Arm]:
        """A coin chooses, so that a drift or a pattern in the provider falls on both alike. Method 1 took turns."""
        toss = index + number if self.rules.is_first_method else lot(self.cases[index].subject.key, phase, number)[0]
        return ARMS[::-1] if toss % 2 else ARMS

    def _record_for_case(self, call: Call, outcome: Outcome) -> None:
        case = self.cases[call.subject]
        case.hold(call, outcome)
        case.waiting -= 1
        if not case.waiting:
            case.release()
            self._advance(call.subject)

    def _take_reused(self, index: int) -> None:
        """They cost nothing, so adaptive screening starts from all of them."""
        for arm in ARMS:
            found = (self._stored(Call(index, Phase.SCREEN, number, arm)) for number in range(most_runs(self.rules)))
            for outcome in filter(None, takewhile(lambda outcome: outcome and outcome.reused, found)):
                self.cases[index].record(Phase.SCREEN, arm, outcome)

    def _advance(self, index: int) -> None:
        """Ask for a case's next runs, going on for as long as they are already stored."""
        case = self.cases[index]
        while not case.waiting and not case.missing and (calls := self._next_calls(index)):
            # What is started is finished before more is started. But a control that was wrong is asked again only
            # later, or one short fault could make it seem always wrong.
            control = case.pairs(Phase.SCREEN)[Arm.CONTROL]
            self._ask(case, calls, first=calls[0].phase is Phase.CONFIRM or passes(control) > 0)

    def _next_calls(self, index: int) -> list[Call]:
        case = self.cases[index]
        if not case.subject.affected:  # it ran only for a health check
            return []
        if Phase.RECHECK in case.runs:
            return self._calls_up_to(index, Phase.RECHECK, runs_wanted(case, Phase.RECHECK))
        if not case.screened:
            if (calls := self._calls_up_to(index, Phase.SCREEN, runs_wanted(case))) or has_no_baseline(case):
                return calls
            self._finish_screening(index)
        if not (case.harm or case.help):
            return []
        if self._is_up is None and self._needs_health_check(case):
            return []
        case.weigh_last_pair(bool(self._is_up and self._is_up.get(case.subject.agent)))
        if self.is_harmed(case):
            self._newly_harmed.append(index)
        if self._confirming and case.needs_pair(self.harm_threshold, self.help_threshold):
            return self._calls_up_to(index, Phase.CONFIRM, Runs(case.weighed + 1, case.weighed + 1))
        return []

    def _calls_up_to(self, index: int, phase: Phase, wanted: Runs) -> list[Call]:
        control, treatment = map(len, self.cases[index].pairs(phase).values())
        due = {Arm.CONTROL: range(control, wanted.control), Arm.TREATMENT: range(treatment, wanted.treatment)}
        return [
            Call(index, phase, number, arm)
            for number in range(min(control, treatment), max(wanted))
            for arm in self.arms_in_order(index, phase, number)
            if number in due[arm]
        ]

    def _finish_screening(self, index: int) -> None:
        case = self.cases[index]
        name_suspects(case)
        self._unscreened -= 1
        self._harm_suspects += case.harm is not None
        self._help_suspects += case.help is not None
        if case.harm or case.help:
            self._suspects.append(index)

    def _ask(self, case: CaseState, calls: Iterable[Call], first: bool = False) -> None:
        for call in calls:
            if outcome := self._stored(call):
                case.hold(call, outcome)
            else:
                case.waiting += 1
                self._enqueue(call, first)
        if not case.waiting:
            case.release()

    def _enqueue(self, call: Call, first: bool) -> None:
        self.waiting += 1
        queue = self.ready[self.cases[call.subject].subject.agent]
        if first:
            queue.appendleft(call)
        else:
            queue.append(call)

    def _start_confirming(self) -> None:
        self._confirming = self.rules.confirm
        for index in self._suspects:
            self._advance(index)

    def _confirm_all(self) -> None:
        self._is_up = {agent: self._answered(cases) for agent, cases in self._health_cases.items()}
        self._start_confirming()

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
                numbers = range(_HEALTH_RUNS // len(chosen))
                self._ask(self.cases[index], [Call(index, Phase.HEALTH, number, Arm.CONTROL) for number in numbers])

    def _answered(self, indexes: Sequence[int]) -> bool:
        runs = [outcome for index in indexes for outcome in self.cases[index].pairs(Phase.HEALTH)[Arm.CONTROL]]
        # One of several unaffected cases may be as hard as the silent one.
        allowed = 0 if any(self.cases[index].subject.affected for index in indexes) else _HEALTH_RUNS // 2
        return len(runs) == _HEALTH_RUNS and sum(outcome.blank for outcome in runs) <= allowed
