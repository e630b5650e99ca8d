"""The order in which requests run.

Python runs one thread at a time, and a thread gives way at each row that it fetches. With 32 requests under way, the
one that holds the database's write lock crawls, and every write behind it waits for seconds. So requests take turns,
in the order in which they came. One that waits for a model or a database, or that takes long, goes on without its turn.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

_MOST_RUNNING = 32  # routes share 40 threads, so slow ones can never keep a sign-in waiting for one
_TURNS = 2  # one can use the processor while the other waits for the disk or the database
_LONGEST_TURN = 1.0
_GLANCE = 0.05
_BUSY_SHARE = 0.1  # more would let writers pile up while the first waits for its database


class RequestQueue:
    def __init__(self) -> None:
        self._running = asyncio.Semaphore(_MOST_RUNNING)
        self._turns = asyncio.Semaphore(_TURNS)

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        async with self._running:
            await self._turns.acquire()
            turn = asyncio.create_task(_while_busy())
            turn.add_done_callback(lambda _: self._turns.release())
            try:
                yield
            finally:
                turn.cancel()


async def _while_busy() -> None:
    """Returns once the process has time to spare, or the longest turn is over."""
    deadline = time.monotonic() + _LONGEST_TURN
    while (began := time.monotonic()) < deadline:
        used = time.process_time()
        await asyncio.sleep(_GLANCE)
        # Waking late means that other programs have the processor, so the time that was not used was not spare.
        is_on_time = time.monotonic() - began < _GLANCE * 1.5
        if is_on_time and time.process_time() - used < _GLANCE * _BUSY_SHARE:
            return
