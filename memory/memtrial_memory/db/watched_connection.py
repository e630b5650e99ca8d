"""A connection that gives up on a silent server. A frozen one enforces no timeout of its own, and keeps TCP alive."""

import time
from functools import cached_property
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen

from memtrial_memory.db.base import NoAnswerError
from memtrial_memory.db.pipeline import Pipeline
from memtrial_memory.db.transaction import Row

T = TypeVar("T")

_ANSWERS_OF_A_LONG_JOB = 100


class WatchedConnection(psycopg.Connection[Row]):
    opened_at = 0.0
    _allowed = _left = float("inf")
    _answers = 0

    @cached_property
    def statements(self) -> Pipeline:
        return Pipeline(self, self._count_answers)

    def allow(self, seconds: float) -> None:
        """Of silence in all. A long job that keeps getting answers is allowed as much again and again."""
        self._allowed = self._left = seconds
        self._answers = 0

    def wait(self, gen: PQGen[T], *args: Any, **kwargs: Any) -> T:
        result = super().wait(self._watched(gen), *args, **kwargs)
        self._count_answers(1)
        return result

    def _count_answers(self, count: int) -> None:
        self._answers += count
        if self._answers >= _ANSWERS_OF_A_LONG_JOB:
            self.allow(self._allowed)

    def _watched(self, exchange: PQGen[T]) -> PQGen[T]:
        try:
            wanted = next(exchange)
            while self._left > 0:
                before = time.monotonic()
                ready = yield wanted  # nothing, if a tenth of a second has passed
                if not ready:
                    self._left -= time.monotonic() - before
                wanted = exchange.send(ready)
        except StopIteration as finished:
            return finished.value  # type: ignore[no-any-return]
        self.pgconn.finish()  # a rollback would wait too
        raise NoAnswerError
