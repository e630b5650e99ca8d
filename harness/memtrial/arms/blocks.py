"""The memory that an agent is given for a case."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain

from memtrial.arms.rendering import Part, Renderer
from memtrial_memory import Entry, Version
from memtrial_memory.internal import Spans, render


@dataclass(frozen=True, eq=False)
class Block:
    """Two blocks have the same id exactly when the agent cannot tell them apart, whichever versions they are from."""

    id: str
    version: Version
    ordinals: Sequence[int]
    rendered: bool = True
    """False when the agent retrieves for itself: it is given the version in its own store, and no text."""
    renderer: Renderer | None = field(default=None, repr=False)
    """The one that the version's other blocks use, so that what they share is rendered once."""
    as_files: bool = False
    """Whether its entries are written into a workspace."""

    @property
    def spans(self) -> Spans:
        return Spans.of(self.ordinals)

    @property
    def parts(self) -> list[Part]:
        if not self.rendered:
            return []
        if self.renderer is None:
            return [Part(tuple(render(self.version, self.ordinals)))]
        return list(self.renderer.parts(self.spans))

    @property
    def text(self) -> str:
        if self.rendered and len(self.ordinals) == len(self.version.entries):
            return self.version.text
        return "".join(part.text for part in self.parts)

    @property
    def entries(self) -> tuple[Entry, ...]:
        if len(self.ordinals) == len(self.version.entries):
            return self.version.entries
        return tuple(chain.from_iterable(self.version.entries[span.start : span.stop] for span in self.spans.ranges))


def delivered(blocks: Iterable[Block]) -> Spans:
    """The entries that any of these blocks holds."""
    return Spans({span for block in blocks for span in block.spans.ranges})


def to_spans(ordinals: Sequence[int]) -> list[list[int]]:
    """Ascending ordinals as half-open ranges."""
    if isinstance(ordinals, Spans | range):
        return [[span.start, span.stop] for span in Spans.of(ordinals).ranges]
    spans: list[list[int]] = []
    for ordinal in ordinals:
        if spans and spans[-1][1] == ordinal:
            spans[-1][1] += 1
        else:
            spans.append([ordinal, ordinal + 1])
    return spans


def from_spans(spans: Sequence[Sequence[int]]) -> Sequence[int]:
    return Spans(range(start, stop) for start, stop in spans)
