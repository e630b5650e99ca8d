"""What a person should check in a key: rows that the agent gets wrong even with the control memory, and drafts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from memtrial.grading.checks.base import Check
from memtrial.grading.field_type import FieldType
from memtrial.grading.grade import show_actual
from memtrial.grading.values import Value, show_value
from memtrial.results import Trial
from memtrial.suite import Suite, load_suite
from memtrial.suite.agents import Agent
from memtrial.suite.cases import Case, find_id_column, rows_by_id
from memtrial.suite.key_cells import UNGRADED
from memtrial.suite.keys import key_columns
from memtrial.suite.problems import Problems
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
    """Each graded cell of the rows that nobody has reviewed. A key that agents share is listed once."""
    suite = read_for_review(path, agent)
    owners: dict[int, str] = {}
    for name in (name for name in suite.keys if agent in (None, name) and suite.settings.agents[name].answer_key):
        owners.setdefault(id(suite.keys[name].table), name)
    return [doubt for name in owners.values() for doubt in _drafts(suite, name)]


def _drafts(suite: Suite, agent: str) -> Iterator[Doubt]:
    key = suite.keys[agent]
    columns = key_columns(key.table, suite.settings)
    for case, written in rows_by_id(key.table, find_id_column(key.table, suite.settings), Problems(), key.rows):
        if not (row := key.rows[case]).reviewed:
            shown = _as_read(suite.agents[agent], suite.cases.by_id[case])
            for name in [name for name in row.expected if name in columns] or [key.fields[0].name]:
                cell = written.cells.get(columns.get(name, "")) or NO_VALUE
                yield Doubt(agent, case, name, cell, {}, 0, row.role, row.note, shown)


def _as_read(agent: Agent, case: Case) -> dict[str, str]:
    """A list of messages is easier to read as numbered turns."""
    columns = agent.settings.turns_column
    turns = " ".join(f"({number}) {text}" for number, text in enumerate(agent.turns(case), 1))
    return dict(case.columns) | ({columns[0]: turns} if len(columns) == 1 else {})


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


def show_expected(field: FieldType, accepted: Sequence[Value]) -> str:
    if accepted and isinstance(field, Check):
        return field.show_expected(accepted)
    return " | ".join(show_value(value) or NO_VALUE for value in accepted) or UNGRADED


def _doubts(case: CaseResult) -> Iterator[Doubt]:
    item = case.item
    runs = [run for run in case.runs if run.call.arm is Arm.CONTROL and run.status is not Status.MISSING]
    for bit, field in enumerate(item.agent.fields):
        if any(run.wrong >> bit & 1 for run in runs):
            expected = show_expected(field, item.key.expected[field.name])
            said = dict(Counter(_said(run, item.agent, field.name) for run in runs).most_common())
            note, columns = item.key.note, _as_read(item.agent, item.case)
            yield Doubt(case.agent, case.case, field.name, expected, said, len(runs), case.role, note, columns)


def _said(run: Run, agent: Agent, field: str) -> str:
    answer = run.answer(agent)
    return f"({run.status})" if answer is None else show_actual(answer[field]) or NO_VALUE
