"""A database's own index for nearest neighbours. It is a copy of what `recallable` and `vectors` hold.

Entries are copied in the order of their numbers, so those that it still lacks are the ones above its highest.
"""

from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

from memtrial_memory.db.transaction import Transaction

TABLE = "neighbours"
INDEX = "neighbours_by_direction"
WIDTH = 1024
"""Narrower vectors are padded with zeros, which changes no cosine. So one index serves every embedder."""

HIGHEST = f"(SELECT COALESCE(MAX(number), 0) FROM {TABLE} WHERE namespace_id = ?)"

_PAGE = 2000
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
    can_lag: ClassVar[bool] = False
    """Whether `catch_up` may run after the change that it copies, while the next writer has the namespace."""
    _type: ClassVar[str]
    _indexed_table: ClassVar[str] = TABLE

    @abstractmethod
    def create(self, tx: Transaction) -> None:
        """Make the table if this server can have it."""

    def catch_up(self, tx: Transaction, namespace_id: str) -> None:
        """Copy the entries that it lacks. They go one by one, as CockroachDB advises."""
        tx.queue_for(copying_lock(namespace_id))
        lacking = f"""SELECT number, kind, (SELECT embedder FROM spaces s WHERE s.namespace_id = n.namespace_id),
                      (SELECT components FROM vectors v WHERE v.namespace_id = n.namespace_id AND v.text_id = n.text_id)
                      FROM recallable n WHERE namespace_id = ? AND number > {HIGHEST} ORDER BY number LIMIT {_PAGE}"""
        insert = f"INSERT INTO {TABLE} VALUES (?, ?, ?, ?, CAST(? AS {self._type}))"
        while True:
            rows = tx.rows(lacking, namespace_id, namespace_id)
            for *entry, vector in rows:
                tx.send(insert, namespace_id, *entry, _literal(vector))
            if len(rows) < _PAGE:
                return

    def catch_up_alone(self, tx: Transaction, namespace_id: str) -> None:
        """`catch_up`, as all that its transaction does."""
        self.catch_up(tx, namespace_id)

    def before_removing(self, tx: Transaction, namespace_id: str, highest: int) -> None:  # noqa: B027
        """Make sure that nobody is copying an entry with a number up to this, which would then outlast its removal."""

    def ask_backlog(self, tx: Transaction, namespace_id: str) -> Callable[[], int]:
        """How many entries it lacks."""
        sql = f"SELECT COUNT(*) FROM recallable WHERE namespace_id = ? AND number > {HIGHEST}"
        rows = tx.ask(sql, namespace_id, namespace_id)
        return lambda: int(rows()[0][0])

    def lacking(self, tx: Transaction, namespace_id: str, kind: str, only: Condition) -> list[int]:
        """The few entries that `nearest` cannot find yet."""
        sql = f"SELECT number FROM recallable n WHERE namespace_id = ? AND number > {HIGHEST} AND kind = ?{only.sql}"
        rows = tx.rows(sql, namespace_id, namespace_id, kind, *only.params) if self.can_lag else []
        return [number for (number,) in rows]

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


def copying_lock(namespace_id: str) -> str:
    return f"{TABLE} {namespace_id}"


def _literal(vector: bytes) -> str:
    return f"[{','.join([_DIGITS[byte] for byte in vector.ljust(WIDTH, bytes(1))])}]"
