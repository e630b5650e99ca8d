"""A log of past requests. Unlike cases, its rows may repeat and need no ids."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from memtrial.files import dates
from memtrial.files.cells import fold, wording
from memtrial.files.ids import whole_number
from memtrial.files.tables import Row, Table, read_table
from memtrial.files.text import Decoder
from memtrial_memory import InputError
from memtrial_memory.internal import content_hash, not_one_of

_BOOKKEEPING = re.compile(
    r"(request|trace|span|session|run|event|message|log)id|uuid|ts|time(stamp)?|latency.*|duration.*"
)


@dataclass(frozen=True)
class Log:
    table: Table
    id_column: str | None

    @classmethod
    def read(
        cls, path: Path, decoder: Decoder, id_column: str | None = None, sheet: str | None = None, usual_id: str = "id"
    ) -> "Log":
        table = read_table(path, decoder, sheet=sheet, expect=[id_column or usual_id, "id"])
        if not table.rows:
            raise InputError(f"{table.name} has a header but no rows.")
        return cls(table, require_column(table, id_column) if id_column else table.find(usual_id) or table.find("id"))

    def id_of(self, row: Row) -> str:
        """A row with no id is named after its content, so that it is found again when the log has grown."""
        written = whole_number(row.cells[self.id_column]) if self.id_column else ""
        return written or "c" + content_hash([cell for cell in row.cells.values() if cell])[:10]


def require_column(table: Table, name: str) -> str:
    if not (found := table.find(name)):
        raise InputError(f"{table.name}: the column {not_one_of(name, table.columns)}")
    return found


def content_columns(table: Table, kept: Sequence[str]) -> Sequence[str]:
    """Without the times and request ids, in which even duplicates differ."""

    def is_bookkeeping(column: str) -> bool:
        cells = [cell for row in table.rows[:50] if (cell := row.cells[column])]
        return bool(_BOOKKEEPING.fullmatch(fold(column)) or (cells and all(map(dates.readings, cells))))

    return [column for column in kept if not is_bookkeeping(column)] or kept


def contents(table: Table, names: Sequence[str]) -> list[str]:
    """For each row, a hash that its duplicates share, or nothing if these columns are empty."""
    columns = [require_column(table, name) for name in names]
    texts = ([wording(row.cells[column]) for column in columns] for row in table.rows)
    return [content_hash(words) if any(words) else "" for words in texts]
