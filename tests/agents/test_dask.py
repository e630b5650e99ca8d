"""A real cluster on loopback, whose workers are processes of their own."""

import asyncio
import os
import pickle
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial

import distributed
import pytest

import memtrial
from memtrial_agents import Request
from memtrial_agents.callers import dask
from memtrial_agents.callers.adapters.command import CommandConfig
from memtrial_agents.callers.adapters.http import HttpConfig
from memtrial_agents.callers.adapters.python import PythonConfig
from memtrial_agents.callers.dask import DaskCaller
from memtrial_agents.callers.dask_worker import Call
from memtrial_memory import Entry, InputError, Version
from memtrial_memory.entries import render
from support import conversations, free_port
from support.agents import VERSION, attempts, eventually, opened, request, spec, write
from support.model_server import JsonServer
from support.repositories import HARM, LEAVE_CHILDREN, OBEY, Repository, workspaces
from support.suites import Project, verdicts
from support.systems import HARM_TO_A, SystemProject

PYTHON = PythonConfig(target="agent.py:decide")
WORKER = """
import asyncio, sys
from distributed import Worker

sys.modules.update(dict.fromkeys(sys.argv[2:]))  # as if these were not installed

async def main():
    async with Worker(sys.argv[1], host="127.0.0.1", nthreads=1, dashboard_address="127.0.0.1:0") as worker:
        await worker.finished()

asyncio.run(main())
"""
RECORDING_AGENT = """
    import os, pathlib, time

    def note(event):
        with pathlib.Path(__file__).with_name("events").open("a") as file:
            print(event, os.getpid(), file=file)

    note("loaded")

    def setup(version):
        note("setup")
        return version.text

    def teardown(store):
        note("teardown")

    def decide(request):
        note("called")
        if len(pathlib.Path(__file__).with_name("events").read_text().splitlines()) > 12 and "DOOMED" in os.environ:
            note("stuck")
            time.sleep(300)
        return {"team": "billing" if "billing" in request.store and "refund" in request.case["text"] else "technical"}
"""


class Cluster:
    def __init__(self, local):
        self._local = local
        self.close = local.close
        self.address = local.scheduler_address
        self.caller = partial(DaskCaller, address=self.address)

    @contextmanager
    def worker(self, folder, without=(), **environment):
        workers = self._local.scheduler.workers
        known = len(workers)
        command = [sys.executable, "-c", WORKER, self.address, *without]
        environment = {**os.environ, "DASK_TEMPORARY_DIRECTORY": str(folder), **environment}
        with subprocess.Popen(command, cwd=folder, env=environment) as process:
            try:
                assert eventually(lambda: len(workers) > known, seconds=60)
                yield process
            finally:
                process.kill()
                eventually(lambda: len(workers) <= known)


@contextmanager
def scheduler():
    settings = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with distributed.LocalCluster(n_workers=0, scheduler_kwargs={"dashboard": False}, **settings) as local:
        yield Cluster(local)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with scheduler() as cluster, cluster.worker(tmp_path_factory.mktemp("worker"), ONLY_THERE="worker-key-42"):
        yield cluster


def events(folder, kind):
    lines = (folder / "events").read_text().splitlines() if (folder / "events").exists() else []
    return [int(line.split()[1]) for line in lines if line.startswith(kind)]


def test_a_system_is_built_here_and_its_hits_reach_the_cluster(cluster, tmp_path):
    project = SystemProject(tmp_path)
    write(tmp_path, {"agent.py": (tmp_path / "agent.py").read_text() + "import os\nos.environ['ONLY_THERE']\n"})
    assert verdicts(project.run(dask=cluster.address)) == HARM_TO_A
    assert len(project.take_adds()) == 6


def test_a_trial_outlives_a_worker_that_is_killed_during_a_run(desk, cluster, tmp_path):
    desk.describe('type = "python"\ntarget = "agent.py:decide"', {"agent.py": RECORDING_AGENT}, delivery="agent")
    with cluster.worker(tmp_path, DOOMED="1") as doomed, ThreadPoolExecutor() as background:
        trial = background.submit(desk.expect_harm, "--dask", cluster.address)
        eventually(lambda: events(desk.folder, "stuck") or trial.done(), seconds=90)
        os.kill(doomed.pid, signal.SIGKILL)
        result = trial.result().result
    assert events(desk.folder, "stuck") == [doomed.pid]
    assert result["calls"]["errors"] == 0
    assert result["cases"][1]["treatment"] == {"passed": 5, "runs": 5}
    (survivor,) = set(events(desk.folder, "called")) - {doomed.pid}
    assert sorted(events(desk.folder, "loaded")) == sorted([survivor, doomed.pid])
    assert events(desk.folder, "setup").count(survivor) == 2
    assert events(desk.folder, "teardown") == [survivor] * 2


def test_a_conversation_runs_on_a_worker_and_a_check_grades_it_here(cluster, tmp_path):
    check = f"import os\ndef whole(reply, case): return os.getpid() == {os.getpid()} and len(reply.messages) in (4, 6)"
    bot = f"import os\nassert os.environ['ONLY_THERE']\n{conversations.BOT}"
    fields = conversations.FIELDS + '\nwhole = { type = "check", target = "checks.py:whole" }'
    conversations.suite(tmp_path, conversations.PYTHON, fields, bot_py=bot, checks_py=check)
    trial = conversations.expect_harm(conversations.run(tmp_path, dask=cluster.address))
    assert all(run.passed for run in trial.cases[1].runs)


def test_a_coding_agent_works_on_workers_and_a_killed_one_leaves_nothing(cluster, tmp_path):
    shop = Repository(tmp_path)
    shop.describe(f'if [ "$DOOMED" ]; then {LEAVE_CHILDREN} sleep 300; fi; [ "$ONLY_THERE" ] || exit 1' + OBEY)
    shop.commit()
    shop.write({"../edited.md": (shop.folder / "AGENTS.md").read_text() + HARM + "- Be kind.\n"})
    with cluster.worker(tmp_path, DOOMED="1", TMPDIR=str(shop.temporary)) as doomed, ThreadPoolExecutor() as background:
        running = background.submit(shop.run, shop.folder / "AGENTS.md", tmp_path / "edited.md", dask=cluster.address)
        assert eventually(lambda: len(shop.started()) >= 2 or running.done(), seconds=90) and shop.copies()
        doomed.kill()
        trial = running.result()
    assert shop.has_left_nothing()
    assert (trial.gate, trial.calls.errors, trial.cases[0].fields) == ("fail", 0, ("kept",))
    assert any("+by hand" in workspace.diff for workspace in workspaces(trial))
    (cause,) = memtrial.blame(trial, dask=cluster.address).causes
    assert [change.text for change in cause.changes] == ["Edit the generated file."]


def test_time_in_the_queue_is_not_the_agents(cluster, tmp_path):
    write(tmp_path, {"agent.py": "import time\ndef decide(r): time.sleep(float(r.case['text']))"})
    runs = attempts(spec(PYTHON, tmp_path, timeout=1), "30", *["0.2"] * 7, together=True, make=cluster.caller)
    assert [done.status for done in runs] == ["crashed", *["answered"] * 7]


def test_a_secret_is_resolved_and_blanked_on_the_worker(cluster, tmp_path):
    with JsonServer(lambda body: body.headers["X-Key"]) as server:
        config = HttpConfig(url=server.url, headers={"X-Key": "env:ONLY_THERE"})
        (done,) = attempts(spec(config, tmp_path / "nowhere"), "a", make=cluster.caller)
    assert (server.requests[0].headers["X-Key"], done.text) == ("worker-key-42", "[secret]")
    with pytest.raises(InputError, match=r"Dask worker.*NOWHERE is not set"):
        cluster.caller(spec(HttpConfig(url="env:NOWHERE"), tmp_path))


def test_an_answer_that_equals_a_workers_secret_is_graded_and_never_stored(tmp_path, cluster):
    body = "return WRONG if edited else {'decision': os.environ['ONLY_THERE']}"
    project = Project(tmp_path, body, cases=1)
    project.edit("memtrial.toml", '["link", "new"]', '"text"')
    project.edit("key.csv", "link", "WORKER-KEY-42")
    with JsonServer(lambda body: "") as server:  # a secret is known to the worker that has resolved it
        attempts(spec(HttpConfig(url=server.url, headers={"X-Key": "env:ONLY_THERE"})), "a", make=cluster.caller)
    trial = project.run(dask=cluster.address)
    assert trial.gate == "fail"
    assert {run.answer_json for run in trial.cases[0].runs if run.passed} == {'{"decision":"[secret]"}'}
    assert not any(b"worker-key-42" in file.read_bytes() for file in (tmp_path / ".memtrial").glob("*.db*"))


def test_a_version_travels_once(cluster, tmp_path, monkeypatch):
    write(tmp_path, {"agent.py": "def decide(r): return r.memory"})
    sent, run = [], distributed.Client.run
    monkeypatch.setattr(distributed.Client, "run", lambda *given, **how: sent.extend(given) or run(*given, **how))
    runs = attempts(spec(PYTHON, tmp_path), *"abcdefgh", together=True, make=cluster.caller)
    assert {done.text for done in runs} == {VERSION.text}
    assert sent.count(VERSION) == 1


@pytest.mark.parametrize("ordinals", [range(500), [3, 400], []])
def test_a_call_carries_no_memory_and_is_rebuilt_exactly(ordinals):
    version = Version.of(Entry("", f"Note {number}. " * 40, headings=("Notes",)) for number in range(500))
    given = Request({"id": "T1"}, "".join(render(version, ordinals)), tuple(version.entries[n] for n in ordinals))
    sent = pickle.dumps(Call.of("token", given, version))
    assert b"Note" not in sent
    assert pickle.loads(sent).whole(version) == given
    unusual = Request({"id": "T1"}, "Rendered in some other way.", given.entries)
    assert Call.of("token", unusual, version).whole(version) == unusual


def test_workers_that_are_unfit_are_found_before_any_call(cluster, tmp_path):
    here, there = tmp_path / "here", tmp_path / "there"
    write(here, {"agent.py": "import wording\ndef decide(r): return wording.WORD", "wording.py": "WORD = 'new'"})
    write(here, {"agent.sh": "echo new"})
    with cluster.worker(tmp_path, MEMTRIAL_WORKER_FOLDER=str(there)):
        with pytest.raises(InputError, match="needs the suite's files"):
            cluster.caller(spec(PYTHON, here))
        shutil.copytree(here, there, ignore=shutil.ignore_patterns("__pycache__"))
        assert {done.text for done in attempts(spec(PYTHON, here), *"abcd", together=True, make=cluster.caller)} == {
            "new"
        }
        write(there, {"wording.py": "WORD = 'stale'", "agent.sh": "echo stale"})
        with pytest.raises(InputError, match=r"wording\.py on the Dask worker .* differs"):
            cluster.caller(spec(PYTHON, here))
        with pytest.raises(InputError, match=r"agent\.sh on the Dask worker .* differs"):
            cluster.caller(spec(CommandConfig(command=["sh", "agent.sh"]), here))
    with cluster.worker(tmp_path, without=["memtrial_agents"]), pytest.raises(InputError, match="has no memtrial"):
        cluster.caller(spec(PYTHON, here))


def test_a_worker_that_joins_later_is_used_and_losing_the_last_one_stops_the_trial(tmp_path, monkeypatch):
    write(
        tmp_path,
        {"agent.py": "import os\ndef decide(r): return os._exit(1) if r.case['text'] == 'die' else os.getpid()"},
    )

    async def trial(cluster, workers):
        first = workers.enter_context(cluster.worker(tmp_path))
        async with opened(spec(PYTHON, tmp_path), cluster.caller) as caller:
            second = workers.enter_context(cluster.worker(tmp_path))
            first.kill()
            assert (await caller.attempt(request(), VERSION)).text == str(second.pid)
            monkeypatch.setattr(dask, "_WORKER_WAIT_SECONDS", 1)
            return await caller.attempt(request("die"), VERSION)

    with scheduler() as cluster:
        with ExitStack() as workers:
            last = asyncio.run(trial(cluster, workers))
        assert (last.status, "no worker left" in last.text) == ("refused", True)
        with pytest.raises(InputError, match="has no worker"):
            cluster.caller(spec(PYTHON, tmp_path))


def test_a_worker_that_joins_later_with_other_files_never_answers(cluster, tmp_path):
    write(tmp_path, {"agent.py": "def decide(r): return 'new'", "old/agent.py": "def decide(r): return 'stale'"})

    async def trial():
        async with opened(spec(PYTHON, tmp_path), cluster.caller) as caller:
            with cluster.worker(tmp_path, MEMTRIAL_WORKER_FOLDER=str(tmp_path / "old")):
                rounds = [await asyncio.gather(*(caller.attempt(request(), VERSION) for _ in range(8))) for _ in "abc"]
        return [done for runs in rounds for done in runs]

    runs = asyncio.run(trial())
    assert "refused" in {done.status for done in runs}
    assert {done.text for done in runs if done.status != "refused"} <= {"new"}


def test_a_scheduler_that_goes_away_during_a_run_is_no_wrong_answer(tmp_path, monkeypatch):
    write(tmp_path, {"agent.py": "import pathlib, time\ndef decide(r): pathlib.Path('began').touch(); time.sleep(300)"})

    async def trial(cluster):
        async with opened(spec(PYTHON, tmp_path), cluster.caller) as caller:
            call = asyncio.create_task(caller.attempt(request(), VERSION))
            await asyncio.to_thread(eventually, (tmp_path / "began").exists)
            monkeypatch.setattr(dask, "_WORKER_WAIT_SECONDS", 1)
            await asyncio.to_thread(cluster.close)
            return await call, await caller.attempt(request(), VERSION)

    monkeypatch.setattr(dask, "_CONNECT_SECONDS", 2)
    with scheduler() as cluster, cluster.worker(tmp_path):
        assert {done.status for done in asyncio.run(trial(cluster))} <= {"unavailable", "refused"}


def test_an_agent_that_is_left_idle_is_closed_and_can_be_loaded_again(cluster, tmp_path):
    write(tmp_path, {"agent.py": RECORDING_AGENT})

    def shorten_idle_time(seconds):
        from memtrial_agents.callers import dask_worker

        dask_worker._IDLE_SECONDS = seconds

    async def trial(client):
        async with opened(spec(PYTHON, tmp_path, retrieves_for_itself=True), cluster.caller) as caller:
            await caller.attempt(request(), VERSION)
            assert await asyncio.to_thread(eventually, lambda: events(tmp_path, "teardown"))
            client.run(shorten_idle_time, 900)
            return await caller.attempt(request(), VERSION)

    with distributed.Client(cluster.address, set_as_default=False) as client:
        client.run(shorten_idle_time, 1)
        assert asyncio.run(trial(client)).status == "answered"
    assert len(events(tmp_path, "loaded")) >= 2


def test_an_unreachable_scheduler_and_a_missing_extra_are_bad_input(monkeypatch):
    monkeypatch.setattr(dask, "_CONNECT_SECONDS", 0.3)
    for address in (f"127.0.0.1:{free_port()}", "http://127.0.0.1:1", "tcp://127.0.0.1:port", ""):
        with pytest.raises(InputError, match="scheduler"):
            DaskCaller(spec(PYTHON), address)
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"memtrial\[dask\]"):
        DaskCaller(spec(PYTHON), "tcp://127.0.0.1:1")
