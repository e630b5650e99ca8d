"""Changing some cells of a table's file, and nothing else in it."""

import codecs
import io
import json
import re
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any
from xml.sax.saxutils import escape

from memtrial.files.cells import as_text, defuse, fold, trim
from memtrial.files.delimited import find_separator
from memtrial.files.json_text import parse_json_values
from memtrial.files.tables import Table, parse_table
from memtrial.files.text import ZIP_START, Decoder
from memtrial_memory import InputError

Edits = Mapping[int, Mapping[str, str]]
"""By row's number, the new text of some columns. A column that the table lacks is added."""


def edited(data: bytes, table: Table, edits: Edits, decoder: Decoder, expect: Sequence[str]) -> bytes:
    """The file's new content. It is read back first, and refused unless it differs in just these cells."""
    quiet = replace(decoder, warn=lambda _: None)
    added = list(dict.fromkeys(column for cells in edits.values() for column in cells if column not in table.columns))
    edits = {row.number: dict.fromkeys(added, "") | dict(edits.get(row.number, {})) for row in table.rows}
    with suppress(InputError, LookupError, TypeError, AttributeError, UnicodeError):  # a layout that is not foreseen
        if data.startswith(ZIP_START):
            new = _in_workbook(data, table, edits, added)
        else:
            text, encoding = quiet.decode_with_encoding(data, table.name)
            text = (
                _in_csv(text, table, edits, added, expect) if table.row_word == "row" else _in_json(text, table, edits)
            )
            new = _encoded(text, encoding, data)
        before, after = (parse_table(each, table.name, quiet, sheet=table.sheet, expect=expect) for each in (data, new))
        if [row.cells for row in after.rows] == [row.cells | edits[row.number] for row in before.rows]:
            return new
    raise InputError(
        f"{table.name} cannot be changed without disturbing the rest of it, so it was left alone. A cell to change may "
        "be merged, a formula or part of an object. Make the change by hand, or save the key as plain CSV."
    )


def _encoded(text: str, encoding: str, old: bytes) -> bytes:
    if old.startswith(codecs.BOM_UTF8) or (old.isascii() and not text.isascii() and not text.startswith(("[", "{"))):
        return text.encode("utf-8-sig")  # Excel needs the mark
    try:
        return text.encode(encoding)
    except UnicodeEncodeError:
        return text.encode("utf-8-sig")


def _positions(rows: Mapping[int, Sequence[str]], table: Table, added: Sequence[str]) -> tuple[int, dict[str, int]]:
    """The number of the header's row, and each column's place in a row."""
    headers = [number for number, cells in rows.items() if set(table.columns) - set(table.nested) <= set(cells)]
    names = [*rows[headers[0]], *added]
    return headers[0], {name: position for position, name in enumerate(names)}


def _in_csv(text: str, table: Table, edits: Edits, added: Sequence[str], expect: Sequence[str]) -> str:
    separator, start = find_separator(text, table.name, expect)
    mark = re.escape(separator)
    cell = re.compile(rf'( *"(?:[^"]|"")*+" *|[^{mark}\r\n]*)({mark}|\r\n?|\n|\Z)')
    rows: dict[int, list[str]] = {1: []}
    ends = {}
    for found in cell.finditer(text, start):
        rows[len(rows)].append(found[1])
        if found[2] != separator:
            ends[len(rows)] = found[2]
            rows[len(rows) + 1] = []
    top = {number: [trim(trim(each).strip('"')) for each in rows[number]] for number in range(1, table.rows[0].number)}
    header, positions = _positions(top, table, added)
    for number, cells in {header: {name: name for name in added}, **edits}.items():
        for column, value in cells.items():
            rows[number] += [""] * (positions[column] + 1 - len(rows[number]))
            needs_quotes = re.search(rf'[{mark}"\r\n]', value)
            rows[number][positions[column]] = (
                '"' + defuse(value).replace('"', '""') + '"' if needs_quotes else defuse(value)
            )
    return text[:start] + "".join(separator.join(rows[number]) + end for number, end in ends.items())


def _in_json(text: str, table: Table, edits: Edits) -> str:
    values = parse_json_values(text, table.name)
    records = dict(values)
    if table.row_word == "item":
        whole = values[0][1]
        lists: list[list[Any]] = (
            [whole] if isinstance(whole, list) else [each for each in whole.values() if isinstance(each, list)]
        )
        longest = max(lists or [list(whole.values())], key=len)
        records = dict(enumerate(longest, 1))
    for number, cells in edits.items():
        spellings = {fold(name): name for name in records[number]}
        records[number].update({spellings.get(fold(column), column): value for column, value in cells.items()})
    indent = re.match(r"[\[{]\r?\n([ \t]+)", text)
    lines = (json.dumps(value, ensure_ascii=False, indent=indent[1] if indent else None) for _, value in values)
    return "".join(f"{line}\n" for line in lines)


def _in_workbook(data: bytes, table: Table, edits: Edits, added: Sequence[str]) -> bytes:
    """Edits the sheet's XML, since saving with openpyxl would lose charts, pictures and every formula's result."""
    import openpyxl

    book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
    sheet = book[table.sheet] if table.sheet else book.worksheets[0]
    sheet.reset_dimensions()
    top = enumerate(sheet.iter_rows(max_row=table.rows[0].number - 1, values_only=True), 1)
    header, positions = _positions({at: [trim(as_text(each)) for each in cells] for at, cells in top}, table, added)
    changes = {header: {name: name for name in added}, **edits}

    def row(found: re.Match[str]) -> str:
        cells = {positions[column] + 1: value for column, value in changes.get(int(found["number"]), {}).items()}
        return _row_with(found, cells) if cells else found[0]

    pattern = r'(?s)(?P<start><(?P<prefix>\w+:|)row\b[^>]*?\br="(?P<number>\d+)"[^>]*(?<!/)>)(?P<cells>.*?)(?=</\2row>)'
    packed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(packed, "w") as new:
        for member in old.infolist():
            content = old.read(member)
            if member.filename == sheet._worksheet_path:  # type: ignore[attr-defined]
                xml = re.sub(pattern, row, content.decode())
                content = (re.sub(r"<(\w+:)?dimension [^>]*/>", "", xml) if added else xml).encode()
            new.writestr(member, content)
    return packed.getvalue()


def _row_with(row: re.Match[str], values: Mapping[int, str]) -> str:
    from openpyxl.utils import column_index_from_string, get_column_letter

    prefix = row["prefix"]
    written = re.finditer(rf'(?s)<{prefix}c\b[^>]*?\br="([A-Z]+)\d+"[^>]*?(?:/>|>.*?</{prefix}c>)', row["cells"])
    cells = {column_index_from_string(cell[1]): cell[0] for cell in written}
    for column, value in values.items():
        if re.search(rf"<{prefix}f\b", old := cells.get(column, "")):
            continue  # a formula is somebody's work, and reading back will refuse the edit
        style = "".join(re.findall(r' s="\d+"', old.partition(">")[0]))
        text = value and f'<{prefix}is><{prefix}t xml:space="preserve">{escape(value)}</{prefix}t></{prefix}is>'
        style += ' t="inlineStr"' if value else ""
        cells[column] = f'<{prefix}c r="{get_column_letter(column)}{row["number"]}"{style}>{text}</{prefix}c>'
    return re.sub(r' spans="[^"]*"', "", row["start"]) + "".join(cells[column] for column in sorted(cells))
