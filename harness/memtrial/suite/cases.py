"""The cases: what agents are shown, and the id by which an answer key names each."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date

from memtrial.files.cells import wording
from memtrial.files.dates import column_order, read_date_cell
from memtrial.files.ids import IdMatcher, whole_number
from memtrial.files.table import require_cases
from memtrial.files.tables import Row, Table
from memtrial.files.text import unix_newlines
from memtrial.suite.config import SuiteSettings
from memtrial.suite.problems import Problems
from memtrial_memory import InputError
from memtrial_memory.internal import excerpt, not_one_of

MOST_CASES = 100_000
_DECIMAL = re.compile(r"\d+[.,]\d+")
_ROUNDED = re.compile(r"\d(?:[.,]\d+)?E\+\d\d", re.IGNORECASE)
_LONGEST_ID = 200


@dataclass(frozen=True, slots=True)
class Case:
    """One input for an agent. It holds nothing of the answer key."""

    columns: Mapping[str, str]
    """The text of each column that agents see, the id first."""

    @property
    def id(self) -> str:
        return self.columns["id"]


@dataclass(frozen=True)
class Cases:
    table: Table
    id_column: str
    columns: tuple[str, ...]
    """Those that agents see, the id first."""
    by_id: dict[str, Case]
    date_column: str | None = None
    dates: dict[str, date] = field(default_factory=dict)
    other_names: dict[str, str] = field(default_factory=dict)
    """For a column of the file, the name that agents see."""

    def column(self, name: str, setting: str) -> str:
        """The visible column that a setting names."""
        found = Table(self.table.name, self.columns, []).find(name) or self.other_names.get(self.table.find(name) or "")
        if not found:
            raise InputError(f"{setting}: {self.table.name} has no such column. {not_one_of(name, self.columns)}")
        return found

    def wording_of(self, case_id: str) -> tuple[str, ...]:
        """What a case says, column by column, apart from its id and its date."""
        return tuple(
            wording(self.by_id[case_id].columns[column]) for column in self.columns[1:] if column != self.date_column
        )


def read_cases(table: Table, settings: SuiteSettings, hidden: Collection[str], problems: Problems) -> Cases:
    """`hidden` are the columns of an answer key that shares the file."""
    id_column = find_id_column(table, settings)
    if not table.rows:
        raise InputError(f"{table.name} has a header but no cases. Add a row for each case.")
    require_cases(len(table.rows), MOST_CASES, table.name)
    visible = _visible_columns(
        table, settings, {id_column, *hidden, *(table.nested.get(each, each) for each in hidden)}
    )
    if not visible:
        raise InputError(f"{table.name} has no column for the agents to read. Add one beside the id.")
    by_id = {
        # A checkout on Windows must give the same cases, and so reuse the same runs.
        case_id: {"id": case_id} | {name: unix_newlines(row.cells[column]) for column, name in visible.items()}
        for case_id, row in rows_by_id(table, id_column, problems)
    }
    if blank := [case_id for case_id, case in by_id.items() if not any(case[name] for name in visible.values())]:
        problems.warnings.append(f"{table.name}: these cases have nothing but an id: {excerpt(', '.join(blank[:20]))}.")
    written = settings.date_column and table.find(settings.columns.get(settings.date_column, settings.date_column))
    date_column = visible.get(written or "")
    dates = _read_dates(by_id, date_column, table.name, problems) if date_column else {}
    cases = {case_id: Case(columns) for case_id, columns in by_id.items()}
    return Cases(table, id_column, ("id", *visible.values()), cases, date_column, dates, visible)


def find_id_column(table: Table, settings: SuiteSettings) -> str:
    wanted = settings.columns.get("id", settings.id_column)
    if not (found := table.find(wanted) or table.find("id")):
        raise InputError(
            f'{table.name} has no "{wanted}" column, only {excerpt(", ".join(table.columns), 200)}. '
            "Add it, or name another with id_column in the suite."
        )
    return found


def plain_name(column: str) -> str:
    """`Ticket Text` becomes ticket_text, so that an agent does not depend on how a header was typed. orderId stays."""
    return column if column[:1].islower() and len(column.split()) == 1 else "_".join(column.lower().split())


def _visible_columns(table: Table, settings: SuiteSettings, hidden: Collection[str]) -> dict[str, str]:
    """Each column that agents see, and the name under which they do."""
    chosen = {table.find(theirs): ours for ours, theirs in settings.columns.items()}
    names = {column: chosen.get(column) or plain_name(column) for column in table.columns if column not in hidden}
    first_named: dict[str, str] = {}
    for column, name in names.items():
        if first_named.setdefault(name, column) != column:
            raise InputError(
                f'{table.name}: agents would see both "{first_named[name]}" and "{column}" as {name}. Rename one.'
            )
    return {column: name for column, name in names.items() if name != "id"}


def _read_dates(by_id: dict[str, dict[str, str]], column: str, file: str, problems: Problems) -> dict[str, date]:
    """Also respells each date as 2026-03-31 for the agents, unless it has a time."""
    cells = {case[column] for case in by_id.values()} - {""}
    order = column_order(cells)
    days = {cell: read_date_cell(cell, order) for cell in cells}
    dates = {}
    unread = []
    for case_id, case in by_id.items():
        if day := days.get(case[column]):
            dates[case_id] = day
            case[column] = case[column] if ":" in case[column] else day.isoformat()
        elif case[column]:
            unread.append(case_id)
    if unread:
        problems.warnings.append(
            f'{file}, column {column}: "{excerpt(by_id[unread[0]][column], 40)}" (case {unread[0]}) is not a date that '
            f"can be read one way only, so date clauses are not checked on {len(unread):,} of the cases. "
            "Write dates as 2026-03-31."
        )
    return dates


def rows_by_id(
    table: Table, id_column: str, problems: Problems, known: Collection[str] = ()
) -> Iterator[tuple[str, Row]]:
    """Each row with a usable id of its own. An id that is among `known` is spelled as it is there."""
    written = [row.cells[id_column] for row in table.rows]
    numbered_sections = any(_DECIMAL.fullmatch(text) and whole_number(text) == text for text in written)  # 1.0, 1.1
    matcher = IdMatcher(known)
    seen: dict[str, int] = {}
    for text, row in zip(written, table.rows, strict=True):
        case_id = matcher.find(text) or unicodedata.normalize("NFC", text if numbered_sections else whole_number(text))
        if not case_id:
            problem = "the id is empty. Give the row one, or delete it."
        elif _ROUNDED.fullmatch(case_id):
            problem = f"a spreadsheet has rounded the id to {case_id}. Format the column as text, and enter it again."
        elif len(case_id) > _LONGEST_ID:
            problem = f'"{excerpt(case_id, 40)}" is over the limit of {_LONGEST_ID} characters for an id. Shorten it.'
        elif case_id in seen:
            problem = (
                f'"{excerpt(text)}" is also the id in {table.row_word} {seen[case_id]}. '
                "Remove the duplicate, or give each case an id of its own."
            )
        else:
            seen[case_id] = row.number
            yield case_id, row
            continue
        problems.errors.append(f"{table.where(row, id_column)}: {problem}")
