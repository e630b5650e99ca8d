"""The same command, started twice at once."""

import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil
import pytest

from memtrial.trials.store.lease import TrialLease
from memtrial_memory import Memory
from support.postgres import create_database, drop_database
from support.suites import Project, memtrial_command

HELD = """
    while LOG.with_name("hold").exists() and LOG.with_name("hold").read_text() == str(os.getppid()):
        time.sleep(0.05)
    return RIGHT
"""


@contextmanager
def first_process(project, db_url):
    """A run that is in the middle of its first calls, until the file `hold` goes."""
    with subprocess.Popen(memtrial_command("run", *project.ARMS, "--db", db_url), cwd=project.folder) as process:
        try:
            project.write("hold", str(process.pid))
            while not (project.folder / "calls.jsonl").exists():
                assert process.poll() is None
                time.sleep(0.05)
            yield process
        finally:
            process.kill()


def test_the_second_says_that_it_waits_and_returns_the_firsts_trial(tmp_path, db_url, capsys):
    project = Project(tmp_path, HELD, cases=10, agent='version = "1"')
    with ThreadPoolExecutor(1) as thread, first_process(project, db_url) as first:
        second = thread.submit(project.run, db=db_url, progress=True)
        while "Waiting for it to finish" not in capsys.readouterr().err:
            assert not second.done()
            time.sleep(0.05)
        (tmp_path / "hold").unlink()
        assert first.wait(60) == 0
        assert (second.result(60).gate, second.result().calls.made, len(project.take_calls())) == ("pass", 0, 100)


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGSTOP])
def test_a_killed_or_frozen_holder_does_not_block_a_resume(tmp_path, db_url, stop):
    project = Project(tmp_path, HELD, agent='version = "1"')
    with first_process(project, db_url) as first:
        (working,) = psutil.Process(first.pid).children()
        working.send_signal(stop)
        resumed = project.run(db=db_url)
        assert (resumed.gate, resumed.calls.made) == ("pass", 30)
        (tmp_path / "hold").unlink()
        if stop == signal.SIGSTOP:
            working.resume()
        assert first.wait(60) == (0 if stop == signal.SIGSTOP else -stop)
    assert project.run(db=db_url).id == resumed.id


def test_a_fresh_run_and_another_trial_do_not_wait(tmp_path):
    project, db = Project(tmp_path, HELD, agent='version = "1"'), str(tmp_path / "store.db")
    with first_process(project, db):
        assert project.run(db=db, fresh=True).gate == project.run(db=db, cases=["C0"]).gate == "pass"


def test_of_many_that_start_together_one_holds_the_lease_at_a_time(db_url):
    holders, together = [], threading.Barrier(6)

    def hold(name):
        together.wait()
        with TrialLease(memory.namespace, "calls").held(wait=True):
            holders.append(name)
            time.sleep(0.05)
            holders.append(name)

    with Memory.open(db_url) as memory, ThreadPoolExecutor(6) as threads:
        list(threads.map(hold, range(6)))
    assert holders[::2] == holders[1::2] and len(holders) == 12


def test_postgres_ends_the_write_of_a_frozen_process_which_then_tries_again(postgres):
    name, url = create_database(postgres.url)
    locked, taken = threading.Event(), threading.Event()

    def freeze(tx):
        tx.execute("UPDATE namespaces SET created_at = created_at + 1")
        locked.set()
        assert taken.wait(60)

    with Memory.open(url) as memory, ThreadPoolExecutor(1) as thread:
        database = memory.namespace.database
        frozen = thread.submit(database.write, freeze, durable=False)
        assert locked.wait(60)
        database.write(lambda tx: tx.execute("UPDATE namespaces SET created_at = 0"))
        taken.set()
        frozen.result(60)
        assert database.read(lambda tx: tx.rows("SELECT created_at FROM namespaces")) == [(1,)]
    drop_database(postgres.url, name)
