"""The event loop on which an async agent runs, and whose fault it is when that loop is blocked."""

import asyncio
import re
import sys
import threading
import time
import traceback
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import Context, ContextVar
from dataclasses import dataclass
from typing import Any

from memtrial_agents.protocol import Unavailable
from memtrial_agents.usercode.processes import end_awaited_processes
from memtrial_agents.usercode.threads import ABANDONED, Abandoned, deliver, interrupt

if sys.platform == "win32":
    _PlatformLoop = asyncio.ProactorEventLoop
else:
    _PlatformLoop = asyncio.SelectorEventLoop

_GRACE_SECONDS = 1
_BLOCKING_STEP_SECONDS = 0.1
# A run that lost more of its time than this to other runs did not get a fair try.
_FAIR_LOSS = 0.25
# The default is a few threads, which calls that never return would soon use up.
_MOST_EXECUTOR_THREADS = 10_000
_BOUND_TO_ANOTHER_LOOP = re.compile(r"different (event )?loop|Event loop is closed")


@dataclass(eq=False)
class _Run:
    future: asyncio.Future[Any]
    blocked_seconds: float = 0


_current_run: ContextVar[_Run | None] = ContextVar("memtrial_run", default=None)


class _TimedLoop(_PlatformLoop):
    """Knows which run holds it. A run's tasks inherit its context, so their steps count as its own."""

    step: tuple[_Run | None, float] | None = None
    """The run whose step is under way, and when that began."""
    blocked_seconds = 0.0

    def call_soon(self, callback: Callable[..., object], *args: Any, context: Context | None = None) -> asyncio.Handle:  # type: ignore[override]
        return super().call_soon(self._timed, callback, args, context=context)

    def blocked_for_others(self, run: _Run) -> float:
        """A running total of the time for which runs other than this one have blocked the loop."""
        step = self.step
        so_far = time.monotonic() - step[1] if step and step[0] is not run else 0
        return self.blocked_seconds + so_far - run.blocked_seconds

    def _timed(self, callback: Callable[..., object], args: tuple[Any, ...]) -> None:
        run, began = self.step = _current_run.get(), time.monotonic()
        try:
            callback(*args)
        finally:
            self.step = None
            if (seconds := time.monotonic() - began) > _BLOCKING_STEP_SECONDS:
                self.blocked_seconds += seconds
                if run:
                    run.blocked_seconds += seconds


class _LoopThread(threading.Thread):
    def __init__(self) -> None:
        super().__init__(name="memtrial-agent-loop", daemon=True)
        self.loop = _TimedLoop()
        self.runs: set[_Run] = set()
        self.has_lost_a_run = False
        self._stopping = False
        self._executor_name = f"memtrial-executor-{id(self)}"
        self.loop.set_default_executor(ThreadPoolExecutor(_MOST_EXECUTOR_THREADS, self._executor_name))
        self.start()

    def run(self) -> None:
        while not self._stopping:
            with suppress(Abandoned, SystemExit, KeyboardInterrupt):  # asyncio lets these out of any task
                self.loop.run_forever()
        with suppress(Abandoned, SystemExit, RuntimeError):
            if tasks := asyncio.all_tasks(self.loop):
                for task in tasks:
                    task.cancel()
                self.loop.run_until_complete(asyncio.wait(tasks, timeout=_GRACE_SECONDS))
        self.loop.close()

    def stop(self) -> None:
        for thread in threading.enumerate():
            if self.has_lost_a_run and (thread is self or thread.name.startswith(self._executor_name)):
                thread.name = ABANDONED

        def leave() -> None:
            self._stopping = True
            self.loop.stop()

        self.loop.call_soon_threadsafe(leave)

    async def answers(self) -> bool:
        answered = asyncio.get_running_loop().create_future()
        with suppress(RuntimeError):  # it has been replaced, and has closed
            self.loop.call_soon_threadsafe(deliver, answered, None, None)
        return bool((await asyncio.wait([answered], timeout=_GRACE_SECONDS))[0])


class AgentLoop:
    """One event loop for all of an agent's coroutines, since its clients are bound to the loop that first used them."""

    def __init__(self) -> None:
        self._thread: _LoopThread | None = None
        self._was_replaced = False

    async def run(self, start: Callable[[], Awaitable[Any]]) -> Any:
        """Cancelling this raises Unavailable instead, if other runs took the time."""
        thread = self._thread = self._thread or _LoopThread()
        run = _Run(asyncio.get_running_loop().create_future())
        began, blocked_before = time.monotonic(), thread.loop.blocked_for_others(run)
        thread.runs.add(run)
        running = asyncio.run_coroutine_threadsafe(_call(run, start), thread.loop)
        try:
            return await run.future
        except asyncio.CancelledError:
            lost = (thread.loop.blocked_for_others(run) - blocked_before) / (time.monotonic() - began + 1e-9)
            running.cancel()
            thread.has_lost_a_run = True
            await self._unblock(thread)
            if lost > _FAIR_LOSS:
                raise _blocked_loop_error() from None
            raise
        except RuntimeError as error:
            if self._was_replaced and _BOUND_TO_ANOTHER_LOOP.search(str(error)):
                raise _blocked_loop_error() from None
            raise
        finally:
            thread.runs.discard(run)

    def close(self) -> None:
        if self._thread:
            self._thread.stop()
            self._thread = None

    async def _unblock(self, thread: _LoopThread) -> None:
        """Interrupt a step that nobody waits for. If it still holds the loop, leave that loop behind."""
        step = thread.loop.step
        if await thread.answers() or step is None or thread.loop.step is not step or self._thread is not thread:
            return
        if step[0] and not step[0].future.done():
            return  # it still has time, and will come here itself when that is up
        interrupt(thread)
        if not await thread.answers() and thread.loop.step is step and self._thread is thread:
            self._was_replaced = True
            self.close()
            for other in thread.runs:
                deliver(other.future, None, _blocked_loop_error())


async def _call(run: _Run, start: Callable[[], Awaitable[Any]]) -> None:
    async def call() -> None:
        try:
            if not run.future.done():  # its time may have run out while the loop was blocked
                deliver(run.future, await start(), None)
        except BaseException as error:
            if run.future.cancelled():
                end_awaited_processes(frame for frame, _ in traceback.walk_tb(error.__traceback__))
            deliver(run.future, None, error)

    _current_run.set(run)
    await asyncio.create_task(call())  # a task of its own, so that its first step is already the run's


def _blocked_loop_error() -> Unavailable:
    return Unavailable("Another run blocked the agent's event loop. Make the agent a plain function, or await its I/O.")
