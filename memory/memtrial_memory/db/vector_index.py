"""A database's own index for nearest neighbours. It is a copy of what `recallable` and `vectors` hold."""

from abc import ABC, abstractmethod
from array import array
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from memtrial_memory.db.transaction import Transaction

TABLE = "neighbours"
INDEX = "neighbours_by_direction"
WIDTH = 1024
"""Narrower vectors are padded with zeros, which changes no cosine. So one index serves every embedder."""

_DIGITS = [str(value) for value in array("b", bytes(range(256)))]


class Condition(NamedTuple):
    """More of a WHERE clause, on a table called `n` that has `namespace_id` and `number`."""

    sql: str = ""
    params: Sequence[object] = ()


class VectorIndex(ABC):
    name: ClassVar[str]
    plan_mark: ClassVar[str]
    """What EXPLAIN prints when the index is used."""
    filters_in_index: ClassVar[bool] = True
    _type: ClassVar[str]
    _indexed_table: ClassVar[str] = TABLE

    @abstractmethod
    def create(self, tx: Transaction) -> None:
        """Make the table if this server can have it."""

    def add(self, tx: Transaction, namespace_id: str, embedder: str, rows: Sequence[tuple[int, str, bytes]]) -> None:
        """Rows are a number, a kind and a vector. They go one by one, as CockroachDB advises."""
        sql = f"INSERT INTO {TABLE} VALUES (?, ?, ?, ?, CAST(? AS {self._type}))"
        for number, kind, vector in rows:
            tx.send(sql, namespace_id, number, kind, embedder, _literal(vector))

    def nearest(
        self, tx: Transaction, namespace_id: str, kind: str, vector: bytes, limit: int, only: Condition, exact: bool
    ) -> list[int]:
        if not exact:
            self._prefer_index(tx, limit)
        rows = tx.rows(self._search(only, limit, exact), namespace_id, kind, *only.params, _literal(vector))
        if not exact:
            self._restore_settings(tx)
        return [number for (number,) in rows]

    def explain(self, tx: Transaction, namespace_id: str, kind: str, vector: bytes, limit: int) -> str:
        """The plan of the very query that `nearest` sends."""
        self._prefer_index(tx, limit)
        rows = tx.rows("EXPLAIN " + self._search(Condition(), limit, False), namespace_id, kind, _literal(vector))
        return "\n".join(str(row[0])[:200] for row in rows)

    @property
    def _columns(self) -> str:
        return f"""namespace_id TEXT NOT NULL, number BIGINT NOT NULL, kind TEXT NOT NULL, embedder TEXT NOT NULL,
                   embedding {self._type}({WIDTH}) NOT NULL, PRIMARY KEY (namespace_id, number)"""

    def _prefer_index(self, tx: Transaction, limit: int) -> None:  # noqa: B027
        """Settings for one approximate search."""

    def _restore_settings(self, tx: Transaction) -> None:  # noqa: B027
        """Undo `_prefer_index`."""

    def _search(self, only: Condition, limit: int, exact: bool) -> str:
        distance = f"embedding <=> CAST(? AS {self._type})"
        order = f"1 - ({distance}) DESC, number" if exact else distance  # no index serves the first form
        where = f"namespace_id = ? AND kind = ?{only.sql}"
        table = TABLE if exact else self._indexed_table
        return f"SELECT number FROM {table} n WHERE {where} ORDER BY {order} LIMIT {int(limit)}"


def _literal(vector: bytes) -> str:
    return f"[{','.join([_DIGITS[byte] for byte in vector.ljust(WIDTH, bytes(1))])}]"
