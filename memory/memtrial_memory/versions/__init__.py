"""Stored versions, and the refs that name them."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from memtrial_memory.clock import from_micros
from memtrial_memory.db import Transaction
from memtrial_memory.entries import TOMBSTONE, Entry, Version
from memtrial_memory.errors import ConflictError, InputError, NotFoundError, advised, did_you_mean, excerpt
from memtrial_memory.log.changes import Change, Fields, commit, lock_head
from memtrial_memory.log.namespace import Namespace, new_id, require_storable, storable
from memtrial_memory.log.texts import store_texts
from memtrial_memory.versions.storage import EntryRows

LIVE = "live"
LIVE_IS_UNSET = advised(
    "live has never been set.",
    command_line="`memtrial promote` sets it, to the treatment of a trial that passed.",
    app="Approving a trial on its Impact page sets it.",
)
_REF_NAME = re.compile(r"\w[\w./-]{0,99}")
_ID_PREFIX = re.compile(r"[0-9a-f]{6,32}")


@dataclass(frozen=True)
class VersionInfo:
    """A summary of a stored version, without its entries."""

    id: str
    origin: str
    entry_count: int
    created_at: datetime


@dataclass(frozen=True)
class RefMove:
    """A record of who pointed a ref, such as `live`, at a version, and when and why."""

    ref: str
    version_id: str
    actor: str
    reason: str
    moved_at: datetime


class Versions:
    """A namespace's stored versions, and its refs: names such as `live` that point at a version.

    Methods that end in `_in` run inside a transaction that the caller has begun.
    """

    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace
        self._database = namespace.database

    def add(self, version: Version, origin: str = "") -> Version:
        """Store a version. Adding the same content again changes nothing."""
        self._database.write(lambda tx: self.add_in(tx, version, origin))
        return version

    def get(self, name: str) -> Version:
        """Load a version, given a ref, its id or the start of its id."""
        return self._database.read(lambda tx: self.get_in(tx, name))

    def resolve(self, name: str) -> str:
        """Return a version's full id, given a ref, its id or the start of its id."""
        return self._database.read(lambda tx: self.resolve_in(tx, name))

    def list(self, limit: int = 50) -> tuple[VersionInfo, ...]:
        """List the stored versions, newest first."""
        sql = """SELECT id, origin, entry_count, created_at FROM versions WHERE namespace_id = ?
                 ORDER BY created_at DESC, id LIMIT ?"""
        rows = self._database.read(lambda tx: tx.rows(sql, self._namespace.id, limit))
        return tuple(VersionInfo(id, origin, count, from_micros(created)) for id, origin, count, created in rows)

    def refs(self) -> dict[str, str]:
        """Return the name of each ref, with the id of the version that it points at."""
        return self._database.read(self.refs_in)

    def log(self, ref: str) -> tuple[RefMove, ...]:
        """List each time that a ref was moved, newest first."""
        sql = """SELECT version_id, actor, reason, moved_at FROM ref_moves WHERE namespace_id = ? AND ref = ?
                 ORDER BY number DESC"""
        rows = self._database.read(lambda tx: tx.rows(sql, self._namespace.id, storable(ref)))
        return tuple(RefMove(ref, version, actor, reason, from_micros(at)) for version, actor, reason, at in rows)

    def set_ref(
        self, ref: str, version: str, *, expected: str | None = None, actor: str | None = None, reason: str = ""
    ) -> None:
        """Point `ref` at a version. With `expected`, refuse if it now points at any other version id."""
        commit(
            self._namespace, "set_ref", lambda change: self.set_ref_in(change, ref, version, expected, reason), actor
        )

    def add_in(self, tx: Transaction, version: Version, origin: str) -> None:
        """Do what `add` does, inside a transaction."""
        namespace = self._namespace.id
        if tx.row("SELECT 1 FROM versions WHERE namespace_id = ? AND id = ?", namespace, version.id):
            return
        lock_head(tx, namespace)
        require_storable("".join(entry.key for entry in version.entries))
        contexts = [context_json(entry.context) for entry in version.entries]
        ids = store_texts(tx, namespace, [*contexts, *(entry.text for entry in version.entries)])
        rows = [
            (ordinal, entry.key, ids[entry.text], ids[contexts[ordinal]])
            for ordinal, entry in enumerate(version.entries)
        ]
        # Until a store is upgraded, 0.1.0 can still open it, and that release reads only whole versions.
        share = tx.has_column("versions", "shared")
        EntryRows(tx, namespace).add(version.id, storable(origin), rows, share)

    def get_in(self, tx: Transaction, name: str) -> Version:
        """Do what `get` does, inside a transaction."""
        version_id = self.resolve_in(tx, name)
        rows = EntryRows(tx, self._namespace.id).bodies(version_id)
        contexts = {body: json.loads(body or '{"erased": true}') for body in {row[3] for row in rows}}
        erased = any("erased" in context for context in contexts.values())
        entries = tuple(_entry(key, text, contexts[body]) for _, key, text, body in rows)
        return Version(version_id, entries, erased=erased or any(text is None for _, _, text, _ in rows))

    def remainder_in(self, tx: Transaction, version_id: str) -> str:
        """Return the id of `Version.without_erased()`, which is this one unless the version has lost a text."""
        sql = "SELECT 1 FROM events WHERE row_id = ? AND namespace_id = ? AND table_name = 'versions' LIMIT 1"
        is_erased = tx.row(sql, version_id, self._namespace.id)
        return self.get_in(tx, version_id).without_erased().id if is_erased else version_id

    def set_ref_in(self, change: Change, ref: str, version: str, expected: str | None, reason: str) -> None:
        """Do what `set_ref` does, as part of a larger change."""
        if not _REF_NAME.fullmatch(ref) or ref in ("none", "now") or _ID_PREFIX.fullmatch(ref):
            raise InputError(
                f'"{excerpt(ref)}" cannot name a ref. Use letters, digits and . _ / -, but not "none", "now" '
                "or what looks like a version id."
            )
        version_id = self.resolve_in(change.tx, version)
        number, current = self._latest_move(change.tx, ref)
        if (
            expected is not None
            and current
            and current != expected
            and self.remainder_in(change.tx, current) != expected
        ):
            raise ConflictError(f"{ref} is now at {str(current)[:12]}, not at {expected[:12]}. Nothing was moved.")
        # The reason stays out of the log, so that it can be erased.
        move_id = new_id()
        move: Fields = {
            "ref": ref,
            "number": number + 1,
            "version_id": version_id,
            "actor": change.actor,
            "moved_at": change.now,
        }
        row = (self._namespace.id, move_id, storable(reason), *move.values())
        change.tx.insert("ref_moves", ["namespace_id", "id", "reason", *move], [row])
        change.log("ref_moves", [move_id], move, "moved")

    def current_in(self, tx: Transaction, ref: str) -> str | None:
        """Return the id of the version that a ref points at, or None if the ref is not set."""
        return self._latest_move(tx, ref)[1]

    def _latest_move(self, tx: Transaction, ref: str) -> tuple[int, str | None]:
        sql = "SELECT number, version_id FROM ref_moves WHERE namespace_id = ? AND ref = ? ORDER BY number DESC LIMIT 1"
        return tx.row(sql, self._namespace.id, storable(ref)) or (0, None)

    def refs_in(self, tx: Transaction) -> dict[str, str]:
        """Do what `refs` does, inside a transaction."""
        sql = "SELECT ref, version_id FROM ref_moves WHERE namespace_id = ? ORDER BY ref, number"
        return dict(tx.rows(sql, self._namespace.id))

    def resolve_in(self, tx: Transaction, name: str) -> str:
        """Do what `resolve` does, inside a transaction."""
        if _ID_PREFIX.fullmatch(name):  # no ref can have such a name
            sql = "SELECT id FROM versions WHERE namespace_id = ? AND id BETWEEN ? AND ? LIMIT 2"
            found = tx.rows(sql, self._namespace.id, name.ljust(32, "0"), name.ljust(32, "f"))
            if len(found) > 1:
                raise InputError(f"More than one version id starts with {name}. Give more of it.")
            if found:
                return str(found[0][0])
        elif current := self.current_in(tx, name):
            return current
        if name == LIVE:
            raise NotFoundError(LIVE_IS_UNSET)
        problem = f'There is no version or ref "{excerpt(name)}".'
        if hint := did_you_mean(name, self.refs_in(tx)):
            raise NotFoundError(problem + hint)
        raise NotFoundError(advised(problem, command_line="`memtrial memory log` lists them.", app=""))


def context_json(context: Mapping[str, object]) -> str:
    return json.dumps(context, ensure_ascii=False, sort_keys=True)


def _entry(key: str, text: str | None, context: Mapping[str, Any]) -> Entry:
    fields = {name: value for name, value in context.items() if name != "erased"}
    fields |= {"headings": tuple(fields.get("headings", ())), "metadata": dict(fields.get("metadata", {}))}
    return Entry(key, TOMBSTONE if text is None else text, **fields)
