"""CSV and TSV, with whichever separator."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from memtrial.files import limits
from memtrial.files.cells import restore
from memtrial.files.table import HEADER_SEARCH_ROWS, GridRow, Table, expected_in, filled_rows, from_grid, header_index
from memtrial_memory import InputError

_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t ]*(?:\r\n?|\n)', re.IGNORECASE)
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_SAMPLE_CHARACTERS = 200_000


def parse_delimited(text: str, name: str, expect: Sequence[str], most_cases: int | None = None) -> Table:
    separator, start = find_separator(text, name, expect)
    text = text[start:]
    shown = "a tab" if separator == "\t" else f'"{separator}"'
    advice = f"Name the column, or put a value that holds {shown} in double quotes."
    table = from_grid(name, _grid(text, separator, name), expect, advice, most_cases)
    return replace(table, decimal_comma=separator == ";")


def find_separator(text: str, name: str, expect: Sequence[str]) -> tuple[str, int]:
    """The separator, and where the rows start."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.FILE_BYTES))
    if declared := _SEPARATOR_LINE.match(text):
        return declared[1], declared.end()
    candidates = "\t,;|" if name.lower().endswith((".tsv", ".tab")) else ",;\t|"
    return max(candidates, key=lambda candidate: _fit(text[:_SAMPLE_CHARACTERS], candidate, expect)), 0


def _lines(text: str) -> Iterator[str]:
    return (line[0] for line in _LINE.finditer(text))


def _fit(sample: str, separator: str, expect: Sequence[str]) -> tuple[int, bool, float, int]:
    """Higher is better: a header with the expected names and several columns, over rows of its own width."""
    rows: list[list[str]] = []
    with suppress(csv.Error):
        reader = csv.reader(_lines(sample), delimiter=separator, skipinitialspace=True)
        rows.extend(islice(filter(any, reader), HEADER_SEARCH_ROWS))
    top, widths = list(filled_rows(enumerate(rows))), list(map(len, rows))
    if not top:
        return 0, False, 0, 0
    start = header_index(top, expect)
    header = top[start][1]
    regular = sum(widths[number] == widths[top[start][0]] for number, _ in top[start:]) / len(top)
    return (
        expected_in(header, expect),
        widths[top[start][0]] > 1 and (start == 0 or regular > 0.5),
        regular,
        len(header),
    )


def _grid(text: str, separator: str, name: str) -> Iterator[GridRow]:
    if separator == "\t" and _has_bare_quotes(text):
        reader = csv.reader(_lines(text), delimiter=separator, quoting=csv.QUOTE_NONE)
    else:
        lines = _lines(_without_padding(text, separator))
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            if any(cells):
                yield number, [restore(cell) for cell in cells]
    except csv.Error:
        raise InputError(
            f'{name}, row {number + 1}: a value opens with " and does not close with it. '
            'Close it, and write each " inside it twice ("").'
        ) from None


def _without_padding(text: str, separator: str) -> str:
    """Drop the spaces after a closing quote, which the csv module takes for an error."""
    end = re.escape(separator) + r"\r\n"
    if not re.search(rf'" +(?:[{end}]|\Z)', text):
        return text
    return re.sub(rf'(?<![^{end}]) *+("(?:[^"]++|"")*+") *+(?![^{end}])', r"\1", text)


def _has_bare_quotes(text: str) -> bool:
    """Databases write TSV with no quoting at all, so there a value may well start with a quotation mark."""
    try:
        for _ in csv.reader(_lines(_without_padding(text, "\t")), delimiter="\t", strict=True):
            pass
    except csv.Error:
        return len({line.count("\t") for line in _lines(text) if line.strip()}) == 1
    return False
