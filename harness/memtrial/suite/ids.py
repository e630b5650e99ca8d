"""Finding each row's id, in a file of cases or an answer key."""

import re
import unicodedata
from collections.abc import Collection, Iterator

from memtrial.files.ids import IdMatcher, whole_number
from memtrial.files.tables import Row, Table
from memtrial.suite.problems import Problems
from memtrial_memory.internal import excerpt

_DECIMAL = re.compile(r"\d+[.,]\d+")
_ROUNDED = re.compile(r"\d(?:[.,]\d+)?E\+\d\d", re.IGNORECASE)
_LONGEST_ID = 200


def rows_by_id(
    table: Table, id_column: str, problems: Problems, known: Collection[str] = ()
) -> Iterator[tuple[str, Row]]:
    """Each row with a usable id of its own. An id that is among `known` is spelled as it is there."""
    written = [row.cells[id_column] for row in table.rows]
    numbered_sections = any(_DECIMAL.fullmatch(text) and whole_number(text) == text for text in written)  # 1.0, 1.1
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
