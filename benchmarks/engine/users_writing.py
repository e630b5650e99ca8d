"""25 writers for different users on one PostgreSQL: an earlier revision and this checkout, in turns."""

import argparse
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from multiprocessing.synchronize import Barrier
from pathlib import Path

from memtrial_memory import Memory

from .stores import ROOT, load_note, postgres

_ROUND = """
import sys, memtrial_memory
from benchmarks.engine.users_writing import writers
assert memtrial_memory.__file__.startswith(sys.argv[2]), f"The engine came from {memtrial_memory.__file__}"
print(writers(sys.argv[1]))
"""


_barriers: list[Barrier] = []


def writers(url: str, count: int = 25, each: int = 40) -> float:
    """Writes a second. It uses nothing that 0.1.0 lacks, so that release can be measured with it too."""
    Memory.open(url).close()
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(count, context, _barriers.append, (context.Barrier(count),)) as pool:
        starts, ends = zip(*pool.map(partial(_write, url, each), range(count)), strict=True)
    with Memory.open(url) as memory:
        assert memory.verify().changes == count * each
    return count * each / float(max(ends) - min(starts))


def _write(url: str, each: int, user: int) -> tuple[float, float]:
    with Memory.open(url) as memory:
        memory.recall("Load the embedder.")
        _barriers[-1].wait(300)
        start = time.time()
        for number in range(each):
            text = f"writer {user} value {number}"
            memory.believe(f"key{user}", text, evidence=text, source=f"writer {user}", metadata={"user_id": str(user)})
        return start, time.time()


def rate(engine: Path, url: str) -> float:
    command = [sys.executable, "-c", _ROUND, url, str(engine)]
    return float(subprocess.check_output(command, cwd=ROOT, env=os.environ | {"PYTHONPATH": str(engine)}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("revision", nargs="?", default="c8de165", help="The default is 0.1.0.")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, postgres() as server:
        archive = subprocess.check_output(["git", "archive", arguments.revision, "memory"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        new_database, rounds = import_module("support.postgres").create_database, []
        for _ in range(arguments.rounds):
            old, new = (rate(root / "memory", new_database(server.url)[1]) for root in (Path(folder), ROOT))
            rounds.append(new / old)
            print(f"{arguments.revision}: {old:.0f} a second. This checkout: {new:.0f} ({load_note()})", flush=True)
    print(f"Median: {statistics.median(rounds):.2f} times as fast. Every chain verified.")


if __name__ == "__main__":
    main()
