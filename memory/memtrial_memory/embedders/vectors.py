"""Vectors as they are stored and compared: one signed byte a component, which moves a cosine by about 0.001."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from memtrial_memory.awaiting import await_if_needed
from memtrial_memory.db.vector_index import WIDTH
from memtrial_memory.embedders import Embedder
from memtrial_memory.errors import ModelError

_BATCH = 256


def embed(embedder: Embedder, texts: Sequence[str]) -> list[bytes]:
    vectors: list[bytes] = []
    for start in range(0, len(texts), _BATCH):
        batch = texts[start : start + _BATCH]
        answer = await_if_needed(embedder.embed(batch))
        try:
            floats = np.array(answer, np.float32)
        except (TypeError, ValueError):
            floats = np.zeros(0, np.float32)
        if floats.ndim != 2 or len(floats) != len(batch) or not floats.size or not np.isfinite(floats).all():
            raise ModelError(f'The embedder "{embedder.name}" must return one vector of finite numbers for each text.')
        if floats.shape[1] > WIDTH:
            raise ModelError(
                f'The embedder "{embedder.name}" returned {floats.shape[1]:,} numbers for a text, and the limit is '
                f"{WIDTH:,}. Ask its model for fewer dimensions."
            )
        floats[~floats.any(axis=1), 0] = 1  # a vector of zeros has no direction to compare
        scaled = np.rint(floats / np.abs(floats).max(axis=1, keepdims=True) * 127).astype(np.int8)
        vectors += [row.tobytes() for row in scaled]
    return vectors


def as_matrix(vectors: Sequence[bytes]) -> NDArray[np.int8]:
    return np.frombuffer(b"".join(vectors), np.int8).reshape(len(vectors), -1)


def lengths(matrix: NDArray[np.int8]) -> NDArray[np.float64]:
    squares: NDArray[np.int32] = np.einsum("ij,ij->i", matrix, matrix, dtype=np.int32)
    return np.sqrt(squares.astype(np.float64))


def cosines(
    matrix: NDArray[np.int8], query: bytes, row_lengths: NDArray[np.float64] | None = None
) -> NDArray[np.float64]:
    """Summed as integers, so every machine gets the same result."""
    vector = as_matrix([query])
    products: NDArray[np.int32] = np.einsum("ij,j->i", matrix, vector[0], dtype=np.int32)
    return products.astype(np.float64) / ((lengths(matrix) if row_lengths is None else row_lengths) * lengths(vector))
