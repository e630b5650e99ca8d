"""How well an entry is remembered: e^(-t/S), where t is the time since it was affirmed or used, and use raises S.

The curve is that of Ebbinghaus, as Zhong et al. (2023) use it in MemoryBank.
"""

import math
import threading
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from memtrial_memory.clock import DAY
from memtrial_memory.db import Transaction
from memtrial_memory.errors import StoreError
from memtrial_memory.log.namespace import Namespace

_FIRST_STRENGTH = 7 * DAY
_FLUSH_SECONDS = 1.0


def retention(idle_micros: int, uses: int) -> float:
    return math.exp(-max(idle_micros, 0) / (_FIRST_STRENGTH * (1 + math.log2(1 + uses))))


class RecallCounter:
    """Counts what recall returned. It writes a moment later on another thread, so that a reader never waits."""

    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace
        self._lock = threading.Lock()
        self._writing = threading.Lock()
        self._counts: Counter[str] = Counter()
        self._timer: threading.Timer | None = None

    def add(self, belief_ids: Iterable[str]) -> None:
        with self._lock:
            self._counts.update(belief_ids)
            if self._counts and not self._timer:
                self._timer = threading.Timer(_FLUSH_SECONDS, self.flush)
                self._timer.daemon = True
                self._timer.start()

    def flush(self) -> None:
        with self._writing:
            with self._lock:
                counts, self._counts = self._counts, Counter()
                if self._timer:
                    self._timer.cancel()
                self._timer = None
            # Sorted, so that two processes lock their common rows in the same order.
            counted = sorted(counts.items())

            def write(tx: Transaction) -> None:
                now = tx.stamp()
                rows = [(self._namespace.id, id, times, now) for id, times in counted]
                add = """ON CONFLICT (namespace_id, belief_id) DO UPDATE
                         SET times = uses.times + excluded.times, last_used_at = excluded.last_used_at"""
                tx.insert("uses", ["namespace_id", "belief_id", "times", "last_used_at"], rows, add)

            if counted:
                with suppress(StoreError):  # a hint for ranking is not worth an error, as under a read-only role
                    self._namespace.database.write(write, durable=False)
