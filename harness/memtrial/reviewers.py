"""The people who may sign in to the review app, and their sessions. The store holds only hashes of their secrets."""

import hashlib
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal, NamedTuple, get_args

from memtrial_memory import ConflictError, InputError, Memory, NotFoundError
from memtrial_memory.internal import (
    Transaction,
    current_user,
    did_you_mean,
    excerpt,
    from_micros,
    new_id,
    not_one_of,
    storable,
)

Role = Literal["read", "approve"]
SESSION_SECONDS = 12 * 3600
_LONGEST_NAME = 100
_MIGRATION = 17


@dataclass(frozen=True)
class Reviewer:
    name: str
    role: Role
    added_at: datetime
    added_by: str
    revoked_at: datetime | None = None
    revoked_by: str | None = None


class _Event(NamedTuple):
    event: str
    token_hash: str = ""
    session_hash: str = ""
    name: str = ""
    role: str = ""
    actor: str = ""


@dataclass(frozen=True, repr=False)
class Roster:
    """Who could sign in at one moment. Everything is keyed by the hash of a token or of a session."""

    reviewers: Mapping[str, Reviewer] = field(default_factory=dict)
    """Revoked ones too."""
    sessions: Mapping[str, tuple[str, datetime]] = field(default_factory=dict)
    """The reviewer of each, and when it began."""
    ended: frozenset[str] = frozenset()
    last_event: tuple[int, str] | None = None
    """None in a store that has yet to be upgraded."""

    def with_token(self, token: str) -> Reviewer | None:
        return self._active(_hash(token))

    def with_session(self, session: str, now: float) -> Reviewer | None:
        found = self.sessions.get(_hash(session))
        return self._active(found[0]) if found and now < found[1].timestamp() + SESSION_SECONDS else None

    def has_ended(self, session: str) -> bool:
        return _hash(session) in self.ended

    def named(self, name: str) -> str | None:
        """The key of the one who has this name now."""
        same = (key for key, each in self.reviewers.items() if each.name.casefold() == name.casefold())
        return next(filter(self._active, same), None)

    def _active(self, key: str) -> Reviewer | None:
        found = self.reviewers.get(key)
        return found if found and not found.revoked_at else None


class Reviewers:
    """Those of one namespace."""

    def __init__(self, memory: Memory) -> None:
        self._database, self._namespace_id = memory.namespace.database, memory.namespace.id

    def add(self, name: str, role: Role) -> str:
        """Returns the token, which cannot be had again."""
        name, token = _checked_name(name), _new_secret("token")
        if role not in get_args(Role):
            raise InputError(f"The role {not_one_of(role, get_args(Role))}")

        def added(roster: Roster) -> _Event:
            if roster.named(name):
                raise ConflictError(f'"{name}" is already a reviewer. For a new token or role, revoke them first.')
            return _Event("added", _hash(token), name=name, role=role, actor=storable(current_user()))

        self._append(added)
        return token

    def revoke(self, name: str) -> None:
        """Their token and all their sessions stop working."""
        name = _checked_name(name)

        def revoked(roster: Roster) -> _Event:
            if key := roster.named(name):
                return _Event("revoked", key, actor=storable(current_user()))
            names = [each.name for each in roster.reviewers.values()]
            if name.casefold() in map(str.casefold, names):
                raise ConflictError(f'"{name}" has already been revoked.')
            hint = did_you_mean(name, names) or " `memtrial reviewers list` names them."
            raise NotFoundError(f'There is no reviewer "{name}".{hint}')

        self._append(revoked)

    def start_session(self, token: str) -> str:
        """Returns what a browser keeps in place of the token. It is worth nothing unless the token is."""
        session = _new_secret("session")
        self._append(lambda _: _Event("signed_in", _hash(token), _hash(session)))
        return session

    def end_session(self, session: str) -> None:
        self._append(lambda _: _Event("signed_out", session_hash=_hash(session)))

    def roster(self, known: Roster | None = None) -> Roster:
        """As it is now. If nothing has happened since `known`, this costs one indexed query."""
        self._database.require_in_place()
        return self._database.read(lambda tx: self._read(tx, known or Roster()))

    def _read(self, tx: Transaction, known: Roster) -> Roster:
        # Not by looking for the table: a role without a grant on it would see none, and take it that there is nobody.
        if not known.last_event and not tx.row("SELECT 1 FROM memtrial_migrations WHERE number = ?", _MIGRATION):
            return known
        newest = "SELECT number, id FROM access_events WHERE namespace_id = ? ORDER BY number DESC LIMIT 1"
        if (last_event := tx.row(newest, self._namespace_id) or (0, "")) == known.last_event:
            return known
        reviewers: dict[str, Reviewer] = {}
        sessions, ended = {}, set()
        sql = f"""SELECT recorded_at, {", ".join(_Event._fields)} FROM access_events
                  WHERE namespace_id = ? AND (session_hash = '' OR recorded_at > ?) ORDER BY number"""
        since = tx.now() - 2 * SESSION_SECONDS * 1_000_000  # with room for clocks that disagree
        for micros, event, token, session, name, role, actor in tx.rows(sql, self._namespace_id, since):
            at = from_micros(micros)
            if event == "added":
                reviewers[token] = Reviewer(name, role, at, actor)
            elif event == "revoked" and token in reviewers:
                reviewers[token] = replace(reviewers[token], revoked_at=at, revoked_by=actor)
            elif event == "signed_in":
                sessions[session] = (token, at)
            elif event == "signed_out":
                ended.add(session)
        return Roster(reviewers, sessions, frozenset(ended), last_event)

    def _append(self, make: Callable[[Roster], _Event]) -> None:
        """Writers are ordered by the number that each takes, so none waits for the lock on the memory's log."""
        id, columns = new_id(), ("namespace_id", "number", "id", "recorded_at", *_Event._fields)

        def append(tx: Transaction) -> None:
            while not tx.row("SELECT 1 FROM access_events WHERE namespace_id = ? AND id = ?", self._namespace_id, id):
                roster = self._read(tx, Roster())
                number = roster.last_event[0] + 1 if roster.last_event else 1
                row = (self._namespace_id, number, id, tx.stamp(), *make(roster))
                tx.insert("access_events", columns, [row], "ON CONFLICT DO NOTHING")

        if not self.roster().last_event:
            raise self._database.outdated("reviewers and their sessions need it to be upgraded")
        self._database.write(append)


def _checked_name(name: str) -> str:
    plain = " ".join(name.split())
    if not 0 < len(plain) <= _LONGEST_NAME or not plain.isprintable():
        raise InputError(f"A reviewer's name is 1 to {_LONGEST_NAME} visible characters, not {excerpt(name)!r}.")
    if "memtrial_token_" in plain:
        raise InputError("That is a token. Give the reviewer's name, which `memtrial reviewers list` shows.")
    return plain


def _new_secret(kind: str) -> str:
    """Its start lets SECRET_SHAPES blank it wherever it is pasted."""
    return f"memtrial_{kind}_{secrets.token_hex(24)}"


def _hash(secret: str) -> str:
    """A fast hash is enough, since nobody can guess 192 random bits."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
