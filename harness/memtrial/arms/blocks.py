"""The memory that an agent is given for a case."""

from collections.abc import Sequence
from dataclasses import dataclass

from memtrial_memory import Entry, Version
from memtrial_memory.internal import render


@dataclass(frozen=True, eq=False)
class Block:
    """Two blocks have the same id exactly when the agent cannot tell them apart, whichever versions they are from."""

    id: str
    version: Version
    ordinals: Sequence[int]
    rendered: bool = True
    """False when the agent retrieves for itself: it is given the version in its own store, and no text."""

    @property
    def pieces(self) -> list[str]:
        return list(render(self.version, self.ordinals)) if self.rendered else []

    @property
    def text(self) -> str:
        if self.rendered and len(self.ordinals) == len(self.version.entries):
            return self.version.text
        return "".join(self.pieces)

    @property
    def entries(self) -> tuple[Entry, ...]:
        if len(self.ordinals) == len(self.version.entries):
            return self.version.entries
        return tuple(self.version.entries[ordinal] for ordinal in self.ordinals)


def to_spans(ordinals: Sequence[int]) -> list[list[int]]:
    """Ascending ordinals as half-open ranges."""
    spans: list[list[int]] = []
    for ordinal in ordinals:
        if spans and spans[-1][1] == ordinal:
            spans[-1][1] += 1
        else:
            spans.append([ordinal, ordinal + 1])
    return spans


def from_spans(spans: Sequence[Sequence[int]]) -> Sequence[int]:
    ranges = [range(start, stop) for start, stop in spans]
    return ranges[0] if len(ranges) == 1 else tuple(ordinal for each in ranges for ordinal in each)
