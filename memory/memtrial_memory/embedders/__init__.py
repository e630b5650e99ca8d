"""Turning texts into vectors. Nothing heavy is imported until something is embedded."""

from collections.abc import Awaitable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Protocol

from memtrial_memory.errors import InputError, not_one_of

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

DEFAULT_EMBEDDER = "hashed"
LOCAL_EMBEDDERS = ("hashed", "minilm")


class Embedder(Protocol):
    """Turns texts into vectors, so that recall can find similar texts."""

    @property
    def name(self) -> str:
        """Names the space. It is stored with every vector, so it must change whenever the vectors would."""

    def embed(self, texts: Sequence[str]) -> "ArrayLike | Awaitable[ArrayLike]":
        """One vector of at most 1,024 numbers for each text. It may be async, and called from several threads."""


@cache
def embedder_named(name: str) -> Embedder:
    """One of the embedders that run on this machine."""
    if name == "hashed":
        from memtrial_memory.embedders.hashed import HashedEmbedder

        return HashedEmbedder()
    if name == "minilm":
        from memtrial_memory.embedders.minilm import MiniLmEmbedder

        return MiniLmEmbedder()
    raise InputError(f"The embedder {not_one_of(name, LOCAL_EMBEDDERS)}")
