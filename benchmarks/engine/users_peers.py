"""One user's search in memtrial, LangGraph's PostgreSQL store and Mem0, side by side.

All get the same beliefs, queries and embedder. LangGraph's store needs langgraph-checkpoint-postgres.
"""

import argparse
import math
import random
import sqlite3
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np

from memtrial_agents.systems.mem0_guard import GuardedMem0
from memtrial_memory.embedders import embedder_named

from .stores import postgres
from .users import Beliefs, add_users, batches, memory_for_users, print_times, texts_and_queries

_HITS = 5
_FEW_USERS = 100


class System(NamedTuple):
    name: str
    add: Callable[[Beliefs], object]
    search: Callable[[str, str], Sequence[object]]
    """By user and query."""
    made_of: str
    is_slow: bool = False
    """Then it is asked only a tenth of the queries."""


@contextmanager
def memtrial(kind: str) -> Iterator[System]:
    with memory_for_users(kind, "users") as memory:
        database = memory.namespace.database
        yield System(
            f"memtrial on {database.product}",
            partial(add_users, memory),
            lambda user, query: memory.scoped(user_id=user).recall(query, _HITS),
            sqlite3.sqlite_version
            if kind == "sqlite"
            else database.read(lambda tx: tx.rows("SHOW server_version"))[0][0],
        )


@contextmanager
def mem0() -> Iterator[System]:
    """With its default store, a local Qdrant."""
    with tempfile.TemporaryDirectory() as home:
        (folder := Path(home, "store")).mkdir()
        with closing(GuardedMem0({"embedder": "hashed"}, folder, infers=False)) as memory:
            yield System(
                "Mem0",
                lambda beliefs: [
                    memory.call("add", [{"role": "user", "content": text} for text in texts], user_id=user, infer=False)
                    for user, texts in beliefs.items()
                ],
                lambda user, query: memory.call("search", query, filters={"user_id": user}, top_k=_HITS, threshold=0),
                _versions("mem0ai", "qdrant-client"),
                is_slow=True,
            )


@contextmanager
def langgraph() -> Iterator[System]:
    """With no vector index, which one user's search does not need, and which would slow the loading."""
    from langgraph.store.base import PutOp
    from langgraph.store.postgres import PostgresStore

    def embed(texts: Sequence[str]) -> object:
        return np.asarray(embedder_named("hashed").embed(texts), float).tolist()

    index = {"dims": 1024, "embed": embed, "fields": ["text"], "ann_index_config": {"kind": "flat"}}
    with postgres() as server, PostgresStore.from_conn_string(server.url, index=index) as store:
        store.setup()
        yield System(
            "LangGraph",
            lambda beliefs: [
                store.batch([PutOp(("memories", user), f"note{n}", {"text": text}) for n, text in enumerate(texts)])
                for user, texts in beliefs.items()
            ],
            lambda user, query: store.search(("memories", user), query=query, limit=_HITS),
            _versions("langgraph-checkpoint-postgres", "psycopg"),
        )


def _versions(*packages: str) -> str:
    return ", ".join(f"{package} {version(package)}" for package in packages)


def load(systems: Sequence[System], users: int, texts: Sequence[str], deadline: float) -> int:
    """They keep in step, so that all have the same users if time runs out. Returns how many."""
    loaded = 0
    with ThreadPoolExecutor(len(systems)) as threads:
        for beliefs in batches(users, texts):
            # No two users share a text, since memtrial alone would store it once.
            distinct = {user: [f"{text} #{user}" for text in own] for user, own in beliefs.items()}
            adding = [threads.submit(system.add, distinct) for system in systems[1:]]
            systems[0].add(distinct)  # a local Qdrant works only on the thread that opened it
            for each in adding:
                each.result()
            loaded += len(beliefs)
            print(f"{loaded:,} of {users:,} users", end="\r", file=sys.stderr, flush=True)
            if time.monotonic() > deadline:
                break
    return loaded


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    # Each peer has loaded about so many in ten minutes on two cores.
    parser.add_argument("--users", type=int, default=4300, help="In memtrial and LangGraph's store.")
    parser.add_argument("--mem0-users", type=int, default=420)
    parser.add_argument("--minutes", type=float, default=math.inf, help="Stop loading after so long.")
    parser.add_argument("--rounds", type=int, default=5, help="Each asks the same queries for other users.")
    arguments, draw = parser.parse_args(), random.Random(0)
    texts, queries = texts_and_queries(draw)
    deadline = time.monotonic() + arguments.minutes * 60
    with ExitStack() as stack:
        loaded = {}
        for openings, wanted in (
            ([mem0()], arguments.mem0_users),
            *(([memtrial("sqlite"), memtrial("postgres"), langgraph()], n) for n in (_FEW_USERS, arguments.users)),
        ):
            systems = [stack.enter_context(opening) for opening in openings]
            users = load(systems, wanted, texts, deadline)
            for system in systems:
                loaded[label := f"{system.name}, {users:,} users"] = system, users
                print(f"Loaded {label} ({system.made_of})", flush=True)
        for system, users in loaded.values():  # so that none is timed on reading its disk
            for user in range(1 if system.is_slow else users):
                assert len(system.search(f"{user:05}", queries[0])) == _HITS
        for number in range(1, arguments.rounds + 1):
            print(f"Round {number}")
            asked = [(draw.random(), query) for query in queries]
            print_times(
                {
                    label: [
                        partial(system.search, f"{int(place * users):05}", query)
                        for place, query in asked[:: 10 if system.is_slow else 1]
                    ]
                    for label, (system, users) in loaded.items()
                }
            )


if __name__ == "__main__":
    main()
