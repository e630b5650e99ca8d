"""The conversations from which a system builds each user's memory. They wait on disk, since there may be very many."""

import json
import re
import tempfile
import unicodedata
import weakref
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from memtrial.files.cells import as_text
from memtrial.files.dates import read_date
from memtrial.files.ids import whole_number
from memtrial.files.json_text import parse_json_values
from memtrial.files.text import Decoder, display_name
from memtrial.suite.problems import Problems
from memtrial_memory import InputError
from memtrial_memory.internal import content_hash, excerpt

_EXAMPLE = 'Write {"user_id": "ana", "time": "2026-03-31T09:00:00Z", "messages": [{"role": "user", "content": "Hi"}]}.'
_LATEST_SECOND = 1e11  # a larger count since 1970 is in milliseconds

Scope = tuple[tuple[str, str], ...]
"""Whose memory it is, such as (("user_id", "ana"),). Empty if the suite has one memory for all."""


class _Place(NamedTuple):
    time: float
    start: int
    size: int
    digest: str


class History:
    """Only the conversations of the wanted scopes are kept."""

    def __init__(self, path: Path, decoder: Decoder, wanted: Collection[Scope]) -> None:
        self.name = display_name(path)
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._spool.close)
        self._places: dict[Scope, list[_Place]] = {scope: [] for scope in wanted}
        self.users: set[str] = set()
        self._timed: dict[bool, int] = {}
        problems, names = Problems(), {tuple(name for name, _ in scope) for scope in wanted}
        for line, record in _records(path, decoder):
            try:
                self._take(line, record, names)
            except ValueError as error:
                problems.errors.append(f"{self.name}, line {line}: {error}")
        problems.raise_errors()
        if len(self._timed) == 2:
            raise InputError(f'{self.name}, line {self._timed[False]}: it has no "time", and other lines do. Add one.')
        if () in wanted and len(self.users) > 1:
            raise InputError(
                f"{self.name} has several users, whose memories would be mixed. Give each case its user, with "
                'scope = { user_id = "COLUMN" } in [memory].'
            )
        for places in self._places.values():
            places.sort()

    @property
    def has_times(self) -> bool:
        return False not in self._timed

    def count(self, scope: Scope, before: float | None = None) -> int:
        """Of conversations."""
        return sum(before is None or place.time < before for place in self._places[scope])

    def digest(self, scope: Scope, count: int) -> str:
        """Of the first so many."""
        return content_hash(scope, [place.digest for place in self._places[scope][:count]])

    def session(self, scope: Scope, index: int) -> tuple[str | None, list[list[str]]]:
        """Its time, and each message's id, role, content and speaker."""
        place = self._places[scope][index]
        self._spool.seek(place.start)
        time, messages = json.loads(self._spool.read(place.size))
        return time, messages

    def _take(self, line: int, record: Any, scope_names: Collection[Sequence[str]]) -> None:
        if not isinstance(record, dict) or not isinstance(record.get("messages"), list):
            raise ValueError(f'it has no list of "messages". {_EXAMPLE}')
        time = moment(record["time"]) if as_text(record.get("time")) else None
        self._timed.setdefault(time is not None, line)
        if len(self.users) < 2 and (user := user_name(record.get("user_id"))):
            self.users.add(user)
        messages = [_message(each, f"{line}:{number}") for number, each in enumerate(record["messages"], 1)]
        data = json.dumps([time and time.isoformat(), [each for each in messages if each[2].strip()]]).encode()
        for names in scope_names:
            scope = tuple((name, user_name(record.get(name))) for name in names)
            for name in (name for name, value in scope if not value):
                raise ValueError(f'it has no "{name}", which the suite\'s scope needs. Add it.')
            if scope in self._places and any(each[2].strip() for each in messages):
                place = _Place(time.timestamp() if time else 0, self._spool.tell(), len(data), content_hash(data.hex()))
                self._places[scope].append(place)
                self._spool.write(data)


def user_name(value: object) -> str:
    """A spreadsheet may have made 1042 into 1042.0."""
    return unicodedata.normalize("NFC", whole_number(as_text(value).strip()))


def moment(value: object) -> datetime:
    """A time with no zone is in UTC. Raises ValueError."""
    text = as_text(value).strip()
    with suppress(ValueError, OverflowError, OSError):
        if re.fullmatch(r"\d{9,13}(\.\d+)?", text):
            return datetime.fromtimestamp(float(text) / (1000 if float(text) > _LATEST_SECOND else 1), UTC)
        time = datetime.fromisoformat(text.removesuffix(" UTC"))
        return time.replace(tzinfo=time.tzinfo or UTC)
    if ":" not in text and (day := read_date(text)):
        return datetime(day.year, day.month, day.day, tzinfo=UTC)
    raise ValueError(
        f'"{excerpt(text)}" is not a time that can be read one way only. Write it as 2026-03-31T09:00:00Z.'
    )


def _message(given: Any, default_id: str) -> list[str]:
    if not isinstance(given, Mapping) or not as_text(given.get("role")) or "content" not in given:
        raise ValueError(f'message {default_id.partition(":")[2]} needs a "role" and a "content". {_EXAMPLE}')
    content = given["content"]
    if isinstance(content, list):
        content = "\n".join(as_text(part.get("text") if isinstance(part, dict) else part) for part in content).strip()
    return [
        as_text(given.get("id")) or default_id,
        as_text(given["role"]),
        as_text(content),
        as_text(given.get("name")),
    ]


def _records(path: Path, decoder: Decoder) -> Iterator[tuple[int, Any]]:
    """Plain JSON Lines are read a line at a time. From the first line that is not, the file is read whole."""
    read = 0
    with suppress(OSError, ValueError, RecursionError), path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            if line.strip():
                if not isinstance(record := json.loads(line), dict):
                    break
                yield number, record
            read = number
        else:
            return
    for number, value in parse_json_values(decoder.read_text(path), display_name(path)):
        if number > read:
            yield from enumerate(value, 1) if isinstance(value, list) else [(number, value)]
