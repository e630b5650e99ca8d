"""No call waits for the database without end."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg
import pytest

from memtrial_memory import InputError, Memory, StoreError
from memtrial_memory.db import postgres as postgres_module
from memtrial_memory.log.changes import lock_head
from support.postgres import create_database

PATIENCE = 40  # under the default timeout, so a call that ignores its own fails


@pytest.fixture
def url(postgres):
    return create_database(postgres.url)[1]


def hurried(memory, seconds=0.5):
    """Only once it is open, since making the tables can take longer."""
    memory.namespace.database.retry_seconds = seconds
    return memory


def error_of(call):
    with pytest.raises(StoreError) as caught:
        ThreadPoolExecutor(1).submit(call).result(PATIENCE)
    return str(caught.value)


@contextmanager
def stuck_writer(memory):
    holds, released = threading.Event(), threading.Event()

    def hold(tx):
        lock_head(tx, memory.namespace.id)
        holds.set()
        released.wait(2 * PATIENCE)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(memory.namespace.database.write, hold)
        assert holds.wait(PATIENCE)
        try:
            yield
        finally:
            released.set()


def test_a_frozen_server_gives_errors_and_then_serves_again(postgres, url):
    with Memory.open(url) as memory:
        memory.believe("hours", "Open at nine.")
        with postgres.frozen():
            hurried(memory)
            assert "Gave up after 0.5 s" in error_of(lambda: memory.believe("hours", "Open at ten."))
            assert "may have been saved" not in error_of(lambda: memory.recall("open"))
        assert [belief.text for belief in hurried(memory, 60).history("hours")] == ["Open at nine."]


def test_a_commit_that_got_no_answer_says_that_it_may_have_been_saved(postgres, url):
    with Memory.open(url) as memory:
        freeze = postgres.frozen()
        try:
            message = error_of(lambda: hurried(memory, 2).namespace.database.write(lambda tx: freeze.__enter__()))
        finally:
            freeze.__exit__(None, None, None)
    assert "may have been saved" in message


@pytest.mark.parametrize("shares_the_pool", [True, False])
def test_a_write_behind_a_stuck_writer_gives_up_while_reads_go_on(memory, db_url, shares_the_pool):
    memory.believe("hours", "Open at nine.")
    with Memory.open(db_url) as other, stuck_writer(memory if shares_the_pool else other):
        assert "MEMTRIAL_DB_TIMEOUT" in error_of(lambda: hurried(memory).believe("hours", "Open at ten."))
        assert [belief.text for belief in hurried(memory, 60).beliefs()] == ["Open at nine."]
    assert memory.believe("hours", "Open at eight.").generation == 2


def test_a_writer_that_stands_still_loses_its_lock(url, monkeypatch):
    monkeypatch.setattr(postgres_module, "_BRIEF_WRITE_SECONDS", 0.1)
    with Memory.open(url) as memory, Memory.open(url) as other, stuck_writer(hurried(other, 2)):
        assert ThreadPoolExecutor(1).submit(memory.believe, "hours", "Open at nine.").result(PATIENCE).generation == 1


def test_a_job_that_outlasts_the_timeout_is_finished_and_retried_after_a_conflict(url):
    attempts = []

    def work(tx):
        attempts.append(tx)
        time.sleep(2.1 if len(attempts) == 1 else 0)
        tx.rows("SELECT 1")
        if len(attempts) < 3:
            raise psycopg.errors.SerializationFailure("restart transaction")
        return "finished"

    with Memory.open(url) as memory:
        assert hurried(memory, 2).namespace.database.read(work) == "finished"


def test_the_timeout_comes_from_the_argument_or_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("MEMTRIAL_DB_TIMEOUT", "90")
    for given, seconds in ((None, 90), (30, 30)):
        with Memory.open(tmp_path / "store.db", timeout=given) as memory:
            assert memory.namespace.database.retry_seconds == seconds
    for wrong in ("soon", "0", "nan", "inf"):
        monkeypatch.setenv("MEMTRIAL_DB_TIMEOUT", wrong)
        with pytest.raises(InputError, match="MEMTRIAL_DB_TIMEOUT is a number of seconds"):
            Memory.open(tmp_path / "other.db")
    assert not (tmp_path / "other.db").exists()


def test_the_first_connection_waits_no_longer_than_the_timeout(monkeypatch):
    def connect(connect_timeout, **settings):
        raise psycopg.OperationalError(f"waited {connect_timeout} s")

    monkeypatch.setattr(psycopg, "connect", connect)
    for query, timeout, seconds in (("", 3, 3), ("", 60, 10), ("?connect_timeout=20", 3, 20)):
        with pytest.raises(StoreError, match=f"waited {seconds} s"):
            Memory.open(f"postgresql://127.0.0.1/store{query}", timeout=timeout)


@pytest.mark.parametrize(
    ("own", "used"), [("", "30s"), ("?options=-c%20idle_in_transaction_session_timeout%3D7s", "7s")]
)
def test_a_limit_on_idle_writers_that_the_user_set_is_kept(url, own, used):
    with Memory.open(url + own) as memory:
        assert memory.namespace.database.write(lambda tx: tx.row("SHOW idle_in_transaction_session_timeout")) == (used,)
