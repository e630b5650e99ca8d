"""What the rest of the code knows about a database: it runs a function in a transaction."""

import os
import random
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from typing import ClassVar, Literal, TypeVar

from memtrial_memory.db.transaction import Transaction
from memtrial_memory.db.vector_index import VectorIndex
from memtrial_memory.errors import InputError, StoreError

T = TypeVar("T")
Begin = Callable[[float], AbstractContextManager[Transaction]]
"""Starts a transaction that may wait so many seconds for the database."""
Writability = Literal["writable", "role_only_reads", "read_only"]

_TIMEOUT = 60.0
_LONGEST_TIMEOUT = 86_400
_FEWEST_ATTEMPTS = 4  # after conflicts, however long each takes


class ForbiddenError(StoreError):
    """The role lacks a privilege, or the database takes no writes from anyone, as on a replica."""


class TimedOutError(StoreError):
    """The database may yet come back."""

    reason = ""
    """The message without its advice."""


class NoAnswerError(Exception):
    """A transaction has waited as long as it may."""


class Database(ABC):
    """A thread-safe pool of connections.

    `read` and `write` run a function in a transaction, and run it again after a conflict or a lost connection.
    A commit whose answer was lost may have happened, so the function must be safe to repeat: make ids before it,
    and call no model or service inside it. A call that has waited `retry_seconds` raises StoreError.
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
        self.retry_seconds = _TIMEOUT
        self.retries = 0
        self._columns_seen: set[tuple[str, str]] = set()

    def read(self, work: Callable[[Transaction], T]) -> T:
        """Run `work` on one consistent snapshot. The database refuses writes in it."""
        return self._retry(self._reading, work)

    def write(self, work: Callable[[Transaction], T], *, durable: bool = True) -> T:
        """Run `work` atomically. With `durable=False` it survives a killed process, but maybe not a power cut."""
        self.require_writable()
        return self._retry(lambda seconds: self._writing(seconds, durable), work)

    def try_write(self, work: Callable[[Transaction], object], seconds: float) -> None:
        """One attempt, whose failure is no error, at what a later call will otherwise do."""
        if seconds > 0:
            with suppress(NoAnswerError, self.driver_error), self._writing(seconds, False) as tx:
                work(tx)

    def require_writable(self) -> None:
        """For a write that would otherwise call a model before it found out."""
        if self.read_only:
            raise StoreError(
                f"The store at {self.location} is open read-only. To change it, open it without read_only."
            )

    def require_column(self, table: str, column: str, what: str) -> None:
        """Refuse `what`, such as "an experiment", in a store that lacks the optional migration with this column."""
        if (table, column) not in self._columns_seen and not self.read(lambda tx: tx.has_column(table, column)):
            raise self.outdated(f"{what} needs it to be upgraded")

    def outdated(self, obstacle: str) -> StoreError:
        return StoreError(
            f"{self.location} was written by an older memtrial, and {obstacle}. Run `memtrial doctor` on it once, "
            "as the role that owns its tables, and grant the other roles access again."
        )

    def _has_column(self, tx: Transaction, table: str, column: str) -> bool:
        """For what an optional migration adds. A "no" is not remembered, since the owner can upgrade at any time."""
        if (table, column) not in self._columns_seen:
            self._columns_seen.update((table, name) for name, _ in tx.rows(self.columns_sql, table))
        return (table, column) in self._columns_seen

    def file_bytes(self) -> int | None:
        """The size of the store on this machine's disk. None on a server."""
        return None

    def watch_files(self, contents: bool = False) -> None:  # noqa: B027
        """Note which files are open. Watching their `contents` too keeps a descriptor until the process ends."""

    def require_in_place(self) -> None:  # noqa: B027
        """Raises StoreError if the files that were opened have since been deleted or replaced."""

    def writability(self) -> Writability:
        """What a new connection would find. It writes nothing, and waits for no writer."""
        return "writable"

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

    def _retry(self, begin: Begin, work: Callable[[Transaction], T]) -> T:
        # Every transaction passes through here. A retry library would triple the cost of a short one.
        seconds, longest_pause, conflicts, unconfirmed = self.retry_seconds, 0.01, 0, False
        deadline = time.monotonic() + seconds
        while True:
            is_committing = False
            try:
                with begin(seconds) as tx:
                    tx.find_column = self._has_column
                    result = work(tx)
                    is_committing = begin != self._reading
                return result
            except self.privilege_errors as error:
                raise ForbiddenError(
                    f"{self.product} at {self.location}: {str(error).strip().splitlines()[0]}. "
                    "Connect as a role that may do this, or have the tables' owner grant it."
                ) from error
            except NoAnswerError:
                raise self._timed_out("it gave no answer", unconfirmed or is_committing) from None
            except self.driver_error as error:
                if not self._is_transient(error):
                    kind = ForbiddenError if self._is_read_only_error(error) else StoreError
                    raise kind(f"{self.product} at {self.location}: {str(error).strip()}") from error
                is_conflict = self._is_conflict(error)
                conflicts += is_conflict
                unconfirmed |= is_committing and not is_conflict
                pause = random.uniform(0, longest_pause)
                if (seconds := deadline - time.monotonic() - pause) <= 0:
                    if not is_conflict or conflicts >= _FEWEST_ATTEMPTS:
                        raise self._timed_out(str(error).strip().splitlines()[0], unconfirmed) from error
                    seconds = self.retry_seconds  # a long job, such as an import, used the time for work
            self.retries += 1
            time.sleep(pause)
            longest_pause = min(longest_pause * 2, 0.25)

    def _timed_out(self, reason: str, unconfirmed: bool) -> StoreError:
        doubt = "The write may have been saved, so look before you repeat it. " * unconfirmed
        what = f"{self.product} at {self.location}: {reason}."
        error = TimedOutError(
            f"{what} Gave up after {self.retry_seconds:g} s. "
            f"{doubt}Check that the database is running and that no other writer is stuck, or allow longer with "
            "MEMTRIAL_DB_TIMEOUT."
        )
        error.reason = what
        return error

    def _is_conflict(self, error: Exception) -> bool:
        """Whether the database is well, and undid this transaction in favour of another."""
        return False

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _reading(self, seconds: float) -> AbstractContextManager[Transaction]: ...

    @abstractmethod
    def _writing(self, seconds: float, durable: bool) -> AbstractContextManager[Transaction]: ...

    @abstractmethod
    def _changing_schema(self, seconds: float) -> AbstractContextManager[Transaction]: ...

    @abstractmethod
    def _is_transient(self, error: Exception) -> bool: ...

    @abstractmethod
    def _is_read_only_error(self, error: Exception) -> bool: ...


def checked_timeout(timeout: float | None) -> float:
    """The seconds that were asked for, or else those in MEMTRIAL_DB_TIMEOUT, or else the default."""
    name = "MEMTRIAL_DB_TIMEOUT" if timeout is None else "timeout"
    given = os.environ.get(name) or _TIMEOUT if timeout is None else timeout
    with suppress(TypeError, ValueError):
        if 0 < (seconds := float(given)) <= _LONGEST_TIMEOUT:
            return seconds
    raise InputError(f"{name} is a number of seconds, above 0 and up to {_LONGEST_TIMEOUT:,}. It cannot be {given!r}.")
