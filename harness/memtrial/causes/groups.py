"""A harmed group of cases, or a whole suite, as one harm to search with."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from memtrial.causes.harms import Effect, may_search, needing_a_field, wrong_runs
from memtrial.causes.probe import Rates
from memtrial.results import Trial
from memtrial.trials.case_result import CaseResult
from memtrial.verdicts.case import WHOLE_ANSWER
from memtrial.verdicts.words import ARMS, Phase, Reason, Verdict

_WHOLE_SUITE = "all cases"
_LEFT_OUT = (Reason.FRAGILE, Reason.UNAFFECTED, Reason.UNREVIEWED)
_SMALLEST_GAP = 0.05
_STANDARD_ERRORS = 2
_MOST_CASES = 200


@dataclass(frozen=True)
class HarmedGroup:
    agent: str
    name: str
    mask: int
    cases: Sequence[CaseResult]
    """Those that may be searched with."""
    held_out: Sequence[str]
    has_harmed_case: bool

    @property
    def is_beyond_search(self) -> bool:
        """Nothing but the group shows its harm, and the cases that may be searched with show too little."""
        return not self.has_harmed_case and self.effect() is None

    def effect(self, searched: Collection[str] = ()) -> Effect | None:
        """Of its cases that are not already `searched`. None if they show too little harm to follow."""
        cases = [case for case in self.cases if case.case not in searched]
        if not cases:
            return None
        counts = [_counts(case, self.mask) for case in cases]
        without, harmed = (fmean(wrong / runs for wrong, runs in arm) for arm in zip(*counts, strict=True))
        # If the verdict may rest on a few harmed cases, or on those left out, these must show harm by themselves.
        is_proven = not self.has_harmed_case and len(cases) == len(self.cases)
        by_chance = 0 if is_proven else math.sqrt(sum(_variance(*own) for own in counts)) / len(cases)
        if harmed - without < max(_SMALLEST_GAP, _STANDARD_ERRORS * by_chance):
            return None
        runs = sum(control[1] for control, _ in counts)
        rates = Rates(*((rate * runs + 1) / (runs + 2) for rate in (without, harmed)))
        drawn = cases[:: math.ceil(len(cases) / _MOST_CASES)]  # each step of the search builds each one's memory
        return Effect([case.item for case in drawn], self.mask, rates, needing_a_field(drawn), self.name)


def harmed_groups(trial: Trial, spent: Collection[str]) -> Iterator[HarmedGroup]:
    """The worst first, and the whole suite last. Held-out cases are left out, unless they are `spent`."""

    def harmed(agent: str, name: str, mask: int, cases: Collection[CaseResult]) -> HarmedGroup:
        held_out = [case.case for case in cases if not may_search(case, spent)]
        searched = [case for case in cases if may_search(case, spent)]
        return HarmedGroup(agent, name, mask, searched, held_out, any(case.verdict is Verdict.HARMED for case in cases))

    for agent, settings in trial.plan.agents.items():
        usable = {case.case: case for case in trial.cases if case.agent == agent and _is_usable(case)}
        masks = {field.name: 1 << index for index, field in enumerate(settings.fields)}
        for group in trial.groups:
            if group.agent == agent and group.verdict is Verdict.HARMED and not group.accepted:
                mask = masks[group.field] if group.field else WHOLE_ANSWER
                yield harmed(agent, group.label, mask, [usable[case] for case in group.cases if case in usable])
        if agent in trial.alarms:
            yield harmed(agent, _WHOLE_SUITE, WHOLE_ANSWER, usable.values())


def _is_usable(case: CaseResult) -> bool:
    return case.reason not in _LEFT_OUT and not case.accepted and all(runs for _, runs in _counts(case, WHOLE_ANSWER))


def _counts(case: CaseResult, mask: int) -> list[tuple[int, int]]:
    """Only a case that seemed to get worse has confirming runs. They would water down its drop, and no one's rise."""
    return [wrong_runs(case, arm, mask, skip=Phase.CONFIRM) for arm in ARMS]


def _variance(control: tuple[int, int], treatment: tuple[int, int]) -> float:
    """Of the difference between a case's two rates, if the edit does nothing to it."""
    rate = (control[0] + treatment[0]) / (control[1] + treatment[1])
    return rate * (1 - rate) * (1 / control[1] + 1 / treatment[1])
