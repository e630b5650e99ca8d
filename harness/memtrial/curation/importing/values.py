"""Loosely typed values in exports: JSON inside text, names in either case, and times in any unit."""

import json
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from memtrial.files.cells import fold
from memtrial.files.json_text import is_too_deep
from memtrial.files.nested import nested_value

Record = Mapping[str, Any]

_LATEST_SECOND = 1e11  # a larger count since 1970 is in a smaller unit
_fold = lru_cache(maxsize=4096)(fold)  # every record repeats the same few names


def decoded(value: Any) -> Any:
    """The list or object that a text holds, even if it was encoded twice. Any other value is returned as it is."""
    if isinstance(value, str) and len(value) > 1 and value[0] == value[-1] == '"':
        with suppress(ValueError):
            value = json.loads(value)
    if isinstance(value, str) and (inner := nested_value(value.strip())) is not None and not is_too_deep(inner):
        return inner
    return value


def objects_in(value: Any) -> list[Record]:
    """The objects of a list, or the one object."""
    value = decoded(value)
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)]


def an_object(value: Any) -> Record:
    return inner if isinstance(inner := decoded(value), dict) else {}


def folded(record: Record) -> dict[str, Any]:
    """With traceId, trace_id and `Trace ID` all as traceid."""
    return {_fold(str(name)): value for name, value in record.items()}


def first(record: Record, *names: str) -> Any:
    """The first of these members that is there and is not empty."""
    return next((record[name] for name in names if record.get(name) not in (None, "", [], {})), None)


def seconds(value: Any) -> float | None:
    """Since 1970. A time with no zone is in UTC."""
    with suppress(ValueError, TypeError, OverflowError):
        count = float(value)
        while _LATEST_SECOND < count < 1e21:
            count /= 1000
        return count if 0 <= count <= _LATEST_SECOND else None
    with suppress(ValueError, OverflowError):
        time = datetime.fromisoformat(str(value).strip('"').removesuffix(" UTC"))
        return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    return None
