"""Running a user's functions away from the runner's event loop, so that a deadline holds whatever they do."""

import asyncio
import ctypes
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from memtrial_agents.protocol import Crash
from memtrial_agents.usercode.processes import end_awaited_processes

ABANDONED = "memtrial-abandoned"
"""The name of a thread that is still inside a call which nobody waits for."""


class Abandoned(BaseException):
    """Raised inside a thread whose call is past its deadline."""


def interrupt(thread: threading.Thread) -> None:
    """A thread cannot be killed. This ends a busy loop at its next bytecode, and a wait for a process at once."""
    frame = sys._current_frames().get(thread.ident or 0)
    frames = [caller for caller, _ in traceback.walk_stack(frame)] if frame else []
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident or 0), ctypes.py_object(Abandoned))
    end_awaited_processes(frames)


def deliver(future: asyncio.Future[Any], result: object, error: BaseException | None) -> None:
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
        with suppress(Abandoned):
            while job := self.jobs.get():
                function, future = job
                try:
                    deliver(future, function(), None)
                except BaseException as error:
                    deliver(future, None, error)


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
                worker.name = ABANDONED
                interrupt(worker)
                worker.jobs.put(None)
            else:
                self._idle.append(worker)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().jobs.put(None)
