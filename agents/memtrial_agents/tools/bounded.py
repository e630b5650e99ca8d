"""A tool's result as plain JSON data that fits in a model's context, and says what was left out."""

import json
import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from datetime import datetime
from itertools import islice
from typing import Any

from memtrial_memory import InputError

MOST_ITEMS = 200
MOST_CHARACTERS = 40_000
# Items in a list and characters in a text. Texts give way first, so that a page of a list tends to stay whole.
_STEPS = [(MOST_ITEMS, 20_000), (MOST_ITEMS, 2000), *((items, 500) for items in (MOST_ITEMS, 100, 50, 25, 12, 6, 3))]
_LAST_STEP = (1, 100)
_DEEPEST = 12
_MOST_NOTES = 10
_LONGEST_NAME = 100


def bounded(result: Mapping[str, object], limit: int = MOST_ITEMS) -> dict[str, Any]:
    """`limit` is for the result's own lists. If anything is left out, "cut" lists it. Records lose empty fields."""
    check_limit(limit)
    for items, characters in (*_STEPS, _LAST_STEP):
        truncator = _Truncator(items, characters)
        plain = {name: truncator.plain(value, (name,), min(items, limit)) for name, value in result.items()}
        if truncator.notes:
            plain = {"cut": list(truncator.notes.values())[:_MOST_NOTES], **plain}  # first, in case a client cuts more
        if len(json.dumps(plain, ensure_ascii=False)) <= MOST_CHARACTERS:
            break
    return plain


def check_limit(limit: int) -> None:
    if not isinstance(limit, int) or not 1 <= limit <= MOST_ITEMS:
        raise InputError(f"Ask for 1 to {MOST_ITEMS} results at a time, not {limit!r}.")


class _Truncator:
    def __init__(self, items: int, characters: int) -> None:
        self._items = items
        self._characters = characters
        self.notes: dict[tuple[str, ...], str] = {}

    def plain(self, value: object, path: tuple[str, ...], items: int | None = None, depth: int = 0) -> object:
        if value is None or isinstance(value, int):
            return value
        if isinstance(value, float):
            return value if math.isfinite(value) else str(value)  # JSON has no infinity
        if isinstance(value, datetime):
            return value.isoformat()
        if is_dataclass(value):
            named = ((field.name, getattr(value, field.name)) for field in fields(value))
            return {name: self.plain(part, (*path, name), None, depth + 1) for name, part in named if _has_value(part)}
        if not isinstance(value, Mapping | list | tuple):
            return self._text(str(value), path, self._characters)
        items = 0 if depth > _DEEPEST else items or self._items
        if len(value) > items:
            self._note(path, f"only the first {items:,} of {len(value):,}")
        if isinstance(value, Mapping):
            return {
                self._text(str(name), path, _LONGEST_NAME): self.plain(part, path, None, depth + 1)
                for name, part in islice(value.items(), items)
            }
        return [self.plain(part, path, None, depth + 1) for part in value[:items]]

    def _text(self, text: str, path: tuple[str, ...], longest: int) -> str:
        if len(text) <= longest:
            return text
        self._note((*path, ""), f"a text that ends in … has only its first {longest:,} characters")
        return text[:longest] + "…"

    def _note(self, path: tuple[str, ...], what: str) -> None:
        self.notes.setdefault(path, f"{'.'.join(filter(None, path))}: {what}")


def _has_value(part: object) -> bool:
    return part is not None and part is not False and not (isinstance(part, str | Mapping | list | tuple) and not part)
