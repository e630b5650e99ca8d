"""One user's recall among few users and among many, and many writers who each have a user of their own."""

import argparse
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

from memtrial_memory import Claim, Memory
from memtrial_memory.db.vector_index import INDEX

from .speed import seconds
from .stores import load_note, public_rows, store, store_argument
from .users_writing import writers

_BELIEFS_A_USER = 100
_USERS_A_WRITE = 20
Beliefs = Mapping[str, Sequence[str]]
"""Texts by user."""


def texts_and_queries(draw: random.Random) -> tuple[list[str], list[str]]:
    """BANKING77's training questions, and some of its test questions."""
    queries = [row["text"] for row in draw.sample(public_rows("banking77/test.csv"), 250)]
    return [row["text"] for row in public_rows("banking77/train.csv")], queries


def batches(users: int, texts: Sequence[str]) -> Iterator[Beliefs]:
    draw = random.Random(0)
    for start in range(0, users, _USERS_A_WRITE):
        some = range(start, min(start + _USERS_A_WRITE, users))
        yield {f"{user:05}": draw.sample(texts, _BELIEFS_A_USER) for user in some}


def print_times(searches: Mapping[str, Sequence[Callable[[], object]]]) -> None:
    """They take turns in a random order, so that load and cold caches slow all alike. The first fifth only warm up."""
    times: dict[str, list[float]] = {name: [] for name in searches}
    draw = random.Random(0)
    turns = [
        (at / len(own), draw.random(), name, each) for name, own in searches.items() for at, each in enumerate(own)
    ]
    for _, _, name, search in sorted(turns):
        times[name].append(seconds(search) * 1000)
    for name, taken in times.items():
        warm = sorted(taken[len(taken) // 5 :])
        fast, median, slow = (warm[len(warm) * percent // 100] for percent in (10, 50, 95))
        print(f"  {name}: median {median:.1f} ms, 10th percentile {fast:.1f}, 95th {slow:.1f}")
    print(f"  ({load_note()})", flush=True)


@contextmanager
def memory_for_users(kind: str, namespace: str) -> Iterator[Memory]:
    with store(kind) as url, Memory.open(url, namespace=namespace) as memory:
        if kind == "postgres":  # one user's recall never reads it, and it would slow the loading
            memory.namespace.database.write(lambda tx: tx.execute(f"DROP INDEX {INDEX}"))
        yield memory


def add_users(memory: Memory, beliefs: Beliefs) -> None:
    """Every user has the same keys."""
    memory.believe_all(
        Claim(f"note{number}", text, metadata={"user_id": user})
        for user, texts in beliefs.items()
        for number, text in enumerate(texts)
    )


def recall(kind: str, sizes: list[int]) -> None:
    """Each size has a store of its own."""
    draw, searches = random.Random(0), {}
    texts, queries = texts_and_queries(draw)
    with ExitStack() as stack:
        for size in sizes:
            memory = stack.enter_context(memory_for_users(kind, f"{size} users"))
            for beliefs in batches(size, texts):
                add_users(memory, beliefs)
            views = (memory.scoped(user_id=f"{draw.randrange(size):05}") for _ in queries)
            searches[f"{size:,} users"] = [partial(view.recall, q) for view, q in zip(views, queries, strict=True)]
        print_times(searches)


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
                print(f"  25 writers: {writers(url):.0f} a second, verified ({load_note()})", flush=True)


if __name__ == "__main__":
    main()
