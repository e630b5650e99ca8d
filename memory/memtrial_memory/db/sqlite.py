"""SQLite: one file in WAL mode, where writers take turns and readers never wait."""

import math
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from memtrial_memory.clock import now_micros
from memtrial_memory.db.base import Database, NoAnswerError, T
from memtrial_memory.db.clocks import MachineClock
from memtrial_memory.db.sqlite_files import StoreFiles
from memtrial_memory.db.transaction import Transaction, either_case
from memtrial_memory.errors import InputError, StoreError


class SqliteTransaction(Transaction):
    def __init__(self, connection: sqlite3.Connection, clock: MachineClock | None = None) -> None:
        self._connection = connection
        self._clock = clock

    @cached_property
    def clock(self) -> MachineClock | None:
        """Its setting is read from the store on first use, which most reads never come to."""
        if self._clock:
            self._clock.load(self._connection)
        return self._clock

    def now(self) -> int:
        return self.clock.stamp() if self.clock else now_micros()

    def _run(self, sql: str, params: Sequence[object]) -> sqlite3.Cursor:
        return self._connection.execute(sql, params)

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> int:
        return self._connection.executemany(sql, rows).rowcount

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Sequence[object]], ending: str = "") -> int:
        sql = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({','.join('?' * len(columns))}) {ending}"
        return self.execute_many(sql, rows) if rows else 0

    def holds_word(self, text_sql: str, word: str) -> tuple[str, str]:
        pattern = "".join(either_case(char) or (f"[{char}]" if char in "*?[" else char) for char in word)
        return f"{text_sql} GLOB ?", f"*{pattern}*"


class _Connection(sqlite3.Connection):
    _settings: tuple[str, ...] = ()
    _tenths = 0

    def allow(self, seconds: float) -> None:
        """To wait for another process's lock."""
        if (tenths := math.ceil(seconds * 10)) != self._tenths:
            self.execute(f"PRAGMA busy_timeout = {tenths * 100}").fetchall()
            self._tenths = tenths

    def use(self, settings: tuple[str, ...]) -> None:
        """Only if they differ from the last, since a PRAGMA throws away every prepared statement."""
        if settings != self._settings:
            self._settings = ()
            for statement in settings:
                self.execute(statement).fetchall()
            self._settings = settings


class Sqlite(Database):
    product = "SQLite"
    schema_parts: ClassVar[Mapping[str, str]] = {
        "bytes": "BLOB",
        "clustered": "WITHOUT ROWID",
        "if_not_exists": "",
        "cascade": "",
    }
    table_names_sql = "SELECT name FROM sqlite_master WHERE type = 'table'"
    columns_sql = "SELECT name, type FROM pragma_table_info(?)"
    driver_error = sqlite3.Error

    def __init__(self, path: str, read_only: bool, create: bool) -> None:
        if path == ":memory:":
            raise InputError("An in-memory SQLite database cannot be shared by connections. Use a temporary file.")
        self._path = Path(path).expanduser().absolute()
        super().__init__(str(self._path), read_only)
        if not create and not os.path.isfile(self._path):  # noqa: PTH113, since Path raises where it may not look
            raise StoreError(
                f"There is no store at {self._path}, and none was made. Check the path, or write something to it first."
            )
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise StoreError(f"Cannot make the folder for {self._path}: {error.strerror}.") from error
        self._idle: list[_Connection] = []
        self._files: StoreFiles | None = None
        self._closed = False
        self._clock = MachineClock()
        # Threads queue here rather than in SQLite's busy handler, which polls and can starve one of them.
        self._turn_to_write = threading.Lock()

    def close(self) -> None:
        self._closed, self._files = True, None  # the last connection takes the log's files with it
        while self._idle:
            self._idle.pop().close()

    def write(self, work: Callable[[Transaction], T], *, durable: bool = True) -> T:
        self.require_in_place()
        result = super().write(work, durable=durable)
        self.require_in_place()  # a write to a file that went meanwhile is lost, and must not be acknowledged
        return result

    def watch_files(self, contents: bool = False) -> None:
        self._files = self._files or StoreFiles(self.location)
        if contents:
            self._files.watch_contents()

    def require_in_place(self) -> None:
        if self._files:
            self._files.require_in_place()

    def file_bytes(self) -> int:
        return sum(path.stat().st_size for path in (self._path, Path(f"{self._path}-wal")) if path.exists())

    def scrub(self) -> bool:
        # secure_delete has cleared the rows. Copies can remain in the log, and in the unused part of a page that split.
        with suppress(NoAnswerError), self._turn(self.retry_seconds) as seconds:
            connection = self._take_connection(seconds / 2)  # for each of two statements
            try:
                connection.use(("PRAGMA query_only = OFF",))
                connection.execute("VACUUM")
                return not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
            except sqlite3.OperationalError:
                return False
            finally:
                self._idle.append(connection)
        return False

    def _reading(self, seconds: float) -> AbstractContextManager[Transaction]:
        return self._transaction(seconds, "BEGIN", "PRAGMA query_only = ON")

    @contextmanager
    def _writing(self, seconds: float, durable: bool, *settings: str) -> Iterator[Transaction]:
        sync = f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}"
        with (
            self._turn(seconds) as left,
            self._transaction(left, "BEGIN IMMEDIATE", "PRAGMA query_only = OFF", sync, *settings) as tx,
        ):
            yield tx

    def _changing_schema(self, seconds: float) -> AbstractContextManager[Transaction]:
        return self._writing(seconds, True, "PRAGMA journal_mode = WAL")

    def _is_transient(self, error: Exception) -> bool:
        return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)

    def _is_read_only_error(self, error: Exception) -> bool:
        return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_READONLY

    @contextmanager
    def _turn(self, seconds: float) -> Iterator[float]:
        """Gives the seconds that are left."""
        deadline = time.monotonic() + seconds
        if not self._turn_to_write.acquire(timeout=seconds):
            raise NoAnswerError
        try:
            yield deadline - time.monotonic()
        finally:
            self._turn_to_write.release()

    @contextmanager
    def _transaction(self, seconds: float, begin: str, *settings: str) -> Iterator[Transaction]:
        connection = self._take_connection(seconds)
        try:
            connection.use(settings)
            connection.execute(begin)
            changes, tx = connection.total_changes, SqliteTransaction(connection, self._clock)
            yield tx
            if connection.total_changes != changes and tx.clock:
                tx.clock.save(connection)
            connection.commit()
        finally:
            connection.rollback()
            self._idle.append(connection)

    def _take_connection(self, seconds: float) -> _Connection:
        if self._closed:
            raise StoreError(f"The store at {self.location} has been closed. Open it again.")
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = self._connect(seconds)
        connection.allow(seconds)
        return connection

    def _connect(self, seconds: float) -> _Connection:
        self.require_in_place()  # or it would make an empty file in place of one that has gone
        connection = sqlite3.connect(
            f"{self._path.as_uri()}?mode=ro" if self.read_only else self._path,
            timeout=seconds,
            isolation_level=None,
            check_same_thread=False,
            factory=_Connection,
            uri=self.read_only,
        )
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA cache_size = -32000")  # KiB at most: a large change then spills less
        connection.execute("PRAGMA journal_size_limit = 67108864")  # the log shrinks again after a large change
        connection.execute("PRAGMA secure_delete = ON")  # erased text must leave the file's bytes
        return connection
