"""Cutting a document into passages that a judge can read in one call."""

from collections.abc import Iterator

LONGEST_PASSAGE = 4000
_BREAKS = ("\n#", "\n\n", "\n", ". ", "。", " ")


def passages(text: str) -> Iterator[str]:
    """Each cut is at the strongest break in the second half of a passage: a heading, a paragraph, a sentence."""
    start = 0
    while start < len(text):
        stop = start + LONGEST_PASSAGE
        if stop < len(text):
            found = (text.rfind(mark, start + LONGEST_PASSAGE // 2, stop) for mark in _BREAKS)
            stop = next((place + 1 for place in found if place >= 0), stop)
        if passage := text[start:stop].strip():
            yield passage
        start = stop
