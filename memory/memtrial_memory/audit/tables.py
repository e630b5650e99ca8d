"""The schema's tables, as the database reports them, so that a table added later is covered with no list to edit."""

from typing import NamedTuple

from memtrial_memory.db import Database, Transaction
from memtrial_memory.db.migrate import schema_tables

REBUILT = ("recallable", "postings", "terms")
"""Made again from the beliefs and their vectors, and so never exported."""
LOCAL = "access_events"
"""The review app's reviewers and sessions. They stay in their database, also through an import."""
UNEXPORTED = (*REBUILT, "trial_leases", LOCAL)


class Table(NamedTuple):
    name: str
    columns: dict[str, str]
    """The type of each that can be written, other than namespace_id."""

    @property
    def logged(self) -> bool:
        return "changed_seq" in self.columns

    @property
    def text_columns(self) -> list[str]:
        """Those that name a row of `texts`."""
        return [column for column in self.columns if column.endswith("text_id")]


def namespaced_tables(tx: Transaction, database: Database) -> list[Table]:
    """Each comes after those that it refers to."""
    tables = []
    for name in schema_tables():
        columns = {column: kind.lower() for column, kind in tx.rows(database.columns_sql, name)}
        if columns.pop("namespace_id", None):
            tables.append(Table(name, columns))
    return tables
