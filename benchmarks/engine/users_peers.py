"""One user's search in Mem0 and in LangGraph's PostgreSQL store, after each has loaded users for ten minutes.

The beliefs, queries and embedder are those of `users`. LangGraph's store needs langgraph-checkpoint-postgres.
"""

import argparse
import random
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np

from memtrial_agents.systems.mem0_guard import GuardedMem0
from memtrial_memory.embedders import embedder_named

from .stores import postgres
from .users import BELIEFS_A_USER, print_times, texts_and_queries

Peer = tuple[Callable[[str, Sequence[str]], object], Callable[[str, str], Sequence[object]]]
"""How it adds a user's beliefs, and how it searches them."""


@contextmanager
def mem0() -> Iterator[Peer]:
    """With its default store, a local Qdrant."""
    with tempfile.TemporaryDirectory() as home:
        (folder := Path(home, "store")).mkdir()
        with closing(GuardedMem0({"embedder": "hashed"}, folder, infers=False)) as memory:
            yield (
                lambda user, texts: memory.call(
                    "add", [{"role": "user", "content": text} for text in texts], user_id=user, infer=False
                ),
                lambda user, query: memory.call("search", query, filters={"user_id": user}, top_k=5, threshold=0),
            )


@contextmanager
def langgraph() -> Iterator[Peer]:
    """With no vector index, which one user's search does not need, and which would slow the loading."""
    from langgraph.store.base import PutOp
    from langgraph.store.postgres import PostgresStore

    def embed(texts: Sequence[str]) -> object:
        return np.asarray(embedder_named("hashed").embed(texts), float).tolist()

    index = {"dims": 1024, "embed": embed, "fields": ["text"], "ann_index_config": {"kind": "flat"}}
    with postgres() as server, PostgresStore.from_conn_string(server.url, index=index) as store:
        store.setup()
        yield (
            lambda user, texts: store.batch(
                [PutOp(("memories", user), f"note{number}", {"text": text}) for number, text in enumerate(texts)]
            ),
            lambda user, query: store.search(("memories", user), query=query, limit=5),
        )


def main() -> None:
    peers = {"mem0": mem0, "langgraph": langgraph}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=peers)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--queries", type=int, default=250)
    arguments, draw = parser.parse_args(), random.Random(0)
    texts, queries = texts_and_queries(draw)
    with peers[arguments.peer]() as (add, search):
        deadline = time.monotonic() + arguments.seconds
        for users in count(1):
            add(f"{users:05}", draw.sample(texts, BELIEFS_A_USER))
            if users == 10_000 or time.monotonic() > deadline:
                break
        assert len(search("00001", queries[0])) == 5
        asked = queries[: arguments.queries]
        print_times({users: [partial(search, f"{draw.randint(1, users):05}", query) for query in asked]})


if __name__ == "__main__":
    main()
