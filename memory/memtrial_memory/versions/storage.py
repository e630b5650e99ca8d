"""The rows that hold a version's entries. A version shares the unchanged ones with a base, which is stored whole."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from memtrial_memory.clock import FOREVER
from memtrial_memory.db import Row, Transaction
from memtrial_memory.log.changes import lock_head
from memtrial_memory.log.namespace import Namespace
from memtrial_memory.log.texts import from_json, read_texts
from memtrial_memory.log.users import user_of

_BASES_TRIED = 8  # a namespace can hold several unrelated memories
_ID = "WHERE namespace_id = ? AND id = ?"
_OF_VERSION = "WHERE e.namespace_id = ? AND e.version_id = ?"
_IDS = f"SELECT e.ordinal, e.entry_key, e.text_id, e.context_id FROM version_entries e {_OF_VERSION}"
_BODIES = f"""SELECT e.ordinal, e.entry_key, t.body, c.body FROM version_entries e
              JOIN texts t ON t.namespace_id = e.namespace_id AND t.id = e.text_id
              JOIN texts c ON c.namespace_id = e.namespace_id AND c.id = e.context_id {_OF_VERSION}"""


class _Sharing(NamedTuple):
    base_id: str
    stretches: list[list[int]]
    """Each is an ordinal, the same entry's ordinal in the base, and how many entries follow on from both."""

    def in_base(self) -> dict[int, int]:
        return {ordinal + step: start + step for ordinal, start, length in self.stretches for step in range(length)}


def erased_key(ordinal: int) -> str:
    return f"[erased {ordinal}]"


class EntryRows:
    """Reads and writes them in one transaction. A row is (ordinal, key, text, context)."""

    def __init__(self, tx: Transaction, namespace_id: str) -> None:
        self._tx = tx
        self._namespace_id = namespace_id

    def bodies(self, version_id: str) -> list[Row]:
        """In order. An erased text or context is None."""
        return self._read(_BODIES, version_id)

    def of_every_version(self) -> Iterator[Row]:
        """Each row has its version's id first, and the ids of its text and context."""
        for (id,) in self._tx.rows("SELECT id FROM versions WHERE namespace_id = ?", self._namespace_id):
            yield from ((id, *row) for row in self._read(_IDS, id))

    def one(self, version_id: str, ordinal: int) -> Row:
        """With the ids of its text and context."""
        sql = f"{_IDS} AND e.ordinal = ?"
        if sharing := self._sharing(version_id):
            for first, start, length in sharing.stretches:
                if first <= ordinal < first + length:
                    (row,) = self._tx.rows(sql, self._namespace_id, sharing.base_id, start + ordinal - first)
                    return _moved(row, ordinal)
        return self._tx.rows(sql, self._namespace_id, version_id, ordinal)[0]

    def add(self, version_id: str, origin: str, rows: Sequence[Row], share: bool) -> None:
        """The caller holds the namespace's head, so the base is neither erased from nor compacted meanwhile."""
        created_at = self._tx.next_stamp("versions", "created_at", self._namespace_id)
        version = {"id": version_id, "origin": origin, "entry_count": len(rows), "created_at": created_at}
        if share and (sharing := self._choose_base(rows, FOREVER)):
            version |= {"base_id": sharing.base_id, "shared": json.dumps(sharing.stretches)}
            shared = sharing.in_base()
            rows = [row for row in rows if row[0] not in shared]
        if self._tx.insert(
            "versions", ["namespace_id", *version], [(self._namespace_id, *version.values())], "ON CONFLICT DO NOTHING"
        ):
            sql = "INSERT INTO version_entries VALUES (?, ?, ?, ?, ?, ?)"
            self._tx.execute_many(sql, [(self._namespace_id, version_id, *row) for row in rows])

    def compact(self, version_id: str, created_at: int) -> int:
        """Delete the rows of a whole version that an earlier one has too, and count them. It reads as before."""
        tx, key = self._tx, (self._namespace_id, version_id)
        lock_head(tx, self._namespace_id)
        if self._sharing(version_id) or tx.row("SELECT 1 FROM versions WHERE namespace_id = ? AND base_id = ?", *key):
            return 0
        if not (sharing := self._choose_base(self._read(_IDS, version_id), created_at)):
            return 0
        stored = (sharing.base_id, json.dumps(sharing.stretches))
        tx.execute(f"UPDATE versions SET base_id = ?, shared = ? {_ID}", *stored, *key)
        sql = "DELETE FROM version_entries WHERE namespace_id = ? AND version_id = ? AND ordinal >= ? AND ordinal < ?"
        return tx.execute_many(sql, [(*key, first, first + length) for first, _, length in sharing.stretches])

    def _read(self, sql: str, version_id: str) -> list[Row]:
        rows = self._tx.rows(sql, self._namespace_id, version_id)
        if sharing := self._sharing(version_id):
            base = {row[0]: row for row in self._tx.rows(sql, self._namespace_id, sharing.base_id)}
            rows += (_moved(base[place], ordinal) for ordinal, place in sharing.in_base().items() if place in base)
        return sorted(rows, key=lambda row: row[0])

    def _sharing(self, version_id: str) -> _Sharing | None:
        if not self._tx.has_column("versions", "shared"):
            return None
        stored = self._tx.row(f"SELECT base_id, shared FROM versions {_ID}", self._namespace_id, version_id)
        return _Sharing(stored[0], json.loads(stored[1])) if stored and any(stored) else None

    def _choose_base(self, rows: Sequence[Row], before: int) -> _Sharing | None:
        bases = f"""SELECT id FROM versions WHERE namespace_id = ? AND base_id IS NULL AND created_at < ?
                    AND entry_count BETWEEN ? AND ? ORDER BY created_at DESC LIMIT {_BASES_TRIED}"""
        spent = """SELECT count(*) FROM version_entries WHERE namespace_id = ?
                   AND version_id IN (SELECT id FROM versions WHERE namespace_id = ? AND base_id = ?)"""
        tx, namespace_id, size = self._tx, self._namespace_id, len(rows)
        for (base_id,) in tx.rows(bases, namespace_id, before, max(size // 2, 1), 2 * size):
            stretches = _stretches(rows, tx.rows(_IDS, namespace_id, base_id))
            own = size - sum(length for _, _, length in stretches)
            if 2 * own <= size:
                # Successive edits drift from their base. Once they have cost as much as a new base would, make one.
                worth_it = own + tx.rows(spent, namespace_id, namespace_id, base_id)[0][0] <= size
                return _Sharing(base_id, stretches) if worth_it else None
        return None


def compact_versions(namespace: Namespace) -> int:
    """Make the versions that 0.1.0 stored share their entries, each in a transaction. Returns the rows deleted."""
    sql = "SELECT id, created_at FROM versions WHERE namespace_id = ? AND base_id IS NULL ORDER BY created_at"

    def compact(tx: Transaction, version: Row) -> int:
        return EntryRows(tx, namespace.id).compact(*version)

    whole = namespace.database.read(lambda tx: tx.rows(sql, namespace.id))
    return sum(namespace.database.write(partial(compact, version=version)) for version in whole)


def _stretches(rows: Sequence[Row], base: Sequence[Row]) -> list[list[int]]:
    # A key that erasure made follows its ordinal, so its row cannot serve another place.
    places = {row[1:]: row[0] for row in base if row[1] != erased_key(row[0])}
    stretches: list[list[int]] = []
    for row in rows:
        if (place := places.get(row[1:])) is None:
            continue
        if stretches and row[0] - stretches[-1][0] == place - stretches[-1][1] == stretches[-1][2]:
            stretches[-1][2] += 1
        else:
            stretches.append([row[0], place, 1])
    return stretches


def _moved(row: Row, ordinal: int) -> Row:
    if row[0] == ordinal:
        return row
    return ordinal, erased_key(ordinal) if row[1] == erased_key(row[0]) else row[1], row[2], row[3]


def entry_user(tx: Transaction, namespace_id: str, version_id: str, ordinal: int) -> str:
    context_id = EntryRows(tx, namespace_id).one(version_id, ordinal)[3]
    (context,) = read_texts(tx, namespace_id, [context_id]).values()
    return user_of((from_json(context) or {}).get("metadata"))
