"""The review app as a real process: under many clients, under generated requests, and over a large memory.

python benchmarks/serve.py load [--db sqlite postgres] [--clients 50] [--seconds 60]
python benchmarks/serve.py fuzz [--db sqlite postgres] [--examples 200]
python benchmarks/serve.py pages [--db sqlite postgres] [--beliefs 100000]
"""

import argparse
import asyncio
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import aiohttp
import httpx
from measuring import MEMTRIAL

from engine.stores import ROOT, load_note, store, store_argument
from memtrial_memory import Belief, Claim, Memory

sys.path.append(str(ROOT / "tests"))
furnishing = import_module("web.served")

_WRITES = 0.3
_SHARED_KEYS = 5


@contextmanager
def server(url: str, folder: Path) -> Iterator[str]:
    command = [MEMTRIAL, "serve", "--port", "0", "--db", url]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield next(found[0] for line in process.stdout if (found := re.search(r"http://\S+", line)))
        finally:
            process.terminate()


class Crowd:
    """Clients that never pause. Each write that is acknowledged is noted, to be looked for afterwards."""

    def __init__(self, session: aiohttp.ClientSession, trial: str, hot_belief: str) -> None:
        self.statuses = Counter[object]()
        self.seconds: list[float] = []
        self.beliefs: list[tuple[str, str]] = []
        self.evidence: list[str] = []
        self.turns: list[str] = []
        self._session, self._hot = session, hot_belief
        self._reads = [
            *("/", "/impact", f"/impact/{trial}", f"/trials/{trial}", "/memory", f"/memory/{hot_belief}", "/chat"),
            *("/actions", "/status", "/healthz", "/api/v1/beliefs", "/api/v1/recall?query=latency"),
        ]

    async def client(self, number: int, deadline: float) -> None:
        rng, count = random.Random(number), 0
        while time.monotonic() < deadline:
            count += 1
            text, kind = f"Note {count} of client {number}.", rng.randrange(4)
            if rng.random() > _WRITES:
                await self._send(rng.choice(self._reads))
            elif kind < 2:
                key = f"shared.{rng.randrange(_SHARED_KEYS)}" if kind else f"own.{number}.{count}"
                if await self._send("/api/v1/beliefs", key=key, text=text):
                    self.beliefs.append((key, text))
            elif kind == 2:
                if await self._send(f"/api/v1/beliefs/{self._hot}/evidence", stance="support", text=text):
                    self.evidence.append(text)
            elif await self._send("/api/v1/chat", message=f"Remember that {text}"):
                self.turns.append(f"Remember that {text}")

    async def _send(self, path: str, **body: str) -> bool:
        started = time.perf_counter()
        try:
            async with self._session.request("POST" if body else "GET", path, json=body or None) as response:
                await response.read()
                status: object = response.status
        except (aiohttp.ClientError, TimeoutError) as error:
            status = type(error).__name__
        self.statuses[status] += 1
        self.seconds.append(time.perf_counter() - started)
        return status == 200


def load(url: str, folder: Path, arguments: argparse.Namespace) -> bool:
    from memtrial_agents.chat import Chat

    trial = furnishing.propose(url, folder)[1].id
    with Memory.open(url) as memory, server(url, folder) as address:
        hot = furnishing.incident(memory)[0].id
        furnishing.waiting_actions(memory)

        async def swarm() -> Crowd:
            async with aiohttp.ClientSession(address, connector=aiohttp.TCPConnector(limit=0)) as session:
                crowd, deadline = Crowd(session, trial, hot), time.monotonic() + arguments.seconds
                await asyncio.gather(*(crowd.client(number, deadline) for number in range(arguments.clients)))
                return crowd

        crowd = asyncio.run(swarm())
        stored = {(key, each.text) for key in dict(crowd.beliefs) for each in memory.history(key)}
        lost = len(set(crowd.beliefs) - stored) + len(
            set(crowd.evidence) - {each.text for each in memory.evidence(hot)}
        )
        lost += len(set(crowd.turns) - {turn.message for turn in Chat(memory).turns(limit=10**9)})
        memory.verify()
    cuts = statistics.quantiles(crowd.seconds, n=100)
    writes = len(crowd.beliefs) + len(crowd.evidence) + len(crowd.turns)
    print(
        f"  answers {dict(crowd.statuses)}; {writes:,} writes, {lost} lost; p50 {cuts[49]:.2f} s, p99 {cuts[98]:.2f} s"
    )
    return set(crowd.statuses) == {200} and not lost


def fuzz(url: str, folder: Path, arguments: argparse.Namespace) -> bool:
    with Memory.open(url) as memory, server(url, folder) as address:
        done = furnishing.fuzz(url, folder, address, arguments.examples, "examples,coverage,fuzzing,stateful")
        memory.verify()
    print(done.stdout if done.returncode else f"  {re.findall(r'.* generated.*', done.stdout)[-1].strip()}")
    return bool(done.returncode == 0)


def fill(memory: Memory, beliefs: int) -> Belief:
    """Returns the last, on which a decision rests."""
    for start in range(0, beliefs, 1000):
        numbers = range(start, start + 1000)
        memory.believe_all([Claim(f"order.{n}", f"Order {n} was sent from depot {n % 97}.") for n in numbers])
    belief: Belief = furnishing.incident(memory)[0]
    return belief


def pages(url: str, folder: Path, arguments: argparse.Namespace) -> bool:
    with Memory.open(url) as memory:
        belief = fill(memory, arguments.beliefs)
    with server(url, folder) as address, httpx.Client(base_url=address, timeout=120, trust_env=False) as client:
        for path in ("memory", "memory?q=depot+42", f"memory/{belief.id}", "api/v1/recall?query=latency", "status"):
            times = [client.get(path).raise_for_status().elapsed.total_seconds() for _ in range(3)]
            print(f"  /{path[:30]:<32}{statistics.median(times):.2f} s")
    return True


def main() -> None:
    jobs: dict[str, Any] = {"load": load, "fuzz": fuzz, "pages": pages}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=jobs)
    store_argument(parser, "sqlite", "postgres")
    for name, default in (("clients", 50), ("seconds", 60), ("examples", 200), ("beliefs", 100_000)):
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments, held = parser.parse_args(), True
    for kind in arguments.db:
        print(f"{kind.partition(':')[0]} ({load_note()})", flush=True)
        with store(kind) as url, tempfile.TemporaryDirectory() as folder:
            held &= jobs[arguments.job](url, Path(folder), arguments)
    sys.exit(not held)


if __name__ == "__main__":
    main()
