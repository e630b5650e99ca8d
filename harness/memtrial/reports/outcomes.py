"""A trial as test results, for JUnit and pytest alike."""

from typing import Literal, NamedTuple

from memtrial.reports.sentences import REASONS, what_changed
from memtrial.trials.case_result import CaseResult
from memtrial.trials.record import TrialRecord
from memtrial.verdicts.words import UNFINISHED, Reason, Verdict


class ReportOutcome(NamedTuple):
    status: Literal["passed", "failure", "error", "skipped"]
    message: str


def case_outcome(case: CaseResult) -> ReportOutcome:
    """Only harm is a failure. A case that was not run, or that settles nothing, is not called a pass."""
    message = f"{case.verdict.replace('_', ' ').capitalize()}. {REASONS[case.reason]}"
    if case.runs:
        before, after = (f"{arm.passed}/{arm.runs}" for arm in (case.control, case.treatment))
        message += f" Right in {before} runs with the control, {after} with the treatment."
    if case.copied:
        message += " The expected value stands only in the treatment memory, so it may have been copied."
    if case.verdict is not Verdict.NO_CHANGE:
        message = f"{message} {what_changed(case)}".rstrip()
    if case.accepted:
        return ReportOutcome("skipped", f"Accepted as intended. {message}")
    if case.verdict is Verdict.HARMED:
        return ReportOutcome("failure", message)
    if case.reason in UNFINISHED:
        return ReportOutcome("error", message)
    undone = case.verdict is Verdict.INCONCLUSIVE or case.reason is Reason.UNAFFECTED
    return ReportOutcome("skipped" if undone else "passed", message)


def alarm_message(trial: TrialRecord, agent: str) -> str:
    return (
        f"{agent} is worse across the suite (p = {trial.conclusion.suite_p[agent]:.1g}), "
        "which can happen with no single case harmed."
    )
