"""One user's recall among few users and among many, and many writers who each have a user of their own."""

import argparse
import multiprocessing
import random
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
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


def print_times(users: int, searches: Sequence[Callable[[], object]]) -> None:
    """The first fifth only warm it up."""
    times = sorted([seconds(search) * 1000 for search in searches][len(searches) // 5 :])
    median, slow = statistics.median(times), times[len(times) * 19 // 20]
    print(f"  {users:,} users: median {median:.1f} ms, 95th percentile {slow:.1f} ms ({load_note()})", flush=True)


def recall(url: str, sizes: list[int], own_server: bool) -> None:
    """Every user has the same keys."""
    draw, loaded = random.Random(0), 0
    texts, queries = texts_and_queries(draw)
    with Memory.open(url, namespace="users-benchmark") as memory:
        database = memory.namespace.database
        if own_server:  # one user's recall never reads it, and growing it takes hours
            database.write(lambda tx: tx.execute(f"DROP INDEX {INDEX}"))
        for size in sizes:
            for start in range(loaded, size, _USERS_A_WRITE):
                memory.believe_all(
                    Claim(f"note{number}", text, metadata={"user_id": str(user)})
                    for user in range(start, min(start + _USERS_A_WRITE, size))
                    for number, text in enumerate(draw.sample(texts, BELIEFS_A_USER))
                )
            loaded = size
            print_times(size, [partial(memory.scoped(user_id=str(draw.randrange(size))).recall, q) for q in queries])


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
        for part in arguments.only:
            with store(kind) as url:
                if part == "recall":
                    recall(url, arguments.users, kind == "postgres")
                else:
                    writers(url)


if __name__ == "__main__":
    main()
