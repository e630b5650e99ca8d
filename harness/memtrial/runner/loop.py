"""Running a coroutine from ordinary code, also where an event loop is already running, as in a notebook."""

import asyncio
import sys
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")
_SWITCH_SECONDS = 0.0001


def run_to_end(work: Coroutine[Any, Any, T], meanwhile: Callable[[], object] | None = None) -> T:
    """It runs on a loop and thread of its own. Ctrl-C cancels it, lets it clean up, and is then raised here.

    `meanwhile` is work for this thread, in the time that the loop spends waiting.
    """
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)
    ended = threading.Event()

    def drive() -> None:
        try:
            loop.run_until_complete(asyncio.wait([task]))
            loop.run_until_complete(loop.shutdown_asyncgens())
        finally:
            loop.close()
            ended.set()

    threading.Thread(target=drive, name="memtrial-runner", daemon=True).start()
    try:
        if meanwhile:
            _with_short_switch_interval(meanwhile)
        while not ended.wait(0.2):  # in steps, since a signal that lands on another thread does not end the wait
            pass
    except BaseException:
        with suppress(RuntimeError):  # it has just ended by itself
            loop.call_soon_threadsafe(task.cancel)
        ended.wait()
        raise
    return task.result()


def _with_short_switch_interval(work: Callable[[], object]) -> None:
    """By default the loop would wait 5 ms for the interpreter after every read and write."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        work()
    finally:
        sys.setswitchinterval(usual)
