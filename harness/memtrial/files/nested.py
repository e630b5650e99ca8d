"""Lists and objects that stand in one cell, as JSON or as Python prints them."""

import ast
import json
import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from memtrial.files.cells import as_text, trim
from memtrial.files.table import Row, Table

_LONGEST_PYTHON = 100_000
_QUOTED = re.compile(r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")(\s+(?=['"]))?""")


def nested_value(cell: str) -> list[Any] | dict[Any, Any] | None:
    """None if the cell holds neither a list nor an object."""
    if not cell.startswith(("[", "{", "('", '("')):
        return None
    with suppress(ValueError, RecursionError):
        parsed: list[Any] | dict[str, Any] = json.loads(cell)
        return parsed
    if len(cell) > _LONGEST_PYTHON:
        return None
    # NumPy prints ['a' 'b'], which Python would read as ['ab'].
    with_commas = _QUOTED.sub(lambda found: found[1] + ("," if found[2] else ""), " ".join(cell.split()))
    with (
        suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
        warnings.catch_warnings(action="ignore"),
    ):
        match ast.literal_eval(with_commas):
            case dict(members):
                return members
            case list(members) | tuple(members):
                return list(members)
            case set(members):
                return sorted(members, key=str)
    return None


def with_nested_columns(table: Table, paths: Iterable[str]) -> Table:
    """The table with a column for each path, such as expected_output.label, that leads into another column."""
    for path in paths:
        if not table.find(path) and (outer := table.find(path.partition(".")[0])):
            cells = [_follow(row.cells[outer], path.split(".")[1:]) for row in table.rows]
            if any(cells):
                rows = [Row(row.number, row.cells | {path: cell}) for row, cell in zip(table.rows, cells, strict=True)]
                table = replace(table, columns=(*table.columns, path), rows=rows, nested={**table.nested, path: outer})
    return table


def _follow(cell: str, steps: list[str]) -> str:
    value: Any = nested_value(cell)
    for step in steps:
        members = {str(at): each for at, each in enumerate(value)} if isinstance(value, list) else value
        value = members.get(step) if isinstance(members, dict) else None
    return cell if cell == "*" else trim(as_text(value))
