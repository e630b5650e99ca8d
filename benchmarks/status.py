"""How soon the review app's status is true after the database fails or returns, and what checking a token costs.

python benchmarks/status.py outages [--seconds 8] [--repeats 3]
python benchmarks/status.py sign-in [--db sqlite postgres] [--requests 5000]
"""

import argparse
import asyncio
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import aiohttp
import httpx
from measuring import MEMTRIAL

from engine.stores import ROOT, load_note, postgres, store, store_argument
from memtrial.reviewers import Reviewers
from memtrial_memory import Memory

sys.path.append(str(ROOT / "tests"))
outages = import_module("web.outages")

_TARGET_SECONDS = 5
_PAUSE = 1  # as the Status page makes between its requests
_TOKEN = "a-token-for-this-benchmark"
_CLIENTS = 50


@contextmanager
def serving(url: str) -> Iterator[tuple[str, str, int]]:
    """The address, a reviewer's token and the process's id."""
    with Memory.open(url) as memory:
        token = Reviewers(memory).add(f"Reviewer {time.time_ns()}", "approve")
    command, environment = [MEMTRIAL, "serve", "--port", "0", "--db", url], {**os.environ, "MEMTRIAL_TOKEN": _TOKEN}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            address = next(found[0] for line in process.stdout if (found := re.search(r"http://\S+", line)))
            yield address, token, process.pid
        finally:
            process.terminate()


def seconds_until(client: httpx.Client, is_ok: bool) -> list[float]:
    """For the page and for /healthz. Each first waits a whole pause, as if it had just been answered."""

    def watch(path: str, says_ok: Callable[[httpx.Response], bool]) -> float:
        started = time.monotonic()
        while time.monotonic() - started < 120:
            time.sleep(_PAUSE)
            if says_ok(client.get(path)) == is_ok:
                break
        return time.monotonic() - started

    with ThreadPoolExecutor(2) as pool:
        page = pool.submit(watch, "status", lambda answer: 'data-id="Database" data-state="ok"' in answer.text)
        health = pool.submit(watch, "healthz", lambda answer: answer.status_code == 200)
    return [page.result(), health.result()]


def time_outage(name: str, url: str, outage: Callable[[], AbstractContextManager[Any]], arguments: Any) -> bool:
    rounds, rng = [], random.Random(0)
    with serving(url) as (address, token, _), httpx.Client(base_url=address, timeout=120, trust_env=False) as client:
        client.post("api/v1/session", json={"token": token}).raise_for_status()
        for _ in range(arguments.repeats):
            seconds_until(client, is_ok=True)
            with outage():
                ends = time.monotonic() + arguments.seconds + rng.uniform(0, 5)  # at any point of a pool's pauses
                failed = seconds_until(client, is_ok=False)
                while time.monotonic() < ends:
                    seconds_until(client, is_ok=False)
            rounds.append(failed + seconds_until(client, is_ok=True))
            client.post("api/v1/beliefs", json={"key": "k", "text": "It is back."}).raise_for_status()
    worst = [max(column) for column in zip(*rounds, strict=True)]
    print("{:<24}failed: page {:.1f} s, /healthz {:.1f} s; ok: page {:.1f} s, /healthz {:.1f} s".format(name, *worst))
    return bool(max(worst) <= _TARGET_SECONDS)


def time_outages(arguments: argparse.Namespace) -> bool:
    with postgres() as server, tempfile.TemporaryDirectory() as folder:
        sqlite = Path(folder, "store")
        kinds: tuple[tuple[str, str, Any], ...] = (
            ("PostgreSQL frozen", server.url, server.frozen),
            ("PostgreSQL stopped", server.url, partial(outages.stopped, server)),
            ("PostgreSQL read-only", server.url, partial(outages.read_only, server)),
            ("SQLite moved away", str(sqlite / "store.db"), partial(outages.moved_away, sqlite)),
        )
        held = [time_outage(name, url, outage, arguments) for name, url, outage in kinds]
    return all(held)


async def swarm(address: str, token: str, requests: int) -> None:
    async def client(session: aiohttp.ClientSession) -> None:
        for _ in range(requests // _CLIENTS):
            async with session.get("/api/v1/beliefs") as response:
                await response.read()

    headers = {"Authorization": f"Bearer {token}"}
    async with aiohttp.ClientSession(address, headers=headers, raise_for_status=True) as session:
        await asyncio.gather(*(client(session) for _ in range(_CLIENTS)))


def time_sign_in(arguments: argparse.Namespace) -> bool:
    """MEMTRIAL_TOKEN is checked without the database, so the difference is what asking the database costs."""
    for kind in arguments.db:
        with store(kind) as url, serving(url) as (address, reviewers, pid):
            process, spent = import_module("psutil").Process(pid), {_TOKEN: 0.0, reviewers: 0.0}
            asyncio.run(swarm(address, reviewers, 500))
            for token in [*spent] * 5:
                before = sum(process.cpu_times()[:2])
                asyncio.run(swarm(address, token, arguments.requests // 5))
                spent[token] += (sum(process.cpu_times()[:2]) - before) * 1000 / arguments.requests
        print(f"{kind}: {spent[reviewers]:.2f} ms of CPU a request for a reviewer, {spent[_TOKEN]:.2f} with no check")
    return True


def main() -> None:
    jobs = {"outages": time_outages, "sign-in": time_sign_in}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=jobs)
    store_argument(parser, "sqlite", "postgres")
    for name, default in (("seconds", 8), ("repeats", 3), ("requests", 5000)):
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments = parser.parse_args()
    print(load_note(), flush=True)
    sys.exit(not jobs[arguments.job](arguments))


if __name__ == "__main__":
    main()
