"""The parts of a memory's files that no agent is given, kept as digests so that two memories can be compared."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from memtrial_memory.internal import excerpt, storable

GIT_IGNORES = "which git ignores"
BYTES = "the files' bytes"

_Digests = defaultdict[str, set[str]]


@dataclass(frozen=True)
class LeftOut:
    """A part is named by its place within the memory, so that it has one name in old.json and in new.json."""

    source: str = ""
    _parts: _Digests = field(default_factory=lambda: defaultdict(set))
    _incidental: _Digests = field(default_factory=lambda: defaultdict(set))

    def within(self, source: str) -> "LeftOut":
        """The same collection, for one file of a folder."""
        return replace(self, source=source)

    def add(self, part: str, content: object, *, incidental: bool = False) -> None:
        """`incidental` is for what says nothing to an agent, such as a record's time stamp."""
        if content not in (None, "", [], {}):
            name = storable(f"{part} in {self.source}" if self.source else part)
            (self._incidental if incidental else self._parts)[name].add(_digest(content))

    def add_members(self, members: Mapping[str, object], *, incidental: bool = False) -> None:
        for label, value in members.items():
            self.add(f'"{excerpt(label)}"', value, incidental=incidental)

    def digests(self, *, incidental: bool = False) -> dict[str, str]:
        parts = self._incidental if incidental else self._parts
        return {part: _digest(sorted(digests)) for part, digests in parts.items()}


def _digest(content: object) -> str:
    data = content if isinstance(content, bytes) else json.dumps(content, sort_keys=True, default=str).encode()
    return hashlib.sha256(data).hexdigest()
