"""The cells of one field in an answer key. A column is read as a whole, since it shows how its author writes."""

import json
import re
from collections.abc import Iterator

from memtrial.files.tables import Table
from memtrial.grading.field_type import ColumnStyle, FieldType
from memtrial.grading.values import NotAValueError, Value, fold

UNGRADED = "*"
_BAR = re.compile(r"(?<!\\)\|")
_NOTHING = ("na", "n/a", "none", "null", "nan", "nil", "-", "–", "—")


class KeyColumn:
    def __init__(self, field: FieldType, table: Table, column: str) -> None:
        self._field = field
        parts = {part.strip() for row in table.rows for part in _BAR.split(row.cells[column])}
        self._style = ColumnStyle(parts - {"", UNGRADED}, table.decimal_comma)
        self._read: dict[str, tuple[Value, ...]] = {}

    def accepted(self, cell: str) -> tuple[Value, ...]:
        """The values that pass, and none if the field is not graded. Raises NotAValueError."""
        if cell not in self._read:
            self._read[cell] = () if cell == UNGRADED else tuple(dict.fromkeys(self._values(cell)))
        return self._read[cell]

    def _values(self, cell: str) -> Iterator[Value]:
        field = self._field
        for part in [cell] if fold(cell) in field.vocabulary else _BAR.split(cell):
            text = part.strip().replace("\\|", "|").replace("\\*", "*")
            if not text and not field.optional:
                raise NotAValueError(
                    "the value is empty. Fill it in, write * to leave it ungraded, or make the field optional = true."
                )
            try:
                yield from field.read_cell(text, self._style) if text else [None]
            except NotAValueError as error:
                raise NotAValueError(self._explain(text, str(error))) from None

    def _explain(self, text: str, why: str) -> str:
        if fold(text) in _NOTHING:
            optional = "" if self._field.optional else " and make the field optional = true"
            return f"{why} To expect no value, leave the cell empty{optional}."
        if len(text.split()) > 2 and not (self._field.holds_list or self._field.takes_any_text):
            return f"{why} A key holds values, not prose: write a|b to accept either, and remarks in a `note` column."
        return why


def as_cell(value: Value) -> str:
    """The cell that reads back as this value."""
    if isinstance(value, tuple):
        plain = not any(re.search(r"[,;]|^\[", member) for member in value)
        value = ", ".join(value) if plain else json.dumps(value, ensure_ascii=False)
    return "\\*" if value == UNGRADED else (value or "").replace("|", "\\|")
