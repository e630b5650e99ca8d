"""Code that only CockroachDB reaches, run on PostgreSQL wherever the two accept the same SQL."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from memtrial_memory import Claim, Memory, StoreError
from memtrial_memory.db import cockroach
from memtrial_memory.db.migrate import migrate
from memtrial_memory.db.postgres import Postgres
from memtrial_memory.db.vector_index import TABLE, Condition
from memtrial_memory.recall import search
from memtrial_memory.recall.index import has_vector_index
from support.postgres import create_database


class StandIn(cockroach.Cockroach):
    vector_index = Postgres.vector_index.__class__()


@pytest.fixture
def url(postgres):
    return create_database(postgres.url)[1]


@pytest.fixture
def database(url):
    with closing(StandIn(url, read_only=False)) as opened:
        yield opened


def test_a_migration_that_stops_at_the_vector_table_makes_it_next_time(database, monkeypatch):
    monkeypatch.setattr(database.vector_index, "create", lambda tx: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        migrate(database)
    monkeypatch.setattr(database.vector_index, "create", lambda tx: tx.execute(f"CREATE TABLE {TABLE} (n BIGINT)"))
    migrate(database)
    assert database.read(lambda tx: has_vector_index(tx, database))


def test_the_schemas_lease_is_renewed_during_the_work(database, monkeypatch):
    def is_renewed(tx):
        sql, deadline = "SELECT expires_at FROM memtrial_schema_lease", time.monotonic() + 40
        first = tx.rows(sql)
        while tx.rows(sql) == first and time.monotonic() < deadline:
            time.sleep(0.02)
        return tx.rows(sql) > first

    monkeypatch.setattr(cockroach, "_LEASE_SECONDS", 0.25)
    assert database.change_schema(is_renewed)


def test_others_say_that_they_wait_for_the_schemas_lease(database, url, monkeypatch, caplog):
    monkeypatch.setattr(cockroach, "_LEASE_SECONDS", 120)
    begun, over = threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as pool, closing(StandIn(url, read_only=False)) as other:
        pool.submit(database.change_schema, lambda tx: (begun.set(), over.wait(60)))
        assert begun.wait(60)
        other.retry_seconds = 2.5
        try:
            with pytest.raises(StoreError, match="Gave up"):
                other.change_schema(lambda tx: None)
        finally:
            over.set()
    assert "Waiting for another process" in caplog.text


def test_the_lease_of_a_killed_process_runs_out(database):
    database.change_schema(lambda tx: None)
    sql = "INSERT INTO memtrial_schema_lease VALUES (1, 'killed', ?)"
    database.write(lambda tx: tx.execute(sql, time.time_ns() // 1000 + 500_000))
    assert database.change_schema(lambda tx: "changed") == "changed"


def test_every_integer_is_sent_as_int8(database):
    assert database.read(lambda tx: tx.rows("SELECT pg_typeof(?)::text, ?", 1, True)) == [("bigint", True)]


def test_only_the_approximate_search_names_its_index():
    approximate, exact = (cockroach.Cockroach.vector_index._search(Condition(), 5, each) for each in (False, True))
    assert "neighbours@neighbours_by_direction" in approximate and "@" not in exact


def test_an_index_that_cannot_filter_serves_a_broad_scope(url, monkeypatch):
    monkeypatch.setattr(search, "EXACT_UP_TO", 10)
    monkeypatch.setattr(search, "CANDIDATES", 6)
    with Memory.open(url) as memory:
        memory.believe_all(Claim(f"k{n}", f"Parcel {n} is late.", metadata={"shop": "ab"[n % 2]}) for n in range(60))
        wanted = [hit.id for hit in memory.recall("parcel 8", 3, scope={"shop": "a"}, strengthen=False)]
        index, asked = Postgres.vector_index, []
        nearest = index.nearest
        monkeypatch.setattr(index, "filters_in_index", False)
        monkeypatch.setattr(index, "nearest", lambda *a, exact: asked.append((a[-1].sql, exact)) or nearest(*a, exact))
        hits = memory.recall("parcel 8", 3, scope={"shop": "a"}, strengthen=False)
    assert asked == [("", False)]
    assert hits[0].id == wanted[0] and {hit.metadata["shop"] for hit in hits} == {"a"}
