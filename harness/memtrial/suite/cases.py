"""The cases: what agents are shown."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from memtrial.files.tables import Row, Table
from memtrial.suite.config import SuiteSettings
from memtrial.suite.problems import Problems
from memtrial_memory import InputError
from memtrial_memory.errors import excerpt, not_one_of

MOST_CASES = 100_000


@dataclass(frozen=True)
class Cases:
    table: Table
    id_column: str
    columns: tuple[str, ...]
    """Those that agents see, the id first."""
    by_id: dict[str, dict[str, str]]

    def column(self, name: str, setting: str) -> str:
        """The visible column that a setting names."""
        folded = Table(self.table.name, self.columns, [])
        if not (found := folded.find(name)):
            raise InputError(f"{setting}: {self.table.name} has no such column. {not_one_of(name, self.columns)}")
        return found


def read_cases(table: Table, settings: SuiteSettings, hidden: Collection[str], problems: Problems) -> Cases:
    """`hidden` are the columns of an answer key that shares the file."""
    id_column = find_id_column(table, settings)
    if not table.rows:
        raise InputError(f"{table.name} has a header but no cases. Add a row for each case.")
    if len(table.rows) > MOST_CASES:
        raise InputError(
            f"{table.name} is over the limit of {MOST_CASES:,} cases. `memtrial cases sample` draws fewer."
        )
    names = {table.find(theirs): ours for ours, theirs in settings.columns.items()}
    visible = {column: names.get(column, column) for column in table.columns if column not in (id_column, *hidden)}
    if not visible:
        raise InputError(f"{table.name} has no column for the agents to read. Add one beside the id.")
    by_id = {
        case_id: {"id": case_id} | {name: row.cells[column] for column, name in visible.items() if name != "id"}
        for case_id, row in rows_by_id(table, id_column, problems)
    }
    return Cases(table, id_column, tuple(dict.fromkeys(("id", *visible.values()))), by_id)


def find_id_column(table: Table, settings: SuiteSettings) -> str:
    wanted = settings.columns.get("id", settings.id_column)
    if not (found := table.find(wanted) or table.find("id")):
        raise InputError(
            f'{table.name} has no "{wanted}" column, only {excerpt(", ".join(table.columns), 200)}. '
            "Add it, or name another with id_column in the suite."
        )
    return found


def rows_by_id(table: Table, id_column: str, problems: Problems) -> Iterator[tuple[str, Row]]:
    seen: dict[str, int] = {}
    for row in table.rows:
        case_id = row.cells[id_column]
        if not case_id:
            problems.errors.append(f"{table.where(row, id_column)}: the id is empty. Give the row one, or delete it.")
        elif case_id in seen:
            problems.errors.append(
                f'{table.where(row, id_column)}: "{excerpt(case_id)}" is also the id in {table.row_word} '
                f"{seen[case_id]}. Give each case an id of its own."
            )
        else:
            seen[case_id] = row.number
            yield case_id, row
