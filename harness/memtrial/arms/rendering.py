"""Rendering and hashing the blocks of one version, which can be many and nearly the same."""

import hashlib
import json
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, groupby
from operator import attrgetter

from memtrial_memory import Version
from memtrial_memory.internal import Spans, content_hash, listed_entries, render

_Chunk = tuple[range, ...]
_WINDOW = 64  # entries. Short spans within one window are rendered together
_STOP = attrgetter("stop")


@dataclass(frozen=True, eq=False)
class Part:
    """Some pieces of a block, which every block that has them shares."""

    pieces: tuple[str, ...]
    spans: _Chunk = ()

    @cached_property
    def text(self) -> str:
        return "".join(self.pieces)

    @cached_property
    def escaped(self) -> bytes:
        return json.dumps(self.text)[1:-1].encode()


_BREAK = Part(("\n",))


class Renderer:
    """Gives what `render` does, but renders a span of entries once, however many blocks hold it."""

    def __init__(self, version: Version) -> None:
        self._version = version
        self._sizes = Counter(entry.source for entry in version.entries)
        self._neighbours: list[range] = []
        """For each entry, the span around it that has its source."""
        for _, group in groupby(version.entries, key=lambda entry: entry.source):
            span = range(len(self._neighbours), len(self._neighbours) + len(list(group)))
            self._neighbours += [span] * len(span)
        self._parts: dict[object, Part] = {}

    def parts(self, ordinals: Spans) -> Iterator[Part]:
        entries = self._version.entries
        for index, (source, group) in enumerate(groupby(self._cut(ordinals), key=self._source)):
            if index:
                yield _BREAK
            chunks = tuple(group)
            spans = tuple(chain.from_iterable(chunks))
            if source is None or sum(map(len, spans)) == self._sizes[source]:
                if spans not in self._parts:
                    self._parts[spans] = Part(tuple(render(self._version, Spans(spans))), spans)
                yield self._parts[spans]
                continue
            headings = None
            for chunk in chunks:
                if (part := self._parts.get((chunk, headings))) is None:
                    listed = listed_entries([entries[ordinal] for span in chunk for ordinal in span], headings)
                    part = self._parts[chunk, headings] = Part(tuple(listed), chunk)
                yield part
                headings = entries[chunk[-1][-1]].headings

    def _cut(self, ordinals: Spans) -> Iterator[_Chunk]:
        """Into chunks that other blocks are likely to have too. Each has one source, or else only whole stretches."""
        spans, place = ordinals.ranges, 0
        while place < len(spans):
            span = spans[place]
            first_ends, last_starts = self._neighbours[span.start].stop, self._neighbours[span[-1]].start
            if first_ends >= span.stop:
                window_ends = min(first_ends, (span.start // _WINDOW + 1) * _WINDOW)
                end = bisect_right(spans, window_ends, place + 1, key=_STOP)
                yield spans[place:end]
                place = end
            else:  # only its first and last source can go on in another span
                cuts = (range(span.start, first_ends), range(first_ends, last_starts), range(last_starts, span.stop))
                yield from ((cut,) for cut in cuts if cut)
                place += 1

    def _source(self, chunk: _Chunk) -> str | None:
        """None if it has several."""
        first = chunk[0].start
        return self._version.entries[first].source if chunk[-1].stop <= self._neighbours[first].stop else None


class BlockHasher:
    """Gives `content_hash(text, entries' hashes)`, from bytes that are encoded once.

    SHA-256 must still read all that follows the first part in which two blocks differ.
    """

    def __init__(self, renderer: Renderer, version: Version, with_entries: bool) -> None:
        self._renderer = renderer
        self._entry_hashes = [
            content_hash(entry.key, entry.text, entry.source, entry.headings, dict(entry.metadata))
            for entry in (version.entries if with_entries else ())
        ]
        self._encoded: dict[Part, bytes] = {}
        self._after_first_part: dict[Part, hashlib._Hash] = {}

    def id(self, ordinals: Spans) -> str:
        if not ordinals:
            return content_hash("", [])
        first, *rest = self._renderer.parts(ordinals)
        if first not in self._after_first_part:
            self._after_first_part[first] = hashlib.sha256(b'["' + first.escaped)
        digest = self._after_first_part[first].copy()
        for part in rest:
            digest.update(part.escaped)
        digest.update(b'",[')
        digest.update(memoryview(self._hashes_of(first))[1:])  # the first has no comma before it
        for part in rest:
            digest.update(self._hashes_of(part))
        digest.update(b"]]")
        return digest.hexdigest()[:32]

    def _hashes_of(self, part: Part) -> bytes:
        if part not in self._encoded:
            hashes = (each for span in part.spans for each in self._entry_hashes[span.start : span.stop])
            self._encoded[part] = "".join(f',"{each}"' for each in hashes).encode()
        return self._encoded[part]
