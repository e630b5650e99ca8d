"""How many of an agent's calls may be in flight, and when the next may start."""

import asyncio
import random
import time

from memtrial_agents.core.attempt import Attempt

_FIRST_CALLS = 3
_FIRST_CALLS_SECONDS = 2
_LONGEST_PAUSE = 16


class Throttle:
    """Under 429s the window halves and every call pauses. It grows back with each answer.

    A `cautious` one makes only a few calls until it hears back, so that a wrong key costs a few, not a full window.
    """

    def __init__(self, most: int, requests_per_minute: float | None = None, cautious: bool = False) -> None:
        self.window = float(most)
        self.fruitless_pauses = 0
        """Pauses since the last call that got through."""
        self._most = most
        self._spacing = 60 / requests_per_minute if requests_per_minute else 0
        self._cautious = cautious
        self._in_flight = 0
        self._first_start: float | None = None
        self._not_before = self._last_cut = 0.0
        self._open = True
        self._line = asyncio.Lock()
        self._changed = asyncio.Event()

    async def enter(self, calls: int = 1) -> float:
        """Wait for a turn, and return the moment that it began."""
        async with self._line:
            while (seconds := self._seconds_to_wait()) != 0:
                self._changed.clear()
                alarm = seconds and asyncio.get_running_loop().call_later(seconds, self._changed.set)
                await self._changed.wait()
                if alarm:
                    alarm.cancel()
            now = time.monotonic()
            self._first_start = self._first_start or now
            self._not_before = now + self._spacing * calls
            self._in_flight += 1
            return now

    def leave(self, entered: float, attempt: Attempt | None) -> None:
        now = time.monotonic()
        if attempt and attempt.throttled:
            pause = attempt.retry_after or 0.0
            if entered >= self._last_cut:  # calls that were already in flight tell of the same overload
                self.window = max(min(self.window, self._in_flight) / 2, 1)
                self._last_cut = now
                pause = pause or backoff(self.fruitless_pauses, first=0.25)
                self.fruitless_pauses += 1
            self._not_before = max(self._not_before, now + pause)
        elif attempt and attempt.status in ("answered", "crashed"):
            self.window = min(self.window + max(1 / self.window, 1 / 16), self._most)
            self.fruitless_pauses = 0
            self._cautious = False
        self._in_flight -= 1
        self._changed.set()

    def release_all(self) -> None:
        """Let every waiter through, so that it can see that the trial has stopped."""
        self._open = False
        self._changed.set()

    def _seconds_to_wait(self) -> float | None:
        """None is until a call ends."""
        if not self._open:
            return 0
        if self._in_flight >= int(self.window):
            return None
        until = self._not_before
        if self._cautious and self._first_start and self._in_flight >= _FIRST_CALLS:
            until = max(until, self._first_start + _FIRST_CALLS_SECONDS)
        return max(until - time.monotonic(), 0)


def backoff(failures: int, first: float = 0.5) -> float:
    """Doubling, with jitter so that calls which failed together do not return together."""
    return min(first * 2.0**failures, _LONGEST_PAUSE) * random.uniform(0.5, 1)
