import time
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from memtrial_memory import Memory
from memtrial_memory import clock as engine_clock
from memtrial_memory.db.postgres import PostgresTransaction


@pytest.fixture
def memory(db_url):
    with Memory.open(db_url) as opened:
        yield opened
        opened.verify()  # whatever a test did through the API, the record must still be whole


class Clock:
    """The real time plus what a test has skipped. It has passed on every clock."""

    def __init__(self):
        self._ahead = 0

    def skip(self, span):
        self._ahead += int(span.total_seconds()) * 10**9

    @property
    def micros(self):
        return self._ahead // 1000

    def time_ns(self):
        return time.time_ns() + self._ahead

    def now(self):
        return datetime.fromtimestamp(self.time_ns() / 1e9, UTC)


@pytest.fixture
def clock(monkeypatch):
    skipping = Clock()
    uptime, server_time = engine_clock.uptime_micros, PostgresTransaction.now
    monkeypatch.setattr(engine_clock, "time", SimpleNamespace(**vars(time) | {"time_ns": skipping.time_ns}))
    monkeypatch.setattr(engine_clock, "uptime_micros", lambda: uptime() + skipping.micros)
    monkeypatch.setattr(PostgresTransaction, "now", lambda tx: server_time(tx) + skipping.micros)
    return skipping
