"""A run's grade, in words."""

from typing import NamedTuple

from memtrial.grading.grade import show_actual
from memtrial.reports.sentences import NO_VALUE, expected
from memtrial.trials.record import CaseResult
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
    faults = [
        f"{field.name}: expected {expected(case, field.name)}, got {show_actual(answer[field.name]) or NO_VALUE}"
        for index, field in enumerate(case.item.agent.fields)
        if answer and run.wrong >> index & 1
    ]
    return Evaluation("correct", run.label, float(run.passed), "; ".join(faults))
