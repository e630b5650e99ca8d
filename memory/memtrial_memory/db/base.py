"""What the rest of the code knows about a database: it runs a function in a transaction."""

import random
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import ClassVar, TypeVar

from memtrial_memory.db.transaction import Transaction
from memtrial_memory.db.vector_index import VectorIndex
from memtrial_memory.errors import StoreError

T = TypeVar("T")


class ForbiddenError(StoreError):
    """The role lacks a privilege, or the database takes no writes from anyone, as on a replica."""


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
        self._columns_seen: set[tuple[str, str]] = set()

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

    def has_column(self, tx: Transaction, table: str, column: str) -> bool:
        """For what an optional migration adds. A "no" is not remembered, since the owner can upgrade at any time."""
        if (table, column) not in self._columns_seen:
            self._columns_seen.update((table, name) for name, _ in tx.rows(self.columns_sql, table))
        return (table, column) in self._columns_seen

    def file_bytes(self) -> int | None:
        """The size of the store on this machine's disk. None on a server."""
        return None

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
        # Every transaction passes through here. A retry library would triple the cost of a short one.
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
                    kind = ForbiddenError if self._is_read_only_error(error) else StoreError
                    raise kind(f"{self.product} at {self.location}: {str(error).strip()}") from error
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

    @abstractmethod
    def _is_read_only_error(self, error: Exception) -> bool: ...
