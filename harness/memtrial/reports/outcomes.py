"""A trial as test results, for JUnit and pytest alike."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from memtrial.reports.faults import usual_failure
from memtrial.reports.groups import (
    accept_command,
    group_message,
    notable_groups,
    rate_change,
    suite_message,
    suite_state,
    where_it_is,
)
from memtrial.reports.placebos import fragile_cases, harm_stands, harmed_cases, what_fillers_did
from memtrial.reports.sentences import REASONS, what_changed
from memtrial.reports.systems import blame_step, diagnosis_of, retrieved_lines, where_it_broke
from memtrial.reports.transcripts import has_transcript, transcript_text
from memtrial.trials.case_result import CaseResult
from memtrial.trials.record import TrialRecord
from memtrial.verdicts.words import UNFINISHED, Reason, Verdict

_LONGEST_TRANSCRIPT = 4000


class ReportOutcome(NamedTuple):
    status: Literal["passed", "failure", "error", "skipped"]
    message: str
    transcript: str = ""
    """Of a run that shows the harm, with what each arm retrieved."""

    @property
    def in_full(self) -> str:
        return f"{self.message}\n\n{self.transcript}".rstrip()


class GroupOutcome(NamedTuple):
    agent: str
    name: str
    kind: str
    outcome: ReportOutcome


def case_notes(trial: TrialRecord) -> dict[tuple[str, str], str]:
    """By agent and case, what placebos and groups add to its verdict. Most cases have none."""
    notes = {(case.agent, case.case): harm_stands(why) for case, why in harmed_cases(trial)}
    notes |= {(case.agent, case.case): what_fillers_did(case.placebos) for case in fragile_cases(trial)}
    for group in notable_groups(trial):
        if group.verdict is Verdict.HARMED or group.reason is Reason.FRAGILE:
            kind = "harmed" if group.verdict is Verdict.HARMED else "fragile"
            note = f"It is, however, in a {kind} group: the cases {where_it_is(group)} {rate_change(group)}."
            for case in group.cases:
                notes.setdefault((group.agent, case), note)
    return notes


def case_outcome(trial: TrialRecord, case: CaseResult, note: str = "") -> ReportOutcome:
    """Only harm is a failure. A case that was not run, or that settles nothing, is not called a pass."""
    message = f"{case.verdict.replace('_', ' ').capitalize()}. {REASONS[case.reason]}"
    if case.runs:
        before, after = (f"{arm.passed}/{arm.runs}" for arm in (case.control, case.treatment))
        message += f" Right in {before} runs with the control, {after} with the treatment."
    if note:
        message += f" {note}"
    if case.copied:
        message += " The expected value stands only in the treatment memory, so it may have been copied."
    if case.verdict is not Verdict.NO_CHANGE:
        message = f"{message} {what_changed(case)}".rstrip()
    if broke := where_it_broke(diagnosis_of(trial, case)):
        message = f"{message}\nWhere it broke: {broke}"
    if case.accepted:
        return ReportOutcome("skipped", f"Accepted as intended. {message}")
    if case.verdict is Verdict.HARMED:
        return ReportOutcome("failure", message, "\n".join([*retrieved_lines(trial, case, 10, 300), _failed_run(case)]))
    if case.reason in UNFINISHED:
        return ReportOutcome("error", message)
    undone = case.verdict is Verdict.INCONCLUSIVE or case.reason is Reason.UNAFFECTED
    return ReportOutcome("skipped" if undone else "passed", message)


def _failed_run(case: CaseResult) -> str:
    if not (has_transcript(case.item.agent) and (failure := usual_failure(case))):
        return ""
    text = transcript_text(case, failure.run)
    rest = "…\nThe report has the rest." * (len(text) > _LONGEST_TRANSCRIPT)
    return f"A run with the treatment:\n{text[:_LONGEST_TRANSCRIPT]}{rest}"


def group_outcomes(trial: TrialRecord) -> Iterator[GroupOutcome]:
    """For each whole suite and group that is harmed or in doubt."""
    for agent in trial.plan.agents:
        if message := suite_message(trial, agent):
            outcome = ReportOutcome("failure" if suite_state(trial, agent) == "worse" else "skipped", message)
            yield GroupOutcome(agent, "(whole suite)", "alarm", outcome)
    for group in notable_groups(trial):
        outcome = ReportOutcome("skipped", group_message(trial, group))
        if group.verdict is Verdict.HARMED and not group.accepted:
            steps = f"To find the cause: `{blame}`. " if (blame := blame_step(trial)) else ""
            steps += f"If it is intended: `{accept_command(trial, group)}`."
            outcome = ReportOutcome("failure", f"{outcome.message} {steps}")
        if group.verdict is not Verdict.HELPED:
            yield GroupOutcome(group.agent, f"(group {group.label})", group.verdict.value, outcome)
