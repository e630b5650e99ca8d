"""A placebo is a delivered block with a few sentences put in that say nothing.

Stored trials rebuild their placebos from this code, so the fillers and where they go must never change.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from memtrial.arms.blocks import Block
from memtrial.arms.systems import SystemBlock
from memtrial_memory import Entry
from memtrial_memory.internal import content_hash, has_derived_key

FILLERS = (
    "This page is looked over now and then.",
    "More may be added here later.",
    "These lines were written by several people.",
    "Thanks to everyone who has contributed.",
    "The layout of this page has no special meaning.",
    "This text was typed on an ordinary keyboard.",
    "Some of these lines are longer than others.",
    "This is a living document.",
    "A printed version of this page would look much the same.",
    "Nothing further is noted on this line.",
    "The punctuation here is the usual kind.",
    "People read this page from top to bottom.",
)
_MOST_FILLERS = 3
_BULLET = re.compile(r"[-*+] +")


@dataclass(frozen=True, eq=False)
class Placebo(Block):
    """Its version and ordinals are those of the block that it pads. It has no version of its own in the store."""

    padded_text: str = ""
    padded_entries: tuple[Entry, ...] = ()
    fillers: tuple[str, ...] = ()

    @property
    def text(self) -> str:
        return self.padded_text

    @property
    def entries(self) -> tuple[Entry, ...]:
        return self.padded_entries


class _Gap(NamedTuple):
    """A place for a filler, and the text that makes it look like its neighbour."""

    offset: int
    place: int
    """Among the block's entries."""
    before: str
    after: str


@lru_cache(maxsize=64)
def placebo(block: Block, number: int) -> Placebo:
    """The same text and number always give the same placebo, so its runs can be reused. Numbers start at 1."""
    text, entries, gaps = block.text, list(block.entries), _gaps(block)
    digest = content_hash("placebo", text, number)
    draws = [int(digest[start : start + 8], 16) for start in range(0, 8 * _MOST_FILLERS, 8)]
    chosen = [
        (gaps[draw % len(gaps)], FILLERS[(number + 5 * turn) % len(FILLERS)])
        for turn, draw in enumerate(draws[: 1 + number % _MOST_FILLERS])
    ]
    for turn, (gap, filler) in reversed(list(enumerate(sorted(chosen)))):  # from the end, so that offsets hold
        text = f"{text[: gap.offset]}{gap.before}{filler}{gap.after}{text[gap.offset :]}"
        entries.insert(gap.place, _filler_entry(block, gap, filler, turn))
    fillers = tuple(filler for _, filler in sorted(chosen))
    padded_id = content_hash(block.id, text)
    return Placebo(padded_id, block.version, block.ordinals, True, None, block.as_files, text, tuple(entries), fillers)


def padded(block: Block, number: int) -> Block:
    """A system's block has no text yet, so its fillers go in when it has."""
    if isinstance(block, SystemBlock):
        return replace(block, id=content_hash(block.id, "placebo", number), placebo=number)
    return placebo(block, number)


def _filler_entry(block: Block, gap: _Gap, filler: str, turn: int) -> Entry:
    """It has its neighbour's source, headings and metadata, which an agent may look for in every entry."""
    key = f"#{content_hash(filler, turn)[:16]}"
    if not (entries := block.entries):
        return Entry(key, filler)
    beside = entries[gap.place - 1 if block.as_files else min(gap.place, len(entries) - 1)]
    if block.as_files and not has_derived_key(beside):
        return Entry(key, filler)
    metadata: Mapping[str, str] = beside.metadata
    return Entry(key, filler, beside.source, beside.headings, metadata, gap.before, gap.after)


@lru_cache(maxsize=16)
def _gaps(block: Block) -> list[_Gap]:
    return list(_gaps_in_files(block) if block.as_files else _find_gaps(block.text, block.entries))


def _gaps_in_files(block: Block) -> Iterator[_Gap]:
    """After each unindented bullet or paragraph of Markdown, since files are joined from their entries."""
    entries, end = block.entries, len(block.text)
    prose = [place for place, entry in enumerate(entries) if has_derived_key(entry)]
    for place in prose:
        entry, is_last = (
            entries[place],
            [each.source for each in entries[place + 1 : place + 2]] != [entries[place].source],
        )
        if (lead := entry.before.rpartition("\n")[2]) and _BULLET.fullmatch(lead):
            yield _Gap(end, place + 1, lead, "\n")
        elif is_last or not lead:
            yield _Gap(end, place + 1, "\n", "\n" if is_last else "\n\n")
    if not prose:
        yield _Gap(end, len(entries), "- ", "\n")


def _find_gaps(text: str, entries: tuple[Entry, ...]) -> Iterator[_Gap]:
    """Before each unindented bullet or paragraph, and at the end. Numbered steps and front matter stay whole."""
    searched, lead = 0, "- "
    for place, entry in enumerate(entries):
        start = _start_of(entry, text, searched)
        if start < 0:
            continue
        line, searched = text.rfind("\n", 0, start) + 1, start + len(entry.text)
        lead = text[line:start]
        if _BULLET.fullmatch(lead):
            yield _Gap(line, place, lead, "\n")
        elif not lead and text[max(line - 2, 0) : line] == "\n\n":
            yield _Gap(line, place, "", "\n\n")
    newline = "\n" if text and not text.endswith("\n") else ""
    yield _Gap(len(text), len(entries), newline + (lead if _BULLET.fullmatch(lead) else "\n"), "" if newline else "\n")


def _start_of(entry: Entry, text: str, searched: int) -> int:
    """A heading above the entry may hold the same words."""
    start = text.find(entry.text, searched)
    while start >= 0 and text.startswith("#", text.rfind("\n", 0, start) + 1, start):
        start = text.find(entry.text, start + 1)
    return start
