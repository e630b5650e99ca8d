"""JSON records as a table."""

from collections.abc import Sequence
from typing import Any

from memtrial.files.cells import as_text, fold, trim
from memtrial.files.table import Row, Table, expected_in, require_shape
from memtrial_memory import InputError
from memtrial_memory.internal import excerpt

_USUAL_LISTS = ("cases", "data", "results", "items", "records", "rows", "memories", "entries")


def from_json(values: list[tuple[int, Any]], name: str, expect: Sequence[str]) -> Table:
    """From JSON Lines, a list of objects, an object around such a list, or an object of objects by id."""
    if not values:
        raise InputError(f"{name} is empty. It needs a list of objects, or one object on each line.")
    if len(values) == 1 and (records := _records_in(values[0][1], name, expect)) is not None:
        return from_records(list(enumerate(records, 1)), name, "item")
    return from_records(values, name, "line")


def from_records(records: Sequence[tuple[int, Any]], name: str, row_word: str) -> Table:
    spellings: dict[str, str] = {}
    columns: dict[str, str] = {}
    rows = []
    for number, record in records:
        if not isinstance(record, dict):
            raise InputError(
                f'{name}, {row_word} {number}: expected an object such as {{"id": "T1"}}, '
                f"and found {excerpt(as_text(record), 40) or 'nothing'}."
            )
        cells: dict[str, str] = {}
        for key, value in record.items():
            if key not in spellings:
                written = trim(as_text(key))
                # "Id" in one record is "id" in the next, but "_id" beside "id" is a column of its own.
                spellings[key] = columns.setdefault(written.casefold(), written)
                require_shape(len(columns), len(records), name)
            if spellings[key] in cells:
                raise InputError(f'{name}, {row_word} {number}: "{excerpt(key)}" is there twice. Remove one.')
            cells[spellings[key]] = trim(as_text(value))
        if any(cells.values()):
            rows.append((number, cells))
    blank = dict.fromkeys(columns.values(), "")
    return Table(name, tuple(blank), [Row(number, blank | cells) for number, cells in rows], row_word=row_word)


def _records_in(value: Any, name: str, expect: Sequence[str]) -> list[Any] | None:
    """None when the value is itself the only record."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):  # pandas' "split"
        header = [as_text(column) for column in value["columns"]]
        if all(isinstance(row, list) and len(row) == len(header) for row in value["data"]):
            return [dict(zip(header, row, strict=True)) for row in value["data"]]
    lists = {
        key: items
        for key, items in value.items()
        if isinstance(items, list) and (isinstance(items[0], dict) if items else fold(key) in _USUAL_LISTS)
    }
    likely = [key for key, items in lists.items() if items and expected_in(items[0], expect)] or list(lists)
    usual = [key for key in likely if fold(key) in _USUAL_LISTS]
    all_objects = bool(value) and all(isinstance(member, dict) for member in value.values())
    if expected_in(value, expect) and not usual:
        return _by_column(value) if all_objects else None
    if len(usual or likely) > 1:
        raise InputError(f"{name} holds several lists ({excerpt(', '.join(likely))}). Keep one in the file.")
    if likely:
        return lists[(usual or likely)[0]]
    if all_objects and len(value) == 1 and (inner := _wrapped(next(iter(value.values())), name, expect)):
        return inner
    if all_objects:
        id_column = expect[0] if expect else "id"
        return [item if expected_in(item, [id_column]) else {id_column: key, **item} for key, item in value.items()]
    return None


def _wrapped(value: dict[str, Any], name: str, expect: Sequence[str]) -> list[Any] | None:
    """The records of {"data": {"tickets": [...]}}, which is not one record with the id "data"."""
    records = _records_in(value, name, expect)
    return records if records and isinstance(records[0], dict) and expected_in(records[0], expect) else None


def _by_column(columns: dict[str, dict[str, Any]]) -> list[Any]:
    """What pandas writes by default: each column as an object by row."""
    records: dict[str, dict[str, Any]] = {}
    for column, values in columns.items():
        for index, value in values.items():
            records.setdefault(index, {})[column] = value
    return list(records.values())
