"""On PostgreSQL a change's statements travel together, and its vectors reach the index after it commits."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psycopg
import pytest

from memtrial_memory import Claim, ConflictError, Memory, StoreError
from memtrial_memory.db.pipeline import Pipeline
from memtrial_memory.recall import index, search
from support.postgres import create_database


@pytest.fixture
def memory(postgres):
    with Memory.open(create_database(postgres.url)[1]) as opened:
        yield opened
        opened.verify()


def numbers(memory, table):
    return memory.namespace.database.read(lambda tx: tx.rows(f"SELECT number FROM {table} ORDER BY 1"))


def test_a_new_value_holds_the_lock_for_few_round_trips(memory, monkeypatch):
    ana, batches, run = memory.scoped(user_id="ana"), [], Pipeline._run
    ana.believe("city", "Rome")
    monkeypatch.setattr(Pipeline, "_run", lambda line, replies: batches.append(replies) or run(line, replies))
    ana.believe("city", "Bari", evidence="Her letter")
    assert [batch[-1].statement[0] for batch in batches].index("COMMIT") < 9


def test_an_error_that_comes_with_the_commit_undoes_the_change(memory):
    def work(change):
        change.text_id("Never stored.")
        change.tx.send("SELECT 1 / ?", 0)

    with pytest.raises(StoreError, match="division by zero"):
        memory.engine.change("test", work)
    with pytest.raises(ConflictError, match="missing"):
        memory.engine.change("test", lambda change: change.update("beliefs", ["none"], {"quarantined": 1}, "test"))
    assert memory.namespace.database.read(lambda tx: tx.rows("SELECT body FROM texts")) == []


def test_what_a_failed_change_had_yet_to_send_is_never_sent(memory):
    database = memory.namespace.database
    for number in range(8):  # enough for psycopg to prepare statements, and so to drop them all when it rolls back
        memory.believe("count", str(number))
        memory.history("count")
    for work in (lambda tx: tx.rows("SELECT 1"), lambda tx: None):
        with pytest.raises(ZeroDivisionError):
            database.write(lambda tx, first=work: (first(tx), tx.send("DELETE FROM events"), 1 / 0))
        memory.believe("count", "Again.")
    assert (memory.verify().changes, database.retries) == (10, 0)


def test_large_texts_cross_in_both_directions(memory):
    text = "é" * 500_000

    def echo(tx):
        return [answer() for answer in [tx.ask("SELECT CAST(? AS TEXT)", text) for _ in range(12)]]

    assert memory.namespace.database.write(echo) == [[(text,)]] * 12


def test_an_entry_that_missed_the_index_is_found_and_is_copied_by_the_next_write(memory, monkeypatch):
    monkeypatch.setattr(search.KeywordSearch, "best", lambda *arguments: [])
    memory.believe_all(Claim(f"parcel{number}", "It is late.") for number in range(11))
    assert len(numbers(memory, "neighbours")) == 11
    with monkeypatch.context() as killed:
        killed.setattr(memory.namespace.database, "try_write", lambda *arguments: None)
        belief = memory.believe("hours", "Open at nine.")
    assert len(numbers(memory, "neighbours")) == 11 and memory.recall("Open at nine.")[0].id == belief.id
    memory.believe("city", "Rome")
    assert numbers(memory, "neighbours") == numbers(memory, "recallable")


def test_a_vector_that_is_being_copied_does_not_outlast_its_erasure(memory, monkeypatch):
    database, copied, may_commit = memory.namespace.database, threading.Event(), threading.Event()

    def slowly(work, seconds):
        database.write(lambda tx: (work(tx), tx.rows("SELECT 1"), copied.set(), may_commit.wait(30)))

    monkeypatch.setattr(database, "try_write", slowly)
    waiting = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'advisory' AND datname = current_database()"
    with ThreadPoolExecutor(2) as pool:
        pool.submit(memory.believe, "illness", "Asthma")
        assert copied.wait(30)
        erasure = pool.submit(memory.erase, key="illness")
        while not (erasure.done() or database.read(lambda tx: tx.rows(waiting))):
            may_commit.wait(0.02)
        may_commit.set()
    assert erasure.result() and numbers(memory, "neighbours") == []


def test_a_backlog_that_cannot_be_copied_stops_growing_and_its_cause_is_told(memory, monkeypatch):
    monkeypatch.setattr(index, "_LONGEST_BACKLOG", 3)
    database = memory.namespace.database
    database.write(lambda tx: tx.execute("ALTER TABLE neighbours ADD CONSTRAINT refused CHECK (number < 0)"))
    for number in range(3):
        memory.believe(f"parcel{number}", "It is late.")
    with pytest.raises(StoreError, match="refused"):
        memory.believe("city", "Rome")
    database.write(lambda tx: tx.execute("ALTER TABLE neighbours DROP CONSTRAINT refused"))
    memory.believe("city", "Rome")
    assert numbers(memory, "neighbours") == numbers(memory, "recallable") == [(1,), (2,), (3,), (4,)]


def test_a_long_line_of_statements_is_not_taken_for_a_frozen_server(memory):
    database = memory.namespace.database
    database.retry_seconds = 1
    sent = database.write(lambda tx: [tx.send("SELECT pg_sleep(0.01)") for _ in range(150)])
    database.retry_seconds = 60
    assert sum(each.rowcount for each in sent) == 150


def test_a_write_whose_error_was_caught_is_not_acknowledged(memory):
    def work(tx):
        tx.send("SELECT 1 / ?", 0)
        with suppress(psycopg.Error):
            tx.rows("SELECT 1")

    with pytest.raises(StoreError, match="nothing was saved"):
        memory.namespace.database.write(work)


@pytest.mark.parametrize("behind_pooler", [False, True])
def test_no_statement_is_left_in_a_session_that_a_pooler_shares(postgres, monkeypatch, behind_pooler):
    if behind_pooler:
        monkeypatch.setattr(psycopg.ConnectionInfo, "backend_pid", 1)

    def names(tx):
        for _ in range(7):  # enough for psycopg to prepare it
            tx.rows("SELECT 1")
        return tx.rows("SELECT name FROM pg_prepared_statements")

    with Memory.open(create_database(postgres.url)[1]) as memory:
        memory.believe("city", "Rome")
        database = memory.namespace.database
        assert bool(database.read(names)) == bool(database.write(names)) == (not behind_pooler)
