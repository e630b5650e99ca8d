"""What the rest of the code knows about a database: transactions over plain SQL with `?` placeholders."""

import random
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar, TypeVar

from memtrial_memory.clock import now_micros
from memtrial_memory.db.vector_index import VectorIndex
from memtrial_memory.errors import StoreError

T = TypeVar("T")
Row = tuple[Any, ...]

_LIST_CHUNK = 500
_INSERT_CHUNK = 40
_INSERT_CHARACTERS = 1_000_000


class ForbiddenError(StoreError):
    """The role lacks a privilege."""


class Transaction(ABC):
    for_update: ClassVar[str] = ""
    """Ends a SELECT whose rows no other writer may have until this transaction is over."""

    @abstractmethod
    def execute(self, sql: str, *params: object) -> int:
        """Run one statement and return the number of rows that it changed."""

    @abstractmethod
    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> int:
        """Run one statement for each row of parameters and return the number of rows changed."""

    @abstractmethod
    def rows(self, sql: str, *params: object) -> list[Row]: ...

    def row(self, sql: str, *params: object) -> Row | None:
        found = self.rows(sql, *params)
        return found[0] if found else None

    @abstractmethod
    def stream(self, sql: str, *params: object) -> Iterator[Row]:
        """Rows one at a time, for a whole table."""

    def now(self) -> int:
        """The time on the database's machine, on which all its clients agree."""
        return now_micros()

    def queue_for(self, name: str) -> None:  # noqa: B027
        """Wait in line ahead of locking a row that many writers want, where that is cheaper than waiting on the row."""

    def rows_in(self, sql: str, *params: object, among: Sequence[object]) -> Iterator[Row]:
        """Run a query whose last placeholder is `IN (...)`, for any number of values."""
        for statement, values in self._spread(sql, among):
            yield from self.rows(statement, *params, *values)

    def execute_in(self, sql: str, *params: object, among: Sequence[object]) -> int:
        """As `rows_in`, for a statement that changes rows."""
        return sum(self.execute(statement, *params, *values) for statement, values in self._spread(sql, among))

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Sequence[object]], ending: str = "") -> int:
        """Add rows in the fastest way that the database has, and count them. `ending` can be an ON CONFLICT clause."""
        marks, added = f"({','.join('?' * len(columns))})", 0
        for chunk in _chunks(rows):
            sql = f"INSERT INTO {table} ({', '.join(columns)}) VALUES {','.join([marks] * len(chunk))} {ending}"
            added += self.execute(sql, *(value for row in chunk for value in row))
        return added

    def _spread(self, sql: str, among: Sequence[object]) -> Iterator[tuple[str, Sequence[object]]]:
        for start in range(0, len(among), _LIST_CHUNK):
            chunk = among[start : start + _LIST_CHUNK]
            yield sql.replace("(...)", f"({','.join('?' * len(chunk))})"), chunk


def _chunks(rows: Sequence[Sequence[object]]) -> Iterator[Sequence[Sequence[object]]]:
    """Few enough for one statement, and few enough of their characters for CockroachDB's limit on its size."""
    start = size = 0
    for index, row in enumerate(rows):
        size += sum(len(value) for value in row if type(value) is str)
        if index + 1 == len(rows) or index + 1 - start == _INSERT_CHUNK or size > _INSERT_CHARACTERS:
            yield rows[start : index + 1]
            start, size = index + 1, 0


class Database(ABC):
    """A thread-safe pool of connections.

    `read` and `write` run a function in a transaction, and run it again after a conflict or a lost connection.
    A commit whose answer was lost may have happened, so the function must be safe to repeat: make ids before it,
    and call no model or service inside it.
    """

    product: ClassVar[str]
    schema_parts: ClassVar[Mapping[str, str]]
    """What each `$name` in a migration means here."""
    table_names_sql: ClassVar[str]
    columns_sql: ClassVar[str]
    """The name and type of each column of the table `?` that can be written: none that is generated."""
    driver_error: ClassVar[type[Exception]]
    privilege_errors: ClassVar[tuple[type[Exception], ...]] = ()
    vector_index: ClassVar[VectorIndex | None] = None

    def __init__(self, location: str, read_only: bool) -> None:
        self.location = location
        """Where the database is, without any password."""
        self.read_only = read_only
        self.retry_seconds = 60.0
        self.retries = 0

    def read(self, work: Callable[[Transaction], T]) -> T:
        """Run `work` on one consistent snapshot. The database refuses writes in it."""
        return self._retry(self._reading, work)

    def write(self, work: Callable[[Transaction], T], *, durable: bool = True) -> T:
        """Run `work` atomically. With `durable=False` it survives a killed process, but maybe not a power cut."""
        self.require_writable()
        return self._retry(lambda: self._writing(durable), work)

    def require_writable(self) -> None:
        """For a write that would otherwise call a model before it found out."""
        if self.read_only:
            raise StoreError(
                f"The store at {self.location} is open read-only. To change it, open it without read_only."
            )

    def read_as_of(self, micros: int, work: Callable[[Transaction], T]) -> T | None:
        """Run `work` on the database as it was, or return None if it keeps no such past."""
        return None

    @abstractmethod
    def scrub(self) -> bool:
        """Clear deleted rows out of the database's files. Returns whether they are known to be gone."""

    def change_schema(self, work: Callable[[Transaction], T]) -> T:
        """Run `work` while no other process changes the schema. It is not atomic on every database."""
        self.require_writable()
        return self._retry(self._changing_schema, work)

    def _retry(self, begin: Callable[[], AbstractContextManager[Transaction]], work: Callable[[Transaction], T]) -> T:
        deadline = time.monotonic() + self.retry_seconds
        longest_pause = 0.01
        while True:
            try:
                with begin() as tx:
                    return work(tx)
            except self.privilege_errors as error:
                raise ForbiddenError(
                    f"{self.product} at {self.location}: {str(error).strip().splitlines()[0]}. "
                    "Connect as a role that may do this, or have the tables' owner grant it."
                ) from error
            except self.driver_error as error:
                if not self._is_transient(error) or time.monotonic() > deadline:
                    raise StoreError(f"{self.product} at {self.location}: {str(error).strip()}") from error
            self.retries += 1
            time.sleep(random.uniform(0, longest_pause))
            longest_pause = min(longest_pause * 2, 0.25)

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _reading(self) -> AbstractContextManager[Transaction]: ...

    @abstractmethod
    def _writing(self, durable: bool) -> AbstractContextManager[Transaction]: ...

    @abstractmethod
    def _changing_schema(self) -> AbstractContextManager[Transaction]: ...

    @abstractmethod
    def _is_transient(self, error: Exception) -> bool: ...
