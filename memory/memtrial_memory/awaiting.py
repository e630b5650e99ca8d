"""Calling a user's function, which may be async, from the engine's code, which is not."""

import inspect
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

T = TypeVar("T")

RUN_ON_CALLERS_LOOP: ContextVar[Callable[[Coroutine[Any, Any, Any]], Any] | None] = ContextVar("loop", default=None)
"""Set by AsyncMemory. An async client works only on the loop that it was first used on."""


def await_if_needed(result: T | Awaitable[T]) -> T:
    """What a sync or async function returns."""
    if not inspect.isawaitable(result):
        return result

    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    async def awaited() -> T:
        RUN_ON_CALLERS_LOOP.set(None)  # a blocking call from here would wait for the loop that it blocks
        return await result

    if run := RUN_ON_CALLERS_LOOP.get():
        return run(awaited())  # type: ignore[no-any-return]
    with ThreadPoolExecutor(1) as thread:  # this one may be running a loop already
        return thread.submit(copy_context().run, asyncio.run, awaited()).result()
