"""What every report says in words, so that they all say it alike."""

from collections import Counter
from collections.abc import Iterable, Mapping

from memtrial.grading.grade import Answer, show_actual
from memtrial.grading.values import show_value
from memtrial.reports.standing import with_standing
from memtrial.trials.case_result import CaseResult
from memtrial.trials.record import TrialRecord
from memtrial.trials.runs import Origin
from memtrial.verdicts.power import chance_to_find, fewest_cases_for_alarm
from memtrial.verdicts.words import Arm, Gate, Reason, Status, Verdict
from memtrial.wording import listed, plural
from memtrial_memory.internal import excerpt, from_micros

NO_VALUE = "no value"
_NO_ANSWER = {
    Status.CRASHED: "crashed",
    Status.MISSING: "no reply",
    Status.CUT_OFF: "cut off",
    Status.MALFORMED: "no answer in the reply",
    Status.ANSWERED: "no answer in the reply",  # as 0.1.0 graded an object with none of the fields
}
REASONS = {
    Reason.CONFIRMED: "Seen in screening, then confirmed on fresh runs.",
    Reason.UNCONFIRMED: "Seen in screening, and taken at its word.",
    Reason.STABLE: "Right in every run, with either memory.",
    Reason.FLAKY: "Sometimes wrong, with no sign that the memory is why.",
    Reason.UNAFFECTED: "Both memories give this case the same input, so it was not run.",
    Reason.STILL_WRONG: "The edit was meant to fix this case, and did not.",
    Reason.BASELINE_WRONG: "Mostly wrong with either memory, so it guards nothing. Review its key.",
    Reason.NOISY: "It may have changed, but was still unsettled after the last pair of runs.",
    Reason.UNREVIEWED: "It changed, but against a draft key that nobody has reviewed.",
    Reason.ERRORS: "Runs are missing, or the control stopped answering. The same command tries again.",
    Reason.BUDGET: "The trial stopped before this case was done. The same command resumes.",
}
_TELLING = (Reason.STABLE, Reason.FLAKY, Reason.CONFIRMED, Reason.UNCONFIRMED)  # cases that could have shown harm


@with_standing
def headline(trial: TrialRecord) -> str:
    if trial.gate is Gate.UNDECIDED:
        if trial.head.conclusion is None:
            return "Do not ship yet: the trial is still running, or its process was killed."
        return f"Do not ship yet: {trial.conclusion.why}."
    counts = trial.conclusion.counts
    accepted = Counter(case.agent for case in trial.cases if case.accepted)
    unaccepted = {agent: own[Verdict.HARMED] - accepted[agent] for agent, own in counts.items()}
    harmed, helped = _on_cases(unaccepted), _on_cases({agent: own[Verdict.HELPED] for agent, own in counts.items()})
    if trial.gate is Gate.FAIL:
        harmed += (f"{agent} across the suite" for agent in trial.alarms if not unaccepted[agent])
        despite = f", though it helps {listed(helped)}" if helped else ""
        return f"Do not ship: this edit harms {listed(harmed)}{despite}."
    if trial.plan.treatment.erased:
        return "This edit passed, but cannot ship: a text of its memory has since been erased."
    if trial.plan.erased and (trial.conclusion.untested or trial.conclusion.accepted_gaps):
        return " ".join(["Passed, but not fully tested.", *trial.conclusion.untested])
    settings = trial.plan.settings
    whole = settings.all_agents and settings.all_cases
    passed = "Passed" if whole else "Passed, on a part of the suite"
    if gaps := [gap.why for gap in trial.gaps if not trial.is_accepted(gap)]:
        return f"{passed}, but not fully tested: {'; '.join(gaps[:3])}."
    if accepted or trial.gaps:
        let_through = [f"this edit harms {listed(_on_cases(accepted))}"] if accepted else []
        return f"{passed}, as accepted: {'; '.join([*let_through, *(gap.why for gap in trial.gaps[:3])])}."
    lead = "Ship" if whole else passed
    if not trial.plan.is_edit and not settings.run_unaffected:
        return f"{lead}: the two memories are the same."
    if not any(subject.affected for subject in trial.plan.subjects):
        return f"{passed}, with nothing to run: this edit is only for users who have no case."
    # Every case may receive a line that none depends on, so a pass is worth no more than its cases.
    if not (telling := {case.case for case in trial.cases if case.reason in _TELLING}):
        return f"{passed}, but it rests on no case: each one that ran is wrong with either memory, or unsettled."
    rests_on = plural(len(telling), "case")
    if helped:
        return f"{lead}: this edit helps {listed(helped)}, and no harm was found in {rests_on}."
    return f"{lead}: no harm was found in {rests_on}, and no help either."


def _on_cases(counts: Mapping[str, int]) -> list[str]:
    return [f"{agent} on {plural(count, 'case')}" for agent, count in counts.items() if count]


def change_summary(trial: TrialRecord) -> str:
    settings = trial.plan.delivery_changes
    return _entries_summary(trial) + (f" Delivery changed: {listed(settings)}." if settings else "")


def _entries_summary(trial: TrialRecord) -> str:
    kinds = Counter(change.kind for change in trial.changes)
    parts = [f"{kinds[kind]:,} {kind}" for kind in ("added", "edited", "removed") if kinds[kind]]
    if parts:
        return f"{plural(len(trial.changes), 'entry', 'entries')} changed: {listed(parts)}."
    return "No entry changed." if trial.control == trial.treatment else "Only the order or layout of entries changed."


def calls_summary(trial: TrialRecord) -> str:
    parts = [f"{plural(trial.calls.made, 'call')} made"]
    runs = [run for case in trial.cases for run in case.runs]
    origins = Counter(run.origin for run in runs)
    if origins[Origin.REUSED]:
        oldest = from_micros(min(run.result.started_at for run in runs if run.origin is Origin.REUSED))
        parts.append(f"{origins[Origin.REUSED]:,} screening runs reused from trials since {oldest:%Y-%m-%d}")
    if origins[Origin.REGRADED]:
        parts.append(f"{origins[Origin.REGRADED]:,} stored replies graded again")
    if (kept := origins[Origin.MADE] - trial.calls.made) > 0:
        parts.append(f"{plural(kept, 'run')} already stored")
    if skipped := sum(not subject.affected for subject in trial.plan.subjects):
        parts.append(f"{plural(skipped, 'unaffected case')} skipped")
    if trial.calls.errors:
        parts.append(f"{plural(trial.calls.errors, 'run')} missing")
    return f"{listed(parts)}."


def blind_spots(trial: TrialRecord) -> list[str]:
    """What this trial was too small to detect."""
    rules = trial.plan.settings.rules
    cases = {case.case for case in trial.cases if case.runs}
    if not cases:
        return ["No case was run, so this trial says nothing about what the edit does to cases outside the suite."]
    low, half, high = (
        f"{min(round(chance_to_find(rate, rules, trial.conclusion.threshold) * 20) * 5, 95)}%"
        for rate in (0.2, 0.5, 0.8)
    )
    fewest = fewest_cases_for_alarm(rules, len(trial.plan.agents))
    return [
        f"One case that falls from 99% right to 20% is found about {low} of the time. "
        f"A fall to 50% is found about {half} of the time, and a fall to 80% about {high}.",
        f"Harm spread thinly shows only if at least {fewest} of an agent's "
        "cases lose a run, and it takes more where cases are flaky.",
        f"It ran {plural(len(cases), 'case')}. If they are a fair sample, a kind of case that makes up "
        f"{1 - 0.05 ** (1 / len(cases)):.1%} of their like or less may have been missed altogether.",
    ]


def what_changed(case: CaseResult) -> str:
    """For a case that is not simply right: what the key expects, and what the treatment mostly said instead."""
    arm = Arm.CONTROL if case.verdict is Verdict.HELPED else Arm.TREATMENT
    said: Counter[str] = Counter()
    # A run that failed beside an unanswered one of the other arm shows an outage, and not the change.
    outage = {(run.call.phase, run.call.number) for run in case.runs if run.call.arm is not arm and run.is_blank}
    failed = [run for run in case.runs if run.call.arm is arm and not run.passed]
    for run in [run for run in failed if (run.call.phase, run.call.number) not in outage] or failed:
        if (answer := run.answer(case.item.agent)) is None:
            label = _NO_ANSWER[run.status]
            said[f"{label}: {excerpt(run.attempt.text, 140)}"] += 1
            continue
        names = [name for name in case.item.field_names(run.wrong) if name in case.fields or not case.fields]
        said[faults(case, answer, names, "was" if arm is Arm.CONTROL else "got")] += 1
    return next((text for text, _ in said.most_common() if text), "")


def faults(case: CaseResult, answer: Answer, fields: Iterable[str], verb: str = "got") -> str:
    return "; ".join(
        f"{name}: expected {expected(case, name)}, {verb} {show_actual(answer[name]) or NO_VALUE}" for name in fields
    )


def expected(case: CaseResult, field: str) -> str:
    return " or ".join(show_value(value) or NO_VALUE for value in case.item.key.expected[field])
