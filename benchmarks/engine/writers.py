"""Many processes revise one key at once, perhaps while the database is killed. Then every row is checked."""

import argparse
import logging
import multiprocessing
import time
import uuid
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

from memtrial_memory import Memory

from .stores import kill_and_restart, load_note, postgres, store, store_argument

_KEY = "contended"
_shared: dict[str, Any] = {}


@dataclass(frozen=True)
class Outcome:
    namespace: str
    acknowledged: dict[str, str]
    """The id that each write was given, by its text."""
    seconds: float
    retries: int

    def __str__(self) -> str:
        rate = len(self.acknowledged) / self.seconds
        return f"{len(self.acknowledged):,} writes, {rate:.0f} a second, {self.retries:,} retries"


def contend(url: str, writers: int, each: int, midway: Callable[[], None] | None = None) -> Outcome:
    """`midway` is called when a third of the writes are done."""
    namespace = uuid.uuid4().hex
    Memory.open(url, namespace=namespace).close()
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["memtrial_memory.embedders.vectors", "memtrial_memory.db.cockroach", __name__])
    ready, done = context.Barrier(writers + 1), context.Value("i", 0)
    with ProcessPoolExecutor(writers, context, _share, (ready, done)) as pool:
        futures = [pool.submit(_write, url, namespace, writer, each) for writer in range(writers)]
        ready.wait(120)
        start = time.perf_counter()
        if midway:
            while done.value < writers * each // 3 and not all(future.done() for future in futures):
                time.sleep(0.002)
            _require(done.value < writers * each, "the writers finished before the database could be killed")
            midway()
        results = [future.result() for future in futures]
        seconds = time.perf_counter() - start
    acknowledged = {text: id for ids, _ in results for text, id in ids.items()}
    return Outcome(namespace, acknowledged, seconds, sum(retries for _, retries in results))


def check(url: str, outcome: Outcome) -> None:
    """No write lost or doubled, one head, one chain in each writer's order, and a record that verifies."""
    with Memory.open(url, namespace=outcome.namespace) as memory:
        history = memory.history(_KEY)
        stored = Counter((belief.text, belief.id) for belief in history)
        _require(stored == Counter(outcome.acknowledged.items()), "the stored writes are not those acknowledged")
        statuses = [belief.status for belief in history]
        _require(statuses == ["superseded"] * (len(history) - 1) + ["active"], "the last write is not the one head")
        _require(all(later.previous_id == earlier.id for earlier, later in pairwise(history)), "the chain forks")
        last: dict[str, int] = {}
        for belief in history:
            _require(int(belief.text.split()[-1]) == last.get(belief.source, -1) + 1, "a writer's order was not kept")
            last[belief.source] = int(belief.text.split()[-1])
            _require([item.text for item in memory.evidence(belief.id)] == [belief.text], "evidence is lost or doubled")
        _require([hit.id for hit in memory.recall(_KEY)] == [history[-1].id], "recall does not give just the head")
        _require(memory.verify().changes == len(history), "the log does not have one change a write")


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise AssertionError(otherwise)


def _share(ready: object, done: object) -> None:
    _shared.update(ready=ready, done=done)


def _write(url: str, namespace: str, writer: int, each: int) -> tuple[dict[str, str], int]:
    logging.getLogger("psycopg").setLevel(logging.ERROR)  # it warns of every try while the server is down
    ids = {}
    with Memory.open(url, namespace=namespace) as memory:
        _shared["ready"].wait(120)
        for number in range(each):
            text = f"writer {writer} value {number}"
            ids[text] = memory.believe(_KEY, text, evidence=text, source=f"writer {writer}").id
            with _shared["done"].get_lock():
                _shared["done"].value += 1
        return ids, memory.namespace.database.retries


def report(label: str, url: str, writers: int, midway: Callable[[], None] | None = None) -> None:
    outcome = contend(url, writers, 1000 // writers, midway)
    check(url, outcome)
    print(f"{label}, {writers} writers: {outcome}; none lost, one head, verified ({load_note()})", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    store_argument(parser, "sqlite", "postgres")
    for kind in parser.parse_args().db:
        for writers in (25, 100):
            with store(kind) as url:
                report(kind.rpartition("@")[2], url, writers)
            if kind == "postgres":
                with postgres() as server:
                    report("postgres, killed midway", server.url, writers, partial(kill_and_restart, server))


if __name__ == "__main__":
    main()
