"""An answer key: what one agent should say for each case."""

import json
from dataclasses import dataclass
from difflib import get_close_matches

from memtrial.files.cells import fold
from memtrial.files.nested import nested_value
from memtrial.files.tables import Row, Table
from memtrial.grading.field_type import FieldType
from memtrial.grading.values import NotAValueError, Value
from memtrial.suite.cases import Cases, find_id_column, rows_by_id
from memtrial.suite.config import SuiteSettings
from memtrial.suite.key_cells import KeyColumn
from memtrial.suite.problems import Problems
from memtrial_memory import InputError
from memtrial_memory.internal import did_you_mean, excerpt, not_one_of

# The first value of each is what an empty cell means.
_CHOICES = {"role": ("guard", "help"), "split": ("dev", "holdout"), "reviewed": ("yes", "no")}
_SPELLINGS = {
    "heldout": "holdout",
    **dict.fromkeys(("true", "y", "x", "1"), "yes"),
    **dict.fromkeys(("false", "n", "0"), "no"),
}
KEY_COLUMNS = (*_CHOICES, "note", "unstable")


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
    fields: tuple[FieldType, ...]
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
        raise InputError(
            f"{table.name} has no column for any field. Add one of {', '.join(settings.fields)}."
            f"{_nested_hint(table, settings)}"
        )
    id_column = find_id_column(table, settings)
    _check_other_columns(
        table, settings, {id_column, *columns.values(), *table.nested.values()}, table is cases.table, problems
    )
    readers = {field.name: KeyColumn(field, table, columns[field.name]) for field in fields}
    # A field may be called "role" or "note", and is then a field and nothing else.
    about_the_row = {name: column for name, column in columns.items() if name not in settings.fields}
    rows: dict[str, KeyRow] = {}
    for case_id, row in rows_by_id(table, id_column, problems, cases.by_id):
        if case_id not in cases.by_id:
            problems.errors.append(
                f'{table.where(row, id_column)}: {cases.table.name} has no case "{excerpt(case_id)}". '
                "Correct the id, or delete the row."
            )
        expected = {}
        for field in fields:
            try:
                if accepted := readers[field.name].accepted(row.cells[columns[field.name]]):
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


def _nested_hint(table: Table, settings: SuiteSettings) -> str:
    """Datasets are often exported with the answers inside one column."""
    for column, cell in table.rows[0].cells.items() if table.rows else ():
        members = nested_value(cell)
        for name in settings.fields:
            if isinstance(members, dict) and name in members:
                return f' Or write columns = {{ {name} = "{excerpt(column)}.{name}" }} in the suite.'
    return ""


def _choice(table: Table, row: Row, name: str, column: str | None, problems: Problems) -> str:
    choices = _CHOICES[name]
    written = row.cells[column] if column else ""
    value = fold(written.removesuffix(".")) or choices[0]
    value = _SPELLINGS.get(value, value)
    if value not in choices:
        problems.errors.append(f"{table.where(row, column)}: {not_one_of(written, choices)}")
    return value


def _check_other_columns(
    table: Table, settings: SuiteSettings, used: set[str], holds_cases: bool, problems: Problems
) -> None:
    """A misspelt column leaves its field ungraded and, in a file that also holds the cases, shows agents the answer."""
    present = key_columns(table, settings)
    absent = [name for name in (*settings.fields, *KEY_COLUMNS) if name not in present]
    for column in (column for column in table.columns if column not in used):
        name = excerpt(column)
        close = get_close_matches(fold(name), absent, n=1, cutoff=0.85)
        blocks = settings.untested == "block" and close and close[0] in settings.fields and not holds_cases
        if not holds_cases and (hint := did_you_mean(column, absent)):
            (problems.errors if blocks else problems.warnings).append(
                f'{table.name}: the column "{name}" is not read.{hint}'
            )
        elif holds_cases and close:
            problems.warnings.append(
                f'{table.name}: the column "{name}" is not part of the key, so agents see it. '
                f'Did you mean "{close[0]}"?'
            )
