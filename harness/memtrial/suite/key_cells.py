"""The cells of one field in an answer key. A column is read as a whole, since it shows how its author writes."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from memtrial.files import dates, numbers
from memtrial.files.tables import Table
from memtrial.grading.fields import Field, fold
from memtrial.grading.values import NotAValueError, Value, read_value
from memtrial.suite.ids import IdMatcher, plain_dashes, whole_number
from memtrial_memory.internal import excerpt

UNGRADED = "*"
_BAR = re.compile(r"(?<!\\)\|")
_HEDGE = re.compile(r"\b(should|probably|maybe|perhaps|either|depends|unless|something like|not sure)\b", re.IGNORECASE)
_PROSE_WORDS = 12
_NOTHING = ("na", "n/a", "none", "null", "nan", "nil", "-", "–", "—")
_TICKS = {
    **dict.fromkeys(("y", "t", "x", "✓", "✔", "wahr", "vrai", "verdadero", "vero", "waar", "ja", "oui"), "true"),
    **dict.fromkeys(("n", "f", "✗", "falsch", "faux", "falso", "onwaar", "nein", "non"), "false"),
}


class KeyColumn:
    def __init__(self, field: Field, table: Table, column: str) -> None:
        self._field = field
        parts = {part.strip() for row in table.rows for part in _BAR.split(row.cells[column])}
        self._order = dates.column_order(parts) if field.type == "date" else None
        self._mark = numbers.decimal_mark(parts) if field.type == "number" else None
        self._point_is_usual = not table.decimal_comma
        # pandas writes every whole number so, once a column has an empty cell.
        self._all_floats = all(whole_number(part) != part for part in parts - {"", UNGRADED})
        self._vocabulary = IdMatcher(field.values or ())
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
                yield self._value(text) if text else None
            except NotAValueError as error:
                raise NotAValueError(self._explain(text, str(error))) from None
            if _is_free_text(field) and self._all_floats and text:
                yield whole_number(text)

    def _value(self, text: str) -> Value:
        field = self._field
        if field.type == "number":
            return self._number(text)
        if field.type == "date" and not field.format:
            day = dates.read_date_cell(text, self._order)
            return read_value(field, day.isoformat() if day else text)
        if _is_free_text(field) and _is_prose(text):
            raise NotAValueError(
                f'"{excerpt(text)}" is prose, which no reply would match word for word. Write the value alone, and '
                "any remark in a `note` column. If it is the value, give the field pattern = '.+'."
            )
        try:
            return read_value(field, text)
        except NotAValueError:
            bare = plain_dashes(whole_number(text.removesuffix("."))).replace("’", "'")
            ticked = _TICKS.get(fold(bare)) if field.type == "boolean" else None
            with suppress(NotAValueError):
                if bare:
                    return read_value(field, ticked or self._vocabulary.find(bare) or bare)
            raise

    def _number(self, text: str) -> Value:
        found = numbers.readings(text)
        mark = self._mark or ("." if self._point_is_usual and "," not in text else "")
        if len(set(found.values())) > 1 and not mark:
            raise NotAValueError(
                f'"{text}" could be {found["."]} or {found[","]}. Write it with no thousands separator, '
                "and with more or fewer than three decimals."
            )
        if text.endswith("%"):
            raise NotAValueError(f'"{excerpt(text)}" is a percentage. Write what the agent gives: 15 or 0.15 for 15%.')
        return found.get(mark) or next(iter(found.values()), None) or read_value(self._field, text)

    def _explain(self, text: str, why: str) -> str:
        if fold(text) in _NOTHING:
            optional = "" if self._field.optional else " and make the field optional = true"
            return f"{why} To expect no value, leave the cell empty{optional}."
        if len(text.split()) > 2 and self._field.type != "set" and not _is_free_text(self._field):
            return f"{why} A key holds values, not prose: write a|b to accept either, and remarks in a `note` column."
        return why


def as_cell(value: Value) -> str:
    """The cell that reads back as this value."""
    if isinstance(value, tuple):
        plain = not any(re.search(r"[,;]|^\[", member) for member in value)
        value = ", ".join(value) if plain else json.dumps(value, ensure_ascii=False)
    return "\\*" if value == UNGRADED else (value or "").replace("|", "\\|")


def _is_free_text(field: Field) -> bool:
    return field.type == "text" and not field.values and not field.pattern


def _is_prose(text: str) -> bool:
    words = len(text.split())
    return words >= _PROSE_WORDS or (words >= 3 and bool(_HEDGE.search(text)))
