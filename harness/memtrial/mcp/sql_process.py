"""The process that runs one SELECT, on a copy in its own memory. It is a script, and imports nothing of memtrial's.

It reads a pickled request and then batches of rows, and prints one JSON object. Being a process, it can be ended in
the middle of one slow function, which SQLite's progress handler cannot do, and it can have a heap limit of its own.
"""

import json
import math
import os
import pickle
import sqlite3
import sys
import threading
from typing import IO, Any, NamedTuple

TIMED_OUT = 124
HEAP_BYTES = 512 * 2**20
LONGEST_CELL = 2000
_LONGEST_VALUE = 16 * 2**20
_MOST_COLUMNS = 100
_READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_RECURSIVE, sqlite3.SQLITE_FUNCTION)
_NATIVE_CODE = ("load_extension", "fts3_tokenizer")


class Request(NamedTuple):
    sql: str
    schema: str
    most_rows: int
    most_characters: int
    seconds: float


def _answer(request: Request, batches: IO[bytes]) -> dict[str, Any]:
    connection = sqlite3.connect(":memory:")
    connection.text_factory = lambda data: data.decode(errors="replace")
    connection.executescript(f"PRAGMA hard_heap_limit = {HEAP_BYTES}; PRAGMA temp_store = MEMORY; {request.schema}")
    connection.execute("SELECT 1 FROM json_each('1'), json_tree('1')")  # their first use counts as a schema change
    connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
    connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _LONGEST_VALUE)
    connection.setlimit(sqlite3.SQLITE_LIMIT_COLUMN, _MOST_COLUMNS)
    connection.set_authorizer(_only_reading)
    connection.execute(f"EXPLAIN {request.sql}").close()  # a mistake is reported before the rows are copied
    connection.set_authorizer(None)
    while batch := pickle.load(batches):
        connection.executemany(*batch)
    connection.executescript("PRAGMA query_only = ON")
    connection.set_authorizer(_only_reading)
    return _result(connection.execute(request.sql), request)


def _only_reading(action: int, first: str | None, second: str | None, *context: str | None) -> int:
    allowed = action in _READING and not (action == sqlite3.SQLITE_FUNCTION and second in _NATIVE_CODE)
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


def _result(cursor: sqlite3.Cursor, request: Request) -> dict[str, Any]:
    columns = [column[0][:100] for column in cursor.description]
    rows: list[list[object]] = []
    cut: set[str] = set()
    size = len(json.dumps(columns)) + 300  # with room for what `cut` says
    for row in cursor:
        if len(rows) == request.most_rows:
            cut.add(f"rows: only the first {len(rows)}. Use OFFSET for more.")
            break
        cells = [_cell(value, cut) for value in row]
        size += len(json.dumps(cells, ensure_ascii=False)) + 2
        if size > request.most_characters:
            cut.add(f"rows: only the first {len(rows)} fit. Select fewer columns, or use OFFSET for more.")
            break
        rows.append(cells)
    return {"columns": columns, "rows": rows} | ({"cut": sorted(cut)} if cut else {})


def _cell(value: object, cut: set[str]) -> object:
    if isinstance(value, bytes):
        value = value[:LONGEST_CELL].hex()
    if isinstance(value, str) and len(value) > LONGEST_CELL:
        cut.add(f"A text that ends in … has only its first {LONGEST_CELL:,} characters. Use substr() for the rest.")
        return value[:LONGEST_CELL] + "…"
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _main() -> None:
    request = Request(*pickle.load(sys.stdin.buffer))
    deadline = threading.Timer(request.seconds, os._exit, [TIMED_OUT])  # holds even if the server has been killed
    deadline.daemon = True
    deadline.start()
    try:
        answer = _answer(request, sys.stdin.buffer)
    except sqlite3.Error as error:
        answer = {"error": str(error)[:300]}
    except MemoryError:
        answer = {"error": f"it needs more than {HEAP_BYTES >> 20} MB of memory"}
    print(json.dumps(answer))


if __name__ == "__main__":
    _main()
