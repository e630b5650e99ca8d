"""`Memory` for asyncio. Each call runs the same code on a thread, so the loop never waits for the database."""

import contextvars
from collections.abc import Callable, Coroutine, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from memtrial_memory.awaiting import RUN_ON_CALLERS_LOOP
from memtrial_memory.errors import StoreError
from memtrial_memory.memory import Memory

P = ParamSpec("P")
T = TypeVar("T")

# Most of them would be waiting for a judge or an embedder. The loop's own few threads are left to those.
_THREADS = ThreadPoolExecutor(256, "memtrial-async")


async def in_thread(work: Callable[[], T]) -> T:
    """Cancelling it cancels the judge or embedder that it awaits. A transaction that has begun is left to end."""
    import asyncio

    loop, context = asyncio.get_running_loop(), contextvars.copy_context()
    awaited: list[Future[Any]] = []
    is_cancelled = False

    def run_on_loop(coroutine: Coroutine[Any, Any, Any]) -> Any:
        awaited.append(future := asyncio.run_coroutine_threadsafe(coroutine, loop))
        if is_cancelled:
            future.cancel()
        return future.result()

    context.run(RUN_ON_CALLERS_LOOP.set, run_on_loop)
    try:
        return await loop.run_in_executor(_THREADS, context.run, work)
    finally:
        is_cancelled = True
        for future in awaited:
            future.cancel()


def _awaitable(
    method: Callable[Concatenate[Memory, P], T],
) -> Callable[Concatenate["AsyncMemory", P], Coroutine[Any, Any, T]]:
    @wraps(method)
    async def call(self: "AsyncMemory", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await in_thread(lambda: method(self.sync, *args, **kwargs))

    return call


def _opener(open: Callable[P, Memory]) -> Callable[P, "AsyncMemory"]:
    @wraps(open)
    def later(*args: P.args, **kwargs: P.kwargs) -> "AsyncMemory":
        return AsyncMemory(partial(open, *args, **kwargs))

    return later


class AsyncMemory:
    """Has the methods of `Memory`, to be awaited. Its judge and its embedder may be async, and run on your loop.

    Make one with `async with AsyncMemory.open(url)` or `await AsyncMemory.open(url)`. Both take the
    arguments of `Memory.open`.
    """

    def __init__(self, memory: Memory | Callable[[], Memory]) -> None:
        self._memory = memory

    open = staticmethod(_opener(Memory.open))

    @property
    def sync(self) -> Memory:
        """The same memory, for `Actions`, `Worker` and `.versions`. Its calls block."""
        if not isinstance(self._memory, Memory):
            raise StoreError("This memory is not open yet. Write `await AsyncMemory.open(...)`, or use `async with`.")
        return self._memory

    def scoped(self, *, user_id: str) -> "AsyncMemory":
        """As `Memory.scoped`. It is not awaited."""
        return AsyncMemory(self.sync.scoped(user_id=user_id))

    async def __aenter__(self) -> Self:
        if not isinstance(self._memory, Memory):
            self._memory = await in_thread(self._memory)
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    close = _awaitable(Memory.close)
    believe = _awaitable(Memory.believe)
    believe_all = _awaitable(Memory.believe_all)
    declare_multi_valued = _awaitable(Memory.declare_multi_valued)
    support = _awaitable(Memory.support)
    contradict = _awaitable(Memory.contradict)
    retract = _awaitable(Memory.retract)
    dispute = _awaitable(Memory.dispute)
    resolve = _awaitable(Memory.resolve)
    quarantine = _awaitable(Memory.quarantine)
    unquarantine = _awaitable(Memory.unquarantine)
    add_episode = _awaitable(Memory.add_episode)
    add_task = _awaitable(Memory.add_task)
    complete_task = _awaitable(Memory.complete_task)
    observe = _awaitable(Memory.observe)
    judge_pending = _awaitable(Memory.judge_pending)
    consolidate = _awaitable(Memory.consolidate)
    decide = _awaitable(Memory.decide)
    plan = _awaitable(Memory.plan)
    blast_radius = _awaitable(Memory.blast_radius)
    recall = _awaitable(Memory.recall)
    get = _awaitable(Memory.get)
    beliefs = _awaitable(Memory.beliefs)
    history = _awaitable(Memory.history)
    evidence = _awaitable(Memory.evidence)
    diff = _awaitable(Memory.diff)
    moments = _awaitable(Memory.moments)
    disputes = _awaitable(Memory.disputes)
    episodes = _awaitable(Memory.episodes)
    tasks = _awaitable(Memory.tasks)
    decisions = _awaitable(Memory.decisions)
    actions = _awaitable(Memory.actions)
    why = _awaitable(Memory.why)
    graph = _awaitable(Memory.graph)
    changes = _awaitable(Memory.changes)
    verify = _awaitable(Memory.verify)
    repair_clock = _awaitable(Memory.repair_clock)
    erase = _awaitable(Memory.erase)
    erase_namespace = _awaitable(Memory.erase_namespace)
    export_to = _awaitable(Memory.export_to)
    import_from = _awaitable(Memory.import_from)
    snapshot = _awaitable(Memory.snapshot)
    impact = _awaitable(Memory.impact)
    release = _awaitable(Memory.release)
    reembed = _awaitable(Memory.reembed)
    health = _awaitable(Memory.health)
