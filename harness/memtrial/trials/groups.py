"""The verdict for each group of an agent's cases, and what placebos showed, as reports read them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from memtrial.trials.case_result import CaseResult, Placebos, placebos_of
from memtrial.trials.conclusion import Conclusion
from memtrial.trials.findings import GroupFinding
from memtrial.trials.plan import Plan
from memtrial.verdicts.case import WHOLE_ANSWER, GroupName
from memtrial.verdicts.groups import SMALLEST_GROUP
from memtrial.verdicts.words import ARMS, UNFINISHED, Arm, Phase, Reason, Status, Verdict

_ORDER = list(Verdict)
_OF_EVERY_CASE = (Phase.SCREEN, Phase.GROUP)
"""Confirmation runs only the cases that look worst, so it would tilt the rates."""


@dataclass(frozen=True)
class GroupResult:
    """The verdict for the cases of one agent that share an expected answer, or a value in a column."""

    agent: str
    by: str
    """The field or column."""
    value: str
    verdict: Verdict
    reason: Reason
    cases: tuple[str, ...]
    """Those that the verdict and the rates rest on."""
    control: float | None
    """The share of runs that were right, with each case counting alike. None if no case ran."""
    treatment: float | None
    field: str | None = None
    """The field that was tested, and that the rates are of. None is the whole answer."""
    evidence: float | None = None
    accepted: bool = False
    """Harmed, but a row of accepted.csv says that this is intended."""
    placebos: Placebos | None = None
    left_out: int = 0
    """How many of the group's cases are not in `cases`, such as those that were helped or not run."""

    @property
    def label(self) -> str:
        """As `accept --group` takes it."""
        return GroupName(self.by, self.value).label


def group_results(plan: Plan, conclusion: Conclusion, cases: Sequence[CaseResult]) -> Iterator[GroupResult]:
    members: defaultdict[tuple[str, GroupName], list[CaseResult]] = defaultdict(list)
    for subject, case in zip(plan.subjects, cases, strict=True):
        for name in subject.groups:
            members[subject.agent, name].append(case)
    suspects = {(each.agent, each.by, each.value): (place, each) for place, each in enumerate(conclusion.groups)}
    for (agent, name), own in members.items():
        if suspect := suspects.get((agent, *name)):
            yield replace(_tested(conclusion, *suspect, cases), left_out=len(own) - len(suspect[1].ordinals))
        elif len(own) >= SMALLEST_GROUP:
            ran = [case for case in own if case.reason is not Reason.UNAFFECTED]
            verdict, reason = _unsuspected(ran, conclusion)
            ids = tuple(case.case for case in ran)
            yield GroupResult(agent, *name, verdict, reason, ids, *_rates(ran), left_out=len(own) - len(ran))


def worst_first(group: GroupResult) -> tuple[int, float]:
    return _ORDER.index(group.verdict), (group.treatment or 0) - (group.control or 0)


def _tested(conclusion: Conclusion, place: int, found: GroupFinding, cases: Sequence[CaseResult]) -> GroupResult:
    own = [cases[ordinal] for ordinal in found.ordinals]
    check = next((each for each in conclusion.placebos if each.is_group and each.place == place), None)
    return GroupResult(
        *(found.agent, found.by, found.value, found.verdict, found.reason),
        tuple(case.case for case in own),
        *_rates(own, found.mask),
        field=None if found.mask == WHOLE_ANSWER else own[0].item.field_names(found.mask)[0],
        evidence=None if found.reason is Reason.UNCONFIRMED else found.evidence,
        accepted=found.accepted and found.verdict is Verdict.HARMED,
        placebos=check and placebos_of(check, own[0].item),
    )


def _unsuspected(ran: Sequence[CaseResult], conclusion: Conclusion) -> tuple[Verdict, Reason]:
    """It is `no_change` only where the group's cases could have shown one, and did not."""
    reasons = {case.reason for case in ran}
    if not ran:
        return Verdict.NO_CHANGE, Reason.UNAFFECTED
    if not conclusion.finished:
        return Verdict.INCONCLUSIVE, next((reason for reason in UNFINISHED if reason in reasons), Reason.BUDGET)
    if not any(case.item.key.reviewed for case in ran):
        return Verdict.INCONCLUSIVE, Reason.UNREVIEWED
    if reasons == {Reason.BASELINE_WRONG}:
        return Verdict.INCONCLUSIVE, Reason.BASELINE_WRONG
    if any(case.verdict is Verdict.HARMED for case in ran):
        return Verdict.INCONCLUSIVE, Reason.SOME_CASES
    return Verdict.NO_CHANGE, Reason.STABLE if reasons == {Reason.STABLE} else Reason.FLAKY


def _rates(cases: Sequence[CaseResult], mask: int = WHOLE_ANSWER) -> tuple[float | None, float | None]:
    rates = [own for case in cases if None not in (own := [_rate(case, arm, mask) for arm in ARMS])]
    if not rates:
        return None, None
    return fmean(own[0] or 0 for own in rates), fmean(own[1] or 0 for own in rates)


def _rate(case: CaseResult, arm: Arm, mask: int) -> float | None:
    runs = [run for run in case.runs if run.call.arm is arm and run.call.phase in _OF_EVERY_CASE]
    right = [not run.wrong & mask for run in runs if run.status is not Status.MISSING]
    return fmean(right) if right else None
