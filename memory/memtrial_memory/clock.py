"""Times are stored as whole microseconds since 1970, which every database orders and returns alike."""

import re
import time
from datetime import UTC, datetime, timedelta

from memtrial_memory.errors import InputError, excerpt

FOREVER = 2**63 - 1
NEVER = -FOREVER
DAY = 86_400_000_000

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EARLIEST, _LATEST = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_AGO = re.compile(r"(\d{1,6})\s*([smhdw])(?:\s+ago)?")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def now_micros() -> int:
    return time.time_ns() // 1000


def uptime_micros() -> int:
    """Nobody can set this clock. Where the system allows, it goes on while the machine sleeps."""
    source = getattr(time, "CLOCK_BOOTTIME", getattr(time, "CLOCK_MONOTONIC", None))
    return (time.monotonic_ns() if source is None else time.clock_gettime_ns(source)) // 1000


def to_micros(moment: datetime) -> int:
    if not isinstance(moment, datetime) or moment.utcoffset() is None:
        raise InputError(f"{moment!r} is not a datetime with a time zone. Pass one such as datetime.now(UTC).")
    # Within the years 1 to 9999 in UTC, so that it can be read back.
    return (min(max(moment, _EARLIEST), _LATEST) - _EPOCH) // _MICROSECOND


def from_micros(micros: int) -> datetime:
    return _EPOCH + micros * _MICROSECOND


def parse_moment(written: str) -> datetime:
    """A time as a person or a model writes it. One with no zone is in UTC."""
    text = written.strip()
    try:
        if text == "now":
            return from_micros(now_micros())
        if ago := _AGO.fullmatch(text):
            return from_micros(now_micros()) - timedelta(**{_UNITS[ago[2]]: int(ago[1])})
        moment = datetime.fromisoformat(text.removesuffix(" UTC"))
    except (ValueError, OverflowError):
        raise InputError(
            f'"{excerpt(text)}" is not a time. Write 2026-03-01, 2026-03-01T09:30+01:00, now, or 3d for three days ago.'
        ) from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
