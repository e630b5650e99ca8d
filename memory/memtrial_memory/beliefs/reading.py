"""Rows as records."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

from memtrial_memory.beliefs.owners import only_owner
from memtrial_memory.beliefs.spans import NOTHING_OVERDUE, Overdue
from memtrial_memory.clock import FOREVER, from_micros
from memtrial_memory.db import Row, Transaction
from memtrial_memory.errors import InputError, NotFoundError, excerpt
from memtrial_memory.log.changes import Change, read_head
from memtrial_memory.log.namespace import storable
from memtrial_memory.log.texts import body_sql, find_text_id, from_json
from memtrial_memory.log.users import SHARED, find_user, user_column, user_of, user_text
from memtrial_memory.records import (
    CURRENT,
    Action,
    ActionStatus,
    Belief,
    BeliefStatus,
    Decision,
    DecisionStatus,
    Evidence,
    Kind,
    Stance,
)

_BELIEFS = f"""SELECT id, kind, {body_sql("r", "key_text_id")}, {body_sql("r", "text_id")}, status, confidence,
    {body_sql("r", "source_text_id")}, {body_sql("r", "metadata_text_id")}, valid_from, valid_to, recorded_at,
    generation, previous_id, slot, quarantined FROM beliefs r"""
_DECISIONS = f"""SELECT id, {body_sql("r", "text_id")}, status, {body_sql("r", "agent_text_id")},
    {body_sql("r", "inputs_text_id")}, {body_sql("r", "output_text_id")}, recorded_at
    FROM decisions r"""
_ACTIONS = f"""SELECT id, decision_id, name, {body_sql("r", "arguments_text_id")}, status, recorded_at
    FROM actions r"""
_EVIDENCE = f"""SELECT id, belief_id, stance, {body_sql("r", "text_id")}, {body_sql("r", "source_text_id")},
    episode_id, recorded_at FROM evidence r"""
_SELECTS = {"beliefs": _BELIEFS, "decisions": _DECISIONS, "actions": _ACTIONS}
_OWN = {
    "beliefs": "user_text_id = ? AND user_text_id <> ''",  # as its index says
    "decisions": "user_text_id = ?",
    "actions": "decision_id IN (SELECT id FROM decisions WHERE user_text_id = ?)",
}
# For rows that are found by id: no index serves these.
_VISIBLE = {
    "beliefs": "COALESCE(user_text_id, '') IN ('', ?)",
    "decisions": "COALESCE(user_text_id, '') = ?",
    "actions": """(SELECT user_text_id FROM decisions d
                   WHERE d.namespace_id = r.namespace_id AND d.id = r.decision_id) = ?""",
}
_SHORTEST_PREFIX = 6

Record = TypeVar("Record", Belief, Decision, Action)


class Reader:
    """One namespace in one transaction. Each `clause` is more SQL after `WHERE namespace_id = ?`.

    With a `user`, lists hold only that user's records. By id it also finds shared beliefs, and nobody else's.
    """

    def __init__(self, tx: Transaction, namespace_id: str, overdue: Overdue = NOTHING_OVERDUE, user: str = "") -> None:
        self.user = user
        self.tx = tx
        self.namespace_id = namespace_id
        self.overdue = overdue

    @classmethod
    def of(cls, change: Change) -> "Reader":
        reader = cls(change.tx, change.namespace_id, user=change.user)
        for known in change.stored(filter(None, [user_text(change.user)])).values():
            reader.user_text_id = known
        return reader

    @cached_property
    def user_text_id(self) -> str:
        return find_user(self.tx, self.namespace_id, self.user)

    def own(self, table: str) -> tuple[str, list[str]]:
        """The clause that confines a list of this table to the user, and its parameters."""
        return (f"AND {_OWN[table]}", [self.user_text_id]) if self.user else ("", [])

    def now(self) -> int:
        return read_head(self.tx, self.namespace_id).present

    def beliefs(self, clause: str, *params: object) -> list[Belief]:
        return self._records(_belief, self._where("beliefs", clause, params))

    def decisions(self, clause: str, *params: object) -> list[Decision]:
        return self._records(_decision, self._where("decisions", clause, params))

    def actions(self, clause: str, *params: object) -> list[Action]:
        return self._records(_action, self._where("actions", clause, params))

    def beliefs_by_id(self, ids: Sequence[str]) -> list[Belief]:
        """In the order given, without those that do not exist."""
        found = self._records(_belief, self._by_id("beliefs", ids))
        # An older memtrial may have written a user's belief with nothing but its metadata to say so.
        return [each for each in found if user_of(each.metadata) in ("", self.user)] if self.user else found

    def decisions_by_id(self, ids: Sequence[str]) -> list[Decision]:
        return self._records(_decision, self._by_id("decisions", ids))

    def actions_by_id(self, ids: Sequence[str]) -> list[Action]:
        return self._records(_action, self._by_id("actions", ids))

    def belief(self, id: str) -> Belief:
        return self.beliefs_by_id([self.find(id, "beliefs")[1]])[0]

    def get(self, id: str) -> Belief | Decision | Action:
        table, id = self.find(id, "beliefs", "decisions", "actions")
        if table == "beliefs":
            return self.beliefs_by_id([id])[0]
        return self.decisions_by_id([id])[0] if table == "decisions" else self.actions_by_id([id])[0]

    def find(self, id: str, *tables: str) -> tuple[str, str]:
        """The table and the whole id of the row that has this id, or the start of one."""
        found: list[tuple[str, str]] = []
        if isinstance(id, str) and id.isascii() and id.isalnum() and _SHORTEST_PREFIX <= len(id) <= 32:
            for table in tables:
                sql = f"SELECT id FROM {table} WHERE namespace_id = ? AND id BETWEEN ? AND ? LIMIT 2"
                rows = self.tx.rows(sql, self.namespace_id, id.ljust(32, "0"), id.ljust(32, "f"))
                found += [(table, whole) for (whole,) in rows if not self.user or self.visible([whole])]
        if len(found) > 1:
            raise InputError(f"More than one id starts with {id}. Give more of it.")
        if not found:
            if isinstance(id, Belief | Decision | Action):
                raise InputError(f"This takes an id, not the whole {type(id).__name__}. Pass its .id.")
            what = " or ".join(table.removesuffix("s") for table in tables)
            raise NotFoundError(f'No {what} in this namespace has the id "{excerpt(str(id))}".{self._as_key(id)}')
        return found[0]

    def visible(self, ids: Sequence[str]) -> set[str]:
        """Those that are beliefs, decisions or actions which this reader can see."""
        others = (row[0] for table in ("decisions", "actions") for row in self._by_id(table, ids))
        return {*(belief.id for belief in self.beliefs_by_id(ids)), *others}

    def _as_key(self, word: object) -> str:
        """A sentence for someone who gave a key where an id is wanted."""
        generations = self.of_key(storable(word)) if isinstance(word, str) else []
        latest = [belief for belief in generations if belief.status == BeliefStatus.ACTIVE] or generations
        return f" It is a key, and its {latest[-1].status} belief has the id {latest[-1].id[:12]}." if latest else ""

    def stored_key(self, key: str) -> str:
        """The key without the spaces around it, unless it is in use with them, from an older release or a version."""
        if not isinstance(key, str) or key == key.strip():
            return key
        key_id = find_text_id(self.tx, self.namespace_id, key) or ""
        whose = [self.user_text_id] if self.user else []
        sql = f"SELECT 1 FROM beliefs WHERE key_text_id = ? {'AND user_text_id = ?' * len(whose)} LIMIT 1"
        declared = "SELECT 1 FROM multi_valued_keys WHERE namespace_id = ? AND id = ?"
        in_use = self.tx.row(sql, key_id, *whose) or self.tx.row(declared, self.namespace_id, key_id)
        return key if in_use else key.strip()

    def key_id(self, key: str) -> str | None:
        return find_text_id(self.tx, self.namespace_id, self.stored_key(key))

    def of_key(self, key: str, clause: str = "", user_text_id: str | None = None) -> list[Belief]:
        """A key's beliefs, in the order in which they were written: one user's, or else everyone's."""
        if not (key_id := self.key_id(key)):
            return []
        whose = [self.user_text_id] if self.user else [] if user_text_id is None else [user_text_id]
        own = f"AND {user_column(self.tx)} = ?" * len(whose)
        sql = f"{_BELIEFS} WHERE key_text_id = ? {own} {clause} ORDER BY seq, generation"
        return self._records(_belief, self.tx.rows(sql, key_id, *whose))

    def owner_of(self, key: str) -> str:
        """The `user_text_id` that this key means here. It raises if it could mean several."""
        key_id = None if self.user else self.key_id(key)
        return only_owner(self.tx, key, key_id, self.now()) if key_id else self.user_text_id

    def history(self, key: str) -> list[Belief]:
        """All of a key's beliefs. If several users hold it, only the shared ones, and with none it raises."""
        owner, found = self.owner_of(key), self.of_key(key)
        holders = {user_of(each.metadata) for each in found if each.status in CURRENT} - {""}
        return self.of_key(key, user_text_id=SHARED) if owner == SHARED and len(holders) > 1 else found

    def evidence(self, belief_id: str, up_to_seq: int = FOREVER) -> list[Evidence]:
        """For an id that is known to be this namespace's."""
        sql = f"{_EVIDENCE} WHERE belief_id = ? AND seq <= ? ORDER BY seq, stance DESC, id"
        return [_evidence(row) for row in self.tx.rows(sql, belief_id, up_to_seq)]

    def evidence_by_id(self, ids: Sequence[str]) -> list[Evidence]:
        sql = f"{_EVIDENCE} WHERE namespace_id = ? AND id IN (...)"
        rows = {row[0]: row for row in self.tx.rows_in(sql, self.namespace_id, among=ids)}
        return [_evidence(rows[id]) for id in ids]

    def last_erasure(self) -> int:
        """The last change that erased something, or 0."""
        sql = "SELECT MAX(seq) FROM changes WHERE namespace_id = ? AND operation = 'erase'"
        return int(self.tx.rows(sql, self.namespace_id)[0][0] or 0)

    def _current(self, record: Record) -> Record:
        status = self.overdue.statuses.get(record.id)
        return replace(record, status=type(record.status)(status)) if status else record

    def _records(self, make: Callable[[Row], Record], rows: Iterable[Row]) -> list[Record]:
        return [self._current(make(row)) for row in rows]

    def _where(self, table: str, clause: str, params: Sequence[object]) -> list[Row]:
        own, user = self.own(table)
        # SQLite has no statistics, and would take one of the namespace's indexes in place of the user's.
        namespace = "COALESCE(namespace_id, '')" if own else "namespace_id"
        sql = f"{_SELECTS[table]} WHERE {namespace} = ? {own} {clause}"
        return self.tx.rows(sql, self.namespace_id, *user, *params)

    def _by_id(self, table: str, ids: Sequence[str]) -> Iterable[Row]:
        if not ids:
            return ()
        visible, user = (f"AND {_VISIBLE[table]}", [self.user_text_id]) if self.user else ("", [])
        sql = f"{_SELECTS[table]} WHERE namespace_id = ? {visible} AND id IN (...)"
        rows = {row[0]: row for row in self.tx.rows_in(sql, self.namespace_id, *user, among=ids)}
        return (rows[id] for id in ids if id in rows)


def _belief(row: Row) -> Belief:
    id, kind, key, text, status, confidence, source, metadata, start, end, at, generation, previous, slot, barred = row
    return Belief(
        id,
        Kind(kind),
        key or "",
        text,
        BeliefStatus(status),
        confidence,
        source or "",
        from_json(metadata) or {},
        valid_from=from_micros(start),
        valid_to=None if end == FOREVER else from_micros(end),
        recorded_at=from_micros(at),
        generation=generation,
        previous_id=previous,
        multi_valued=bool(slot),
        quarantined=bool(barred),
    )


def _evidence(row: Row) -> Evidence:
    _, belief, stance, text, source, episode, at = row
    return Evidence(belief, Stance(stance), text or "", source or "", episode, from_micros(at))


def _decision(row: Row) -> Decision:
    id, text, status, agent, inputs, output, at = row
    return Decision(
        id, text, DecisionStatus(status), agent or "", from_json(inputs), from_json(output), from_micros(at)
    )


def _action(row: Row) -> Action:
    id, decision_id, name, arguments, status, at = row
    return Action(id, decision_id, name, from_json(arguments), ActionStatus(status), from_micros(at))
