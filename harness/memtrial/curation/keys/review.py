"""The cases that an agent gets wrong even with the control memory. Often it is the key that is wrong."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from memtrial.grading.grade import show_actual
from memtrial.grading.values import show_value
from memtrial.results import Trial
from memtrial.suite.agents import Agent
from memtrial.trials.case_result import CaseResult
from memtrial.trials.runs import Run
from memtrial.verdicts.words import Arm, Reason, Status
from memtrial_memory import InputError
from memtrial_memory.internal import not_one_of

_NO_VALUE = "(no value)"


@dataclass(frozen=True)
class Doubt:
    """One field of one case."""

    agent: str
    case: str
    field: str
    expected: str
    said: dict[str, int]
    """The control's answers, commonest first, and how many runs gave each."""
    runs: int
    role: str
    note: str
    columns: dict[str, str]


def review_key(trial: Trial, agent: str | None = None, everything: bool = False) -> list[Doubt]:
    """The `baseline_wrong` cases. `everything` adds all others that the control mostly fails, such as `help` cases."""
    if agent and agent not in trial.plan.agents:
        raise InputError(f"--agent: {not_one_of(agent, trial.plan.agents)}")
    return [
        doubt
        for case in trial.cases
        if agent in (None, case.agent)
        and (case.reason is Reason.BASELINE_WRONG or (everything and case.control.passed * 2 < case.control.runs))
        for doubt in _doubts(case)
    ]


def _doubts(case: CaseResult) -> Iterator[Doubt]:
    item = case.item
    runs = [run for run in case.runs if run.call.arm is Arm.CONTROL and run.status is not Status.MISSING]
    for bit, field in enumerate(item.agent.fields):
        if any(run.wrong >> bit & 1 for run in runs):
            expected = " | ".join(show_value(value) or _NO_VALUE for value in item.key.expected[field.name])
            said = dict(Counter(_said(run, item.agent, field.name) for run in runs).most_common())
            note, columns = item.key.note, dict(item.case.columns)
            yield Doubt(case.agent, case.case, field.name, expected, said, len(runs), case.role, note, columns)


def _said(run: Run, agent: Agent, field: str) -> str:
    answer = run.answer(agent)
    return f"({run.status})" if answer is None else show_actual(answer[field]) or _NO_VALUE
