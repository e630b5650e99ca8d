"""A model for ordinary code: each question waits for its answer, with a deadline and a few retries."""

import asyncio
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import NamedTuple, Self

from memtrial_agents.core.retries import retrying
from memtrial_agents.core.secrets import redactor
from memtrial_agents.models.base import ModelConfig, Question, Rejected
from memtrial_agents.protocol import Refused, Reply, Unavailable
from memtrial_memory import MemtrialError, ModelError
from memtrial_memory.internal import excerpt


class NotServed(ModelError):
    """The provider could not be reached or turned the question away, so there is nothing to pay."""


class Call(NamedTuple):
    ended_at: datetime
    failure: str | None


class BlockingModel:
    """It can be shared by threads, and used from inside an event loop."""

    def __init__(self, config: ModelConfig, timeout: float = 120) -> None:
        self._model = config.open_client(timeout=timeout)
        self._timeout = timeout
        self.latest_call: Call | None = None
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="memtrial-model", daemon=True)
        self._thread.start()
        self._closing = threading.Lock()

    def ask(self, question: Question) -> Reply:
        """Raises ModelError, with any secret blanked, if there is no answer."""
        with self._noted():
            return self._ask(question)

    @contextmanager
    def _noted(self) -> Iterator[None]:
        try:
            yield
        except ModelError as error:
            self.latest_call = Call(datetime.now(UTC), str(error))
            raise
        self.latest_call = Call(datetime.now(UTC), None)

    def _ask(self, question: Question) -> Reply:
        with self._closing:
            if self._loop.is_closed():
                raise NotServed("The model has been closed. Open it again.")
            answer = asyncio.run_coroutine_threadsafe(self._with_retries(question), self._loop)
        try:
            return answer.result()
        except CancelledError:
            raise ModelError("The model was closed before it answered.") from None
        except TimeoutError:
            raise ModelError(f"The model gave no answer within {self._timeout:g} s.") from None
        except MemtrialError as error:
            failure = NotServed if isinstance(error, Unavailable | Refused | Rejected) else ModelError
            raise failure(excerpt(redactor()(str(error)), 500)) from None

    def close(self) -> None:
        """A question that is under way on another thread ends with ModelError."""
        with self._closing:
            if not self._loop.is_closed():
                asyncio.run_coroutine_threadsafe(self._shut_down(), self._loop).result()
                self._loop.call_soon_threadsafe(self._loop.stop)
                self._thread.join()
                self._loop.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def _shut_down(self) -> None:
        under_way = asyncio.all_tasks() - {asyncio.current_task()}
        for task in under_way:
            task.cancel()
        await asyncio.gather(*under_way, return_exceptions=True)
        await self._model.close()

    @retrying(attempts=3)
    async def _with_retries(self, question: Question) -> Reply:
        return await asyncio.wait_for(self._model.ask(question), self._timeout)
