"""Embedding each text once, since two versions share nearly all their entries and both arms share every query."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from memtrial_agents.models.titan import find_embedder
from memtrial_memory import Embedder

_MOST_REMEMBERED = 50_000


class _CachingEmbedder:
    def __init__(self, embedder: Embedder) -> None:
        self.name = embedder.name
        self._embedder = embedder
        self._vectors: dict[str, Any] = {}

    def embed(self, texts: Sequence[str]) -> list[Any]:
        import numpy as np

        vectors = self._vectors = self._vectors if len(self._vectors) < _MOST_REMEMBERED else {}
        if new := [text for text in dict.fromkeys(texts) if text not in vectors]:
            vectors.update(zip(new, np.asarray(self._embedder.embed(new), np.float32), strict=True))
        return [vectors[text] for text in texts]


@cache
def caching_embedder(name: str) -> Embedder:
    return _CachingEmbedder(find_embedder(name))
