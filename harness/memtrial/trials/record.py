"""A trial, whole, as read from the store. Every report is drawn from one of these, with no calls."""

import heapq
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from memtrial.arms.blocks import delivered
from memtrial.trials.case_result import CaseResult, case_result
from memtrial.trials.conclusion import Conclusion
from memtrial.trials.diagnosis import Diagnosis, Stage
from memtrial.trials.groups import GroupResult, group_results, worst_first
from memtrial.trials.head import TrialHead
from memtrial.trials.plan import Plan
from memtrial.trials.reach import Reach
from memtrial.trials.runs import Run
from memtrial.trials.untested import Gap, Untested, find_gaps
from memtrial.trials.usage import TokenChange, Usage, mean_tokens
from memtrial.verdicts.decide import Finding
from memtrial.verdicts.words import ARMS, Arm, Gate, Status
from memtrial_memory.internal import EntryChange

_MOST_TOKEN_CHANGES = 10


class Calls(NamedTuple):
    made: int
    """By the latest invocation, without retries. Each message of a conversation is one."""
    reused: int
    """The trial's other calls: from earlier trials, or from before it was resumed."""
    errors: int
    """Runs still missing."""


@dataclass(frozen=True, repr=False, eq=False)
class TrialRecord:
    """`gate` is the outcome and `cases` the verdicts. `head`, `plan`, `conclusion` and `notes` are for reports."""

    head: TrialHead
    plan: Plan
    conclusion: Conclusion
    cases: Sequence[CaseResult]
    notes: Mapping[str, Any]

    @property
    def id(self) -> str:
        return self.head.id

    @property
    def gate(self) -> Gate:
        return self.conclusion.gate

    @property
    def control(self) -> str:
        """The control version's id."""
        return self.plan.control.id

    @property
    def treatment(self) -> str:
        return self.plan.treatment.id

    @property
    def alarms(self) -> Sequence[str]:
        """The agents that failed the whole-suite test."""
        return self.conclusion.alarms

    @cached_property
    def groups(self) -> Sequence[GroupResult]:
        """Each group of at least three cases, the worst first."""
        return sorted(group_results(self.plan, self.conclusion, self.cases), key=worst_first)

    @cached_property
    def calls(self) -> Calls:
        made = self.head.invocation.made
        runs = sum(
            (len(case.runs) + len(case.placebo_runs)) * case.item.agent.calls_for(case.item.case) for case in self.cases
        )
        missing = sum(case.control.missing + case.treatment.missing for case in self.cases)
        missing += sum(run.status is Status.MISSING for case in self.cases for run in case.placebo_runs)
        made_as_runs = made - (self.head.invocation.adds or 0) - (self.head.invocation.probed or 0)
        return Calls(made, max(runs - made_as_runs, 0), missing)

    @cached_property
    def changes(self) -> Sequence[EntryChange]:
        """The memory's diff."""
        return self.plan.changes

    @cached_property
    def untested(self) -> Sequence[Untested]:
        """The changes that this trial could not have seen do harm, once for each reason."""
        return [
            Untested(change, gap.reason, gap.agent or None, gap.sentence, f"{gap.next_step}.", self.is_accepted(gap))
            for gap in self.gaps
            for change in [self.changes[place] for place in gap.changes] or (None,)
        ]

    @cached_property
    def diagnoses(self) -> Mapping[tuple[str, str], Diagnosis]:
        """If the treatment is a memory system: where each harmed case broke, by agent and case."""
        return {
            (note["agent"], note["case"]): Diagnosis(
                Stage(note["stage"]), **{name: note[name] for name in Diagnosis._fields[1:] if name in note}
            )
            for note in self.notes.get("diagnoses", ())
        }

    @cached_property
    def reach(self) -> Reach:
        return Reach(self.plan)

    @cached_property
    def gaps(self) -> Sequence[Gap]:
        runs = [run for case in self.cases for run in case.runs]
        findings = [Finding(case.verdict, case.reason) for case in self.cases]
        return find_gaps(self.plan, self.reach, runs, findings, self.conclusion.probes or {})

    @cached_property
    def gap_of(self) -> Mapping[int, Gap]:
        """For each untested change, by its place, a reason: one that is not accepted, if there is any."""
        return {place: gap for gap in sorted(self.gaps, key=self.is_accepted, reverse=True) for place in gap.changes}

    @property
    def passed_untested(self) -> bool:
        """Such a pass is not shown in green."""
        return self.gate is Gate.PASS and not all(map(self.is_accepted, self.gaps))

    def is_accepted(self, gap: Gap) -> bool:
        return gap.key in self.conclusion.accepted_gaps

    @cached_property
    def undelivered(self) -> Sequence[EntryChange]:
        """The changes that reached no case in either arm, and so were not tested."""
        blocks = [{item.block(arm) for item in self.plan.items} for arm in ARMS]
        old, new = map(delivered, blocks)
        return [change for change in self.changes if change.old not in old and change.new not in new]

    @cached_property
    def usage(self) -> Mapping[str, Mapping[Arm, Usage]]:
        """By agent and arm."""
        runs: dict[str, dict[Arm, list[Run]]] = {agent: {arm: [] for arm in ARMS} for agent in self.plan.agents}
        for case in self.cases:
            for run in case.runs:
                runs[case.agent][run.call.arm].append(run)
        adaptive = self.plan.settings.rules.is_adaptive
        return {agent: {arm: Usage.of(own, adaptive) for arm, own in arms.items()} for agent, arms in runs.items()}

    @cached_property
    def token_changes(self) -> Sequence[TokenChange]:
        """The cases whose use of tokens changed most."""
        means = ((case, mean_tokens(case.runs)) for case in self.cases)
        changes = (TokenChange(case.agent, case.case, *mean) for case, mean in means if mean and mean[0] != mean[1])
        return heapq.nlargest(_MOST_TOKEN_CHANGES, changes, key=lambda change: abs(change.treatment - change.control))


def assemble(
    head: TrialHead,
    plan: Plan,
    runs: Sequence[Run],
    conclusion: Conclusion,
    findings: Sequence[Finding],
    notes: Mapping[str, Any],
) -> TrialRecord:
    by_item: list[list[Run]] = [[] for _ in plan.items]
    for run in runs:
        by_item[run.call.subject].append(run)
    accepted = set(conclusion.accepted)
    checks = {check.place: check for check in conclusion.placebos if not check.is_group}
    cases = [
        case_result(item, finding, own, (item.agent.name, item.case_id) in accepted, checks.get(ordinal))
        for ordinal, (item, finding, own) in enumerate(zip(plan.items, findings, by_item, strict=True))
    ]
    return TrialRecord(head, plan, conclusion, cases, notes)
