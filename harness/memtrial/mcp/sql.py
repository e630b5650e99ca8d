"""One SELECT, confined to a namespace.

A model's SQL never reaches the store. No read-only session there could hold it: PostgreSQL's can still read other
tables, take locks and end sessions, and a view's filter can leak hidden rows through an error message. So the
namespace's rows are copied, by fixed queries, to an empty SQLite database in another process, and it runs there.
"""

import json
import pickle
import re
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from memtrial.mcp import sql_process
from memtrial_agents.tools.bounded import MOST_CHARACTERS, check_limit
from memtrial_agents.tools.memory_tools import ToolFunction
from memtrial_memory import InputError, Memory, StoreError
from memtrial_memory.internal import UNEXPORTED, EntryRows, Namespace, Row, Transaction, checked, namespaced_tables

SECONDS = 10.0
MOST_COPIED_ROWS = 1_000_000
MOST_COPIED_CHARACTERS = 200_000_000
_LONGEST_SQL = 10_000
_CONCURRENCY = 2
_BATCH = 200
_LEFT_OUT = (*UNEXPORTED, "vectors", "spaces")
_STARTS_AS_QUERY = re.compile(r"(?>\s|--[^\n]*|/\*.*?\*/)*+(select|with|values)\b", re.IGNORECASE | re.DOTALL)
# The ways to use a column without naming it: a star other than count's, a natural join, and `IN table`.
_UNNAMED_COLUMNS = re.compile(r"(?<!\()\*|\bnatural\b|\bin\b(?!\s*\()", re.IGNORECASE)
_DESCRIPTION = """\
Run one SELECT, in SQLite's dialect, on a copy of this namespace's rows. For what the other tools cannot answer.

It returns up to `limit` rows and has {seconds:g} seconds. Name the columns that you need: `*` is slower.
- Words live in `texts`. A column that ends in text_id is the id of a row there, whose body is NULL once erased:
  SELECT k.body, t.body, b.confidence FROM beliefs b JOIN texts k ON k.id = b.key_text_id
  JOIN texts t ON t.id = b.text_id WHERE b.status IN ('active', 'disputed')
- `beliefs` has every generation, and episodes and tasks too (see kind). `links` leads from a belief (parent_id) to
  the belief or decision (child_id) that rests on it ('because') or was shown it ('recalled').
- `changes` and `events` are the log, joined by seq. A ref such as 'live' is its row of `ref_moves` with the highest
  number. `trial_cases` has the verdicts, and `runs` joins it by trial_id and ordinal. A run's `details` is
  JSON, with a conversation's replies (turns) and a coding agent's files, diff and commands (workspace).
- Times are microseconds since 1970: datetime(recorded_at / 1e6, 'unixepoch'). The largest integer means no end.

The tables, each of which also has namespace_id:
{tables}"""


class _Table(NamedTuple):
    name: str
    types: Mapping[str, str]
    owner: str = "namespace_id"
    """The column that holds the namespace's id."""

    def schema(self) -> str:
        columns = ", ".join(f"{column} {kind}" for column, kind in self.types.items())
        index = f"CREATE INDEX {self.name}_by_id ON {self.name} (id);" if "id" in self.types else ""
        return f"CREATE TABLE {self.name} ({columns}); {index}"

    def rows_sql(self, columns: Sequence[str]) -> str:
        return f"SELECT {', '.join(columns)} FROM {self.name} WHERE {self.owner} = ?"


def select_tool(memory: Memory, seconds: float = SECONDS) -> ToolFunction:
    namespace = memory.namespace
    tables = _tables(namespace)
    schema = " ".join(table.schema() for table in tables)
    slots = threading.Semaphore(_CONCURRENCY)

    def select(sql: str, limit: int = 50) -> dict[str, Any]:
        check_limit(limit)
        if not _STARTS_AS_QUERY.match(checked(sql, "query", longest=_LONGEST_SQL)):
            raise InputError("Only one SELECT can be run here. Begin with SELECT or WITH.")
        request = sql_process.Request(sql, schema, limit, MOST_CHARACTERS, seconds)
        with slots:
            return namespace.database.read(lambda tx: _run(request, _batches(tx, namespace.id, _needed(sql, tables))))

    listed = (f"{t.name}({', '.join(c for c in t.types if c != t.owner)})" for t in tables if t.owner != "id")
    select.__doc__ = _DESCRIPTION.format(seconds=seconds, tables="\n".join(listed))
    return select


def _tables(namespace: Namespace) -> list[_Table]:
    found = namespace.database.read(lambda tx: namespaced_tables(tx, namespace.database))
    return [
        _Table("namespaces", {"id": "text", "name": "text", "created_at": "bigint"}, "id"),
        *(_Table(name, {"namespace_id": "text", **types}) for name, types in found if name not in _LEFT_OUT),
    ]


def _needed(sql: str, tables: Sequence[_Table]) -> Iterator[tuple[_Table, list[str]]]:
    """Every table and column that the query could read. SQLite has no escapes in names, so each is spelled out."""
    words, every = set(re.findall(r"\w+", sql.lower())), _UNNAMED_COLUMNS.search(sql)
    for table in tables:
        if table.name in words:
            yield table, [column for column in table.types if every or column in words] or [table.owner]


def _batches(tx: Transaction, namespace_id: str, needed: Iterator[tuple[_Table, list[str]]]) -> Iterator[object]:
    rows_left, characters_left = MOST_COPIED_ROWS, MOST_COPIED_CHARACTERS
    for table, columns in needed:
        # Measured first, since a driver may hold a whole result.
        lengths = [f"COALESCE(LENGTH({column}), 0)" for column in columns if table.types[column] == "text"]
        size = f"""SELECT COUNT(*), COALESCE(SUM({" + ".join(["0", *lengths])}), 0)
                   FROM ({table.rows_sql(columns)} LIMIT {rows_left + 1}) wanted"""
        if table.name == "version_entries":  # the copy has a row for each entry, where the store shares them
            size = "SELECT COALESCE(SUM(entry_count), 0), 0 FROM versions WHERE namespace_id = ?"
        ((count, characters),) = tx.rows(size, namespace_id)
        rows_left, characters_left = rows_left - int(count), characters_left - int(characters)
        if rows_left < 0 or characters_left < 0:
            raise InputError(
                f"With {table.name}, the tables and columns that the query names hold more than {MOST_COPIED_ROWS:,} "
                f"rows or {MOST_COPIED_CHARACTERS:,} characters, whatever its WHERE. Name fewer, or use another tool."
            )
        insert = f"INSERT INTO {table.name} ({', '.join(columns)}) VALUES ({','.join('?' * len(columns))})"
        rows = _rows(tx, namespace_id, table, columns)
        while batch := list(islice(rows, _BATCH)):
            yield insert, batch


def _rows(tx: Transaction, namespace_id: str, table: _Table, columns: Sequence[str]) -> Iterator[Row]:
    if table.name != "version_entries":
        return tx.stream(table.rows_sql(columns), namespace_id)
    places = [list(table.types).index(column) for column in columns]
    rows = ((namespace_id, *row) for row in EntryRows(tx, namespace_id).of_every_version())
    return (tuple(row[place] for place in places) for row in rows)


def _run(request: sql_process.Request, batches: Iterator[object]) -> dict[str, Any]:
    command = [sys.executable, "-I", "-S", sql_process.__file__]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert process.stdin
    try:
        with suppress(BrokenPipeError):  # it has found a mistake, or run out of time
            pickle.dump(tuple(request), process.stdin)
            process.stdin.flush()
            for batch in batches:
                pickle.dump(batch, process.stdin)
            pickle.dump(None, process.stdin)
    except BaseException:
        process.kill()
        raise
    finally:
        output, _ = process.communicate()
    if process.returncode == sql_process.TIMED_OUT:
        raise InputError(f"The query was stopped after {request.seconds:g} seconds. Ask for less.")
    if process.returncode:
        raise StoreError(f"The process that ran the query ended with code {process.returncode}. Ask for less.")
    answer: dict[str, Any] = json.loads(output)
    if "error" in answer:
        raise InputError(f"SQLite refused the query: {answer['error'].rstrip('.')}. This tool runs one SELECT.")
    return answer
