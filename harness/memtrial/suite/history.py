"""The conversations from which a system builds each user's memory. They wait on disk, since there may be very many."""

import json
import struct
import tempfile
import unicodedata
import weakref
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from memtrial.files import limits
from memtrial.files.cells import as_text, trim
from memtrial.files.ids import whole_number
from memtrial.files.json_text import parse_json_values
from memtrial.files.text import Decoder, display_name, require_merged, unfenced
from memtrial.suite.chat_exports import conversations_in, read_conversation
from memtrial.suite.problems import Problems
from memtrial.wording import plural
from memtrial_memory import InputError
from memtrial_memory.internal import content_hash

_MOST_ERRORS = 50

Scope = tuple[tuple[str, str], ...]
"""Whose memory it is, such as (("user_id", "ana"),). Empty if the suite has one memory for all."""


class _Place(NamedTuple):
    time: float
    start: int
    size: int
    digest: bytes


_PACKED = struct.Struct("=dqq16s")  # as a tuple, a place would take six times the memory


class History:
    """Only the conversations of the wanted scopes are kept."""

    def __init__(self, path: Path, decoder: Decoder, wanted: Collection[Scope]) -> None:
        self.name = display_name(path)
        self.users: set[str] = set()
        """The first two."""
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._spool.close)
        self._places: dict[Scope, bytearray] = {scope: bytearray() for scope in wanted}
        self._timed: dict[bool, str] = {}
        problems = Problems()
        with problems.gathering():
            problems.errors += islice(self._read(path, decoder), _MOST_ERRORS)
        problems.raise_errors()
        if len(self._timed) == 2:
            raise InputError(f'{self.name}, {self._timed[False]}: it has no "time", and others do. Add one.')
        if () in wanted and len(self.users) > 1:
            raise InputError(
                f"{self.name} has several users, whose memories would be mixed. Give each case its user, with "
                'scope = { user_id = "COLUMN" } in [memory].'
            )
        if repeats := sum(map(self._sort, self._places.values())):
            decoder.warn(f"{self.name} repeats {plural(repeats, 'conversation')}, time and all. Each is added once.")

    @property
    def has_times(self) -> bool:
        return False not in self._timed

    def count(self, scope: Scope, before: float | None = None) -> int:
        """Of conversations."""
        count = len(self._places[scope]) // _PACKED.size
        return (
            count if before is None else bisect_left(range(count), before, key=lambda at: self._place(scope, at).time)
        )

    def digest(self, scope: Scope, count: int) -> str:
        """Of the first so many."""
        return content_hash(scope, [self._place(scope, index).digest.hex() for index in range(count)])

    def session(self, scope: Scope, index: int) -> tuple[str | None, list[list[str]]]:
        """Its time, and each message's id, role, content and speaker.

        An id that memtrial gives counts within the user's own history, so other users' lines never change it.
        """
        place = self._place(scope, index)
        self._spool.seek(place.start)
        time, messages = json.loads(self._spool.read(place.size))
        return time, [[id or f"c{index + 1}m{number}", *rest] for number, id, *rest in messages]

    @cached_property
    def message_ids(self) -> set[str]:
        """Of every wanted scope. It is large, so most trials never ask for it."""
        places = ((scope, index) for scope in self._places for index in range(self.count(scope)))
        return {id for place in places for id, *_ in self.session(*place)[1]}

    def _place(self, scope: Scope, index: int) -> _Place:
        return _Place._make(_PACKED.unpack_from(self._places[scope], index * _PACKED.size))

    def _read(self, path: Path, decoder: Decoder) -> Iterator[str]:
        """Yields what is wrong."""
        scope_names = {tuple(name for name, _ in scope) for scope in self._places}
        for where, record in _records(path, decoder):
            try:
                self._take(where, record, scope_names)
            except ValueError as error:
                yield f"{self.name}, {where}: {error}"

    def _take(self, where: str, record: Any, scope_names: Collection[Sequence[str]]) -> None:
        conversation = read_conversation(record)
        time = conversation.time
        said = [
            [number, each.id, each.role, each.content, each.name]
            for number, each in enumerate(conversation.messages, 1)
            if each.content.strip()
        ]
        if said:
            self._timed.setdefault(time is not None, where)
        if len(self.users) < 2 and (user := user_name(conversation.value("user_id"))):
            self.users.add(user)
        for names in scope_names:
            scope = tuple((name, user_name(conversation.value(name))) for name in names)
            for name in (name for name, value in scope if not value):
                raise ValueError(f'it has no "{name}", which the suite\'s scope needs. Add it.')
            if said and scope in self._places:
                text = json.dumps([time and time.isoformat(), said])
                digest = bytes.fromhex(content_hash(text))
                self._places[scope] += _PACKED.pack(
                    time.timestamp() if time else 0, self._spool.tell(), len(text), digest
                )
                self._spool.write(text.encode())

    def _sort(self, packed: bytearray) -> int:
        """Exports that overlap repeat conversations. Returns how many it dropped."""
        places = sorted(map(_Place._make, _PACKED.iter_unpack(bytes(packed))))
        # With no time, or only a day, a user may well have said the same thing again.
        firsts = {(place.digest if place.time % 86_400 else place.start): place for place in reversed(places)}
        packed[:] = b"".join(_PACKED.pack(*place) for place in sorted(firsts.values()))
        return len(places) - len(firsts)


def user_name(value: object) -> str:
    """A spreadsheet may have made 1042 into 1042.0."""
    return unicodedata.normalize("NFC", whole_number(trim(as_text(value))))


def _records(path: Path, decoder: Decoder) -> Iterator[tuple[str, Any]]:
    """Plain JSON Lines are read a line at a time. From the first line that is not, the file is read whole."""
    name, read = display_name(path), 0
    with suppress(OSError, UnicodeError, InputError), path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(iter(lambda: file.readline(limits.FILE_BYTES), ""), 1):
            for _, value in parse_json_values(line, name):
                yield from _unwrapped(value, number)
            read = number
        return
    if read and path.stat().st_size > limits.FILE_BYTES:
        raise InputError(f"{name}, line {read + 1}: this is not one JSON value in UTF-8, as the lines before it are.")
    require_merged(text := unfenced(decoder.read_text(path)), name)
    for number, value in parse_json_values(text, name):
        yield from _unwrapped(value, number) if number > read else ()


def _unwrapped(value: Any, line: int) -> Iterator[tuple[str, Any]]:
    if (inner := conversations_in(value)) is None:
        yield f"line {line}", value
    for number, each in enumerate(inner or (), 1):
        yield f"{f'line {line}, ' * (line > 1)}conversation {number}", each
