"""PostgreSQL. Writers run at READ COMMITTED and order themselves by locking rows, so they rarely retry."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from typing import Any, ClassVar

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.crdb import CrdbConnection
from psycopg_pool import ConnectionPool, PoolClosed, PoolTimeout

from memtrial_memory.clock import to_micros
from memtrial_memory.db.base import Database, NoAnswerError, Writability
from memtrial_memory.db.clocks import ServerClock
from memtrial_memory.db.pipeline import Reply
from memtrial_memory.db.transaction import Row, Transaction, inserts
from memtrial_memory.db.vector_index import HIGHEST, INDEX, TABLE, VectorIndex, copying_lock
from memtrial_memory.db.watched_connection import WatchedConnection
from memtrial_memory.errors import InputError, StoreError

_POOL_SIZE = 10
_ARRAY_CHUNK = 5000
_FEW = 3  # a query for an array as short as this would be planned afresh each time
_WORTH_COPYING = 20
_MOST_ROWS_SENT = 50
# Every query has its index. A scan planned while a table was small would be kept as it grew, until the next ANALYZE.
_BY_INDEX = "SET LOCAL enable_seqscan = off; SET LOCAL jit = off"
_QUEUE = "SELECT pg_advisory_xact_lock(hashtextextended(?, 0))"
_POOL_SECONDS = 5.0
_NEW_CONNECTION_SECONDS = 2.0
_IDLE_LIMIT = "idle_in_transaction_session_timeout"
_BRIEF_WRITE_SECONDS = 4.0
_DEFAULTS = {"connect_timeout": 10, "client_encoding": "utf8", "application_name": "memtrial"}
# A connection that the network has dropped is found in time for another attempt.
_KEEPALIVES = {"keepalives_idle": 10, "keepalives_interval": 5, "keepalives_count": 3, "tcp_user_timeout": 25_000}
_SCHEMA_LOCK = int.from_bytes(b"memtrial", "big")
# Lost connection, serialization failure or deadlock or ambiguous commit, too many connections, a lock that was not
# granted in time, server restarting.
_TRANSIENT_STATES = ("08", "40", "53300", "55P03", "57P")


@lru_cache(maxsize=1024)
def _with_driver_placeholders(sql: str) -> str:
    return sql.replace("%", "%%").replace("?", "%s")


class PostgresTransaction(Transaction):
    for_update = " FOR UPDATE"

    def __init__(self, connection: WatchedConnection, clock: ServerClock) -> None:
        self._pooled = connection
        self._clock = clock

    @property
    def _connection(self) -> WatchedConnection:
        return self._pooled

    def begin(self, statements: str) -> None:
        self._connection.execute(statements, prepare=False)

    def commit(self) -> None:
        self._connection.commit()

    def _run(self, sql: str, params: Sequence[object]) -> psycopg.Cursor[Row] | Reply:
        return self._connection.execute(_with_driver_placeholders(sql), params)

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> int:
        with self._connection.cursor() as cursor:
            cursor.executemany(_with_driver_placeholders(sql), rows)
            return max(cursor.rowcount, 0)

    def now(self) -> int:
        return to_micros(self.rows("SELECT clock_timestamp()")[0][0])  # now() stands still while a lock is awaited

    def stamp(self) -> int:
        return self._clock.stamp(self.now)


class _BulkTransaction(PostgresTransaction):
    """PostgreSQL's own fast ways with many rows and many writers."""

    def rows_with_bytes(self, sql: str, *params: object) -> list[Row]:
        return self._connection.execute(_with_driver_placeholders(sql), params, binary=True).fetchall()

    def queue_for(self, name: str) -> None:
        # A commit wakes every writer that waits on its row, but only the next in line for an advisory lock.
        self.send(_QUEUE, name)

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Sequence[object]], ending: str = "") -> int:
        if ending or len(rows) < _WORTH_COPYING:
            return super().insert(table, columns, rows, ending)
        with self._connection.cursor().copy(f"COPY {table} ({', '.join(columns)}) FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
        return len(rows)

    def _spread(self, sql: str, among: Sequence[object]) -> Iterator[tuple[str, Sequence[object]]]:
        if len(among) <= _FEW or "NOT IN (...)" in sql or "IN (...)" not in sql:
            yield from super()._spread(sql, among)
            return
        for start in range(0, len(among), _ARRAY_CHUNK):
            # Written here, since the driver takes ten times as long to write a list.
            items = (
                str(item).replace("\\", "\\\\").replace('"', '\\"') for item in among[start : start + _ARRAY_CHUNK]
            )
            yield sql.replace("IN (...)", "= ANY(?)"), ['{"' + '","'.join(items) + '"}']


class _PipelinedTransaction(_BulkTransaction):
    """For writers, which hold a lock that others wait for, and so make as few round trips as they can."""

    @property
    def _connection(self) -> WatchedConnection:
        """What goes through psycopg's cursors comes after all that waits."""
        self._pooled.statements.flush()
        return self._pooled

    def begin(self, statements: str) -> None:
        self._pooled.statements.discard()  # what a transaction that was given up never sent
        for statement in statements.split("; "):
            self.send(statement)

    def commit(self) -> None:
        if self._pooled.pgconn.transaction_status == psycopg.pq.TransactionStatus.INERROR:
            # The error of one that waited can be caught as another's. COMMIT would then roll back, and say nothing.
            raise psycopg.errors.InFailedSqlTransaction("A statement failed, so nothing was saved.")
        self.execute("COMMIT")

    def _run(self, sql: str, params: Sequence[object]) -> Reply:
        return self._pooled.statements.add(sql, params)

    def ask(self, sql: str, *params: object) -> Callable[[], list[Row]]:
        return self._run(sql, params).fetchall

    def stream(self, sql: str, *params: object) -> Iterator[Row]:
        return iter(self._connection.execute(_with_driver_placeholders(sql), params))

    def send_rows(self, table: str, columns: Sequence[str], rows: Sequence[Sequence[object]], ending: str = "") -> None:
        if not ending and len(rows) > _MOST_ROWS_SENT:
            self.insert(table, columns, rows)
            return
        for sql, values in inserts(table, columns, rows, ending):
            self._run(sql, values)


class _Pgvector(VectorIndex):
    """pgvector's HNSW index, where the server has version 0.8 or later. Without it, recall searches in Python."""

    name = "pgvector HNSW"
    plan_mark = f"Index Scan using {INDEX}"
    can_lag = True  # adding to the graph takes longer than all the rest of a write's statements
    _type = "halfvec"  # holds a signed byte exactly

    def create(self, tx: Transaction) -> None:
        tx.execute("SAVEPOINT pgvector")
        try:
            tx.execute("CREATE EXTENSION IF NOT EXISTS vector")
            recent = "SELECT string_to_array(extversion, '.')::int[] >= '{0,8}' FROM pg_extension WHERE extname = ?"
            if tx.row(recent, "vector") == (True,):
                tx.execute(f"CREATE TABLE IF NOT EXISTS {TABLE} ({self._columns})")
                tx.execute(f"ALTER TABLE {TABLE} ALTER embedding SET STORAGE PLAIN")  # beside its row, not in TOAST
                tx.execute(f"CREATE INDEX IF NOT EXISTS {INDEX} ON {TABLE} USING hnsw (embedding halfvec_cosine_ops)")
        except (psycopg.NotSupportedError, psycopg.ProgrammingError, psycopg.errors.UndefinedFile):
            tx.execute("ROLLBACK TO SAVEPOINT pgvector")  # not installed, or this role may not enable it

    def catch_up_alone(self, tx: Transaction, namespace_id: str) -> None:
        tx.send("SET LOCAL synchronous_commit = off")  # what a crash loses is copied again
        self.catch_up(tx, namespace_id)

    def before_removing(self, tx: Transaction, namespace_id: str, highest: int) -> None:
        tx.send(f"{_QUEUE} WHERE ? > {HIGHEST}", copying_lock(namespace_id), highest, namespace_id)

    def _prefer_index(self, tx: Transaction, limit: int) -> None:
        # The index covers every namespace, so the scan must go on until enough rows pass the conditions.
        tx.rows(
            """SELECT set_config('hnsw.iterative_scan', 'relaxed_order', true), set_config('hnsw.ef_search', ?, true),
                      set_config('enable_sort', 'off', true)""",
            str(min(max(2 * limit, 100), 1000)),
        )

    def _restore_settings(self, tx: Transaction) -> None:
        tx.execute("SET LOCAL enable_sort TO DEFAULT")


class Postgres(Database):
    product = "PostgreSQL"
    schema_parts: ClassVar[Mapping[str, str]] = {
        "bytes": "BYTEA",
        "clustered": "",
        "if_not_exists": "IF NOT EXISTS",
        "cascade": "CASCADE",
    }
    table_names_sql = "SELECT table_name FROM information_schema.tables WHERE table_schema = current_schema()"
    columns_sql = """SELECT column_name, data_type FROM information_schema.columns WHERE table_name = ?
                     AND table_schema = current_schema() AND COALESCE(generation_expression, '') = ''
                     ORDER BY ordinal_position"""
    driver_error = psycopg.Error
    privilege_errors = (psycopg.errors.InsufficientPrivilege,)
    vector_index: ClassVar[VectorIndex | None] = _Pgvector()
    _transaction_type: ClassVar[type[PostgresTransaction]] = _BulkTransaction
    _writer_type: ClassVar[type[PostgresTransaction]] = _PipelinedTransaction
    _begin_read = f"BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY; {_BY_INDEX}"
    _begin_write = f"BEGIN ISOLATION LEVEL READ COMMITTED; {_BY_INDEX}"

    def __init__(self, url: str, read_only: bool) -> None:
        settings = _settings(url)
        super().__init__(_location(settings), read_only)
        self._settings = settings
        self._clock = ServerClock()
        self._has_own_idle_limit = False
        self._pool = ConnectionPool(
            connection_class=WatchedConnection,
            kwargs={**settings, "autocommit": True},
            configure=self._configure,
            min_size=1,
            max_size=_POOL_SIZE,
            reconnect_timeout=_POOL_SECONDS,  # or its pauses would grow with the outage, and outlast it
            open=True,
        )

    def close(self) -> None:
        self._pool.close()

    def scrub(self) -> bool:
        return False  # old row versions last until a vacuum, and in the write-ahead log and its archives

    def writability(self) -> Writability:
        # Not on one of the pool's, since a setting for a role or a database reaches only new connections.
        sql = "SELECT current_setting('transaction_read_only'), has_table_privilege('changes', 'INSERT')"
        settings = {**self._settings, "connect_timeout": math.ceil(self.retry_seconds)}
        try:
            with WatchedConnection.connect(**settings, autocommit=True) as connection:
                connection.allow(self.retry_seconds)
                ((read_only, may_insert),) = connection.execute(sql).fetchall()
        except (psycopg.Error, NoAnswerError) as error:
            raise self._timed_out((str(error).strip() or "it gave no answer").splitlines()[0], False) from None
        return "read_only" if read_only == "on" else "writable" if may_insert else "role_only_reads"

    def _configure(self, connection: WatchedConnection) -> None:
        """For each new connection."""
        connection.opened_at = time.monotonic()
        connection.allow(_POOL_SECONDS)
        self._has_own_idle_limit = connection.execute(f"SHOW {_IDLE_LIMIT}").fetchone() not in (("0",), ("0s",))
        if self._is_behind_pooler(connection):
            # The next transaction may get another session, where a statement's name is unknown or is another client's.
            connection.prepare_threshold = None

    def _is_behind_pooler(self, connection: WatchedConnection) -> bool:
        """One such as PgBouncer makes up the process id that it gives a client."""
        return connection.execute("SELECT pg_backend_pid()").fetchone() != (connection.info.backend_pid,)

    def _reading(self, seconds: float) -> AbstractContextManager[Transaction]:
        return self._transaction(self._begin_read, seconds)

    def _writing(self, seconds: float, durable: bool) -> AbstractContextManager[Transaction]:
        return self._transaction(self._begin_writing(seconds, durable), seconds, self._writer_type)

    def _begin_writing(self, seconds: float, durable: bool) -> str:
        # A writer that freezes or is cut off loses its locks while the next is still waiting for them. Runs and leases
        # are not durable, and cannot wait even that long.
        idle = max(self.retry_seconds / 2, _BRIEF_WRITE_SECONDS) if durable else _BRIEF_WRITE_SECONDS
        limits = {"lock_timeout": seconds} | ({} if durable and self._has_own_idle_limit else {_IDLE_LIMIT: idle})
        settings = "".join(f"; SET LOCAL {name} = '{math.ceil(limit * 1000)}ms'" for name, limit in limits.items())
        return self._begin_read if self.read_only else self._begin_write + settings

    @contextmanager
    def _changing_schema(self, seconds: float) -> Iterator[Transaction]:
        with self._transaction(self._begin_writing(seconds, True), seconds) as tx:
            tx.rows("SELECT pg_advisory_xact_lock(?)", _SCHEMA_LOCK)
            yield tx

    def _is_conflict(self, error: Exception) -> bool:
        return isinstance(error, psycopg.errors.SerializationFailure | psycopg.errors.DeadlockDetected)

    def _is_transient(self, error: Exception) -> bool:
        if isinstance(error, psycopg.errors.IdleInTransactionSessionTimeout):
            return True
        if not isinstance(error, psycopg.OperationalError) or isinstance(error, PoolClosed):
            return False
        return error.sqlstate is None or error.sqlstate.startswith(_TRANSIENT_STATES)

    def _is_read_only_error(self, error: Exception) -> bool:
        return isinstance(error, psycopg.errors.ReadOnlySqlTransaction)

    @contextmanager
    def _transaction(
        self, begin: str, seconds: float, kind: type[PostgresTransaction] | None = None
    ) -> Iterator[Transaction]:
        with self._connection(seconds) as connection:
            tx = (kind or self._transaction_type)(connection, self._clock)
            tx.begin(begin)
            try:
                yield tx
                tx.commit()
            except psycopg.errors.ReadOnlySqlTransaction as error:
                if begin == self._begin_read or time.monotonic() - connection.opened_at < _NEW_CONNECTION_SECONDS:
                    raise
                # It may date from before a failover, or from while its database was set read-only. Try a new one.
                connection.close()
                raise psycopg.OperationalError(str(error)) from error

    @contextmanager
    def _connection(self, seconds: float) -> Iterator[WatchedConnection]:
        deadline = time.monotonic() + seconds
        try:
            with self._pool.connection(min(seconds, _POOL_SECONDS)) as connection:  # commits, or rolls back on an error
                connection.allow(deadline - time.monotonic())
                yield connection
        except PoolTimeout as error:  # its message gives the length of this one attempt
            raise psycopg.OperationalError("no connection could be had") from error


def is_cockroach(url: str, seconds: float) -> bool:
    """Ask the server what it is. This first connection is not retried, so that a wrong URL fails at once."""
    settings = _settings(url)
    if "connect_timeout" not in conninfo_to_dict(url):
        settings["connect_timeout"] = min(settings["connect_timeout"], math.ceil(seconds))
    try:
        with psycopg.connect(**settings) as connection:
            return CrdbConnection.is_crdb(connection)
    except psycopg.Error as error:
        reason = str(error).strip().splitlines()[0]
        raise StoreError(
            f"Cannot connect to {_location(settings)}: {reason}. Check the URL, and that the server is running."
        ) from None


def _settings(url: str) -> dict[str, Any]:
    # Neither the driver's message nor the URL is repeated: both can hold a part of the password.
    malformed = InputError(
        "The database URL is malformed. Write postgresql://user:password@host:port/database, "
        "and percent-encode any @ / ? # % or space in the password."
    )
    try:
        settings = conninfo_to_dict(url)
    except psycopg.Error:
        raise malformed from None
    ports = str(settings.get("port", "")).replace(",", "")
    if "@" in f"{settings.get('host')}{settings.get('dbname')}" or (ports and not ports.isdigit()):
        raise malformed
    return {**_DEFAULTS, **_KEEPALIVES, **settings}


def _location(settings: Mapping[str, Any]) -> str:
    port = f":{settings['port']}" if "port" in settings else ""
    return f"{settings.get('host', 'localhost')}{port}/{settings.get('dbname', '')}"
