"""Exact nearest neighbours in this process, for a database that has no vector index."""

import threading
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from memtrial_memory.db import Transaction
from memtrial_memory.embedders.vectors import as_matrix, lengths
from memtrial_memory.recall.index import EmbeddingSpace

_BLOCK = 16_384  # vectors; a block's sums stay in the processor's cache
_PAGE = 2048


class _Block:
    """Held by dimension, so that a query reads only the dimensions in which it is not zero."""

    def __init__(self, width: int) -> None:
        self.size = 0
        self.columns = np.zeros((width, 0), np.int8)
        self.numbers = np.zeros(0, np.int64)
        self.scales = np.zeros(0, np.float32)

    def extend(self, numbers: Sequence[int], matrix: NDArray[np.int8]) -> None:
        stop = self.size + len(numbers)
        if stop > self.columns.shape[1]:
            self.columns = np.pad(self.columns, ((0, 0), (0, max(stop, min(2 * stop, _BLOCK)) - self.columns.shape[1])))
        self.columns[:, self.size : stop] = matrix.T
        self.numbers = np.append(self.numbers, numbers)
        self.scales = np.append(self.scales, (1 / lengths(matrix)).astype(np.float32))
        self.size = stop

    def scores(self, dimensions: NDArray[np.intp], weights: NDArray[np.float32]) -> NDArray[np.float32]:
        products: NDArray[np.float32] = np.einsum("i,ij->j", weights, self.columns[dimensions, : self.size])
        return products * self.scales


class VectorCache:
    """A copy of one kind's vectors, at one byte a component. Each search first reads what is new."""

    def __init__(self, namespace_id: str, kind: str) -> None:
        self._namespace_id = namespace_id
        self._kind = kind
        self._lock = threading.Lock()
        self._reset(("", 0))

    def nearest(
        self,
        tx: Transaction,
        space: EmbeddingSpace,
        query: bytes,
        limit: int,
        population: int,
        among: Sequence[int] | None,
    ) -> list[int]:
        with self._lock:
            held = sum(block.size for block in self._blocks)
            if self._space != space[:2] or held > 2 * population + 1000:  # another embedder, or mostly retired
                self._reset(space[:2])
            self._read_new(tx, space)
            if not self._blocks:
                return []
            vector = np.frombuffer(query, np.int8)
            dimensions = np.flatnonzero(vector)
            scores = np.concatenate(
                [block.scores(dimensions, vector[dimensions].astype(np.float32)) for block in self._blocks]
            )
            numbers = np.concatenate([block.numbers for block in self._blocks])
        if among is not None:
            allowed = np.isin(numbers, among)
            scores, numbers = scores[allowed], numbers[allowed]
        # The copy is not told of removals, so the database confirms the best, and more are tried until enough stand.
        confirm = "SELECT number FROM recallable WHERE namespace_id = ? AND number IN (...)"
        tried = limit
        while True:
            best = np.argpartition(-scores, tried)[:tried] if tried < len(scores) else np.arange(len(scores))
            ranked: list[int] = numbers[best[np.argsort(-scores[best], kind="stable")]].tolist()
            standing = {number for (number,) in tx.rows_in(confirm, self._namespace_id, among=ranked)}
            if len(standing) >= limit or tried >= len(scores):
                return [number for number in ranked if number in standing][:limit]
            tried *= 4

    def _reset(self, space: tuple[str, int]) -> None:
        self._space = space
        self._blocks: list[_Block] = []
        self._read_to = 0

    def _read_new(self, tx: Transaction, space: EmbeddingSpace) -> None:
        sql = f"""SELECT number, (SELECT components FROM vectors v WHERE v.namespace_id = r.namespace_id
                  AND v.text_id = r.text_id) FROM recallable r WHERE namespace_id = ? AND kind = ? AND number > ?
                  ORDER BY number LIMIT {_PAGE}"""
        while self._read_to < space.last_number:
            rows = tx.rows(sql, self._namespace_id, self._kind, self._read_to)
            if rows:
                if not self._blocks or self._blocks[-1].size + len(rows) > _BLOCK:
                    self._blocks.append(_Block(space.width))
                self._blocks[-1].extend([row[0] for row in rows], as_matrix([row[1] for row in rows]))
            self._read_to = rows[-1][0] if len(rows) == _PAGE else space.last_number
