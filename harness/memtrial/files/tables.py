"""The one reader of tables: CSV, TSV, JSON, JSON Lines and xlsx, told apart by their content."""

import re
from collections.abc import Sequence
from pathlib import Path

from memtrial.files.delimited import parse_delimited
from memtrial.files.json_text import parse_json_values
from memtrial.files.records import from_json
from memtrial.files.table import Row, Table
from memtrial.files.text import ZIP_START, Decoder, display_name, read_bytes, require_merged, unfenced
from memtrial_memory import InputError

__all__ = ["Row", "Table", "parse_table", "read_table"]

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[\[{\]])')
_MARKUP_START = re.compile(r"\s*<(!doctype|html|\?xml|table)", re.IGNORECASE)


def read_table(
    path: Path,
    decoder: Decoder = Decoder(),
    *,
    sheet: str | None = None,
    expect: Sequence[str] = (),
    most_cases: int | None = None,
) -> Table:
    """`expect` are names that help to find the header and the sheet, the id column first. Every cell is text.

    Reading stops with an error at the first row past `most_cases`.
    """
    return parse_table(read_bytes(path), display_name(path), decoder, sheet=sheet, expect=expect, most_cases=most_cases)


def parse_table(
    data: bytes,
    name: str,
    decoder: Decoder,
    *,
    sheet: str | None = None,
    expect: Sequence[str] = (),
    most_cases: int | None = None,
) -> Table:
    if data.startswith(ZIP_START):
        from memtrial.files.workbook import parse_workbook

        return parse_workbook(data, name, sheet, expect, most_cases)
    text = unfenced(decoder.decode(data, name))
    require_merged(text, name)
    if _MARKUP_START.match(text):
        raise InputError(f"{name} is a web page or XML, not a table. Download it again as CSV or .xlsx.")
    if name.lower().endswith(JSON_SUFFIXES) or looks_like_json(text):
        return from_json(parse_json_values(text, name, most_cases), name, expect)
    return parse_delimited(text, name, expect, most_cases)


def looks_like_json(text: str) -> bool:
    return bool(_JSON_START.match(text))
