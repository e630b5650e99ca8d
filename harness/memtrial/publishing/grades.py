"""A run's grade, in words."""

from typing import NamedTuple

from memtrial.reports.sentences import faults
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
    answer = run.answer(case.item.agent) if run.wrong else None
    explanation = faults(case, answer, case.item.field_names(run.wrong)) if answer else ""
    return Evaluation("correct", run.label, float(run.passed), explanation)
