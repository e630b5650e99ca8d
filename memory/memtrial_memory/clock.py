"""Times are stored as whole microseconds since 1970, which every database orders and returns alike."""

import time
from datetime import UTC, datetime, timedelta

from memtrial_memory.errors import InputError

FOREVER = 2**63 - 1
NEVER = -FOREVER
DAY = 86_400_000_000

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EARLIEST, _LATEST = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def now_micros() -> int:
    return time.time_ns() // 1000


def to_micros(moment: datetime) -> int:
    if not isinstance(moment, datetime) or moment.utcoffset() is None:
        raise InputError(f"{moment!r} is not a datetime with a time zone. Pass one such as datetime.now(UTC).")
    # Within the years 1 to 9999 in UTC, so that it can be read back.
    return (min(max(moment, _EARLIEST), _LATEST) - _EPOCH) // _MICROSECOND


def from_micros(micros: int) -> datetime:
    return _EPOCH + micros * _MICROSECOND
