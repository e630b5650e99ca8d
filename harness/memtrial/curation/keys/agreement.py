"""How far two labellers' keys agree."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path

from memtrial.files.ids import loosely
from memtrial.files.tables import Row, Table, read_table
from memtrial.files.text import Decoder
from memtrial.grading.checks.base import Check
from memtrial.grading.checks.trajectory import TrajectoryField
from memtrial.grading.field_type import FieldType
from memtrial.grading.values import NotAValueError, Value, fold, show_value
from memtrial.suite.cases import find_id_column, rows_by_id
from memtrial.suite.config import SuiteSettings
from memtrial.suite.key_cells import UNGRADED, KeyColumn
from memtrial.suite.keys import KEY_COLUMNS, key_columns
from memtrial.suite.problems import Problems
from memtrial_memory import InputError


@dataclass(frozen=True)
class FieldAgreement:
    field: str
    cases: int
    """Those that both keys grade."""
    agreed: int
    kappa: float | None


@dataclass(frozen=True)
class Disagreement:
    case: str
    field: str
    a: str
    b: str


@dataclass(frozen=True)
class Agreement:
    fields: list[FieldAgreement]
    disagreements: list[Disagreement]
    only_in_a: list[str]
    only_in_b: list[str]
    warnings: list[str]


def cohens_kappa(pairs: Sequence[tuple[Hashable, Hashable]]) -> float | None:
    """(observed - chance) / (1 - chance), after Cohen (1960). Undefined when chance alone would always agree."""
    count = len(pairs)
    first, second = Counter(a for a, _ in pairs), Counter(b for _, b in pairs)
    chance = sum(times * second[label] for label, times in first.items())
    observed = sum(a == b for a, b in pairs) * count
    return None if chance == count**2 else (observed - chance) / (count**2 - chance)


def compare_keys(path_a: Path, path_b: Path, decoder: Decoder, settings: SuiteSettings | None = None) -> Agreement:
    """With a suite's settings, values are read as its fields' types. Without, every shared column is text."""
    problems = Problems()
    table_a, rows_a = _read(path_a, decoder, settings, (), problems)
    table_b, rows_b = _read(path_b, decoder, settings, rows_a, problems)
    problems.raise_errors()
    shared = [case_id for case_id in rows_a if case_id in rows_b]
    if not shared:
        raise InputError(f"{table_a.name} and {table_b.name} have no id in common.")
    fields, disagreements = [], []
    for name, column_a, column_b in _shared_columns(table_a, table_b, settings, problems):
        field = settings.fields.get(name) if settings else None
        label_a, label_b = _labeller(field, table_a, column_a), _labeller(field, table_b, column_b)
        pairs = []
        for case_id in shared:
            a, b = rows_a[case_id].cells[column_a], rows_b[case_id].cells[column_b]
            unlabelled = field is not None and not field.optional and not (a and b)
            if UNGRADED not in (a, b) and not unlabelled:
                pairs.append((label_a(a), label_b(b)))
                if pairs[-1][0] != pairs[-1][1]:
                    disagreements.append(Disagreement(case_id, name, a, b))
        fields.append(FieldAgreement(name, len(pairs), sum(a == b for a, b in pairs), cohens_kappa(pairs)))
    if not fields:
        raise InputError(f"{table_a.name} and {table_b.name} have no field's column in common.")
    order = {case_id: position for position, case_id in enumerate(shared)}
    return Agreement(
        fields,
        sorted(disagreements, key=lambda found: order[found.case]),
        [case_id for case_id in rows_a if case_id not in rows_b],
        [case_id for case_id in rows_b if case_id not in rows_a],
        problems.warnings,
    )


def _read(
    path: Path, decoder: Decoder, settings: SuiteSettings | None, known: Collection[str], problems: Problems
) -> tuple[Table, dict[str, Row]]:
    id_names = [settings.columns.get("id", settings.id_column), "id"] if settings else ["id"]
    table = read_table(path, decoder, expect=id_names)
    id_column = find_id_column(table, settings) if settings else table.find("id")
    if not id_column:
        raise InputError(f'{table.name} has no "id" column. Add it, or give a suite that names another with --suite.')
    return table, dict(rows_by_id(table, id_column, problems, known))


def _shared_columns(
    a: Table, b: Table, settings: SuiteSettings | None, problems: Problems
) -> list[tuple[str, str, str]]:
    def graded(table: Table) -> dict[str, str]:
        if settings and (found := {n: c for n, c in key_columns(table, settings).items() if n in settings.fields}):
            return found
        about_rows = {table.find(name) for name in ("id", "unstable", *KEY_COLUMNS)}
        return {"_".join(column.lower().split()): column for column in table.columns if column not in about_rows}

    in_a, in_b = graded(a), graded(b)
    for table, own, other in ((a, in_a, in_b), (b, in_b, in_a)):
        problems.warnings += (f'Only {table.name} has the column "{own[name]}".' for name in own if name not in other)
    return [(name, column, in_b[name]) for name, column in in_a.items() if name in in_b]


def _label(field: FieldType | None, value: Value) -> Hashable:
    """The order of a check's phrases, or of a tool's arguments, means nothing."""
    if isinstance(field, TrajectoryField):
        return json.dumps(json.loads(str(value)), sort_keys=True)
    return (
        frozenset(map(fold, value))
        if isinstance(field, Check) and isinstance(value, tuple)
        else fold(show_value(value))
    )


def _labeller(field: FieldType | None, table: Table, column: str) -> Callable[[str], Hashable]:
    """Equal labels for cells that accept the same values: "a|b" and "B | A"."""
    reader = KeyColumn(field, table, column) if field else None

    def label(cell: str) -> Hashable:
        try:
            if reader:
                return frozenset(_label(field, value) for value in reader.accepted(cell))
        except NotAValueError:
            pass  # a misspelt value is a disagreement to show, and `memtrial lint` explains it
        return frozenset(map(loosely, cell.split("|")))

    return label
