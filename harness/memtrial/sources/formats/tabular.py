"""Memory kept as a table or as plain JSON."""

import re
from collections.abc import Iterator
from typing import Any

from memtrial.files.cells import as_text, fold
from memtrial.files.records import from_records
from memtrial.files.table import Table
from memtrial.files.tables import parse_table
from memtrial.files.text import NotTextError
from memtrial.sources.items import MemoryItem, described, is_secret, is_time_stamp, is_volatile, without_secrets
from memtrial.sources.left_out import LeftOut
from memtrial.sources.memory_format import MemoryFile, MemoryFormat
from memtrial_memory import InputError
from memtrial_memory.internal import excerpt

_TEXT_COLUMNS = ("text", "memory", "content", "entry", "fact", "rule", "lesson", "value", "note", "body")
_KEY_COLUMNS = ("key", "id", "uuid", "memory_id")
_LISTS = ("memories", "memory", "entries", "items", "results", "data", "records", "facts", "notes", "rules")
# What an export says about itself, beside its list.
_ENVELOPE = re.compile(
    r"\$?(schema|format|export)?version|\$?schema|(total)?count|total|next|previous|(next)?cursor|page(size)?|hasmore"
)


class TableFormat(MemoryFormat):
    order = 20

    def recognises(self, file: MemoryFile) -> bool:
        is_text_table = file.suffix in (".csv", ".tsv", ".tab") and bool(file.data.strip())
        return is_text_table or file.suffix in (".xlsx", ".xlsm")

    def read(self, file: MemoryFile) -> list[MemoryItem]:
        try:
            table = parse_table(file.data, file.name, file.decoder, expect=(*_KEY_COLUMNS, *_TEXT_COLUMNS))
        except NotTextError as error:  # it is named as a table, so a folder must not pass over it
            raise InputError(str(error)) from None
        file.leave_out("the rows above the header", table.title)
        if table.sheet:
            from memtrial.files.workbook import other_sheets

            for title, rows in other_sheets(file.data, table.sheet):
                file.leave_out(f'the sheet "{excerpt(title)}"', rows)
        return _from_table(table, file)


class JsonFormat(MemoryFormat):
    """Records are a table, and strings are texts. Any other object gives an entry for each value in it."""

    order = 70

    def recognises(self, file: MemoryFile) -> bool:
        return file.json_values is not None

    def read(self, file: MemoryFile) -> list[MemoryItem]:
        if file.suffix == ".af":
            raise InputError(
                f"{file.name} is not a Letta agent file: it has neither blocks nor core_memory. Export it again."
            )
        values = file.json_values or []
        if len(values) != 1:
            return _from_records(values, "line", file)
        value, beside = _unwrapped(values[0][1], file.left_out)
        items = list(_leaves(without_secrets(beside, file.left_out, is_record=False), ()))
        if isinstance(value, dict) and not _is_record(value):
            if not all(isinstance(member, dict) and _is_record(member) for member in value.values()):
                kept = without_secrets(_unstamped(value, file.left_out), file.left_out, is_record=False)
                return [*items, *_leaves(kept, ())]
            file.leave_out(
                "the records' outer names", [key for key, each in value.items() if each.get("key", key) != key]
            )
            value = [{"key": key, **member} for key, member in value.items()]
        if isinstance(value, list):
            return items + _from_records(list(enumerate(value, 1)), "item", file)
        return items + _from_records([(values[0][0], value)], "line", file)


def _from_records(values: list[tuple[int, Any]], word: str, file: MemoryFile) -> list[MemoryItem]:
    records = [(number, _record(value, file.left_out)) for number, value in values]
    return _from_table(from_records(records, file.name, word), file)


def _from_table(table: Table, file: MemoryFile) -> list[MemoryItem]:
    """A row is an entry. With no text column, its text is all its cells, each with its column's name."""
    text_column = next(filter(None, map(table.find, _TEXT_COLUMNS)), None)
    key_columns = list(filter(None, map(table.find, _KEY_COLUMNS)))
    key_column = key_columns[0] if key_columns else None
    others = [column for column in table.columns if column not in (text_column, key_column)]
    cells = {column: {row.cells[column] for row in table.rows} - {""} or {""} for column in others}
    secret = [column for column in others if any(is_secret(column, cell) for cell in cells[column])]
    stamps = [column for column in others if all(is_volatile(column, cell) for cell in cells[column])]
    shown = [column for column in others if column not in (*secret, *stamps, *key_columns)]
    for column in secret:
        file.warn(f"{table.name}: left out the column {excerpt(column)}, which may hold secrets.")
    items = []
    if not text_column and len(table.columns) == 1:  # a bare list, whose first line is no header
        (text_column,), others, shown = table.columns, [], []
        file.warn(f'{table.name}: "{excerpt(text_column)}" was taken as the column\'s name. Name it "text".')
        file.leave_out("the first line", text_column)
    for row in table.rows:
        # Names are levelled, so that `User ID` is the `user_id` of a suite's scope.
        context = described({_label(column): row.cells[column] for column in shown})
        text = row.cells[text_column] if text_column else context
        if text_column and fold(text_column) == "value" and key_column and text:
            text = f"{row.cells[key_column]}: {text}"  # "Berlin" says nothing without "home_city"
        if not text:
            file.leave_out("the rows with no text", context)
        items.append(
            MemoryItem(
                text,
                key=row.cells[key_column] if key_column else "",
                headings=(context,) if text_column and context else (),
                metadata={_label(column): row.cells[column] for column in others},
                place=f"{table.row_word} {row.number}",
            )
        )
    if blank := [item.place for item in items if not item.text]:
        file.warn(f"{table.name}: left out {excerpt(', '.join(blank))}, with no text.")
    return items


def _unwrapped(value: Any, left_out: LeftOut) -> tuple[Any, dict[str, Any]]:
    """The list in {"version": 1, "default": "allow", "rules": [...]}, and the values beside it that say something."""
    if not isinstance(value, dict):
        return value, {}
    nested = [label for label, member in value.items() if isinstance(member, list | dict)]
    lists = [label for label in nested if fold(label) not in ("meta", "metadata")]
    if len(lists) != 1 or fold(lists[0]) not in _LISTS:
        return value, {}
    beside = {}
    for label, member in _unstamped(value, left_out).items():
        if label in nested and label not in lists:
            left_out.add_members({label: without_secrets(member, left_out)})
        elif _ENVELOPE.fullmatch(fold(label)):
            left_out.add_members({label: member}, incidental=True)
        elif label not in lists:
            beside[label] = member
    return value[lists[0]], beside


def _unstamped(document: dict[str, Any], left_out: LeftOut) -> dict[str, Any]:
    """Without the time at which the whole file was written."""
    stamps = {label: value for label, value in document.items() if is_time_stamp(label, value)}
    left_out.add_members(stamps, incidental=True)
    return {label: value for label, value in document.items() if label not in stamps}


def _is_record(value: dict[str, Any]) -> bool:
    return any(fold(label) in _TEXT_COLUMNS[:3] and isinstance(member, str) for label, member in value.items())


def _record(value: Any, left_out: LeftOut) -> Any:
    if not isinstance(value, dict):
        return {"text": value} if isinstance(value, str) else value
    nested = value.get("metadata")
    if isinstance(nested, dict):
        left_out.add(
            "the metadata whose names a record also has",
            {label: nested[label] for label in nested.keys() & value.keys() if nested[label] != value[label]},
        )
        value = nested | {label: member for label, member in value.items() if label != "metadata"}
    return {label: without_secrets(member, left_out) for label, member in value.items()}


def _leaves(value: Any, path: tuple[str, ...]) -> Iterator[MemoryItem]:
    name = ".".join(path)
    if isinstance(value, dict):
        for label, member in value.items():
            yield from _leaves(member, (*path, label))
    elif isinstance(value, list):
        for item in value:
            yield MemoryItem(described(item) if isinstance(item, dict) else as_text(item), headings=(name,))
    else:
        yield MemoryItem(described({name: value}), key=name)


def _label(column: str) -> str:
    return "_".join(column.lower().split())
