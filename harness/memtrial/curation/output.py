"""Writing cases and keys. People put hours into these files, so none is ever overwritten."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from memtrial.files.tables import JSON_SUFFIXES
from memtrial.files.text import display_name
from memtrial.files.writing import require_new, write_atomic, write_csv
from memtrial_memory import InputError


@dataclass(frozen=True)
class Written:
    name: str
    rows: int
    warnings: tuple[str, ...] = ()


def require_output(path: Path) -> None:
    if path.suffix.lower() not in (".csv", "", *JSON_SUFFIXES):
        raise InputError(f"Cannot write {display_name(path)}. Name a .csv, .json or .jsonl file.")
    require_new(path)


def write_rows(
    path: Path, columns: Sequence[str], rows: Sequence[Mapping[str, str]], warnings: Sequence[str] = ()
) -> Written:
    require_output(path)
    if path.suffix.lower() in JSON_SUFFIXES:
        lines = [json.dumps({column: row.get(column, "") for column in columns}, ensure_ascii=False) for row in rows]
        text = "[\n" + ",\n".join(lines) + "\n]" if path.suffix.lower() == ".json" else "\n".join(lines)
        write_atomic(path, text + "\n", overwrite=False)
    else:
        write_csv(path, columns, rows, overwrite=False)
    return Written(display_name(path), len(rows), tuple(warnings))
