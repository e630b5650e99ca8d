"""The table of builds."""

import json
import threading
from collections import OrderedDict
from collections.abc import Sequence

from memtrial.arms.systems import Build, BuildUsage, Stored
from memtrial.suite.history import Scope
from memtrial_agents.systems.base import Remembered
from memtrial_memory import Version
from memtrial_memory.internal import DAY, Namespace, now_micros

_MOST_HELD = 64
_ADD = """INSERT INTO builds VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (namespace_id, id) DO UPDATE
    SET hits = excluded.hits, stored = excluded.stored, usage = excluded.usage, built_at = excluded.built_at"""


class BuildStore:
    def __init__(self, namespace: Namespace, reuse_days: float = 0) -> None:
        self._database, self._namespace_id = namespace.database, namespace.id
        self._oldest = now_micros() - int(reuse_days * DAY)
        self._held: OrderedDict[str, Build] = OrderedDict()
        self._lock = threading.Lock()

    def require_table(self) -> None:
        self._database.require_column("builds", "hits", "a trial of a memory system")

    def reuse_since(self, micros: int) -> None:
        """A trial that is resumed keeps its own builds, however long ago it began."""
        self._oldest = min(self._oldest, micros)

    def get(self, key: str) -> Build | None:
        if build := self._held.get(key):
            return build
        sql = "SELECT hits, usage FROM builds WHERE namespace_id = ? AND id = ? AND built_at >= ?"
        if not (row := self._database.read(lambda tx: tx.row(sql, self._namespace_id, key, self._oldest))):
            return None
        hits = {
            search: (list(map(Remembered._make, found)), took) for search, (found, took) in json.loads(row[0]).items()
        }
        return self._hold(key, Build(hits, BuildUsage(**json.loads(row[1]))))

    def put(self, key: str, system: Version, scope: Scope, build: Build, stored: Stored) -> None:
        """Entries are written once, however many of the moments have them."""
        numbers: dict[tuple[str, tuple[str, ...]], int] = {}
        moments = {
            seen: [numbers.setdefault((each.text, tuple(each.sources)), len(numbers)) for each in entries]
            for seen, entries in stored.items()
        }
        values = (dict(scope), build.hits, {"entries": list(numbers), "moments": moments}, build.usage._asdict())
        row = (
            self._namespace_id,
            key,
            system.id,
            *(json.dumps(each, ensure_ascii=False) for each in values),
            now_micros(),
        )
        self._database.write(lambda tx: tx.execute(_ADD, *row), durable=False)
        self._hold(key, build)

    def stored(self, key: str, seen: int) -> Sequence[Remembered] | None:
        """All that a build held after so many conversations. None if that is unknown."""
        sql = "SELECT stored FROM builds WHERE namespace_id = ? AND id = ?"
        row = self._database.read(lambda tx: tx.row(sql, self._namespace_id, key))
        data = json.loads(row[0]) if row else {"moments": {}}
        numbers = data["moments"].get(str(seen))
        return None if numbers is None else [Remembered(*data["entries"][number]) for number in numbers]

    def usage(self, key: str) -> BuildUsage | None:
        sql = "SELECT usage FROM builds WHERE namespace_id = ? AND id = ?"
        row = self._database.read(lambda tx: tx.row(sql, self._namespace_id, key))
        return BuildUsage(**json.loads(row[0])) if row else None

    def recent(self, systems: Sequence[Version]) -> list[BuildUsage]:
        """Of the first of these systems that has been built."""
        sql = "SELECT usage FROM builds WHERE namespace_id = ? AND system_id = ? ORDER BY built_at DESC LIMIT 200"
        found = self._database.read(lambda tx: [tx.rows(sql, self._namespace_id, each.id) for each in systems])
        return [BuildUsage(**json.loads(usage)) for (usage,) in next(filter(None, found), [])]

    def _hold(self, key: str, build: Build) -> Build:
        with self._lock:
            self._held[key] = build
            if len(self._held) > _MOST_HELD:
                self._held.popitem(last=False)
        return build
