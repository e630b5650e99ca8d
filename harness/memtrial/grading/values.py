"""Reading a value of a field's type from a reply or a key's cell. What could only be guessed at is refused."""

import json
import re
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from memtrial.files import dates, numbers
from memtrial.grading.fields import Field, fold
from memtrial_memory.internal import excerpt, not_one_of

Value = str | tuple[str, ...] | None
"""One spelling for each value: a number's digits, "true", an ISO date, a set's sorted members. None is no value."""

_BOOLEANS = {"true": "true", "yes": "true", "1": "true", "false": "false", "no": "false", "0": "false"}
_LONGEST_VALUE = 10_000


class NotAValueError(ValueError):
    """The message says why."""


def read_value(field: Field, raw: Any) -> Value:
    if raw is None or (isinstance(raw, str) and not raw.strip()):
        return None
    if field.type == "set":
        return _set(field, raw)
    text = _as_text(raw)
    if field.type == "number":
        return _number(text)
    if field.type == "boolean":
        return _boolean(text)
    if field.type == "date":
        return _date(text, field.format)
    return _text(field, text)


def matches(field: Field, actual: Value, expected: Value) -> bool:
    if actual is None or expected is None:
        return actual is expected
    if isinstance(actual, tuple) or isinstance(expected, tuple):
        return set(map(fold, actual)) == set(map(fold, expected))
    if field.type == "number":
        return abs(Decimal(actual) - Decimal(expected)) <= Decimal(str(field.tolerance))
    return actual == expected or fold(actual) == fold(expected)


def show_value(value: Value) -> str:
    """As a key's cell would hold it."""
    return "" if value is None else value if isinstance(value, str) else ", ".join(value)


def _as_text(raw: Any) -> str:
    if isinstance(raw, list | dict):
        raise NotAValueError(f"a {'list' if isinstance(raw, list) else 'mapping'} is not a single value.")
    if isinstance(raw, bool):
        return "true" if raw else "false"
    text = " ".join(str(int(raw) if isinstance(raw, float) and raw.is_integer() else raw).split())
    if len(text) > _LONGEST_VALUE:
        raise NotAValueError(f"the value is over the limit of {_LONGEST_VALUE:,} characters.")
    return text


def _text(field: Field, text: str) -> str:
    if field.values:
        if fold(text) not in field.vocabulary:
            raise NotAValueError(not_one_of(text, field.values))
        text = field.vocabulary[fold(text)]
    if field.pattern and not re.fullmatch(field.pattern, text, re.IGNORECASE):
        raise NotAValueError(f'"{excerpt(text)}" does not match the pattern {field.pattern}.')
    return text


def _set(field: Field, raw: Any) -> Value:
    if isinstance(raw, str) and raw.lstrip().startswith("["):
        try:
            raw = json.loads(raw)
        except (ValueError, RecursionError):
            raise NotAValueError(f'"{excerpt(raw)}" is not a list. Separate its members with commas.') from None
    elif isinstance(raw, str) and fold(raw) not in field.vocabulary:
        raw = re.split(r"[,;\n]", raw)
    texts = (_as_text(member) for member in (raw if isinstance(raw, list) else [raw]) if member is not None)
    members = {fold(text): _text(field, text) for text in texts if text}
    return tuple(members[folded] for folded in sorted(members)) or None


def _number(text: str) -> str:
    found = numbers.readings(text)
    if "." in found and "," not in text:
        return found["."]
    if len(set(found.values())) == 1:
        return next(iter(found.values()))
    raise NotAValueError(f'"{excerpt(text)}" is not a number that can be read one way only. Write it as 1234.5.')


def _boolean(text: str) -> str:
    if fold(text) not in _BOOLEANS:
        raise NotAValueError(not_one_of(text, ["true", "false", "yes", "no"]))
    return _BOOLEANS[fold(text)]


def _date(text: str, written_as: str | None) -> str:
    found = dates.readings(text)
    if len(found) == 2 and len(set(found.values())) == 1:  # it has no order of day and month to get wrong
        return found["day first"].isoformat()
    if written_as:
        try:
            return date(*datetime.strptime(text, written_as).timetuple()[:3]).isoformat()  # noqa: DTZ007
        except ValueError:
            raise NotAValueError(f'"{excerpt(text)}" is not a date in the field\'s format, {written_as}.') from None
    if len(found) == 1:
        return next(iter(found.values())).isoformat()
    raise NotAValueError(
        f'"{excerpt(text)}" is not a date that can be read one way only. Write it as 2026-03-31, '
        'or give the field a format such as "%d/%m/%Y".'
    )
