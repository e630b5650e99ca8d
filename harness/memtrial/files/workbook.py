"""Excel workbooks, read as their cells are shown."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import openpyxl
from openpyxl.utils import range_boundaries

from memtrial.files import limits
from memtrial.files.cells import as_text, fold
from memtrial.files.table import HEADER_SEARCH_ROWS, GridRow, Table, expected_in, filled_rows, from_grid, header_index
from memtrial.files.text import require_size
from memtrial_memory import InputError
from memtrial_memory.internal import not_one_of

_UNCALCULATED = re.compile(
    rb'<c (?![^<>]*t="str")[^<>]*?\br="(\w+)"[^<>]*><f\b[^<>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)
_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_ESCAPED = re.compile("_x(000[9AD]|005F)_", re.IGNORECASE)


def parse_workbook(
    data: bytes, name: str, sheet: str | None, expect: Sequence[str], most_cases: int | None = None
) -> Table:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # openpyxl remarks on styles and extensions, which hold no cells
            _require_workbook(archive, name)
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
            chosen = _choose(book.worksheets, name, sheet, expect)
            title = chosen.title if len(book.worksheets) > 1 else None
            place = f"{name}, sheet {title}" if title else name
            uncalculated = _asks_to_calculate(archive)
            pieces = _whole_rows(archive, chosen._worksheet_path)
            merged = [span for xml in pieces for span in _inspect(xml, place, uncalculated)]
            grid = _filled_down(_grid(chosen, place), merged)
            table = from_grid(place, grid, expect, "Name its column, or delete it.", most_cases)
    except InputError:
        raise
    except Exception as error:  # a damaged archive fails in zipfile, zlib, the XML parser or openpyxl
        raise InputError(f"{name} is a damaged or incomplete workbook. Save it again as .xlsx or CSV.") from error
    return replace(table, name=name, sheet=title)


def other_sheets(data: bytes, chosen: str) -> Iterator[tuple[str, list[GridRow]]]:
    """The title and cells of each sheet that `parse_workbook` passed over."""
    with warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
        yield from (
            (sheet.title, list(filled_rows(_grid(sheet)))) for sheet in book.worksheets if sheet.title != chosen
        )


def _whole_rows(archive: zipfile.ZipFile, member: str) -> Iterator[bytes]:
    """A sheet's XML in pieces that end with a row, since the whole may not fit in memory."""
    rest = b""
    with archive.open(member) as xml:
        while piece := xml.read(4 * limits.MB):
            rows, end, rest = (rest + piece).rpartition(b"row>")
            yield rows + end
    yield rest


def _require_workbook(archive: zipfile.ZipFile, name: str) -> None:
    if not any(member.startswith("xl/") and member.endswith(".xml") for member in archive.namelist()):
        raise InputError(f"{name} is a zip archive or an office document, but not .xlsx. Save it as .xlsx or CSV.")
    unpacked = sum(member.file_size for member in archive.infolist())
    require_size(unpacked, limits.UNPACKED_WORKBOOK_BYTES, f"{name}, once unpacked,")


def _choose(sheets: Sequence[Any], name: str, wanted: str | None, expect: Sequence[str]) -> Any:
    if wanted is not None:
        named = [sheet for sheet in sheets if sheet.title == wanted or fold(sheet.title) == fold(wanted)]
        if not named:
            raise InputError(f"{name}: the sheet {not_one_of(wanted, (sheet.title for sheet in sheets))}")
        return min(named, key=lambda sheet: sheet.title != wanted)
    fits = {}
    for sheet in sheets:
        if sheet.sheet_state == "visible" and (top := list(islice(filled_rows(_grid(sheet)), HEADER_SEARCH_ROWS))):
            header = top[header_index(top, expect)][1]
            # Of two sheets with ids, the one with more of the expected columns may be the key and not the cases.
            has_ids = expected_in(header, expect[:1])
            fits[sheet] = has_ids, has_ids or expected_in(header, expect), has_ids or sum(map(bool, header)) > 1
    best = [sheet for sheet, fit in fits.items() if fit == max(fits.values())]
    if len(best) > 1:
        raise InputError(
            f"{name} has several sheets that could be meant: {', '.join(sheet.title for sheet in best)}. "
            "Name one with the `sheet` setting, or save it as a file of its own."
        )
    return (best or sheets)[0]


def _asks_to_calculate(archive: zipfile.ZipFile) -> bool:
    """XlsxWriter, which pandas uses, stores 0 as every formula's result and leaves this request."""
    return "xl/workbook.xml" in archive.namelist() and b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")


def _inspect(xml: bytes, place: str, zero_is_a_stand_in: bool) -> list[tuple[Any, ...]]:
    """What openpyxl's streaming reader does not tell: formulas with no result, and merged ranges."""
    if found := _UNCALCULATED.search(xml.replace(b"</f><v>0</v>", b"</f>") if zero_is_a_stand_in else xml):
        raise InputError(
            f"{place}, cell {found[1].decode()}: its formula has never been calculated. "
            "Open the workbook in a spreadsheet program and save it."
        )
    return [range_boundaries(reference.decode()) for reference in _MERGED.findall(xml)]


def _grid(sheet: Any, place: str | None = None) -> Iterator[GridRow]:
    """With `place`, a cell that shows an error is refused."""
    sheet.reset_dimensions()  # many programs write them wrong
    for number, cells in enumerate(sheet.iter_rows(), 1):
        for cell in cells:
            if place and cell.data_type == "e" and cell.value:
                raise InputError(f"{place}, cell {cell.coordinate}: it shows the error {cell.value}. Mend or clear it.")
        yield number, ["" if cell.value is None else _shown(cell) for cell in cells]


def _shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, str):
        return _ESCAPED.sub(lambda code: chr(int(code[1], 16)), value).replace("\r\n", "\n")
    if isinstance(value, float) and not value.is_integer():
        value = float(f"{value:.15g}")  # Excel's own precision: 0.1 + 0.2 shows as 0.3
    text = as_text(value)
    return text.zfill(len(cell.number_format)) if text.isdigit() and set(cell.number_format or "") == {"0"} else text


def _filled_down(grid: Iterator[GridRow], merged: list[tuple[Any, ...]]) -> Iterator[GridRow]:
    """A cell merged over several rows is shown in each, and stored only in the first."""
    starts: dict[int, list[tuple[int, int]]] = {}
    for left, top, _, bottom in merged:
        starts.setdefault(top, []).append((left - 1, bottom))
    carried: dict[int, tuple[int, str]] = {}
    for number, cells in grid:
        carried = {column: (bottom, text) for column, (bottom, text) in carried.items() if bottom >= number}
        for column, (_, text) in carried.items() if any(cells) else ():
            cells += [""] * (column + 1 - len(cells))
            cells[column] = text
        carried |= {column: (bottom, cells[column]) for column, bottom in starts.get(number, ()) if column < len(cells)}
        yield number, cells
