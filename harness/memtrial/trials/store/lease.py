"""Which processes are working on a trial, so that a second waits for the first and `prune` leaves it alone."""

import random
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from memtrial_memory import StoreError
from memtrial_memory.internal import Namespace, Transaction, new_id

_LASTS_MICROS = 4_000_000
_RENEW_SECONDS = 1.0
_POLL_SECONDS = 0.2
_WAITING = "Another process is running this trial. Waiting for it to finish."


class TrialLease:
    """It only saves calls. If two processes do run one trial, as when a frozen one wakes, the first reply stands.

    A process writes its own row and then looks for another's, so of two that start together at least one gives way.
    """

    def __init__(self, namespace: Namespace, calls_hash: str) -> None:
        self._database = namespace.database
        self._key = (namespace.id, calls_hash, new_id())

    @contextmanager
    def held(self, wait: bool, say: bool = False) -> Iterator[bool]:
        """Yields whether this process is the only holder, which with `wait` it is."""
        if not self._database.read(lambda tx: tx.has_column("trial_leases", "holder")):
            yield True  # the store is not yet upgraded
            return
        done = threading.Event()
        renewing = threading.Thread(target=self._renew_until, args=(done,), name="memtrial-lease", daemon=True)
        self._renew()
        try:
            while (shared := self._is_held_by_another()) and wait:
                self._release()
                time.sleep(random.uniform(0, _POLL_SECONDS))  # both may have given way
                while self._is_held_by_another():
                    if say:
                        print(_WAITING, file=sys.stderr, flush=True)
                        say = False
                    time.sleep(_POLL_SECONDS)
                self._renew()
            renewing.start()
            yield not shared
        finally:
            done.set()
            if renewing.is_alive():
                renewing.join()
            with suppress(StoreError):  # it runs out by itself
                self._release()

    def _is_held_by_another(self) -> bool:
        sql = "SELECT 1 FROM trial_leases WHERE namespace_id = ? AND calls_hash = ? AND holder <> ? AND expires_at > ?"
        return self._database.read(lambda tx: bool(tx.row(sql, *self._key, tx.now())))

    def _renew(self) -> None:
        sql = """INSERT INTO trial_leases VALUES (?, ?, ?, ?)
                 ON CONFLICT (namespace_id, calls_hash, holder) DO UPDATE SET expires_at = excluded.expires_at"""
        self._database.write(lambda tx: tx.execute(sql, *self._key, tx.now() + _LASTS_MICROS), durable=False)

    def _renew_until(self, done: threading.Event) -> None:
        while not done.wait(_RENEW_SECONDS):
            with suppress(StoreError):  # the trial's own writes report a store that fails
                self._renew()

    def _release(self) -> None:
        sql = "DELETE FROM trial_leases WHERE namespace_id = ? AND calls_hash = ? AND holder = ?"
        self._database.write(lambda tx: tx.execute(sql, *self._key), durable=False)


def clear_expired_leases(tx: Transaction, namespace_id: str) -> None:
    """Those that killed processes left."""
    tx.execute("DELETE FROM trial_leases WHERE namespace_id = ? AND expires_at < ?", namespace_id, tx.now())
