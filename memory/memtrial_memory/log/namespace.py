"""A namespace: the part of a database that one `Memory` can see."""

import getpass
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from memtrial_memory.db import Database, Transaction
from memtrial_memory.errors import InputError, NotFoundError, did_you_mean, excerpt

ACTING: ContextVar[str | None] = ContextVar("acting", default=None)
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


@dataclass(frozen=True)
class Namespace:
    database: Database
    id: str
    name: str

    @classmethod
    def open(cls, database: Database, name: str, create: bool = True) -> "Namespace":
        """Find the namespace, making it on first use if `create` and the database is not read-only."""
        if not name.strip() or len(name) > 200:
            raise InputError("A namespace needs a name of 1 to 200 characters.")
        require_storable(name)
        find = "SELECT id FROM namespaces WHERE name = ?"
        proposed = new_id()

        def add(tx: Transaction) -> str:
            tx.execute("INSERT INTO namespaces VALUES (?, ?, ?) ON CONFLICT DO NOTHING", proposed, name, tx.stamp())
            return str(tx.rows(find, name)[0][0])

        found = database.read(lambda tx: tx.row(find, name))
        if not found and (database.read_only or not create):
            others = [other for (other,) in database.read(lambda tx: tx.rows("SELECT name FROM namespaces"))]
            hint = did_you_mean(name, others) or (f' It has only "{others[0]}".' if len(others) == 1 else "")
            raise NotFoundError(
                f'{database.location} has no namespace "{excerpt(name)}", and none was made.{hint} '
                "Name the namespace that you mean, or write something to this one first."
            )
        return cls(database, found[0] if found else database.write(add), name)


def new_id() -> str:
    """Random, so that keys spread over a cluster and say nothing of their content."""
    return os.urandom(16).hex()


@contextmanager
def acting_as(actor: str | None) -> Iterator[None]:
    """Name someone else in the log for this thread's changes, as a server does for each request."""
    before = ACTING.set(actor)
    try:
        yield
    finally:
        ACTING.reset(before)


def current_user() -> str:
    """Who to record for a change when the caller names nobody."""
    try:
        return ACTING.get() or os.environ.get("MEMTRIAL_USER") or getpass.getuser()
    except (KeyError, OSError):
        return "unknown"


def require_storable(text: str) -> None:
    """Refuse what one of the databases would refuse, so that they all behave alike."""
    if found := _UNSTORABLE.search(text):
        raise InputError(f"{excerpt(text)!r} holds {found[0]!r}, which is not text. Remove it.")


def storable(text: str) -> str:
    """For text that cannot be refused, such as an agent's reply: replace what a database would not take."""
    return _UNSTORABLE.sub("\ufffd", text)
