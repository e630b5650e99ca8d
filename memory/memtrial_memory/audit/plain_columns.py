"""A phrase in the columns that hold their words themselves, and not in `texts`."""

from collections.abc import Collection, Iterable

from memtrial_memory.audit.erase_targets import Phrase
from memtrial_memory.audit.tables import Table
from memtrial_memory.db import Transaction
from memtrial_memory.entries import TOMBSTONE

_REMARKS = (("versions", "origin"), ("ref_moves", "reason"))
"""No hash covers these and nothing is computed from them, so they can be blanked."""
_WITHOUT_WORDS = ("events", "texts", "heads")


class PlainColumns:
    def __init__(self, tx: Transaction, namespace_id: str, phrase: Phrase) -> None:
        self._tx = tx
        self._namespace_id = namespace_id
        self._phrase = phrase

    def count_remarks(self) -> int:
        return sum(len(self._holders(table, column)) for table, column in _REMARKS)

    def blank_remarks(self) -> int:
        """Returns what `count_remarks` would have."""
        count = 0
        for table, column in _REMARKS:
            holders = self._holders(table, column)
            blank = f"UPDATE {table} SET {column} = ? WHERE namespace_id = ? AND {column} IN (...)"
            self._tx.execute_in(blank, TOMBSTONE, self._namespace_id, among=holders)
            count += len(holders)
        return count

    def remaining_columns(self, tables: Iterable[Table], but: Collection[str] = ()) -> tuple[str, ...]:
        """Each other table.column that has the phrase."""
        return tuple(
            f"{table.name}.{column}"
            for table in tables
            if table.name not in (*_WITHOUT_WORDS, *but)
            for column, kind in table.columns.items()
            if kind == "text"
            and not column.endswith(("id", "hash", "seals", "slot", "entry_key", "shared", "holder"))
            and (table.name, column) not in _REMARKS
            and self._holders(table.name, column)
        )

    def _holders(self, table: str, column: str) -> list[str]:
        sql = f"SELECT DISTINCT {column} FROM {table} WHERE namespace_id = ? AND {column} IS NOT NULL"
        values = (value for (value,) in self._tx.stream(sql, self._namespace_id))
        return [value for value in values if value != TOMBSTONE and self._phrase.is_in(value)]
