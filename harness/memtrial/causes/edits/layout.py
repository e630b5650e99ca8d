"""Two versions laid over each other, so that any choice of their entries makes a text that reads well."""

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from itertools import groupby, takewhile

from memtrial_memory import Entry, Version

# The blank lines before a piece, then one # heading, or else a run of other lines such as front matter.
_STRUCTURE = re.compile(r"((?:[ \t]*\n)*)(#.*\n|(?:(?!#)[ \t]*\S.*\n)+)?")


@dataclass(eq=False)
class Piece:
    """An entry, or what stands between entries."""

    source: str
    blank_lines: str
    text: str
    """For an entry, the start of its line, such as a list's marker."""
    ordinal: int | None = None
    is_old: bool = False
    previous: "Piece | None" = None
    following: "Piece | None" = None
    under: list["Piece"] = field(default_factory=list)
    """For a heading, its entries."""

    @property
    def is_item(self) -> bool:
        return self.ordinal is not None and bool(self.text.strip())


Place = tuple[Piece | None, Piece | None]
"""What the old version and the new have at one place. An entry that both have in one place is one place."""


class Overlay:
    """`counterparts` maps the ordinals of old entries to those of the new ones that they became."""

    def __init__(self, old: Version, new: Version, counterparts: dict[int, int]) -> None:
        before, after = _pieces(old, is_old=True), _pieces(new, is_old=False)

        def identity(piece: Piece) -> Hashable:
            if piece.ordinal is None:
                return piece.source, piece.text
            return counterparts.get(piece.ordinal, piece) if piece.is_old else piece.ordinal

        self.places: list[Place] = []
        matcher = SequenceMatcher(None, list(map(identity, before)), list(map(identity, after)), autojunk=False)
        for tag, start, stop, new_start, new_stop in matcher.get_opcodes():
            was, now = before[start:stop], after[new_start:new_stop]
            self.places += zip(was, now, strict=True) if tag == "equal" else self._interleaved(was, now)
        self._new_sources = {entry.source for entry in new.entries}
        one_sided = (_shown(place) for place in self.places if not all(place))
        self.lone_headings = [
            each for each in one_sided if each.ordinal is None and each.text[0] == "#" and not each.under
        ]
        """Those with no entry to come and go with, that only one version has."""

    def entries(self, choose: Callable[[Place], Entry | None], left_out: set[Piece]) -> Iterator[Entry]:
        """`choose` says which entry, if any, goes in each place that holds one. `left_out` are of `lone_headings`."""
        chosen = {place: choose(place) for place in self.places if _shown(place).ordinal is not None}
        filled = {_shown(place) for place, entry in chosen.items() if entry}
        kept = (
            place
            for place in self.places
            if (chosen[place] if place in chosen else self._stays(place, filled, left_out))
        )
        for _, places in groupby(kept, key=lambda place: _shown(place).source):
            yield from _assembled([(place, chosen.get(place)) for place in places])

    def _stays(self, place: Place, filled: set[Piece], left_out: set[Piece]) -> bool:
        """A heading that only one version has goes with its entries."""
        piece = _shown(place)
        if all(place):
            return True
        if piece.under:
            return not filled.isdisjoint(piece.under)
        if piece in self.lone_headings:
            return piece not in left_out
        return not piece.is_old or piece.source not in self._new_sources

    def _interleaved(self, was: Sequence[Piece], now: Sequence[Piece]) -> list[Place]:
        """Entries of the section above come first on both sides, so that none ends up under the other's heading."""
        last = _shown(self.places[-1]).source if self.places else None
        old_lead, new_lead = (
            len(list(takewhile(lambda piece: piece.ordinal is not None and piece.source == last, side)))
            for side in (was, now)
        )
        rest = sorted((*was[old_lead:], *now[new_lead:]), key=lambda piece: (piece.source != last, piece.source))
        return [(piece, None) if piece.is_old else (None, piece) for piece in (*was[:old_lead], *now[:new_lead], *rest)]


def _shown(place: Place) -> Piece:
    piece = place[1] or place[0]
    assert piece is not None
    return piece


def _assembled(file: Sequence[tuple[Place, Entry | None]]) -> list[Entry]:
    entries: list[Entry] = []
    between, above = "", None
    for place, entry in file:
        between += _blank_lines(above, place) + _shown(place).text
        if entry:
            line_end = "".join(entry.after.partition("\n")[:2])
            entries.append(replace(entry, before=between, after=line_end))
            between = ""
        above = place
    return [*entries[:-1], replace(entries[-1], after=entries[-1].after + between)] if entries else []


def _blank_lines(above: Place | None, place: Place) -> str:
    """As they were, if the two were neighbours in either version, and otherwise as such neighbours usually have."""
    lower = _shown(place)
    if above is None:
        return "" if lower.previous else lower.blank_lines
    upper = _shown(above)
    for higher, piece in zip(reversed(above), reversed(place), strict=True):
        if (
            higher
            and piece
            and piece.previous is higher
            and (higher.is_item, piece.is_item) == (upper.is_item, lower.is_item)
        ):
            return piece.blank_lines
    if upper.is_item and lower.previous and lower.previous.is_item:
        return lower.blank_lines
    if upper.is_item and lower.is_item:
        return ""
    return upper.following.blank_lines if upper.ordinal is None and upper.following else "\n"


def _pieces(version: Version, is_old: bool) -> list[Piece]:
    pieces: list[Piece] = []
    headings: dict[tuple[str, str], Piece] = {}

    def add(piece: Piece) -> None:
        if pieces and pieces[-1].source == piece.source:
            piece.previous, pieces[-1].following = pieces[-1], piece
        pieces.append(piece)

    def add_structure(source: str, lines: str) -> str:
        """Returns the blank lines at the end."""
        for blank_lines, text in _STRUCTURE.findall(lines):
            if not text:
                return str(blank_lines)
            add(Piece(source, blank_lines, text, is_old=is_old))
            headings[source, text.partition("\n")[0].strip("# \t")] = pieces[-1]
        return ""

    for ordinal, entry in enumerate(version.entries):
        lines, newline, marker = entry.before.rpartition("\n")
        add(Piece(entry.source, add_structure(entry.source, lines + newline), marker, ordinal, is_old))
        for heading in filter(None, (headings.get((entry.source, title)) for title in entry.headings)):
            heading.under.append(pieces[-1])
        add_structure(entry.source, entry.after.partition("\n")[2])
    return pieces
