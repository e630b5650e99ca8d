"""Running a user's code away from the runner's event loop, so that a deadline holds whatever the code does."""

import asyncio
import ctypes
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from memtrial_agents.protocol import Crash, Unavailable

ABANDONED = "memtrial-abandoned"
"""The name of a thread that is still inside a call which nobody waits for."""
_CANCEL_SECONDS = 1


class _Abandoned(BaseException):
    """Raised inside a thread whose call is past its deadline."""


def _abandon(thread: threading.Thread) -> None:
    # A thread cannot be killed. This ends a busy loop, which would slow every other run, at its next bytecode.
    thread.name = ABANDONED
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident or 0), ctypes.py_object(_Abandoned))


def _deliver(future: asyncio.Future[Any], result: object, error: BaseException | None) -> None:
    """Settle a future from any thread."""

    def settle() -> None:
        if future.done():
            return
        if error is None:
            future.set_result(result)
        elif isinstance(error, Exception) and not isinstance(error, StopIteration):
            future.set_exception(error)
        else:  # sys.exit() in an agent must not end the trial
            future.set_exception(Crash(f"{type(error).__name__}: {error}"))

    with suppress(RuntimeError):  # the trial is over, and its loop closed
        future.get_loop().call_soon_threadsafe(settle)


class _Worker(threading.Thread):
    def __init__(self) -> None:
        super().__init__(name="memtrial-agent", daemon=True)
        self.jobs: SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]] | None] = SimpleQueue()
        self.start()

    def run(self) -> None:
        with suppress(_Abandoned):
            while job := self.jobs.get():
                function, future = job
                try:
                    _deliver(future, function(), None)
                except BaseException as error:
                    _deliver(future, None, error)


class DaemonThreads:
    """Unlike the standard pool, a call that never returns takes no slot and does not keep the process alive."""

    def __init__(self) -> None:
        self._idle: list[_Worker] = []

    async def run(self, function: Callable[[], Any]) -> Any:
        worker = self._idle.pop() if self._idle else _Worker()
        future = asyncio.get_running_loop().create_future()
        worker.jobs.put((function, future))
        try:
            return await future
        finally:
            if future.cancelled():
                _abandon(worker)
                worker.jobs.put(None)
            else:
                self._idle.append(worker)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().jobs.put(None)


class _LoopThread(threading.Thread):
    def __init__(self) -> None:
        super().__init__(name="memtrial-agent-loop", daemon=True)
        self.loop = asyncio.new_event_loop()
        self.waiting: dict[asyncio.Future[Any], asyncio.Task[None] | None] = {}
        self.start()

    def run(self) -> None:
        with suppress(_Abandoned):
            self.loop.run_forever()
        self.loop.close()

    async def is_blocked(self) -> bool:
        answered = asyncio.get_running_loop().create_future()
        self.loop.call_soon_threadsafe(_deliver, answered, None, None)
        return bool((await asyncio.wait([answered], timeout=_CANCEL_SECONDS))[1])


class AgentLoop:
    """One event loop for all of an agent's coroutines, since its clients are bound to the loop that first used them."""

    def __init__(self) -> None:
        self._thread: _LoopThread | None = None

    async def run(self, start: Callable[[], Awaitable[Any]]) -> Any:
        thread = self._thread = self._thread or _LoopThread()
        future = asyncio.get_running_loop().create_future()

        async def call() -> None:
            thread.waiting[future] = asyncio.current_task()
            try:
                _deliver(future, await start(), None)
            except BaseException as error:
                _deliver(future, None, error)

        thread.waiting[future] = None
        running = asyncio.run_coroutine_threadsafe(call(), thread.loop)
        try:
            return await future
        except asyncio.CancelledError:
            running.cancel()
            if (self._thread is not thread or await thread.is_blocked()) and not self._replace(thread, future):
                raise _held_up() from None
            raise
        finally:
            thread.waiting.pop(future, None)

    def close(self) -> None:
        if self._thread:
            self._thread.loop.call_soon_threadsafe(self._thread.loop.stop)
            self._thread = None

    def _replace(self, thread: _LoopThread, future: asyncio.Future[Any]) -> bool:
        """Leave a blocked loop behind, and say whether this call is the one that blocks it."""
        blocker = asyncio.current_task(thread.loop)
        if self._thread is thread:
            self.close()
            _abandon(thread)
            for other, task in list(thread.waiting.items()):
                if not other.done() and task is not blocker:
                    other.set_exception(_held_up())
        return blocker is not None and thread.waiting.get(future) is blocker


def _held_up() -> Unavailable:
    return Unavailable("Another run blocked the agent's event loop. Make the agent a plain function, or await its I/O.")
