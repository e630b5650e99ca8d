"""A table of text cells, and how one is found in a grid that may have a title and gaps."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice

from memtrial.files import limits
from memtrial.files.cells import fold, trim
from memtrial_memory import InputError
from memtrial_memory.internal import excerpt

GridRow = tuple[int, list[str]]
HEADER_SEARCH_ROWS = 50


@dataclass(frozen=True, slots=True)
class Row:
    number: int
    """As a spreadsheet counts rows. In JSON Lines it is the line, and in JSON the position in the list."""
    cells: dict[str, str]


@dataclass(frozen=True)
class Table:
    name: str
    columns: tuple[str, ...]
    rows: list[Row]
    decimal_comma: bool = False
    """A hint that the file comes from a place that writes 1,5."""
    sheet: str | None = None
    """Set when the workbook has several."""
    row_word: str = "row"
    title: str = field(default="", compare=False)
    """What stands above the header."""
    nested: Mapping[str, str] = field(default_factory=dict)
    """For a column that was taken out of the objects of another, that other."""

    def find(self, name: str) -> str | None:
        """The column with this name, whatever its case, spacing, - and _."""
        return name if name in self.columns else self._by_folded.get(fold(name))

    def where(self, row: Row | int, column: str | None = None) -> str:
        sheet = f", sheet {self.sheet}" if self.sheet else ""
        number = row if isinstance(row, int) else row.number
        return f"{self.name}{sheet}, {self.row_word} {number}" + (f", column {column}" if column else "")

    @cached_property
    def _by_folded(self) -> dict[str, str]:
        return {fold(column): column for column in reversed(self.columns)}


def expected_in(cells: Iterable[str], expect: Sequence[str]) -> int:
    """How many of the expected columns these cells name."""
    return len({fold(cell) for cell in cells if len(cell) < 200}.intersection(map(fold, expect)))


def header_index(top: Sequence[GridRow], expect: Sequence[str]) -> int:
    """The first row that names most of the expected columns, or else the first that is too wide for a title."""
    widths = [sum(map(bool, cells)) for _, cells in top]
    usual = sorted(widths)[len(widths) // 2]
    wide = [width >= min(usual, 2) and width * 2 > usual for width in widths]
    named = [expected_in(cells, expect) for _, cells in top]
    return max(range(len(top)), key=lambda index: (named[index], wide[index], -index))


def filled_rows(grid: Iterable[GridRow]) -> Iterable[GridRow]:
    """Trimmed, and without the empty cells at their ends."""
    for number, written in grid:
        cells = [cell and trim(cell) for cell in written]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield number, cells


def require_shape(columns: int, rows: int, name: str) -> None:
    if columns > limits.COLUMNS:
        raise InputError(f"{name} has more than the limit of {limits.COLUMNS:,} columns. Keep those that you need.")
    if columns * rows > limits.CELLS:
        raise InputError(f"{name} has more than the limit of {limits.CELLS:,} cells. Use a part of it.")


def require_cases(count: int, most_cases: int | None, name: str) -> None:
    if most_cases is not None and count > most_cases:
        raise InputError(f"{name} is over the limit of {most_cases:,} cases. `memtrial cases sample` draws fewer.")


def from_grid(name: str, grid: Iterable[GridRow], expect: Sequence[str], advice: str, most_cases: int | None) -> Table:
    """The columns and rows under the header. `advice` is for a value that stands under no column."""
    filled = iter(filled_rows(grid))
    top = list(islice(filled, HEADER_SEARCH_ROWS))
    if not top:
        raise InputError(f"{name} is empty. It needs a row of column names, and rows below it.")
    start = header_index(top, expect)
    header_number, header = top[start]
    require_shape(len(header), 0, name)
    positions = _positions(header, f"{name}, row {header_number}")
    # pandas and R write their row numbers under no name, before the first column.
    unnamed = [position for position in range(min(positions.values()), len(header)) if not header[position]]
    rows: list[Row] = []
    for number, cells in chain(top[start + 1 :], filled):
        if cells == header:  # files joined end to end
            continue
        require_shape(len(positions), len(rows), name)
        cells += [""] * (len(header) - len(cells))
        if stray := next(filter(None, chain((cells[position] for position in unnamed), cells[len(header) :])), None):
            raise InputError(
                f'{name}, row {number}: "{excerpt(stray, 40)}" is under no column of the header '
                f"in row {header_number}. {advice}"
            )
        values = {column: cells[position] for column, position in positions.items()}
        if any(values.values()):
            rows.append(Row(number, values))
            require_cases(len(rows), most_cases, name)
    return Table(
        name, tuple(positions), rows, title=" ".join(cell for _, cells in top[:start] for cell in cells if cell)
    )


def _positions(header: list[str], where: str) -> dict[str, int]:
    positions: dict[str, int] = {}
    seen: set[str] = set()
    for position, column in enumerate(header):
        if not column:
            continue
        spelling = " ".join(column.casefold().split())
        if spelling in seen:
            raise InputError(f'{where}: two columns are named "{excerpt(column)}". Rename or remove one.')
        seen.add(spelling)
        positions[column] = position
    return positions
