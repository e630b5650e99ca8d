"""The SQLite files of LangGraph's store and of Mem0's history, read from a copy in memory."""

import sqlite3
from contextlib import closing

from memtrial.files.cells import as_text
from memtrial.files.json_text import parse_json
from memtrial.files.text import NotTextError
from memtrial.sources.formats.exports import langgraph_item
from memtrial.sources.items import MemoryItem
from memtrial.sources.memory_format import MemoryFile, MemoryFormat
from memtrial_memory import InputError


class SqliteFormat(MemoryFormat):
    order = 10

    def recognises(self, file: MemoryFile) -> bool:
        return file.data.startswith(b"SQLite format 3\x00")

    def read(self, file: MemoryFile) -> list[MemoryItem]:
        data, name = file.data, file.name
        with closing(sqlite3.connect(":memory:")) as database:
            try:
                # These two header bytes say "write-ahead log", which a database in memory cannot have.
                database.deserialize(data[:18] + b"\x01\x01" + data[20:])
                tables = {table for (table,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
                if file.mid_write:
                    raise InputError(
                        f"{name} is open in another program, and its latest rows are in {name}-wal. "
                        f'Use a copy made with: sqlite3 {name} ".backup copy.db"'
                    )
                (page_size,) = database.execute("PRAGMA page_size").fetchone()
                if len(data) % page_size:  # SQLite reads what is missing as zeros
                    raise InputError(f"{name} is an SQLite database that was cut short. Copy it again.")
                if "store" in tables:
                    return _langgraph(database, file)
                if "history" in tables:
                    file.warn(f"{name} is Mem0's history, which does not say whose each memory is.")
                    return _mem0(database)
            except sqlite3.Error as error:
                raise InputError(f"Cannot read {name} as LangGraph's store or Mem0's history: {error}.") from error
        if "memtrial_migrations" in tables:
            raise NotTextError(f"{name} is a memtrial store. Name it with --db, and its memory as live, now or a ref.")
        raise NotTextError(f"{name} is an SQLite database, but neither LangGraph's store nor Mem0's history.")


def _langgraph(database: sqlite3.Connection, file: MemoryFile) -> list[MemoryItem]:
    rows = database.execute("SELECT prefix, key, CAST(value AS TEXT) FROM store ORDER BY prefix, key")
    return [
        langgraph_item(
            {"namespace": as_text(prefix), "key": key, "value": parse_json(value or "null", f"{file.name}, {key}")},
            file.left_out,
        )
        for prefix, key, value in rows
    ]


def _mem0(database: sqlite3.Connection) -> list[MemoryItem]:
    """Replayed in the order written: the stamps mix time zones, and a deletion's is in another column."""
    latest: dict[str, str] = {}
    changes = database.execute("SELECT memory_id, CAST(new_memory AS TEXT), event FROM history ORDER BY rowid")
    for memory_id, text, event in changes:
        if event == "DELETE":
            latest.pop(memory_id, None)
        elif text:
            latest[memory_id] = text
    return [MemoryItem(text, as_text(memory_id)) for memory_id, text in latest.items()]
