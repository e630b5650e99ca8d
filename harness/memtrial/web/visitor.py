"""Who sent the request that is being answered, and the name under which it is logged."""

import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from memtrial.reviewers import Reviewer
from memtrial_memory import InputError
from memtrial_memory.internal import acting_as

_MARK = "(signed in)"


@dataclass(frozen=True)
class Visitor:
    is_signed_in: bool
    may_change: bool
    reviewer: Reviewer | None = None

    @classmethod
    def of(cls, reviewer: Reviewer) -> "Visitor":
        return cls(True, reviewer.role == "approve", reviewer)

    @property
    def logged_name(self) -> str | None:
        """It is marked, so that it differs from any name that was ever typed, before or after the reviewer came."""
        return f"{self.reviewer.name} {_MARK}" if self.reviewer else None

    def name_for(self, typed: str) -> str | None:
        """Who the log names, when the request gave this `actor`. None means the server's user."""
        if self.reviewer:
            return self.logged_name
        if typed.isspace():
            raise InputError("The log needs a name, and `actor` is blank. Give one, or leave the field out.")
        if _outline(_MARK) in _outline(typed):
            raise InputError(f'Only the name of a reviewer who has signed in can say "{_MARK}". Leave that out.')
        return typed.strip() or None


STRANGER = Visitor(is_signed_in=False, may_change=False)
ANYONE = Visitor(is_signed_in=False, may_change=True)
"""On a server that asks nobody to sign in."""
TOKEN_HOLDER = Visitor(is_signed_in=True, may_change=True)
"""Whoever has MEMTRIAL_TOKEN."""

_VISITOR = ContextVar("visitor", default=ANYONE)


def current_visitor() -> Visitor:
    return _VISITOR.get()


@contextmanager
def visited_by(visitor: Visitor) -> Iterator[None]:
    """A reviewer's changes are logged under their name, even by a route that never asks for it."""
    before = _VISITOR.set(visitor)
    try:
        with acting_as(visitor.logged_name):
            yield
    finally:
        _VISITOR.reset(before)


def _outline(text: str) -> str:
    """Without case, accents, spaces, and what cannot be seen."""
    return "".join(each for each in unicodedata.normalize("NFKD", text).casefold() if each.isalpha() or each in "()")
