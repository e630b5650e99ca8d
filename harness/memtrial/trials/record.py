"""A trial, whole, as read from the store. Every report is drawn from one of these, with no calls."""

import heapq
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, NamedTuple

from memtrial.arms.blocks import delivered
from memtrial.trials.conclusion import Conclusion
from memtrial.trials.head import TrialHead
from memtrial.trials.plan import Plan, PlannedCase
from memtrial.trials.reach import Reach
from memtrial.trials.runs import Run, as_judged
from memtrial.trials.untested import Gap, Untested, find_gaps
from memtrial.trials.usage import TokenChange, Usage, mean_tokens
from memtrial.verdicts.decide import Finding
from memtrial.verdicts.words import ARMS, Arm, Gate, Phase, Reason, Status, Verdict
from memtrial_memory.internal import EntryChange

_PHASE_ORDER = {phase: place for place, phase in enumerate(Phase)}
_MOST_TOKEN_CHANGES = 10


class Tally(NamedTuple):
    """All of a case's runs in one arm. Missing runs are not among `runs`; crashes are."""

    passed: int
    runs: int
    crashed: int = 0
    missing: int = 0

    @classmethod
    def of(cls, runs: Sequence[Run], arm: Arm) -> "Tally":
        own = [run for run in runs if run.call.arm is arm]
        statuses = [run.status for run in own]
        missing = statuses.count(Status.MISSING)
        return cls(sum(run.passed for run in own), len(own) - missing, statuses.count(Status.CRASHED), missing)


class Calls(NamedTuple):
    made: int
    """By the latest invocation, without retries."""
    reused: int
    """The trial's other runs: from earlier trials, or from before it was resumed."""
    errors: int
    """Runs still missing."""


@dataclass(frozen=True, slots=True)
class CaseResult:
    """The verdict for one agent on one case."""

    agent: str
    case: str
    verdict: Verdict
    reason: Reason
    fields: tuple[str, ...]
    """Those that changed."""
    control: Tally
    treatment: Tally
    role: str
    split: str
    copied: bool
    """Helped, but the expected value stands only in the treatment memory, so the case may grade itself."""
    evidence: float | None
    """The e-value that confirmation reached. The higher it is, the surer the change."""
    item: PlannedCase = field(repr=False, compare=False)
    runs: Sequence[Run] = field(repr=False, compare=False)
    accepted: bool = False
    """Harmed, but a row of accepted.csv says that this is intended."""

    def __setstate__(self, state: Sequence[Any]) -> None:
        for each, value in zip(fields(self), (*state, False), strict=False):  # 0.1.0 pickled no `accepted`
            object.__setattr__(self, each.name, value)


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
    def calls(self) -> Calls:
        runs, made = sum(len(case.runs) for case in self.cases), self.head.invocation.made
        return Calls(
            made, max(runs - made, 0), sum(case.control.missing + case.treatment.missing for case in self.cases)
        )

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
        return {agent: {arm: Usage.of(own) for arm, own in arms.items()} for agent, arms in runs.items()}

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
    cases = [_case_result(*parts, accepted) for parts in zip(plan.items, findings, by_item, strict=True)]
    return TrialRecord(head, plan, conclusion, cases, notes)


def _case_result(item: PlannedCase, finding: Finding, runs: list[Run], accepted: set[tuple[str, str]]) -> CaseResult:
    runs = as_judged(runs, len(item.agent.fields))
    runs.sort(key=lambda run: (_PHASE_ORDER[run.call.phase], run.call.number, run.call.arm))
    return CaseResult(
        item.agent.name,
        item.case_id,
        finding.verdict,
        finding.reason,
        item.field_names(finding.changed),
        Tally.of(runs, Arm.CONTROL),
        Tally.of(runs, Arm.TREATMENT),
        item.key.role,
        item.key.split,
        item.copied and finding.verdict is Verdict.HELPED,
        finding.evidence,
        item,
        runs,
        finding.verdict is Verdict.HARMED and (item.agent.name, item.case_id) in accepted,
    )
