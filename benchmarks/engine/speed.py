"""Recall at 10,000 and 100,000 beliefs, writes as a key's history grows, and a cascade over 10,000 dependents."""

import argparse
import random
import statistics
import time
import uuid
from collections.abc import Callable
from functools import partial

from memtrial_memory import Claim, Memory
from memtrial_memory.beliefs import decisions, lifecycle
from memtrial_memory.beliefs.claims import EvidenceInput
from memtrial_memory.db.vector_index import INDEX
from memtrial_memory.log.changes import Change

from .stores import load_note, public_rows, store, store_argument


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def recall(url: str, own_server: bool) -> None:
    """Each belief is a BANKING77 training question and the title of a Hadoop report. Queries are test questions."""
    questions = [row["text"] for row in public_rows("banking77/train.csv")]
    titles = [row["title"] for row in public_rows("hadoop-bugs/reports.csv")]
    draw = random.Random(0)
    claims = [Claim(f"note{n}", f"{questions[n % len(questions)]} {draw.choice(titles)}") for n in range(100_000)]
    queries = [row["text"] for row in draw.sample(public_rows("banking77/test.csv"), 250)]
    for size in (10_000, 100_000):
        with Memory.open(url, namespace="recall-benchmark") as memory:
            if (held := memory.health().recallable["belief"]) > size:
                continue
            loading = seconds(partial(_load, memory, claims[held:size], own_server))
            first = seconds(partial(memory.recall, queries[0]))
            started = time.process_time()
            times = sorted([seconds(partial(memory.recall, query)) * 1000 for query in queries][50:])
            processor = (time.process_time() - started) / len(queries) * 1000
            health = memory.health()
            print(
                f"  recall at {size:,}: median {statistics.median(times):.1f} ms, 95th percentile {times[189]:.1f} ms, "
                f"{processor:.1f} ms of this process's time, "
                f"first {first:.2f} s; index used: {health.index_used}; loaded in {loading:.0f} s ({load_note()})",
                flush=True,
            )


def _load(memory: Memory, claims: list[Claim], own_server: bool) -> None:
    database = memory.namespace.database
    if own_server:  # building HNSW at the end is several times faster than growing it
        database.write(lambda tx: tx.execute(f"DROP INDEX {INDEX}"))
    for start in range(0, len(claims), 2000):
        memory.believe_all(claims[start : start + 2000])
    if own_server and database.vector_index:
        database.change_schema(database.vector_index.create)
        database.write(lambda tx: tx.execute("ANALYZE"))


def writes(url: str) -> None:
    with Memory.open(url, namespace=uuid.uuid4().hex) as memory:
        written = 0
        for generations in (100, 10_000):
            for start in range(written, generations, 100):
                memory.believe_all(Claim("price", f"The price is {n} euros.") for n in range(start, start + 100))
            written = generations + 200
            texts = (f"The price is {n} euros." for n in range(generations, written))
            times = [seconds(partial(memory.believe, "price", text, evidence="price list")) for text in texts]
            median = statistics.median(times) * 1000
            print(f"  write after {generations:,} generations: median {median:.1f} ms ({load_note()})")


def cascade(url: str) -> None:
    def decide(change: Change, root: str, number: int) -> None:
        decisions.plan(change, decisions.decide(change, f"Refund order {number}.", [root]), "refund", {"order": number})

    def derive(change: Change, root: str, number: int) -> None:
        lifecycle.believe(change, Claim(f"order{number}", f"Order {number} is owed a refund."), EvidenceInput(), [root])

    for name, add in (("10,000 decisions, each with an action", decide), ("10,000 derived beliefs", derive)):
        with Memory.open(url, namespace=uuid.uuid4().hex) as memory:
            root = memory.believe("policy", "Late orders are refunded.").id
            for start in range(0, 10_000, 1000):
                numbers = range(start, start + 1000)
                texts = [f"Order {number} is owed a refund." for number in numbers if add is derive]
                memory.engine.change("load", partial(_add_all, add, root, numbers), learning=texts)
            taken = seconds(partial(memory.contradict, root))
            assert not memory.beliefs() and not memory.actions(status="pending")
            print(f"  cascade over {name}: {taken:.2f} s ({load_note()})", flush=True)


def _add_all(add: Callable[[Change, str, int], None], root: str, numbers: range, change: Change) -> None:
    for number in numbers:
        add(change, root, number)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="+", choices=["recall", "writes", "cascade"], default=["recall", "writes", "cascade"]
    )
    store_argument(parser, "sqlite", "postgres")
    arguments = parser.parse_args()
    for kind in arguments.db:
        print(kind.rpartition("@")[2], flush=True)
        for part in arguments.only:
            with store(kind) as url:
                {"recall": partial(recall, own_server=kind == "postgres"), "writes": writes, "cascade": cascade}[part](
                    url
                )  # type: ignore[operator]


if __name__ == "__main__":
    main()
