"""An answer key: what one agent should say for each case."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from memtrial.files.cells import fold
from memtrial.files.nested import nested_value
from memtrial.files.tables import Row, Table
from memtrial.grading.checks.base import Check
from memtrial.grading.checks.evidence import EvidenceField, message_ids
from memtrial.grading.field_type import FieldType
from memtrial.grading.values import NotAValueError, Value
from memtrial.pickles import gained_fields
from memtrial.suite.cases import Cases, find_id_column, rows_by_id
from memtrial.suite.config import EVIDENCE, AgentSettings, SuiteSettings
from memtrial.suite.conversations import turns_of
from memtrial.suite.key_cells import KeyColumn, expected_of_all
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


@gained_fields(())
@dataclass(frozen=True, slots=True)
class KeyRow:
    expected: dict[str, tuple[Value, ...]]
    """The accepted values of each field that is graded in this case."""
    role: str = "guard"
    split: str = "dev"
    reviewed: bool = True
    note: str = ""
    evidence: tuple[str, ...] = ()
    """The ids of the history's messages that hold the answer."""

    def to_json(self) -> str:
        names = ("expected", "role", "split", "reviewed", "note", *[EVIDENCE] * bool(self.evidence))
        return json.dumps({name: getattr(self, name) for name in names})

    @classmethod
    def from_json(cls, text: str) -> "KeyRow":
        data = json.loads(text)
        expected = {
            name: tuple(tuple(value) if isinstance(value, list) else value for value in accepted)
            for name, accepted in data["expected"].items()
        }
        return cls(**{**data, "expected": expected, EVIDENCE: tuple(data.get(EVIDENCE, ()))})


@dataclass(frozen=True)
class AnswerKey:
    table: Table
    fields: tuple[FieldType, ...]
    rows: dict[str, KeyRow]


def expected_columns(settings: SuiteSettings) -> list[str]:
    """The names by which a table's header is found, the id column first."""
    return [settings.columns.get(name, name) for name in (settings.id_column, "id", *settings.fields)]


def key_columns(table: Table, settings: SuiteSettings) -> dict[str, str]:
    """The table's column for each field, and for each of a key's other columns, that it has."""
    names = (*settings.fields, *KEY_COLUMNS, *[EVIDENCE] * bool(settings.history))
    found = {name: table.find(settings.columns.get(name, name)) or table.find(name) for name in names}
    return {name: column for name, column in found.items() if column}


def read_key(
    table: Table | None, settings: SuiteSettings, cases: Cases, problems: Problems, agent: AgentSettings | None = None
) -> AnswerKey:
    """With no table, the agent is graded on the fields that expect the same of every case."""
    usable = [field for field in settings.fields.values() if not agent or _applies_to(agent, field)]
    of_all = {field.name: accepted for field in usable if (accepted := expected_of_all(field))}
    if table is None and not of_all:
        raise InputError(
            f"An agent has no answer_key, and none of its fields has `expect`. Name the file of its right answers "
            f'in its table, as in answer_key = "{settings.cases}", with a column for {", ".join(settings.fields)}.'
        )
    for column in filter(None, (cases.table.find(settings.columns.get(name, name)) for name in of_all)):
        if table is None and column in cases.other_names:
            problems.warnings.append(
                f'{cases.table.name}: the column "{column}" is named like a field, but is not graded, and agents see '
                f'it. If it holds right answers, add answer_key = "{settings.cases}" to the agent.'
            )
    key = _read_table(table, usable, of_all, settings, cases, problems) if table else None
    fields = key.fields if key else tuple(field for field in usable if field.name in of_all)
    rows = key.rows if key else {case_id: KeyRow(dict(of_all)) for case_id in cases.by_id}
    for field in (field for field in fields if isinstance(field.turn, int)):
        _skip_shorter_cases(field, rows, cases, agent.turns_column if agent else ())
    return AnswerKey(table or cases.table, fields, rows)


def _applies_to(agent: AgentSettings, field: FieldType) -> bool:
    """A retrieval agent gives no answer but its hits."""
    if agent.config.type == "retrieval":
        return isinstance(field, EvidenceField) or field.steps[0] == "hits"
    if isinstance(field, EvidenceField):
        return field.path is not None
    return agent.memory.as_files or not field.needs_workspace


def _skip_shorter_cases(field: FieldType, rows: dict[str, KeyRow], cases: Cases, columns: Sequence[str]) -> None:
    assert isinstance(field.turn, int)
    lengths = {id: len(turns_of(case.columns, columns)) or 1 for id, case in cases.by_id.items()}
    if field.turn > max(lengths.values(), default=field.turn):
        hint = "" if columns else " Name the columns of the user's messages with turns_column."
        raise InputError(f"fields.{field.name}.turn: no case has {field.turn} turns.{hint}")
    for case_id in (case_id for case_id in rows if lengths.get(case_id, field.turn) < field.turn):
        rows[case_id].expected.pop(field.name, None)


def _read_table(
    table: Table,
    usable: Sequence[FieldType],
    of_all: Mapping[str, tuple[Value, ...]],
    settings: SuiteSettings,
    cases: Cases,
    problems: Problems,
) -> AnswerKey:
    columns = key_columns(table, settings)
    fields = tuple(field for field in usable if field.name in columns or field.name in of_all)
    if not fields:
        raise InputError(
            f"{table.name} has no column for any field. Add one of {', '.join(settings.fields)}."
            f"{_nested_hint(table, settings)}"
        )
    id_column = find_id_column(table, settings)
    _check_other_columns(
        table, settings, {id_column, *columns.values(), *table.nested.values()}, table is cases.table, problems
    )
    readers = {field.name: KeyColumn(field, table, columns[field.name]) for field in fields if field.name in columns}
    # A field may be called "role" or "note", and is then a field and nothing else.
    about_the_row = {name: column for name, column in columns.items() if name not in settings.fields}
    holds_ids = settings.history and isinstance(settings.fields.get(EVIDENCE), EvidenceField | None)
    evidence_column = columns.get(EVIDENCE) if holds_ids else None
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
                cell, usual = row.cells.get(columns.get(field.name, ""), ""), of_all.get(field.name, ())
                accepted = usual if usual and not cell else readers[field.name].accepted(cell)
                if accepted and cell and isinstance(field, Check) and field.adds_to_expect:
                    accepted = (*usual, *accepted)
                if accepted:
                    expected[field.name] = accepted
            except NotAValueError as error:
                problems.errors.append(f"{table.where(row, columns[field.name])}: {error}")
        role, split, reviewed = (_choice(table, row, name, about_the_row.get(name), problems) for name in _CHOICES)
        note, evidence = row.cells.get(about_the_row.get("note", ""), ""), row.cells.get(evidence_column or "", "")
        rows[case_id] = KeyRow(expected, role, split, reviewed == "yes", note, message_ids(evidence))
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
