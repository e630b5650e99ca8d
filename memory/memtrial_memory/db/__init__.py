"""Opening a database by its URL. What differs between databases stays inside this package."""

import os
import re

from memtrial_memory.db.base import Database, checked_timeout
from memtrial_memory.db.migrate import DataSteps, migrate, require_current, require_store
from memtrial_memory.db.transaction import Row, Transaction
from memtrial_memory.errors import InputError

__all__ = ["Database", "Row", "Transaction", "open_database"]

# Taken for a path, a mistyped URL would make an empty store, in a folder that is named after its password.
_NOT_A_PATH = re.compile(r"(?i)password=|^\W*(postgres\w*|cockroach\w*|sqlite|ssm|env):|^[^/:]*(//[^/:]*)?:[^/\\]*@")


def open_database(
    url: str | os.PathLike[str],
    read_only: bool = False,
    create: bool = True,
    timeout: float | None = None,
    steps: DataSteps | None = None,
) -> Database:
    """Connect, and bring the schema up to date unless `read_only`. A plain path means SQLite."""
    create, seconds = create and not read_only, checked_timeout(timeout)
    database = _connect(os.fspath(url), read_only, create, seconds)
    database.retry_seconds = seconds
    try:
        if not create:
            require_store(database)
        if read_only:
            require_current(database)
        else:
            migrate(database, steps)
        database.watch_files()
    except BaseException:
        database.close()
        raise
    return database


def _connect(url: str, read_only: bool, create: bool, seconds: float) -> Database:
    scheme, separator, rest = url.partition("://")
    if scheme in ("postgresql", "postgres", "cockroachdb") and separator:
        from memtrial_memory.db.cockroach import Cockroach
        from memtrial_memory.db.postgres import Postgres, is_cockroach

        url = f"postgresql://{rest}"
        return (Cockroach if is_cockroach(url, seconds) else Postgres)(url, read_only)

    from memtrial_memory.db.sqlite import Sqlite

    if not separator and url and not _NOT_A_PATH.search(url):
        return Sqlite(url, read_only, create)
    if scheme == "sqlite" and rest.startswith("/") and rest[1:]:
        return Sqlite(rest[1:], read_only, create)
    # The URL is not repeated, since it may hold a password.
    raise InputError(
        "The database URL is not one that memtrial knows. Write sqlite:///relative.db, sqlite:////absolute.db, "
        "postgresql://user@host/database or cockroachdb://user@host:26257/database."
    )
