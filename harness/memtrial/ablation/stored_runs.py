"""The grades of a search's runs, kept so that the same command pays for none of them twice."""

from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import NamedTuple

from memtrial.execution.run_cache import RESUMABLE_DAYS
from memtrial_memory.internal import DAY, Namespace, Row, now_micros

_END = "end"
"""In the place of a run's key."""


class Graded(NamedTuple):
    wrong: int
    is_empty: bool
    read_memory: bool | None
    answered: bool = True


class EarlierRuns(NamedTuple):
    """By their keys."""

    unfinished: dict[str, Graded]
    """Of a search that was stopped. As in a trial, they serve any agent."""
    recent: dict[str, Graded]
    """They serve only an agent that is known not to have changed."""


class StoredRuns:
    """With a store of 0.1.0 that its owner has not upgraded, it keeps nothing."""

    def __init__(self, namespace: Namespace, version_id: str) -> None:
        self._database, self._key = namespace.database, (namespace.id, version_id)
        self.is_available = self._database.read(lambda tx: tx.has_column("ablation_runs", "run_key"))
        self._unsaved: SimpleQueue[Row] = SimpleQueue()
        self._thread = ThreadPoolExecutor(1, "memtrial-store")
        self._saves: list[Future[None]] = []

    def read(self, reuse_days: float) -> EarlierRuns:
        earlier, now = EarlierRuns({}, {}), now_micros()
        sql = """SELECT graded_at, run_key, wrong_fields, is_empty, read_memory FROM ablation_runs
                 WHERE namespace_id = ? AND version_id = ? AND graded_at > ? ORDER BY graded_at"""
        since = now - int(max(reuse_days, RESUMABLE_DAYS) * DAY)
        rows = self._database.read(lambda tx: tx.rows(sql, *self._key, since)) if self.is_available else []
        for graded_at, key, wrong, is_empty, read in rows:
            if key == _END:
                earlier.unfinished.clear()
                continue
            earlier.unfinished[key] = run = Graded(wrong, bool(is_empty), None if read is None else bool(read))
            if graded_at > now - reuse_days * DAY:
                earlier.recent[key] = run
        return earlier

    def end_search(self) -> None:
        """No later command resumes the runs so far."""
        self.add(_END, Graded(0, False, None))

    def add(self, run_key: str, run: Graded) -> None:
        """It does not wait. Whatever has gathered during one commit goes into the next."""
        if self.is_available:
            self._unsaved.put((*self._key, now_micros(), run_key, *run[:3]))
            while self._saves and self._saves[0].done():
                self._saves.pop(0).result()  # a store that has failed stops the calls
            self._saves.append(self._thread.submit(self._save))

    def close(self) -> None:
        self._thread.shutdown()
        for save in self._saves:
            save.result()

    def _save(self) -> None:
        sql = "INSERT INTO ablation_runs VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
        if rows := [self._unsaved.get() for _ in range(self._unsaved.qsize())]:
            self._database.write(lambda tx: tx.execute_many(sql, rows), durable=False)
