"""CockroachDB 25.4 or later, written from its documentation: it has not been run against a server.

Every transaction is SERIALIZABLE, so conflicts surface as SQLSTATE 40001 and are retried.
"""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psycopg

from memtrial_memory.clock import now_micros
from memtrial_memory.db.base import Transaction
from memtrial_memory.db.postgres import Postgres, PostgresTransaction

_LEASE_MICROS = 300 * 1_000_000


class Cockroach(Postgres):
    product = "CockroachDB"
    _begin_read = "BEGIN ISOLATION LEVEL SERIALIZABLE, READ ONLY"
    _begin_write = "BEGIN ISOLATION LEVEL SERIALIZABLE"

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
