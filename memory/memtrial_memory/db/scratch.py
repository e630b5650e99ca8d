"""Empty tables in this process's memory, on which a change can be tried without touching the store."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from memtrial_memory.db.migrate import schema_statements
from memtrial_memory.db.sqlite import Sqlite, SqliteTransaction
from memtrial_memory.db.transaction import Transaction


@contextmanager
def scratch_tables() -> Iterator[Transaction]:
    """Foreign keys are not checked, so they can hold any part of a namespace."""
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("PRAGMA foreign_keys = OFF")
        for statement in schema_statements(Sqlite.schema_parts):
            connection.execute(statement)
        yield SqliteTransaction(connection)


def copy_rows(
    source: Transaction, scratch: Transaction, table: str, condition: str, *params: object, among: Sequence[object]
) -> None:
    """Copy those that are not there yet. The condition ends in `IN (...)`."""
    columns = [name for name, _ in scratch.rows(Sqlite.columns_sql, table)]
    columns = [name for name in columns if name != "user_text_id" or source.knows_users]
    rows = source.rows_in(f"SELECT {', '.join(columns)} FROM {table} WHERE {condition}", *params, among=among)
    scratch.insert(table, columns, list(rows), "ON CONFLICT DO NOTHING")
