"""CockroachDB 25.4 or later, written from its documentation: it has not been run against a server.

Every transaction is SERIALIZABLE, so conflicts surface as SQLSTATE 40001 and are retried.
"""

import re
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psycopg

from memtrial_memory.clock import now_micros
from memtrial_memory.db.base import T
from memtrial_memory.db.postgres import Postgres, PostgresTransaction
from memtrial_memory.db.transaction import Transaction
from memtrial_memory.db.vector_index import INDEX, TABLE, VectorIndex
from memtrial_memory.errors import StoreError

_LEASE_MICROS = 300 * 1_000_000


# The moment is before garbage collection's threshold, or before the database or a table was made.
_GONE = re.compile("GC threshold|does not exist")


class _CockroachVectors(VectorIndex):
    name = "CockroachDB vector index"
    plan_mark = "vector search"
    _type = "VECTOR"
    filters_in_index = False  # any condition beyond the index's prefix makes it scan the table

    def create(self, tx: Transaction) -> None:
        # Made with the table, since indexing rows that are already there can block writes.
        tx.execute(
            f"""CREATE TABLE IF NOT EXISTS {TABLE} ({self._columns},
                VECTOR INDEX {INDEX} (namespace_id, kind, embedding vector_cosine_ops))"""
        )


class Cockroach(Postgres):
    product = "CockroachDB"
    vector_index = _CockroachVectors()
    _transaction_type = PostgresTransaction  # COPY through psycopg is not documented to work
    _begin_read = "BEGIN ISOLATION LEVEL SERIALIZABLE, READ ONLY"
    _begin_write = _begin_brief_write = "BEGIN ISOLATION LEVEL SERIALIZABLE"

    def read_as_of(self, micros: int, work: Callable[[Transaction], T]) -> T | None:
        begin = f"BEGIN AS OF SYSTEM TIME {int(micros) * 1000}"  # nanoseconds; a placeholder is not allowed here
        try:
            return self._retry(lambda: self._transaction(begin), work)
        except StoreError as error:
            if _GONE.search(str(error)):
                return None
            raise

    @contextmanager
    def _changing_schema(self) -> Iterator[Transaction]:
        # DDL commits any open transaction and advisory locks do nothing, so each statement runs alone, under a lease.
        holder = uuid.uuid4().hex
        with self._pool.connection() as connection:
            tx = PostgresTransaction(connection)
            with suppress(psycopg.errors.UndefinedObject):
                tx.execute("SET create_table_with_schema_locked = off")
            tx.execute(
                "CREATE TABLE IF NOT EXISTS memtrial_schema_lease "
                "(id BIGINT PRIMARY KEY, holder TEXT NOT NULL, expires_at BIGINT NOT NULL)"
            )
            while not _take_lease(tx, holder):
                time.sleep(0.5)
            try:
                yield tx
            finally:
                tx.execute("DELETE FROM memtrial_schema_lease WHERE holder = ?", holder)


def _take_lease(tx: Transaction, holder: str) -> bool:
    now = now_micros()
    tx.execute("DELETE FROM memtrial_schema_lease WHERE expires_at < ?", now)
    insert = "INSERT INTO memtrial_schema_lease (id, holder, expires_at) VALUES (1, ?, ?) ON CONFLICT DO NOTHING"
    return tx.execute(insert, holder, now + _LEASE_MICROS) == 1
