"""A verdict for each case, and the gate."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from memtrial.verdicts.case import WHOLE_ANSWER, CaseState, Suspicion, passes
from memtrial.verdicts.schedule import Schedule
from memtrial.verdicts.words import ARMS, UNFINISHED, Gate, Reason, Status, Verdict

_NOTABLE_CHANGE = 0.3


class Finding(NamedTuple):
    verdict: Verdict
    reason: Reason
    changed: int = 0
    """A bit for each field that changed."""
    evidence: float | None = None
    """The highest e-value that confirmation reached."""


def decide_case(schedule: Schedule, case: CaseState, unrun: Reason = Reason.BUDGET) -> Finding:
    """`unrun` is the reason to give a case whose runs were never made."""
    if not case.subject.affected:
        return Finding(Verdict.NO_CHANGE, Reason.UNAFFECTED)
    if case.harm and schedule.is_harmed(case):
        return _changed(schedule, case, case.harm, Verdict.HARMED)
    if case.missing or (not case.waiting and not case.screened):
        return Finding(Verdict.INCONCLUSIVE, Reason.ERRORS)
    if case.waiting:
        return Finding(Verdict.INCONCLUSIVE, unrun)
    if case.harm and not case.harm.evidence.given_up:
        return Finding(Verdict.INCONCLUSIVE, Reason.NOISY, _changed_fields(case, case.harm), case.harm.evidence.peak)
    if case.help and schedule.is_helped(case):
        return _changed(schedule, case, case.help, Verdict.HELPED)
    if case.help and not case.help.evidence.given_up:
        return Finding(Verdict.INCONCLUSIVE, Reason.NOISY, _changed_fields(case, case.help), case.help.evidence.peak)

    arms = [case.outcomes(arm) for arm in ARMS]
    if all(2 * passes(outcomes) < len(outcomes) for outcomes in arms):
        if case.subject.is_help:
            return Finding(Verdict.NO_CHANGE, Reason.STILL_WRONG)
        return Finding(Verdict.INCONCLUSIVE, Reason.BASELINE_WRONG)
    always_passes = all(passes(outcomes) == len(outcomes) for outcomes in arms)
    return Finding(Verdict.NO_CHANGE, Reason.STABLE if always_passes else Reason.FLAKY)


def decide_gate(
    schedule: Schedule, findings: Sequence[Finding], *, strict: bool = False, all_cases: bool = True
) -> tuple[Gate, str]:
    """The gate, and for `undecided` a sentence on why. `all_cases` is false when the trial was narrowed to some."""
    if schedule.alarms or any(finding.verdict is Verdict.HARMED for finding in findings):
        return Gate.FAIL, ""
    reasons = Counter(finding.reason for finding in findings)
    if unfinished := sum(reasons[reason] for reason in UNFINISHED):
        cause = "calls failed" if reasons[Reason.ERRORS] else "the trial was stopped"
        return Gate.UNDECIDED, f"{cause}, which left {unfinished:,} of {len(findings):,} verdicts open"
    for agent in schedule.ready:
        own = [pair for pair in zip(schedule.cases, findings, strict=True) if pair[0].subject.agent == agent]
        statuses = {outcome.status for case, _ in own for arm in ARMS for outcome in case.outcomes(arm)}
        if statuses and Status.ANSWERED not in statuses:
            return Gate.UNDECIDED, f"no reply from {agent} held a JSON answer, so nothing could be graded"
        guards = [finding.reason for case, finding in own if not case.subject.is_help]
        wrong = guards.count(Reason.BASELINE_WRONG)
        if all_cases and all(case.subject.affected for case, _ in own) and 2 * wrong > len(guards):
            return Gate.UNDECIDED, (
                f"{agent} fails {wrong:,} of its {len(guards):,} guard cases with either memory, "
                "so the suite protects too little"
            )
    if strict and (doubtful := reasons[Reason.NOISY] + reasons[Reason.UNREVIEWED]):
        return Gate.UNDECIDED, f"--strict allows no noisy or unreviewed case, and this trial has {doubtful:,}"
    return Gate.PASS, ""


def _changed(schedule: Schedule, case: CaseState, suspicion: Suspicion, verdict: Verdict) -> Finding:
    changed = _changed_fields(case, suspicion)
    evidence = suspicion.evidence.peak if schedule.rules.confirm else None
    if not case.subject.reviewed:
        return Finding(Verdict.INCONCLUSIVE, Reason.UNREVIEWED, changed, evidence)
    return Finding(verdict, Reason.CONFIRMED if schedule.rules.confirm else Reason.UNCONFIRMED, changed, evidence)


def _changed_fields(case: CaseState, suspicion: Suspicion) -> int:
    """The field that was tested or that moved most, and any other that plainly moved the same way."""
    better, worse = case.outcomes(suspicion.better), case.outcomes(suspicion.worse)
    masks = (1 << index for index in range(case.subject.field_count))
    gaps = {mask: passes(better, mask) / len(better) - passes(worse, mask) / len(worse) for mask in masks}
    bar = min(_NOTABLE_CHANGE, max(gaps.values()))
    tested = 0 if suspicion.mask == WHOLE_ANSWER else suspicion.mask
    return tested | sum(mask for mask, gap in gaps.items() if gap >= bar)
