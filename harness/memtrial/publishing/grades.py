"""A run's grade, in words."""

from typing import NamedTuple

from memtrial.reports.faults import faults, field_results
from memtrial.reports.transcripts import has_transcript
from memtrial.trials.case_result import CaseResult
from memtrial.trials.runs import Run
from memtrial.verdicts.words import Status


class Evaluation(NamedTuple):
    name: str
    label: str
    score: float | None
    explanation: str


def grade(case: CaseResult, run: Run) -> Evaluation | None:
    """A missing run is neither right nor wrong, so it has none."""
    if run.status is Status.MISSING:
        return None
    explanation = "; ".join(fault.sentence() for fault in faults(case, run))
    return Evaluation("correct", run.label, float(run.passed), explanation)


def check_results(case: CaseResult, run: Run) -> list[Evaluation]:
    """One for each graded field, where there is more to a run than the values in one reply."""
    results = field_results(case, run) if has_transcript(case.item.agent) else ()
    return [
        Evaluation(f"check {each.field.name}", "pass" if each.passed else "fail", float(each.passed), each.sentence())
        for each in results
    ]
