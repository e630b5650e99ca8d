"""What a person should check in a key: rows that the agent gets wrong even with the control memory, and drafts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from memtrial.grading.grade import show_actual
from memtrial.grading.values import Value, show_value
from memtrial.results import Trial
from memtrial.suite import Suite, load_suite
from memtrial.suite.agents import Agent
from memtrial.suite.key_cells import UNGRADED
from memtrial.trials.case_result import CaseResult
from memtrial.trials.runs import Run
from memtrial.verdicts.words import Arm, Reason, Status
from memtrial_memory import InputError
from memtrial_memory.internal import not_one_of

NO_VALUE = "(no value)"
SHEET_COLUMNS = ("agent", "case", "field", "expected", "said", "role", "note", "text", "answer", "reviewed")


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


def review_drafts(path: Path, agent: str | None) -> list[Doubt]:
    """Each graded field of the rows that nobody has reviewed. A key that agents share is listed once."""
    suite = read_for_review(path, agent)
    owners = {id(key.table): name for name, key in reversed(suite.keys.items()) if agent in (None, name)}
    return [
        Doubt(
            name, case, field, show_expected(accepted), {}, 0, row.role, row.note, dict(suite.cases.by_id[case].columns)
        )
        for name in reversed(owners.values())
        for case, row in suite.keys[name].rows.items()
        if not row.reviewed
        for field, accepted in (row.expected or {suite.keys[name].fields[0].name: ()}).items()
    ]


def read_for_review(path: Path, agent: str | None, encoding: str | None = None) -> Suite:
    suite = load_suite(path, encoding)
    if agent and agent not in suite.keys:
        raise InputError(f"--agent: {not_one_of(agent, suite.keys)}")
    return suite


def sheet_row(doubt: Doubt) -> dict[str, Any]:
    """With nothing under `answer` and `reviewed`, which are for a person to fill in."""
    return asdict(doubt) | {
        "said": ", ".join(f"{value} {times}/{doubt.runs}" for value, times in doubt.said.items()),
        "text": " · ".join(text for name, text in doubt.columns.items() if name != "id" and text),
    }


def show_expected(accepted: Sequence[Value]) -> str:
    return " | ".join(show_value(value) or NO_VALUE for value in accepted) or UNGRADED


def _doubts(case: CaseResult) -> Iterator[Doubt]:
    item = case.item
    runs = [run for run in case.runs if run.call.arm is Arm.CONTROL and run.status is not Status.MISSING]
    for bit, field in enumerate(item.agent.fields):
        if any(run.wrong >> bit & 1 for run in runs):
            expected = show_expected(item.key.expected[field.name])
            said = dict(Counter(_said(run, item.agent, field.name) for run in runs).most_common())
            note, columns = item.key.note, dict(item.case.columns)
            yield Doubt(case.agent, case.case, field.name, expected, said, len(runs), case.role, note, columns)


def _said(run: Run, agent: Agent, field: str) -> str:
    answer = run.answer(agent)
    return f"({run.status})" if answer is None else show_actual(answer[field]) or NO_VALUE
