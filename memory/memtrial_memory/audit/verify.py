"""Checking the chain, and then the tables against it."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any

from memtrial_memory.audit.tables import namespaced_tables
from memtrial_memory.db import Row, Transaction
from memtrial_memory.entries import version_id
from memtrial_memory.errors import AlteredError, InputError, excerpt
from memtrial_memory.log.changes import CHANGE_COLUMNS, EVENT_COLUMNS, chain_hash, read_head, seal
from memtrial_memory.log.namespace import Namespace
from memtrial_memory.log.texts import body_sql, from_json, text_digest
from memtrial_memory.log.users import user_of
from memtrial_memory.versions import Versions

_MOST_SHOWN = 10
_PAGE = 1000


@dataclass(frozen=True)
class Verification:
    """What `Memory.verify` checked, when it found that nothing had been altered."""

    changes: int
    rows: int
    head: str
    """The last change's hash. Kept elsewhere, it lets a later `verify(anchor=...)` find a rewritten or cut chain."""


def verify(tx: Transaction, namespace: Namespace, anchor: str | None = None) -> Verification:
    if anchor and not re.fullmatch("[0-9a-f]{64}", anchor):  # or a slip in copying it would read as tampering
        raise InputError(f'The anchor "{excerpt(anchor)}" is not a whole hash. Give all 64 characters of the head.')
    check = _Verifier(tx, namespace)
    try:
        # Without a sound chain there is nothing to check the tables against.
        problems = list(islice(check.chain(anchor), 1)) or list(islice(check.tables(), _MOST_SHOWN))
    except (TypeError, ValueError) as error:
        problems = [f"a row holds what memtrial never writes ({error})"]
    if problems:
        raise AlteredError(
            f'The record of the namespace "{namespace.name}" has been altered: {"; ".join(problems)}. '
            "Restore it from a backup or an export."
        )
    return Verification(check.changes, sum(map(len, check.replayed.values())), check.head)


class _Verifier:
    def __init__(self, tx: Transaction, namespace: Namespace) -> None:
        self._tx = tx
        self._namespace = namespace
        self._seals: dict[str, str] = {}
        self.replayed: dict[str, dict[str, dict[str, Any]]] = {}
        self.changes = 0
        self.head = ""

    def chain(self, anchor: str | None) -> Iterator[str]:
        stamp, anchored = 0, not anchor
        for change, events in self._changes():
            self.changes += 1
            if change[0] != self.changes:
                yield f"change {self.changes} is missing"
            self.head = chain_hash(self.head, change[:-1], events)
            if self.head != change[-1]:
                yield f"change {self.changes} or one of its events was edited, removed or moved"
            stamp, anchored = change[2], anchored or self.head == anchor
            self._seals.update(json.loads(change[-2]))
            for _, table, id, _, _, fields in events:
                row = self.replayed.setdefault(table, {}).setdefault(id, {"seq": self.changes})
                row.update(json.loads(fields), changed_seq=self.changes)
        head = read_head(self._tx, self._namespace.id)
        if head[:3] != (self.changes, stamp, self.head):
            yield f"the chain ends at change {self.changes}, which does not match its head (change {head.seq})"
        stray = "SELECT MIN(seq) FROM events WHERE namespace_id = ? AND (seq < 1 OR seq > ?)"
        if (seq := self._tx.rows(stray, self._namespace.id, self.changes)[0][0]) is not None:
            yield f"there are events of a change {seq}, which is not in the chain"
        if not anchored:
            yield "no change has the anchor's hash, so the chain was cut short or written again"

    def tables(self) -> Iterator[str]:
        for table in namespaced_tables(self._tx, self._namespace.database):
            if table.logged or table.name == "ref_moves":
                yield from self._rows(table.name, list(table.columns))
        yield from self._texts()
        yield from self._users()
        yield from self._versions()
        yield from self._index()

    def _changes(self) -> Iterator[tuple[Row, list[Row]]]:
        changes_sql = f"""SELECT {", ".join(CHANGE_COLUMNS)}, hash FROM changes WHERE namespace_id = ? AND seq > ?
                          ORDER BY seq LIMIT {_PAGE}"""
        events_sql = f"""SELECT seq, {", ".join(EVENT_COLUMNS)} FROM events WHERE namespace_id = ?
                         AND seq BETWEEN ? AND ? ORDER BY seq, ordinal"""
        after = -(2**62)
        while changes := self._tx.rows(changes_sql, self._namespace.id, after):
            after = changes[-1][0]
            rows = self._tx.rows(events_sql, self._namespace.id, changes[0][0], after)
            events = {seq: [row[1:] for row in group] for seq, group in groupby(rows, key=lambda row: row[0])}
            yield from ((change, events.get(change[0], [])) for change in changes)

    def _rows(self, table: str, columns: list[str]) -> list[str]:
        expected, problems = dict(self.replayed.get(table, {})), []
        sql = f"SELECT {', '.join(columns)} FROM {table} WHERE namespace_id = ?"
        for values in self._tx.stream(sql, self._namespace.id):
            row = dict(zip(columns, values, strict=True))
            if (logged := expected.pop(row["id"], None)) is None:
                problems.append(f"{table} has a row {row['id']} that no change made")
            elif edited := [column for column, value in logged.items() if row.get(column, value) != value]:
                problems.append(f"{table} row {row['id']} was edited ({', '.join(edited)})")
        return problems + [f"{table} row {id} was removed" for id in expected]

    def _texts(self) -> list[str]:
        erased, unseen, problems = self.replayed.get("texts", {}), set(self._seals), []
        sql = "SELECT id, digest, salt, body FROM texts WHERE namespace_id = ?"
        for id, digest, salt, body in self._tx.stream(sql, self._namespace.id):
            unseen.discard(id)
            if (body is None) != (id in erased):
                problems.append(f"text {id} was {'cleared' if body is None else 'filled in'} outside the log")
            elif body is not None:
                sealed = seal(salt, body)
                if digest != text_digest(self._namespace.id, body) or self._seals.get(id, sealed) != sealed:
                    problems.append(f"text {id} was edited")
        return problems + [f"text {id} was removed" for id in sorted(unseen)]

    def _users(self) -> Iterator[str]:
        """The owners of an older release's beliefs are not in the log, but follow from what is."""
        sql = f"""SELECT id, {body_sql("b", "user_text_id")}, {body_sql("b", "metadata_text_id")} FROM beliefs b
                  WHERE namespace_id = ? AND user_text_id <> '' AND status <> 'erased'"""
        for id, user, metadata in self._tx.stream(sql, self._namespace.id) if self._tx.knows_users else ():
            if user_of(from_json(user)) != user_of(from_json(metadata)):
                yield f"beliefs row {id} was edited (user_text_id)"

    def _versions(self) -> Iterator[str]:
        """A version's id is the hash of its content. After an erasure the log has the hash of what remains."""
        versions, remains = Versions(self._namespace), self.replayed.get("versions", {})
        for (id,) in self._tx.rows("SELECT id FROM versions WHERE namespace_id = ?", self._namespace.id):
            if version_id(versions.get_in(self._tx, id).entries) != remains.get(id, {}).get("remains", id):
                yield f"an entry of version {id} was edited, removed or moved"

    def _index(self) -> Iterator[str]:
        beliefs = self.replayed.get("beliefs", {}).items()
        wanted = {id for id, row in beliefs if row["status"] in ("active", "disputed") and not row["quarantined"]}
        listed = self._tx.rows("SELECT belief_id FROM recallable WHERE namespace_id = ?", self._namespace.id)
        if wrong := wanted ^ {id for (id,) in listed}:
            yield f"the search index is wrong about {len(wrong)} beliefs (`memtrial memory reembed` rebuilds it)"
