"""A verdict for each case, and the gate."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from memtrial.verdicts.case import WHOLE_ANSWER, CaseState, Suspicion, passes
from memtrial.verdicts.schedule import Schedule
from memtrial.verdicts.words import ARMS, UNFINISHED, Arm, Gate, Phase, Reason, Verdict

_NOTABLE_CHANGE = 0.3
_TOO_UNLIKELY = 0.005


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
    if case.harm and schedule.is_fragile(case):
        return Finding(Verdict.INCONCLUSIVE, Reason.FRAGILE, _changed_fields(case, case.harm), case.harm.evidence.peak)
    if case.harm and schedule.is_harmed(case):
        return _changed(schedule, case, case.harm, Verdict.HARMED)
    if case.missing or is_blind(case):
        return Finding(Verdict.INCONCLUSIVE, Reason.ERRORS)
    if case.waiting:
        return Finding(Verdict.INCONCLUSIVE, unrun)
    if case.harm and not case.harm.given_up:
        return Finding(Verdict.INCONCLUSIVE, Reason.NOISY, _changed_fields(case, case.harm), case.harm.evidence.peak)
    if case.help and schedule.is_helped(case):
        return _changed(schedule, case, case.help, Verdict.HELPED)
    if case.help and not case.help.given_up:
        return Finding(Verdict.INCONCLUSIVE, Reason.NOISY, _changed_fields(case, case.help), case.help.evidence.peak)

    arms = [case.outcomes(arm) for arm in ARMS]
    if all(2 * passes(outcomes) < len(outcomes) for outcomes in arms):
        if case.subject.is_help:
            return Finding(Verdict.NO_CHANGE, Reason.STILL_WRONG)
        return Finding(Verdict.INCONCLUSIVE, Reason.BASELINE_WRONG)
    always_passes = all(passes(outcomes) == len(outcomes) for outcomes in arms)
    return Finding(Verdict.NO_CHANGE, Reason.STABLE if always_passes else Reason.FLAKY)


def is_blind(case: CaseState) -> bool:
    """Whether its runs are all in, but the control gave too few answers for them to have shown harm."""
    return case.subject.affected and not case.waiting and (case.blind or not case.screened or case.control_changed)


def decide_gate(
    schedule: Schedule, findings: Sequence[Finding], *, strict: bool = False, all_cases: bool = True
) -> tuple[Gate, str]:
    """The gate, and for `undecided` a sentence on why. `all_cases` is false when the trial was narrowed to some."""
    verdicts = (each.verdict for case, each in zip(schedule.cases, findings, strict=True) if not case.subject.accepted)
    if Verdict.HARMED in verdicts or any(group.fails_the_gate for group in schedule.groups):
        return Gate.FAIL, ""
    reasons = Counter(finding.reason for finding in findings)
    if unfinished := sum(reasons[reason] for reason in UNFINISHED):
        cause = "calls failed or got no answer" if reasons[Reason.ERRORS] else "the trial was stopped"
        return Gate.UNDECIDED, f"{cause}, which left {unfinished:,} of {len(findings):,} verdicts open"
    if open_groups := [group for group in schedule.groups if group.reason in UNFINISHED]:
        has_errors = any(group.reason is Reason.ERRORS for group in open_groups)
        cause = "calls failed or got no answer" if has_errors else "the trial was stopped"
        return Gate.UNDECIDED, f"{cause}, which left it open whether a group of cases or a whole suite got worse"
    for why in worthless_agents(schedule, findings, all_cases).values():
        return Gate.UNDECIDED, why
    doubts = {f"{reason} case": reasons[reason] for reason in (Reason.NOISY, Reason.UNREVIEWED, Reason.FRAGILE)}
    doubts |= Counter(f"{group.reason} group" for group in schedule.groups if group.is_doubtful)
    if strict and (found := [f"{count:,} {what}{'s' * (count > 1)}" for what, count in doubts.items() if count]):
        return Gate.UNDECIDED, f"--strict allows nothing noisy, unreviewed or fragile, and this has {', '.join(found)}"
    return Gate.PASS, ""


def worthless_agents(schedule: Schedule, findings: Sequence[Finding], all_cases: bool) -> dict[str, str]:
    """The agents whose runs say too little about the edit, each with the reason."""
    found = {}
    for agent in schedule.ready:
        own = [index for index, case in enumerate(schedule.cases) if case.subject.agent == agent]
        guards = [index for index in own if not schedule.cases[index].subject.is_help]
        wrong = [index for index in guards if findings[index].reason is Reason.BASELINE_WRONG]
        if _first_reply_sticks(schedule, guards, wrong):
            found[agent] = (
                f"{agent} is wrong with both memories in {len(wrong):,} cases, each of which ran with the treatment "
                "first. It probably has a cache of replies that ignores the memory, so turn that off"
            )
        elif all_cases and 2 * len(wrong) > len(guards):
            found[agent] = (
                f"{agent} fails {len(wrong):,} of its {len(guards):,} guard cases with either memory, "
                "so the suite protects too little"
            )
    return found


def _first_reply_sticks(schedule: Schedule, guards: Sequence[int], wrong: Sequence[int]) -> bool:
    """Whether no case's runs ever differ, and the wrong ones began with the treatment too often for chance."""
    if not wrong or not all(_began_with_treatment(schedule, index) for index in wrong):
        return False
    ran = [index for index in guards if schedule.cases[index].screened]
    if any(len({run.wrong for arm in ARMS for run in schedule.cases[index].outcomes(arm)}) > 1 for index in ran):
        return False
    began_so = sum(_began_with_treatment(schedule, index) for index in ran)
    return math.comb(began_so, len(wrong)) / math.comb(len(ran), len(wrong)) < _TOO_UNLIKELY


def _began_with_treatment(schedule: Schedule, index: int) -> bool:
    return schedule.arms_in_order(index, Phase.SCREEN, 0)[0] is Arm.TREATMENT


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
