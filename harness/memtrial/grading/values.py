"""The values that fields hold, whatever their type."""

import unicodedata
from dataclasses import dataclass
from typing import Any

Value = str | tuple[str, ...] | None
"""One spelling for each value: a number's digits, "true", an ISO date, a set's sorted members. None is no value."""

_LONGEST_VALUE = 10_000


class NotAValueError(ValueError):
    """The message says why."""


@dataclass(frozen=True, slots=True)
class Invalid:
    """What a reply gave where a value should be."""

    given: str
    why: str


@dataclass(frozen=True, slots=True)
class Checked:
    """What a check found, and where. Its names are a stored format."""

    passed: bool
    found: str
    """It follows "got" in a sentence."""
    before: str = ""
    match: str = ""
    after: str = ""
    """These three are the place in the reply. Only `after` is set for something that the reply lacks."""
    turn: int = 0
    """The reply's number in a conversation, from 1."""

    def __str__(self) -> str:
        quote = " ".join((self.before + self.match + self.after).split())
        return self.found + (f" in reply {self.turn}" if self.turn else "") + (f": “{quote}”" if quote else "")


def fold(text: str) -> str:
    """The form in which texts are compared: without regard to case or spacing."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def is_blank(raw: Any) -> bool:
    return raw is None or (isinstance(raw, str) and not raw.strip())


def show_value(value: Value) -> str:
    """As a key's cell would hold it."""
    return "" if value is None else value if isinstance(value, str) else ", ".join(value)


def as_one_value(raw: Any) -> str:
    if isinstance(raw, list | dict):
        raise NotAValueError(f"a {'list' if isinstance(raw, list) else 'mapping'} is not a single value.")
    if isinstance(raw, bool):
        return "true" if raw else "false"
    text = " ".join(str(int(raw) if isinstance(raw, float) and raw.is_integer() else raw).split())
    if len(text) > _LONGEST_VALUE:
        raise NotAValueError(f"the value is over the limit of {_LONGEST_VALUE:,} characters.")
    return text
