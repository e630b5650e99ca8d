"""One user's recall among few users and among many, and many writers who each have a user of their own."""

import argparse
import multiprocessing
import random
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial

from memtrial_memory import Claim, Memory
from memtrial_memory.db.vector_index import INDEX

from .speed import seconds
from .stores import load_note, public_rows, store, store_argument

BELIEFS_A_USER = 100
_USERS_A_WRITE = 20


def texts_and_queries(draw: random.Random) -> tuple[list[str], list[str]]:
    """BANKING77's training questions, and some of its test questions."""
    queries = [row["text"] for row in draw.sample(public_rows("banking77/test.csv"), 250)]
    return [row["text"] for row in public_rows("banking77/train.csv")], queries


def print_times(searches: Mapping[int, Sequence[Callable[[], object]]]) -> None:
    """By the number of users. The sizes take turns, so that load slows all alike. The first fifth only warm up."""
    rounds = [[seconds(search) * 1000 for search in each] for each in zip(*searches.values(), strict=True)]
    for users, own in zip(searches, zip(*rounds[len(rounds) // 5 :], strict=True), strict=True):
        median, slow = statistics.median(own), sorted(own)[len(own) * 19 // 20]
        print(f"  {users:,} users: median {median:.1f} ms, 95th percentile {slow:.1f} ms ({load_note()})", flush=True)


def recall(kind: str, sizes: list[int]) -> None:
    """Each size has a store of its own, in which every user has the same keys."""
    draw, searches = random.Random(0), {}
    texts, queries = texts_and_queries(draw)
    with ExitStack() as stack:
        for size in sizes:
            memory = stack.enter_context(Memory.open(stack.enter_context(store(kind)), namespace=f"{size} users"))
            if kind == "postgres":  # one user's recall never reads it, and it would slow the loading
                memory.namespace.database.write(lambda tx: tx.execute(f"DROP INDEX {INDEX}"))
            for start in range(0, size, _USERS_A_WRITE):
                memory.believe_all(
                    Claim(f"note{number}", text, metadata={"user_id": str(user)})
                    for user in range(start, min(start + _USERS_A_WRITE, size))
                    for number, text in enumerate(draw.sample(texts, BELIEFS_A_USER))
                )
            searches[size] = [partial(memory.scoped(user_id=str(draw.randrange(size))).recall, q) for q in queries]
        print_times(searches)


def writers(url: str, count: int = 25, each: int = 40) -> None:
    """It uses nothing that 0.1.0 lacks, so that release can be measured with it too."""
    Memory.open(url).close()
    with ProcessPoolExecutor(count, multiprocessing.get_context("fork")) as pool:
        begin = time.time() + 10
        ends = list(pool.map(partial(_write, url, begin, each), range(count)))
    with Memory.open(url) as memory:
        assert memory.verify().changes == count * each
    print(f"  {count} writers: {count * each / (max(ends) - begin):.0f} a second, verified ({load_note()})", flush=True)


def _write(url: str, begin: float, each: int, user: int) -> float:
    with Memory.open(url) as memory:
        memory.recall("Load the embedder.")
        time.sleep(begin - time.time())
        for number in range(each):
            text = f"writer {user} value {number}"
            memory.believe(f"key{user}", text, evidence=text, source=f"writer {user}", metadata={"user_id": str(user)})
        return time.time()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=["recall", "writers"], default=["recall", "writers"])
    parser.add_argument("--users", nargs="+", type=int, default=[100, 10_000])
    store_argument(parser, "sqlite", "postgres")
    arguments = parser.parse_args()
    for kind in arguments.db:
        print(kind.rpartition("@")[2], flush=True)
        if "recall" in arguments.only:
            recall(kind, arguments.users)
        if "writers" in arguments.only:
            with store(kind) as url:
                writers(url)


if __name__ == "__main__":
    main()
