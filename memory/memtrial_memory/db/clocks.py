"""The time that a write may record, on a machine whose clock can jump.

A time that is too late lasts: later changes must follow it, and what it expires has fallen for good. One that is too
early mends itself. So where a second clock disagrees with this machine's, a write takes the earlier.
"""

import logging
import os
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from memtrial_memory import clock

_MINUTE = 60_000_000
_AHEAD_OF_SERVER = 5 * _MINUTE
# A virtual machine that was paused for a weekend sees a true jump.
_LONGEST_STEP = 3 * clock.DAY
_PROBATION = 10 * _MINUTE

_log = logging.getLogger("memtrial")


class ServerClock:
    """This machine's clock, unless it is well ahead of the database server's."""

    def __init__(self) -> None:
        self._server_less_uptime = clock.NEVER
        self._has_warned = False

    def stamp(self, ask_server: Callable[[], int]) -> int:
        now = clock.now_micros()
        if now - clock.uptime_micros() <= self._server_less_uptime + _AHEAD_OF_SERVER:
            return now
        server = ask_server()
        self._server_less_uptime = server - clock.uptime_micros()
        if now <= server + _AHEAD_OF_SERVER:
            return now
        if not self._has_warned:
            self._has_warned = True
            _warn(now, server, "the database server's time")
        return server


class _Setting(NamedTuple):
    booted_at: int
    """The time, less the uptime. It moves only when the clock is set."""
    doubted_since: int | None = None
    """An uptime."""


class MachineClock:
    """This machine's clock, but a long jump forward is believed only once it has lasted.

    The SQLite store remembers the clock's setting, so a process that starts during the jump doubts it too.
    """

    def __init__(self) -> None:
        self._setting = _Setting(clock.now_micros() - clock.uptime_micros())
        self._stored: _Setting | None = None
        self._has_warned = False

    def stamp(self) -> int:
        now, uptime, (booted_at, doubted_since) = clock.now_micros(), clock.uptime_micros(), self._setting
        step = now - uptime - booted_at
        doubted_since = uptime if doubted_since is None else doubted_since
        if step <= _LONGEST_STEP or uptime - doubted_since >= _PROBATION:
            # A step back is not followed, or its correction would look like a jump.
            self._setting = _Setting(now - uptime if step > _MINUTE else booted_at)
            return now
        self._setting = _Setting(booted_at, doubted_since)
        if not self._has_warned:
            self._has_warned = True
            _warn(now, booted_at + uptime, "the time from before it jumped, for up to ten minutes")
        return booted_at + uptime

    def load(self, connection: sqlite3.Connection) -> None:
        if self._stored or connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'memtrial_clock'").fetchall():
            sql = "SELECT booted_at, doubted_since FROM memtrial_clock WHERE boot = ?"
            for row in connection.execute(sql, (_boot(),)).fetchall():
                if row != self._stored:
                    self._setting = self._stored = _Setting(*row)

    def save(self, connection: sqlite3.Connection) -> None:
        if (setting := self._setting) != self._stored:
            columns = "boot TEXT NOT NULL, booted_at BIGINT NOT NULL, doubted_since BIGINT"
            connection.execute(f"CREATE TABLE IF NOT EXISTS memtrial_clock ({columns})")
            connection.execute("DELETE FROM memtrial_clock")
            connection.execute("INSERT INTO memtrial_clock VALUES (?, ?, ?)", (_boot(), *setting))


@cache
def _boot() -> str:
    """Uptimes can be compared only within one. Where the system does not name it, each process has its own."""
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text(encoding="ascii").strip()
    return os.urandom(16).hex()


def _warn(now: int, used: int, instead: str) -> None:
    shown, other = (f"{clock.from_micros(each):%Y-%m-%d %H:%M} UTC" for each in (now, used))
    _log.warning("This machine's clock says %s, which looks wrong. Writes use %s (%s).", shown, instead, other)
