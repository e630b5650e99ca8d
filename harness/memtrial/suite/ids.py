"""Ids, after a spreadsheet has been at them: 17 becomes 17.0, and 007 becomes 7."""

import re
import unicodedata
from collections.abc import Collection, Iterator

from memtrial.files.tables import Row, Table
from memtrial.suite.problems import Problems
from memtrial_memory.internal import excerpt

_WHOLE = re.compile(r"(-?\d+)[.,]0{1,2}")
_DECIMAL = re.compile(r"\d+[.,]\d+")
_ROUNDED = re.compile(r"\d(?:[.,]\d+)?E\+\d\d", re.IGNORECASE)
_DASHES = re.compile("[\u2010-\u2015\u2212]")
_LONGEST_ID = 200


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


def rows_by_id(
    table: Table, id_column: str, problems: Problems, known: Collection[str] = ()
) -> Iterator[tuple[str, Row]]:
    """Each row with a usable id of its own. An id that is among `known` is spelled as it is there."""
    written = [row.cells[id_column] for row in table.rows]
    numbered_sections = any(_DECIMAL.fullmatch(text) and not _WHOLE.fullmatch(text) for text in written)  # 1.0, 1.1
    matcher = IdMatcher(known)
    seen: dict[str, int] = {}
    for text, row in zip(written, table.rows, strict=True):
        case_id = matcher.find(text) or unicodedata.normalize("NFC", text if numbered_sections else whole_number(text))
        if not case_id:
            problem = "the id is empty. Give the row one, or delete it."
        elif _ROUNDED.fullmatch(case_id):
            problem = f"a spreadsheet has rounded the id to {case_id}. Format the column as text, and enter it again."
        elif len(case_id) > _LONGEST_ID:
            problem = f'"{excerpt(case_id, 40)}" is over the limit of {_LONGEST_ID} characters for an id. Shorten it.'
        elif case_id in seen:
            problem = (
                f'"{excerpt(text)}" is also the id in {table.row_word} {seen[case_id]}. '
                "Remove the duplicate, or give each case an id of its own."
            )
        else:
            seen[case_id] = row.number
            yield case_id, row
            continue
        problems.errors.append(f"{table.where(row, id_column)}: {problem}")
