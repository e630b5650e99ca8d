"""LangGraph's store as a system."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from memtrial_agents.models.titan import EMBEDDERS, find_embedder
from memtrial_agents.protocol import Reply
from memtrial_agents.systems.base import MemorySystem, Remembered, Session
from memtrial_agents.systems.clients import Meter, patiently
from memtrial_agents.systems.messages import said_in, with_speaker
from memtrial_agents.systems.options import check_embedder, check_options, require_embedder, require_extra
from memtrial_memory.internal import LOCAL_EMBEDDERS

# A build has one user and a store of its own. The user's name is left out, since a label cannot hold a dot.
_NAMESPACE = ("memories",)
_EXAMPLE = 'For one of LangChain\'s, write "openai:text-embedding-3-small", or a table with that as its model.'


class LangGraphSystem(MemorySystem):
    """Each message is an item of an `InMemoryStore` with an index."""

    packages: ClassVar[tuple[str, ...]] = ("memtrial", "langgraph-checkpoint", "langchain")
    variables: ClassVar[tuple[str, ...]] = ("OPENAI_BASE_URL", "OPENAI_API_BASE")

    def __init__(self, options: dict[str, Any], folder: Path) -> None:
        self.check(options)
        from langgraph.store.memory import InMemoryStore

        self._meter, self._count = Meter(), 0
        embeddings = self._embeddings(options.get("embedder", "hashed"))
        self._store = InMemoryStore(index={"embed": embeddings, "fields": ["text"]})

    @classmethod
    def calls_a_model(cls, options: Mapping[str, Any]) -> bool:
        check_options(options, {"embedder": (str, dict)})
        embedder = options.get("embedder", "hashed")
        if isinstance(embedder, dict) and not isinstance(embedder.get("model"), str):
            raise ValueError(f"the embedder has no model. {_EXAMPLE}")
        if isinstance(embedder, str) and ":" not in embedder:
            check_embedder(embedder, _EXAMPLE)
        return embedder not in LOCAL_EMBEDDERS

    @classmethod
    def check(cls, options: Mapping[str, Any]) -> Iterable[str]:
        embedder = options.get("embedder", "hashed")
        modules = ["langgraph"] if embedder in EMBEDDERS else ["langgraph", "langchain"]
        require_extra("A langgraph system", "langgraph", modules)
        require_embedder(embedder)
        return ()

    def add(self, session: Session, scope: dict[str, str]) -> Reply:
        for message in said_in(session):  # not in one batch, which fails if two texts are the same
            value = {"text": with_speaker(message), "sources": [message.id]}
            patiently("The embedder", lambda: self._store.put(_NAMESPACE, str(self._count), value))  # noqa: B023
            self._count += 1
        return self._meter.take()

    def search(self, query: str, scope: dict[str, str], k: int) -> list[Remembered]:
        if not query.strip():  # the store would give its oldest items
            return []
        hits = patiently("The embedder", lambda: self._store.search(_NAMESPACE, query=query, limit=k))
        return [Remembered(**hit.value) for hit in hits]

    def entries(self, scope: dict[str, str]) -> list[Remembered]:
        return [Remembered(**item.value) for item in self._store.search(_NAMESPACE, limit=self._count)]

    def _embeddings(self, embedder: Any) -> Callable[[Sequence[str]], list[list[float]]] | Any:
        if embedder in EMBEDDERS:
            import numpy as np

            if embedder not in LOCAL_EMBEDDERS:
                self._meter.watch(None)
            return lambda texts: np.asarray(find_embedder(embedder).embed(texts), float).tolist()
        from langchain.embeddings import init_embeddings

        arguments = embedder if isinstance(embedder, dict) else {"model": embedder}
        embeddings = patiently("Setting up the embedder", lambda: init_embeddings(**arguments))
        self._meter.watch(getattr(embeddings, "client", None))
        return embeddings
