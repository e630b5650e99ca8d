"""Numbered migrations from migrations/NNNN_name.sql.

On CockroachDB a migration can stop halfway, so every statement must be safe to run again there.
"""

import re
from collections.abc import Callable, Mapping
from importlib.resources import files
from string import Template

from memtrial_memory.db.base import Database, ForbiddenError
from memtrial_memory.db.transaction import Transaction
from memtrial_memory.errors import StoreError

_OPTIONAL = {8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20}
"""A store can be used without these, by a reader, on a replica, or by a role that may not apply them."""


DataSteps = Mapping[int, Callable[[Transaction], object]]
"""What SQL alone cannot do, by the number of the migration that it ends."""


def migrate(database: Database, steps: DataSteps | None = None) -> None:
    scripts = _scripts()
    if not database.read(lambda tx: _pending(tx, database, scripts)):
        return

    def apply(tx: Transaction) -> None:
        pending = _pending(tx, database, scripts)  # another process may have got here first
        tx.execute("CREATE TABLE IF NOT EXISTS memtrial_migrations (number BIGINT PRIMARY KEY, applied_at BIGINT)")
        for number in pending:
            for statement in _statements(scripts[number], database.schema_parts):
                tx.execute(statement)
            if steps and number in steps:
                steps[number](tx)
            if number == pending[-1] and database.vector_index:  # while something is still pending
                database.vector_index.create(tx)
            tx.execute("INSERT INTO memtrial_migrations VALUES (?, ?) ON CONFLICT DO NOTHING", number, tx.stamp())

    try:
        database.change_schema(apply)
    except ForbiddenError as error:
        require_store(database)
        if _lacks_what_is_needed(database):
            raise database.outdated("this role may not upgrade it") from error


def require_store(database: Database) -> None:
    if not database.read(lambda tx: ("memtrial_migrations",) in tx.rows(database.table_names_sql)):
        raise StoreError(
            f"{database.location} holds no memtrial store that this role can see, and none was made. Check the URL "
            "and the role's grants. `memtrial doctor` makes the tables, when run as a role that may."
        )


def require_current(database: Database) -> None:
    """For a reader, which cannot upgrade the tables."""
    if _lacks_what_is_needed(database):
        raise database.outdated("reading does not upgrade it")


def schema_tables() -> list[str]:
    """Every table that the migrations make, each after those that it refers to."""
    return _tables_of(_scripts())


def applied_tables(tx: Transaction) -> list[str]:
    """Those that this store has. It may lack an optional migration's."""
    applied = {number for (number,) in tx.rows("SELECT number FROM memtrial_migrations")}
    return _tables_of({number: script for number, script in _scripts().items() if number in applied})


def schema_statements(parts: Mapping[str, str]) -> list[str]:
    """All the migrations, for a database with these `schema_parts`."""
    return [statement for _, script in sorted(_scripts().items()) for statement in _statements(script, parts)]


def _tables_of(scripts: Mapping[int, str]) -> list[str]:
    return re.findall(r"CREATE TABLE IF NOT EXISTS (\w+)", "".join(scripts[number] for number in sorted(scripts)))


def _lacks_what_is_needed(database: Database) -> bool:
    return not _OPTIONAL.issuperset(database.read(lambda tx: _pending(tx, database, _scripts())))


def _scripts() -> dict[int, str]:
    folder = files("memtrial_memory.db") / "migrations"
    return {int(file.name[:4]): file.read_text("utf-8") for file in folder.iterdir() if file.name.endswith(".sql")}


def _pending(tx: Transaction, database: Database, scripts: dict[int, str]) -> list[int]:
    tables = {name for (name,) in tx.rows(database.table_names_sql)}
    if "memtrial_migrations" not in tables:
        if taken := sorted(tables.intersection(schema_tables())):
            raise StoreError(
                f"{database.location} holds another program's tables ({', '.join(taken)}) and was left untouched. "
                "Give memtrial a database of its own."
            )
        return sorted(scripts)
    applied = {number for (number,) in tx.rows("SELECT number FROM memtrial_migrations")}
    if unknown := applied - scripts.keys():
        raise StoreError(
            f"{database.location} was written by a newer memtrial (schema {max(unknown)}; this one knows "
            f"{max(scripts)}) and was left untouched. Upgrade memtrial to open it."
        )
    return sorted(scripts.keys() - applied)


def _statements(script: str, parts: Mapping[str, str]) -> list[str]:
    sql = Template(re.sub(r"--.*", "", script)).substitute(parts)
    return [statement.strip() for statement in sql.split(";") if statement.strip()]
