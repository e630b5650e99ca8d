"""A search is a read, but with some embedders it costs money, which a reader may not spend."""

from collections.abc import Callable, Sequence
from typing import Any

from starlette.exceptions import HTTPException

from memtrial.web.visitor import current_visitor
from memtrial_memory import Embedder
from memtrial_memory.internal import LOCAL_EMBEDDERS


def not_for_readers(find: Callable[[str], Embedder]) -> Callable[[str], Embedder]:
    return lambda name: find(name) if name in LOCAL_EMBEDDERS else _PaidEmbedder(find(name))


class _PaidEmbedder:
    def __init__(self, embedder: Embedder) -> None:
        self.name = embedder.name
        self._embedder = embedder

    def embed(self, texts: Sequence[str]) -> Any:
        if not current_visitor().may_change:
            raise HTTPException(403, f'Your role is read, and a search with "{self.name}" costs money.')
        return self._embedder.embed(texts)
