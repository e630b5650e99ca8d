"""Reading a value of a field's type from a reply or a key's cell. What could only be guessed at is refused."""

import json
import re
from datetime import date, datetime
from decimal import Decimal, InvalidOperation
from typing import Any

from memtrial.grading.fields import Field, fold
from memtrial_memory.errors import excerpt, not_one_of

Value = str | tuple[str, ...] | None
"""One spelling for each value: a number's digits, "true", an ISO date, a set's sorted members. None is no value."""

_BOOLEANS = {"true": "true", "yes": "true", "1": "true", "false": "false", "no": "false", "0": "false"}
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?", re.I)
_GROUPED_NUMBER = re.compile(r"[-+]?\d{1,3}(?:(?:,\d{3})+\.\d+|(?:,\d{3}){2,})")
_CURRENCY = re.compile(r"[$€£¥]")
_WORDED_DATES = ("%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y", "%Y/%m/%d")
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
    digits = _CURRENCY.sub("", text, count=1).strip()
    if _GROUPED_NUMBER.fullmatch(digits):
        digits = digits.replace(",", "")
    try:
        if _NUMBER.fullmatch(digits):
            plain = format(Decimal(digits), "f")
            return plain.rstrip("0").rstrip(".") if "." in plain else plain
    except InvalidOperation:
        pass
    raise NotAValueError(f'"{excerpt(text)}" is not a number that can be read one way only. Write it as 1234.5.')


def _boolean(text: str) -> str:
    if fold(text) not in _BOOLEANS:
        raise NotAValueError(not_one_of(text, ["true", "false", "yes", "no"]))
    return _BOOLEANS[fold(text)]


def _date(text: str, written_as: str | None) -> str:
    try:
        return datetime.fromisoformat(text).date().isoformat()
    except ValueError:
        pass
    attempts = [(text, written_as)] if written_as else []
    for spelling, layout in (*attempts, *((text.replace(",", ""), worded) for worded in _WORDED_DATES)):
        try:
            return date(*datetime.strptime(spelling, layout).timetuple()[:3]).isoformat()  # noqa: DTZ007
        except ValueError:
            continue
    raise NotAValueError(
        f'"{excerpt(text)}" is not a date that can be read one way only. Write it as 2026-03-31, '
        'or give the field a format such as "%d/%m/%Y".'
    )
