"""Ids, after a spreadsheet has been at them: 17 becomes 17.0, and 007 becomes 7."""

import re
import unicodedata
from collections.abc import Collection

_WHOLE = re.compile(r"(-?\d+)[.,]0{1,2}")
_DASHES = re.compile("[\u2010-\u2015\u2212]")


def whole_number(text: str) -> str:
    """17 for 17.0. Other text is returned as it is."""
    return found[1] if (found := _WHOLE.fullmatch(text)) else text


def plain_dashes(text: str) -> str:
    return _DASHES.sub("-", text)


def loosely(text: str) -> str:
    """What the spellings of one id share."""
    folded = whole_number(plain_dashes(" ".join(unicodedata.normalize("NFKC", text).casefold().split())))
    return (folded.lstrip("0") or "0") if folded.isdecimal() else folded


class IdMatcher:
    """Finds an id among another file's: as it is written, or else loosely, if only one fits."""

    def __init__(self, ids: Collection[str]) -> None:
        self._ids = ids
        self._loose: dict[str, str | None] = {}

    def find(self, written: str) -> str | None:
        if written in self._ids:
            return written
        if not self._loose:
            for known in self._ids:
                self._loose[loosely(known)] = None if loosely(known) in self._loose else known
        return self._loose.get(loosely(written))
