"""A blocking call that many requests can await at the cost of one."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

T = TypeVar("T")


class SharedCall(Generic[T]):
    """Each caller gets the result of a run that began after it asked, so a result is never stale.

    It has one thread of its own: it waits for no page, and a database that hangs holds up no more than that thread.
    Only the event loop may use it.
    """

    def __init__(self, call: Callable[[], T]) -> None:
        self._call = call
        self._thread = ThreadPoolExecutor(1, "memtrial-check")
        self._waiting: list[asyncio.Future[T]] = []
        self._runner: asyncio.Task[None] | None = None

    def start(self) -> "asyncio.Future[T]":
        """Cancelling it, or never awaiting it, affects no other caller."""
        answer: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        answer.add_done_callback(lambda done: done.cancelled() or done.exception())  # or an unread failure is logged
        self._waiting.append(answer)
        if not self._runner or self._runner.done():
            self._runner = asyncio.create_task(self._run())
        return answer

    def close(self) -> None:
        self._thread.shutdown(wait=False)

    async def _run(self) -> None:
        while self._waiting:
            served, self._waiting = self._waiting, []
            try:
                result = await asyncio.get_running_loop().run_in_executor(self._thread, self._call)
            except Exception as error:
                # Those who asked meanwhile share the failure, or they would wait out two deadlines.
                served, self._waiting = served + self._waiting, []
                for answer in served:
                    if not answer.done():
                        answer.set_exception(error)
            else:
                for answer in served:
                    if not answer.done():
                        answer.set_result(result)
