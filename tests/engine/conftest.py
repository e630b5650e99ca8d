import time
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from memtrial_memory import Memory
from memtrial_memory import clock as engine_clock


@pytest.fixture
def memory(db_url):
    with Memory.open(db_url) as opened:
        yield opened
        opened.verify()  # whatever a test did through the API, the record must still be whole


class Clock:
    """The real time plus what a test has skipped."""

    def __init__(self):
        self._ahead = 0

    def skip(self, span):
        self._ahead += int(span.total_seconds()) * 10**9

    def time_ns(self):
        return time.time_ns() + self._ahead

    def now(self):
        return datetime.fromtimestamp(self.time_ns() / 1e9, UTC)


@pytest.fixture
def clock(monkeypatch):
    skipping = Clock()
    monkeypatch.setattr(engine_clock, "time", SimpleNamespace(time_ns=skipping.time_ns))
    return skipping
