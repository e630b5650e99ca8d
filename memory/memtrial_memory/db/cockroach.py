"""CockroachDB 25.4 or later, written from its documentation: it has not been run against a server.

Every transaction is SERIALIZABLE, so conflicts surface as SQLSTATE 40001 and are retried.
"""

import logging
import re
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psycopg
from psycopg.types.numeric import Int8BinaryDumper, Int8Dumper

from memtrial_memory.db.base import NoAnswerError, T
from memtrial_memory.db.postgres import Postgres, PostgresTransaction
from memtrial_memory.db.transaction import Transaction
from memtrial_memory.db.vector_index import INDEX, TABLE, VectorIndex
from memtrial_memory.db.watched_connection import WatchedConnection
from memtrial_memory.errors import StoreError

_LEASE_SECONDS = 15.0
# The moment is before garbage collection's threshold, or before the database or a table was made.
_GONE = re.compile("GC threshold|does not exist")


class _CockroachVectors(VectorIndex):
    name = "CockroachDB vector index"
    plan_mark = "vector search"
    _type = "VECTOR"
    _indexed_table = f"{TABLE}@{INDEX}"  # by cost, it may prefer the primary key in a small namespace
    filters_in_index = False  # any condition beyond the index's prefix makes it scan the table

    def create(self, tx: Transaction) -> None:
        # Made with the table, since indexing rows that are already there can block writes.
        tx.execute(
            f"""CREATE TABLE IF NOT EXISTS {TABLE} ({self._columns},
                VECTOR INDEX {INDEX} (namespace_id, kind, embedding vector_cosine_ops))"""
        )
        # An exact search of a few tasks would otherwise read the vector of every belief.
        tx.execute(f"CREATE INDEX IF NOT EXISTS neighbours_by_kind ON {TABLE} (namespace_id, kind, number)")


class Cockroach(Postgres):
    product = "CockroachDB"
    vector_index = _CockroachVectors()
    _transaction_type = PostgresTransaction  # COPY through psycopg is not documented to work
    _writer_type = PostgresTransaction  # nor is libpq's pipeline mode
    _begin_read = "BEGIN ISOLATION LEVEL SERIALIZABLE, READ ONLY"
    _begin_write = "BEGIN ISOLATION LEVEL SERIALIZABLE"

    def read_as_of(self, micros: int, work: Callable[[Transaction], T]) -> T | None:
        begin = f"BEGIN AS OF SYSTEM TIME {int(micros) * 1000}"  # nanoseconds; a placeholder is not allowed here
        try:
            return self._retry(lambda seconds: self._transaction(begin, seconds), work)
        except StoreError as error:
            if _GONE.search(str(error)):
                return None
            raise

    def _configure(self, connection: WatchedConnection) -> None:
        super()._configure(connection)
        # The driver would send each integer as the narrowest type, and VALUES may take its first row's.
        connection.adapters.register_dumper(int, Int8BinaryDumper)
        connection.adapters.register_dumper(int, Int8Dumper)

    def _is_behind_pooler(self, connection: WatchedConnection) -> bool:
        return False  # its sessions are not processes, so their ids cannot tell

    @contextmanager
    def _changing_schema(self, seconds: float) -> Iterator[Transaction]:
        # DDL commits any open transaction and advisory locks do nothing, so each statement runs alone, under a lease.
        with self._connection(seconds) as connection:
            tx = PostgresTransaction(connection, self._clock)
            with suppress(psycopg.errors.UndefinedObject):
                tx.execute("SET create_table_with_schema_locked = off")
            with self._schema_lease(tx, seconds):
                yield tx

    @contextmanager
    def _schema_lease(self, tx: Transaction, seconds: float) -> Iterator[None]:
        """Short, since it outlives a process that is killed, and renewed for as long as the work lasts."""
        holder, deadline, is_over = uuid.uuid4().hex, time.monotonic() + seconds, threading.Event()
        tx.execute(
            "CREATE TABLE IF NOT EXISTS memtrial_schema_lease "
            "(id BIGINT PRIMARY KEY, holder TEXT NOT NULL, expires_at BIGINT NOT NULL)"
        )
        if not _take_lease(tx, holder):
            logging.getLogger("memtrial").warning("Waiting for another process to upgrade %s.", self.location)
            while not _take_lease(tx, holder):
                if time.monotonic() > deadline:
                    raise NoAnswerError
                time.sleep(0.2)

        def renew() -> None:
            sql = "UPDATE memtrial_schema_lease SET expires_at = ? WHERE holder = ?"
            while not is_over.wait(_LEASE_SECONDS / 5):
                with suppress(StoreError):
                    self.write(lambda other: other.execute(sql, _lease_end(other), holder), durable=False)

        threading.Thread(target=renew, daemon=True).start()
        try:
            yield
        finally:
            is_over.set()
            with suppress(psycopg.OperationalError):  # it then runs out
                tx.execute("DELETE FROM memtrial_schema_lease WHERE holder = ?", holder)


def _take_lease(tx: Transaction, holder: str) -> bool:
    tx.execute("DELETE FROM memtrial_schema_lease WHERE expires_at < ?", tx.now())
    insert = "INSERT INTO memtrial_schema_lease (id, holder, expires_at) VALUES (1, ?, ?) ON CONFLICT DO NOTHING"
    return tx.execute(insert, holder, _lease_end(tx)) == 1


def _lease_end(tx: Transaction) -> int:
    return tx.now() + int(_LEASE_SECONDS * 1_000_000)
