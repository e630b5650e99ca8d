"""Every error that memtrial raises on purpose. Each message says what, where and how to fix it."""

import difflib
import shlex
import sys
from collections.abc import Iterable


class MemtrialError(Exception):
    """The base class of all memtrial's errors."""


class InputError(MemtrialError, ValueError):
    """A file, argument or setting is wrong. Nothing was changed."""


class NotFoundError(InputError, LookupError):
    """Nothing has the name or id that was asked for."""


class ConflictError(MemtrialError):
    """The change conflicts with what the store now holds. Nothing was changed."""


class StoreError(MemtrialError):
    """The database cannot be reached or used."""


class AlteredError(MemtrialError):
    """The stored data was changed outside memtrial: it no longer matches the log's hashes."""


class ModelError(MemtrialError):
    """A judge or an embedder is missing, or gave no usable answer."""


class _Advised(str):
    in_app: str


def advised(problem: str, *, command_line: str, app: str) -> str:
    """A message whose way out depends on where it is read. It is the command line's, until `in_app` is asked."""
    message = _Advised(f"{problem} {command_line}".strip())
    message.in_app = f"{problem} {app}".strip()
    return message


def in_app(message: str | MemtrialError) -> str:
    """As the review app words it: by its own fields and pages, and not by flags and commands."""
    given = message.args[0] if isinstance(message, MemtrialError) and message.args else message
    return given.in_app if isinstance(given, _Advised) else str(message)


def missing_extra(what: str, extra: str) -> InputError:
    # This Python's pip finds memtrial installed. Another's would ask a package index for the name.
    command = shlex.join([sys.executable, "-m", "pip", "install", f"memtrial[{extra}]"])
    return InputError(f"{what} needs the {extra} extra. Install it with: {command}")


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing if no choice is close."""
    by_folded = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(word.casefold()[:200], by_folded, n=1)
    return f' Did you mean "{by_folded[close[0]]}"?' if close else ""


def not_one_of(word: str, choices: Iterable[str]) -> str:
    """Say that `word` is unknown, and what is known."""
    known = list(choices)
    shown = ", ".join(known[:12]) + (f" and {len(known) - 12} more" if len(known) > 12 else "")
    return f'"{excerpt(word)}" is not one of {shown}.{did_you_mean(word, known)}'


def excerpt(text: str, limit: int = 80) -> str:
    """One short line of a user's text, for a message."""
    line = " ".join(text[: limit * 4].split())
    return line if len(line) <= limit else line[: limit - 1] + "…"
