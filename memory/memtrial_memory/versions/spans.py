"""Ordinals kept as ranges, so that a case's share of a large memory costs no more than its gaps."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from operator import attrgetter
from typing import Any

_START, _STOP = attrgetter("start"), attrgetter("stop")


class Spans(Sequence[int]):
    """The union of some ranges, in ascending order."""

    def __init__(self, ranges: Iterable[range]) -> None:
        merged: list[range] = []
        for span in sorted(filter(None, ranges), key=_START):
            if not merged or span.start > merged[-1].stop:
                merged.append(span)
            elif span.stop > merged[-1].stop:
                merged[-1] = range(merged[-1].start, span.stop)
        self.ranges = tuple(merged)

    @classmethod
    def of(cls, ordinals: Iterable[int]) -> "Spans":
        if isinstance(ordinals, Spans):
            return ordinals
        return cls([ordinals] if isinstance(ordinals, range) else (range(each, each + 1) for each in ordinals))

    def __or__(self, other: "Spans") -> "Spans":
        """It takes a step for each range of the one that has fewer."""
        few, many = sorted((self.ranges, other.ranges), key=len)
        merged = list(many)
        for span in few:
            low, high = bisect_left(merged, span.start, key=_STOP), bisect_right(merged, span.stop, key=_START)
            touching = (span, *merged[low:high])
            merged[low:high] = [range(min(map(_START, touching)), max(map(_STOP, touching)))]
        union = Spans(())
        union.ranges = tuple(merged)
        return union

    def overlaps(self, other: "Spans") -> bool:
        few, many = sorted((self.ranges, other.ranges), key=len)
        places = ((span, bisect_right(many, span[-1], key=_START)) for span in few)
        return any(place and many[place - 1].stop > span.start for span, place in places)

    def __contains__(self, ordinal: object) -> bool:
        place = bisect_right(self.ranges, ordinal, key=_START) if isinstance(ordinal, int) else 0
        return place > 0 and ordinal in self.ranges[place - 1]

    def __iter__(self) -> Iterator[int]:
        return chain.from_iterable(self.ranges)

    def __len__(self) -> int:
        return sum(map(len, self.ranges))

    def __bool__(self) -> bool:
        return bool(self.ranges)

    def __getitem__(self, index: Any) -> Any:
        return list(self)[index]

    def __eq__(self, other: object) -> bool:
        return self.ranges == other.ranges if isinstance(other, Spans) else list(self) == other

    def __hash__(self) -> int:
        return hash(self.ranges)

    def __repr__(self) -> str:
        return f"Spans({list(self.ranges)})"
