"""The cells of one field in an answer key. A column is read as a whole, since it shows how its author writes."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from memtrial.files.cells import as_text
from memtrial.files.nested import nested_value
from memtrial.files.tables import Row, Table
from memtrial.grading.checks.base import Check
from memtrial.grading.checks.trajectory import TrajectoryField
from memtrial.grading.field_type import ColumnStyle, FieldType
from memtrial.grading.values import NotAValueError, Value, fold
from memtrial_memory import InputError
from memtrial_memory.internal import excerpt

UNGRADED = "*"
_BAR = re.compile(r"(?<!\\)\|")
_NOTHING = ("na", "n/a", "none", "null", "nan", "nil", "-", "–", "—")


class KeyColumn:
    def __init__(self, field: FieldType, table: Table, column: str) -> None:
        self._field = field
        self._column = column
        cells = () if isinstance(field, Check) else {row.cells[column] for row in table.rows}
        parts = {part for cell in cells for part in self._alternatives(cell)}
        self._style = ColumnStyle(parts - {"", UNGRADED}, table.decimal_comma)
        self._read: dict[str, tuple[Value, ...]] = {}

    def accepted(self, cell: str) -> tuple[Value, ...]:
        """The values that pass, and none if the field is not graded. Raises NotAValueError."""
        if cell not in self._read:
            self._read[cell] = () if cell == UNGRADED else tuple(dict.fromkeys(self._values(cell)))
        return self._read[cell]

    def _alternatives(self, cell: str) -> Iterator[str]:
        """Those between bars, and the members of a list where the field holds one value."""
        is_whole = fold(cell) in self._field.vocabulary or nested_value(cell) is not None
        for part in [cell] if is_whole else _BAR.split(cell):
            text = part.strip().replace("\\|", "|").replace("\\*", "*")
            members = nested_value(text)
            if not isinstance(members, list) or self._is_a_value(text):
                yield text
            elif self._field.holds_list and not (members and all(isinstance(each, list) for each in members)):
                yield as_text(members)
            else:
                yield from (as_text(member).strip() for member in members or [""])

    def _is_a_value(self, text: str) -> bool:
        """Whether what looks like a list is meant as it stands, as the citation [1] is."""
        if self._field.holds_list:
            return fold(text) in self._field.vocabulary
        if self._field.takes_any_text:
            return not re.search(r"""['",]|^\[]$""", text)
        with suppress(NotAValueError):
            return self._field.read(text) is not None
        return False

    def _values(self, cell: str) -> Iterator[Value]:
        field = self._field
        if isinstance(field, Check):
            if not (cell or field.optional or field.forbids):
                no_call = " [] expects no call." * isinstance(field, TrajectoryField)
                raise NotAValueError(f"the value is empty. Fill it in, or write * to leave it ungraded.{no_call}")
            yield from field.read_whole_cell(cell) if cell else ()
            return
        for text in self._alternatives(cell):
            if isinstance(members := nested_value(text), dict) and members and not self._is_a_value(text):
                inner = field.name if field.name in members else excerpt(str(next(iter(members))))
                raise NotAValueError(
                    f"the cell holds an object. Name its value in the suite: columns = {{ {field.name} = "
                    f"\"{self._column}.{inner}\" }}. If the whole text is the value, give the field pattern = '.+'."
                )
            if field.takes_any_text and members is None and text.startswith(('["', "['")):
                raise NotAValueError(f'"{excerpt(text)}" starts as a list and is not one. Write a|b to accept either.')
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


def expected_of_all(field: FieldType) -> tuple[Value, ...]:
    """What passes in a case for which the key says nothing. Empty if the field needs a key."""
    if field.expect is None:
        return field.expected_of_all
    table = Table("", (field.name,), [Row(1, {field.name: field.expect})])
    try:
        if accepted := KeyColumn(field, table, field.name).accepted(field.expect):
            return accepted
        raise NotAValueError("it would check nothing. Give it a value, or remove the field.")
    except NotAValueError as error:
        hint = ' For every file, write "**".' if field.expect == UNGRADED and field.needs_workspace else ""
        raise InputError(f"fields.{field.name}.expect: {error}{hint}") from None


def as_cell(value: Value) -> str:
    """The cell that reads back as this value."""
    if isinstance(value, tuple):
        plain = not any(re.search(r"[,;]|^\[", member) for member in value)
        value = ", ".join(value) if plain else json.dumps(value, ensure_ascii=False)
    return "\\*" if value == UNGRADED else (value or "").replace("|", "\\|")
