"""The one way to change a namespace: ordered by its head row, logged, chained by hashes and safe to retry."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple, TypeVar

from memtrial_memory.clock import DAY, FOREVER, from_micros, now_micros
from memtrial_memory.db import Transaction
from memtrial_memory.db.transaction import Sent
from memtrial_memory.errors import ConflictError
from memtrial_memory.hashing import canonical_json, content_hash, full_hash
from memtrial_memory.log.namespace import Namespace, current_user, new_id, storable
from memtrial_memory.log.texts import store_salted
from memtrial_memory.log.users import SHARED, user_text

T = TypeVar("T")
Fields = Mapping[str, str | int | float | None]

CHANGE_COLUMNS = ("seq", "id", "stamp", "operation", "actor", "seals")
EVENT_COLUMNS = ("ordinal", "table_name", "row_id", "event", "cause_id", "fields")
_FAR_AHEAD = DAY // 24
_HEAD = "SELECT seq, stamp, hash, due_at FROM heads WHERE namespace_id = ?"


class Head(NamedTuple):
    seq: int = 0
    stamp: int = 0
    hash: str = ""
    due_at: int = FOREVER

    @property
    def present(self) -> int:
        """The time now, and never before the latest change, whatever this machine's clock says."""
        return max(now_micros(), self.stamp)


class Change:
    """A transaction that holds its namespace's head. No other change runs beside it, so what it reads stays true.

    A logged table has the columns namespace_id, id, seq and changed_seq, and is written only by `insert` and `update`.
    `verify` checks each column that these were given. Other tables can be written through `tx`.
    """

    def __init__(self, tx: Transaction, namespace_id: str, head: Head, actor: str, user: str = "") -> None:
        self.tx = tx
        self.user = user
        """The one user whose records it may change, if it comes through that user's view."""
        self.actor = actor
        self.namespace_id = namespace_id
        self.seq = head.seq + 1
        stamp = tx.stamp()
        self.now = max(stamp, head.stamp + 1)
        if head.stamp > stamp + _FAR_AHEAD:
            _warn_of_future(namespace_id, f"{from_micros(head.stamp):%Y-%m-%d}")
        self.due_at = head.due_at
        self._events: list[tuple[int, str, str, str, str | None, str]] = []
        self._updates: list[tuple[str, int, list[Sent]]] = []
        self._text_ids: dict[str, str] = {}
        self._seals: dict[str, str] = {}

    def store(self, *bodies: str | None) -> None:
        """Store several texts at once, ahead of `text_id`."""
        if wanted := {body for body in bodies if body and body not in self._text_ids}:
            for body, (text_id, salt) in store_salted(self.tx, self.namespace_id, wanted).items():
                self._text_ids[body] = text_id
                self._seals[text_id] = seal(salt, body)

    def text_id(self, body: str | None) -> str | None:
        """Store a user's words where `erase` can reach them. An empty text has no id."""
        self.store(body)
        return self._text_ids[body] if body else None

    def user_text_id(self, user: str) -> str:
        return self.text_id(user_text(user) if self.tx.knows_users else None) or SHARED

    def stored(self, bodies: Iterable[str]) -> dict[str, str]:
        """The ids of those of these texts that this change has used."""
        return {body: self._text_ids[body] for body in bodies if body in self._text_ids}

    def insert(self, table: str, *rows: Fields, event: str = "created", note: Fields | None = None) -> list[str]:
        """Add rows that have the same columns, and return their ids, which are random unless given.

        `note` is logged with them, and has no columns.
        """
        if not rows:
            return []
        columns = [column for column in rows[0] if column != "id" and (column != "user_text_id" or self.tx.knows_users)]
        ids = [str(row.get("id") or new_id()) for row in rows]
        values = [[row[column] for column in columns] for row in rows]
        self.tx.send_rows(
            table,
            ["namespace_id", "id", "seq", "changed_seq", *columns],
            [(self.namespace_id, id, self.seq, self.seq, *row) for id, row in zip(ids, values, strict=True)],
        )
        for id, row in zip(ids, values, strict=True):
            self.log(table, [id], dict(zip(columns, row, strict=True), **note or {}), event)
        return ids

    def update(self, table: str, ids: Sequence[str], fields: Fields, event: str, cause: str | None = None) -> None:
        """Set the same columns on each of these rows. `event` is one word for what happened to them."""
        settings = "".join(f"{column} = ?, " for column in fields)
        sql = f"UPDATE {table} SET {settings}changed_seq = ? WHERE namespace_id = ? AND id IN (...)"
        self._updates.append(
            (table, len(ids), self.tx.send_in(sql, *fields.values(), self.seq, self.namespace_id, among=ids))
        )
        self.log(table, ids, fields, event, cause)

    def log(self, table: str, ids: Iterable[str], fields: Fields, event: str, cause: str | None = None) -> None:
        """Put on the record what was done to rows by other means."""
        encoded = canonical_json(fields)
        for id in ids:
            self._events.append((len(self._events), table, id, event, cause, encoded))

    @property
    def event_count(self) -> int:
        return len(self._events)

    def touched(self, table: str, *columns: str, since: int = 0) -> list[str]:
        """The rows of a table on which this change has set any of these columns, since it had so many events."""
        events = ((id, fields) for _, name, id, _, _, fields in self._events[since:] if name == table)
        return list(dict.fromkeys(id for id, fields in events if any(f'"{column}":' in fields for column in columns)))

    def rows_with(self, *events: str) -> list[str]:
        """The rows to which any of these has happened in this change."""
        return [id for _, _, id, event, _, _ in self._events if event in events]

    def _append(self, head: Head, change_id: str, operation: str) -> None:
        for table, rows, statements in self._updates:
            if sum(sent.rowcount for sent in statements) != rows:
                raise ConflictError(f"A row of {table} is missing. Run `memtrial memory verify`.")
        if self._events:
            row = (self.seq, change_id, self.now, operation, self.actor, canonical_json(self._seals))
            link = chain_hash(head.hash, row, self._events)
            self.tx.send_rows("changes", ["namespace_id", *CHANGE_COLUMNS, "hash"], [(self.namespace_id, *row, link)])
            events = [(self.namespace_id, self.seq, *event) for event in self._events]
            self.tx.send_rows("events", ["namespace_id", "seq", *EVENT_COLUMNS], events)
            head = Head(self.seq, self.now, link)
        elif self.due_at == head.due_at:
            return
        sql = "UPDATE heads SET seq = ?, stamp = ?, hash = ?, due_at = ? WHERE namespace_id = ?"
        self.tx.send(sql, head.seq, head.stamp, head.hash, self.due_at, self.namespace_id)


def commit(
    namespace: Namespace, operation: str, work: Callable[[Change], T], actor: str | None = None, user: str = ""
) -> T:
    """Run `work` as the namespace's next change. It may be run several times, and takes effect once.

    Use `Engine.change`, which adds the clock and the search index, for anything that reads or writes beliefs.
    """
    change_id, who = new_id(), storable(actor or current_user())
    unacknowledged: list[tuple[int, T]] = []

    def attempt(tx: Transaction) -> T:
        head = lock_head(tx, namespace.id)
        # An earlier attempt held the head too, so by now it has either committed or never will.
        if unacknowledged:
            seq, result = unacknowledged[-1]
            if tx.row("SELECT id FROM changes WHERE namespace_id = ? AND seq = ?", namespace.id, seq) == (change_id,):
                return result
        change = Change(tx, namespace.id, head, who, user)
        result = work(change)
        change._append(head, change_id, operation)
        unacknowledged.append((change.seq, result))
        return result

    return namespace.database.write(attempt)


def read_head(tx: Transaction, namespace_id: str) -> Head:
    return Head(*tx.row(_HEAD, namespace_id) or ())


def lock_head(tx: Transaction, namespace_id: str) -> Head:
    tx.queue_for(namespace_id)
    while not (row := tx.row(_HEAD + tx.for_update, namespace_id)):
        if not tx.row("SELECT 1 FROM namespaces WHERE id = ?", namespace_id):
            raise ConflictError("This namespace has been erased or replaced since it was opened. Open it again.")
        tx.execute("INSERT INTO heads VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", namespace_id, *Head())
    return Head(*row)


@cache
def _warn_of_future(namespace_id: str, day: str) -> None:
    logging.getLogger("memtrial").warning(
        "This memory's last change is dated in the future (%s), so new changes are too. If this machine's clock is "
        "right, run `memtrial memory repair-clock`.",
        day,
    )


def chain_hash(previous: str, change: Sequence[object], events: Sequence[Sequence[object]]) -> str:
    return full_hash(previous, change, events)


def seal(salt: str, body: str) -> str:
    """Proves a text while its salt lasts, and says nothing of it once the two are erased."""
    return content_hash(salt, body)
