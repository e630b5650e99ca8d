"""Which runs a trial needs next. It makes no calls: the runner and the simulations feed it outcomes alike.

Cases are screened and confirmed first. Then come their placebos, the groups and each agent's whole suite. Given the
same outcomes it asks for the same runs in whatever order they finish, which is what lets a trial resume by replaying
the store.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Sequence

from memtrial.verdicts.calls import Call, Outcome, Test, TestRunner
from memtrial.verdicts.case import CaseState, GroupName, PlaceboCheck, Subject
from memtrial.verdicts.case_schedule import CaseSchedule
from memtrial.verdicts.fragility import FEWEST_CASES, HarmTally, check_case, check_group
from memtrial.verdicts.groups import (
    SMALLEST_GROUP,
    WHOLE_SUITE,
    Z_GROUP,
    Z_HELP,
    Z_QUICK_GROUP,
    Z_QUICK_SUITE,
    Z_REUSED_SUITE,
    Z_SUITE,
    GroupState,
    by_build,
    confirm_group,
    suspect_fields,
)
from memtrial.verdicts.rules import Rules
from memtrial.verdicts.sign_flip import sign_flip_p
from memtrial.verdicts.words import ARMS, PLACEBO_PHASES, UNFINISHED, Arm, Phase, Reason, Status, Verdict

_PAIRS_A_GROUP, _PAIRS_A_SUITE, _PAIRS_FOR_HELP = 240, 1000, 60


class Schedule(CaseSchedule):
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
        super().__init__(subjects, rules, stored)
        self.found_harm = False
        """Harm that fails the gate, and that no placebo can excuse any more."""
        self.groups: list[GroupState] = []
        """Only the suspects. An agent's whole suite counts as a group."""
        self.suite_p: dict[str, float] = {}
        self._eager = eager
        self._case_counts = Counter(subject.agent for subject in subjects)
        self._harms = {agent: HarmTally(count) for agent, count in self._case_counts.items()}
        self._tests = TestRunner(self._stored_or_asked)
        self._rechecked: dict[str, list[int]] = {}
        self._stages = deque([self._check_health, self._confirm_all, self._check_cases])
        if rules.is_first_method:
            self._stages += (self._test_suites_by_method_1, self._judge_rechecks)
        else:
            self._stages += (self._test_groups, self._check_groups, self._test_suites, self._check_groups)
        if eager:
            self._start_confirming()
            # A replay takes up only the placebos that had begun. More harm may yet make a pattern, which needs none.
            self._note_harms(lambda index: bool(stored(Call.padded(index, Phase.PLACEBO, 0, Arm.CONTROL, 1))))
        self._next_stage()

    @property
    def alarms(self) -> list[str]:
        """The agents that got worse over their whole suite."""
        return [group.agent for group in self.groups if group.name == WHOLE_SUITE and group.fails_the_gate]

    @property
    def finished(self) -> bool:
        """Of the stages after confirmation. A case that lacks runs has that in its verdict."""
        is_open = any(group.reason in UNFINISHED for group in self.groups)
        return not (self.waiting or self._tests.dropped or is_open or self.unsettled_by_placebos)

    @property
    def unsettled_by_placebos(self) -> set[int]:
        """The cases of each harm whose placebos have not finished."""
        checks = [(case.placebos, [index]) for index, case in enumerate(self.cases) if case.placebos]
        checks += ((group.placebos, group.cases) for group in self.groups if group.placebos)
        return {index for check, cases in checks if not check.finished for index in cases}

    def is_fragile(self, case: CaseState) -> bool:
        return bool(case.placebos and case.placebos.excuse) and not self._harms[case.subject.agent].is_pattern

    def record(self, call: Call, outcome: Outcome) -> None:
        self.waiting -= 1
        if call.phase is Phase.GROUP or call.phase in PLACEBO_PHASES:
            self._tests.record(call, self._kept(call, outcome))
        else:
            self._record_for_case(call, outcome)
        if self._eager:
            self._note_harms(lambda index: True)
        self._next_stage()

    def _next_stage(self) -> None:
        while not self.waiting and self._stages:
            self._stages.popleft()()

    def _stored_or_asked(self, call: Call) -> Outcome | None:
        if outcome := self._stored(call):
            return self._kept(call, outcome)
        self._enqueue(call, first=self._eager)
        return None

    def _kept(self, call: Call, outcome: Outcome) -> Outcome:
        case = self.cases[call.subject]
        if call.phase is Phase.GROUP and outcome.status is not Status.MISSING:
            case.record(call.phase, call.arm, outcome)
        return case.judged(outcome)

    def _note_harms(self, may_check: Callable[[int], bool]) -> None:
        harmed, self._newly_harmed = [each for each in self._newly_harmed if self.cases[each].subject.reviewed], []
        for index in harmed:
            subject = self.cases[index].subject
            self._harms[subject.agent].add(index, subject)
        for index in harmed:
            case, tally = self.cases[index], self._harms[self.cases[index].subject.agent]
            if tally.is_pattern or not self._has_placebos(case):
                self.found_harm |= tally.can_fail
            elif case.placebos is None and may_check(index):
                case.placebos = PlaceboCheck()
                self._tests.start(self._check_case(case.placebos, index))

    def _has_placebos(self, case: CaseState) -> bool:
        return case.subject.placebos and self.rules.confirm and not self.rules.is_first_method

    def _check_cases(self) -> None:
        self._newly_harmed = [index for index in sorted(self._suspects) if self.is_harmed(self.cases[index])]
        self._note_harms(lambda index: True)

    def _check_case(self, check: PlaceboCheck, index: int) -> Test[None]:
        yield from check_case(check, self.cases, index)
        self.found_harm |= self.cases[index].subject.can_fail and not check.excuse

    def _could_show_harm(self, case: CaseState) -> bool:
        """Cases confirmed as helped are left out, or a few fixes would hide a thin harm to all the rest."""
        return case.screened and not (self.rules.confirm and self.is_helped(case))

    def _test_groups(self) -> None:
        members: defaultdict[tuple[str, GroupName], list[int]] = defaultdict(list)
        for index, case in enumerate(self.cases):
            for name in case.subject.groups if case.screened and case.subject.reviewed else ():
                members[case.subject.agent, name].append(index)
        groups = {key: own for key, own in members.items() if len(own) >= SMALLEST_GROUP}
        suspects = [suspect for key, own in groups.items() if (suspect := self._screen_group(*key, own))]
        if not self.rules.confirm:
            for group in suspects:
                p = self._sign_flip_p(group.cases, Phase.SCREEN, 1 if group.suspected is Verdict.HARMED else -1)
                if p <= self.rules.group_budget / len(groups):
                    group.verdict, group.reason = group.suspected, Reason.UNCONFIRMED
                    self.groups.append(group)
            return
        worse, better = ([each for each in suspects if each.suspected is of] for of in (Verdict.HARMED, Verdict.HELPED))
        self._confirm(worse, self.rules.group_budget, _PAIRS_A_GROUP)
        self._confirm(better, self.rules.help_budget, _PAIRS_FOR_HELP)

    def _screen_group(self, agent: str, name: GroupName, members: list[int]) -> GroupState | None:
        accepted = name in self.cases[members[0]].subject.accepted_groups
        own = [index for index in members if accepted or self.cases[index].subject.can_fail]
        own = [index for index in own if self._could_show_harm(self.cases[index])]
        for suspected, tested, bar in (
            (Verdict.HARMED, own, Z_QUICK_GROUP if self.rules.is_adaptive else Z_GROUP),
            (Verdict.HELPED, members, Z_HELP),
        ):
            if mask := suspect_fields([self.cases[index] for index in tested], suspected, bar):
                return GroupState(agent, name, tested, mask, suspected, accepted)
        return None

    def _confirm(self, suspects: Sequence[GroupState], budget: float, most_pairs: int) -> None:
        tests = len({(*group.cases, group.mask) for group in suspects})  # a column may group cases as a field does
        for group in suspects:
            self.groups.append(group)
            self._tests.start(confirm_group(group, self.cases, tests / budget, most_pairs, self.arms_in_order))

    def _check_groups(self) -> None:
        """A group's harm must beat the placebos too, unless the gate has failed already."""
        for group in self.groups:
            if group.reason is Reason.BUDGET:  # nothing is waiting, so its test lacked a run
                group.reason = Reason.ERRORS
            if group.name == WHOLE_SUITE and group.evidence > 1:
                self.suite_p[group.agent] = 1 / group.evidence
        harmed = [group for group in self.groups if group.fails_the_gate and group.placebos is None]
        is_pattern = len({tuple(group.cases) for group in harmed}) >= SMALLEST_GROUP
        self.found_harm |= is_pattern or not all(map(self._could_be_fragile, harmed))
        for group in () if self.found_harm else harmed:
            group.placebos = PlaceboCheck()
            self._tests.start(self._check_group(group.placebos, group))

    def _could_be_fragile(self, group: GroupState) -> bool:
        return self._has_placebos(self.cases[group.cases[0]]) and self._case_counts[group.agent] >= FEWEST_CASES

    def _check_group(self, check: PlaceboCheck, group: GroupState) -> Test[None]:
        yield from check_group(check, self.cases, group.cases, group.mask)
        if check.excuse:
            group.verdict, group.reason = Verdict.INCONCLUSIVE, Reason.FRAGILE
        self.found_harm |= not check.excuse

    def _suites(self) -> Iterator[tuple[str, list[int]]]:
        tested: dict[str, list[int]] = {agent: [] for agent in self.ready}
        excused = {index for group in self.groups if group.reason is Reason.FRAGILE for index in group.cases}
        for index, case in enumerate(self.cases):
            if (
                case.subject.can_fail
                and self._could_show_harm(case)
                and not (index in excused or self.is_fragile(case))
            ):
                tested[case.subject.agent].append(index)
        return iter(tested.items())

    def _test_suites(self) -> None:
        """Screening can convict a suite only if it was neither adaptive nor reused. Otherwise fresh pairs must."""
        left = []
        for agent, tested in self._suites():
            can_convict = not self.rules.is_adaptive and not self._rests_on_reuse(tested)
            if not (can_convict and self._raises_alarm(agent, tested, Phase.SCREEN)):
                left.append((agent, tested, can_convict))
        self.found_harm |= not all(self._could_be_fragile(each) for each in self.groups if each.fails_the_gate)
        for agent, tested, can_convict in left if self.rules.confirm and not self.found_harm else ():
            bar = Z_SUITE if can_convict else Z_REUSED_SUITE if self._rests_on_reuse(tested) else Z_QUICK_SUITE
            if mask := suspect_fields([self.cases[index] for index in tested], Verdict.HARMED, bar, is_suite=True):
                budget = (self.rules.suite_budget - can_convict * self.rules.sign_flip_budget) / len(self.ready)
                self._confirm([GroupState(agent, WHOLE_SUITE, tested, mask)], budget, _PAIRS_A_SUITE)

    def _rests_on_reuse(self, tested: Sequence[int]) -> bool:
        """A system's builds may come from an earlier trial."""
        if self.rules.confirm and any(self.cases[index].subject.build for index in tested):
            return True
        screening = (self.cases[index].pairs(Phase.SCREEN).values() for index in tested)
        return self.rules.confirm and any(each.reused for pairs in screening for own in pairs for each in own)

    def _raises_alarm(self, agent: str, tested: list[int], phase: Phase) -> bool:
        self.suite_p[agent] = self._sign_flip_p(tested, phase)
        if is_worse := self.suite_p[agent] <= self.rules.sign_flip_budget / len(self.ready):
            self.groups.append(GroupState(agent, WHOLE_SUITE, tested, verdict=Verdict.HARMED, reason=Reason.CONFIRMED))
        return is_worse

    def _sign_flip_p(self, tested: Sequence[int], phase: Phase, sign: int = 1) -> float:
        lots = by_build(self.cases, self._replying(tested)).values()
        return sign_flip_p(sign * sum(self.cases[index].fair_drop(phase) for index in own) for own in lots)

    def _replying(self, tested: Sequence[int]) -> list[int]:
        """A case whose control fails to reply may not be screened. To keep its mirror image would tilt the test."""
        return [index for index in tested if not any(map(self.cases[index].fails_to_reply, ARMS))]

    def _test_suites_by_method_1(self) -> None:
        """An alarm that rests on reused runs is put to a second screening. Only 0.1.0's trials come here."""
        for agent, suite in self._suites():
            tested = self._replying(suite)
            if self._raises_alarm(agent, tested, Phase.SCREEN) and self._rests_on_reuse(tested):
                del self.suite_p[agent], self.groups[-1]
                self._rechecked[agent] = [] if self.found_harm else tested
        for index in (index for tested in self._rechecked.values() for index in tested):
            self.cases[index].pairs(Phase.RECHECK)
            self._advance(index)

    def _judge_rechecks(self) -> None:
        for agent, tested in self._rechecked.items():
            if tested:
                self._raises_alarm(agent, [index for index in tested if not self.cases[index].missing], Phase.RECHECK)
