import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial

import pytest

from benchmarks.engine.stores import kill_and_restart
from benchmarks.engine.writers import check, contend
from memtrial_memory import ConflictError, Memory
from support.lost_commits import lose_the_answer_to_a_commit
from support.postgres import PostgresServer


def together(*calls):
    barrier = threading.Barrier(len(calls))

    def run(call):
        barrier.wait()
        return call()

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(run, calls))


@pytest.fixture
def second(db_url):
    with Memory.open(db_url) as other_connection:
        yield other_connection


def test_two_writers_assert_one_fact(memory, second):
    for key in map(str, range(5)):
        together(partial(memory.believe, key, "v", evidence="one"), partial(second.believe, key, "v", evidence="two"))
        (belief,) = memory.history(key)
        assert belief.status == "active" and {item.text for item in memory.evidence(belief.id)} == {"one", "two"}


def test_a_decision_that_races_a_contradiction_never_stands(memory, second):
    def decide(id):
        with suppress(ConflictError):
            second.plan(second.decide("d", because=[id]).id, "act")

    for number in range(15):
        id = memory.believe("k", str(number)).id
        together(partial(decide, id), partial(memory.contradict, id))
    assert memory.decisions(status="valid") == memory.actions(status="pending") == []


def test_two_processes_write_ten_facts_each(db_url):
    script = """if True:
        import sys
        from memtrial_memory import Memory
        with Memory.open(sys.argv[1]) as memory:
            for number in range(10):
                memory.believe(f"{sys.argv[2]}{number}", "a fact")"""
    writers = [subprocess.Popen([sys.executable, "-c", script, db_url, name]) for name in "ab"]
    assert [writer.wait() for writer in writers] == [0, 0]
    with Memory.open(db_url) as memory:
        assert len(memory.beliefs()) == memory.verify().changes == 20


def test_writers_revise_one_key_and_the_check_would_notice_a_loss(db_url):
    outcome = contend(db_url, writers=5, each=10)
    check(db_url, outcome)
    with pytest.raises(AssertionError, match="not those acknowledged"):
        check(db_url, replace(outcome, acknowledged={**outcome.acknowledged, "writer 0 value 9": "lost"}))


def test_postgres_killed_midway_loses_nothing(postgres_programs):
    with PostgresServer(postgres_programs, "-c fsync=off") as server:  # a killed process loses no written page
        outcome = contend(server.url, writers=5, each=20, midway=partial(kill_and_restart, server))
        assert outcome.retries
        check(server.url, outcome)


def test_a_commit_whose_answer_is_lost_takes_effect_once(memory, monkeypatch):
    database = memory.namespace.database
    lose_the_answer_to_a_commit(database, monkeypatch)
    decision = memory.decide("Refund once.")
    assert database.retries == 1 and memory.decisions() == [decision]


def test_a_reader_does_not_wait_for_a_writer(memory, second):
    memory.believe("k", "v")
    assert memory.engine.change("hold", lambda change: [hit.text for hit in second.recall("v")]) == ["v"]
