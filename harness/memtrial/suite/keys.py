"""An answer key: what one agent should say for each case."""

import json
from dataclasses import dataclass

from memtrial.files.tables import Row, Table
from memtrial.grading.fields import Field, fold
from memtrial.grading.values import NotAValueError, Value, read_value
from memtrial.suite.cases import Cases, find_id_column, rows_by_id
from memtrial.suite.config import SuiteSettings
from memtrial.suite.problems import Problems
from memtrial_memory import InputError
from memtrial_memory.errors import did_you_mean, excerpt, not_one_of

# The first value of each is what an empty cell means.
_CHOICES = {"role": ("guard", "help"), "split": ("dev", "holdout"), "reviewed": ("yes", "no")}
KEY_COLUMNS = (*_CHOICES, "note")


@dataclass(frozen=True, slots=True)
class KeyRow:
    expected: dict[str, tuple[Value, ...]]
    """The accepted values of each field that is graded in this case."""
    role: str = "guard"
    split: str = "dev"
    reviewed: bool = True
    note: str = ""

    def to_json(self) -> str:
        return json.dumps({name: getattr(self, name) for name in ("expected", "role", "split", "reviewed", "note")})

    @classmethod
    def from_json(cls, text: str) -> "KeyRow":
        data = json.loads(text)
        expected = {
            name: tuple(tuple(value) if isinstance(value, list) else value for value in accepted)
            for name, accepted in data["expected"].items()
        }
        return cls(**{**data, "expected": expected})


@dataclass(frozen=True)
class AnswerKey:
    table: Table
    fields: tuple[Field, ...]
    rows: dict[str, KeyRow]


def key_columns(table: Table, settings: SuiteSettings) -> dict[str, str]:
    """The table's column for each field, and for each of a key's other columns, that it has."""
    names = (*settings.fields, *KEY_COLUMNS)
    found = {name: table.find(settings.columns.get(name, name)) or table.find(name) for name in names}
    return {name: column for name, column in found.items() if column}


def read_key(table: Table, settings: SuiteSettings, cases: Cases, problems: Problems) -> AnswerKey:
    columns = key_columns(table, settings)
    fields = tuple(field for name, field in settings.fields.items() if name in columns)
    if not fields:
        raise InputError(f"{table.name} has no column for any field. Add one of {', '.join(settings.fields)}.")
    id_column = find_id_column(table, settings)
    if table is not cases.table:
        _check_other_columns(table, settings, {id_column, *columns.values()}, problems)
    # A field may be called "role" or "note", and is then a field and nothing else.
    about_the_row = {name: column for name, column in columns.items() if name not in settings.fields}
    rows: dict[str, KeyRow] = {}
    for case_id, row in rows_by_id(table, id_column, problems):
        if case_id not in cases.by_id:
            problems.errors.append(
                f'{table.where(row, id_column)}: {cases.table.name} has no case "{excerpt(case_id)}". '
                "Correct the id, or delete the row."
            )
        expected = {}
        for field in fields:
            try:
                if accepted := _accepted(field, row.cells[columns[field.name]]):
                    expected[field.name] = accepted
            except NotAValueError as error:
                problems.errors.append(f"{table.where(row, columns[field.name])}: {error}")
        role, split, reviewed = (_choice(table, row, name, about_the_row.get(name), problems) for name in _CHOICES)
        rows[case_id] = KeyRow(
            expected, role, split, reviewed == "yes", row.cells.get(about_the_row.get("note", ""), "")
        )
    if unanswered := [case_id for case_id in cases.by_id if case_id not in rows]:
        problems.errors.append(
            f"{table.name} has no row for {len(unanswered):,} of the cases: {excerpt(', '.join(unanswered[:20]))}. "
            "Add them, with * in every field of a case that this agent should skip."
        )
    return AnswerKey(table, fields, rows)


def _accepted(field: Field, cell: str) -> tuple[Value, ...]:
    """Nothing if the field is not graded."""
    if cell == "*":
        return ()
    alternatives = [cell] if fold(cell) in field.vocabulary else cell.split("|")
    if not field.optional and not all(map(str.strip, alternatives)):
        raise NotAValueError(
            "the value is empty. Fill it in, write * to leave it ungraded, or make the field optional = true."
        )
    return tuple(read_value(field, alternative) for alternative in alternatives)


def _choice(table: Table, row: Row, name: str, column: str | None, problems: Problems) -> str:
    choices = _CHOICES[name]
    value = (fold(row.cells[column]) if column else "") or choices[0]
    if value not in choices:
        problems.errors.append(f"{table.where(row, column)}: {not_one_of(value, choices)}")
    return value


def _check_other_columns(table: Table, settings: SuiteSettings, used: set[str], problems: Problems) -> None:
    absent = [name for name in (*settings.fields, *KEY_COLUMNS) if name not in key_columns(table, settings)]
    for column in table.columns:
        if column not in used and (hint := did_you_mean(column, absent)):
            problems.warnings.append(f'{table.name}: the column "{excerpt(column)}" is not read.{hint}')
