"""A whole namespace as one file of JSON lines, which any of the databases can read.

The first line is a header. Each table follows as {"table", "columns"} and then one array a row. The last line holds
the SHA-256 of the others' data, so a file that was cut short or edited is refused.
"""

import hashlib
import json
import os
import tempfile
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from memtrial_memory.audit.erase import delete_namespace
from memtrial_memory.audit.tables import LOCAL, UNEXPORTED, Table, namespaced_tables
from memtrial_memory.audit.verify import verify
from memtrial_memory.db import Transaction
from memtrial_memory.db.migrate import applied_tables
from memtrial_memory.errors import AlteredError, ConflictError, InputError, excerpt
from memtrial_memory.hashing import canonical_json
from memtrial_memory.log.changes import lock_head
from memtrial_memory.log.namespace import Namespace
from memtrial_memory.log.users import assign_users
from memtrial_memory.recall.index import Indexer, has_vector_index

_FORMAT = 1
# What JSON lacks, and what one database gives as a number and another takes only as a truth value.
_READERS: dict[str, Callable[[Any], object]] = {"blob": b64decode, "bytea": b64decode, "boolean": bool}
_BATCH = 1000
_OTHER_FORMATS = {
    b"\x1f\x8b": "is compressed with gzip. Unpack it first",
    b"PK\x03\x04": "is a zip archive. Unpack it first",
    b"\xff\xfe": "has been saved again as UTF-16. Convert it back to UTF-8",
    b"SQLite format 3": "is an SQLite database, not an export. If it is a store, name it with --db",
    b"PGDMP": "is a backup from pg_dump, not an export. Restore it with pg_restore",
}


def export(namespace: Namespace, path: Path, items: Callable[[Transaction], Iterator[object]] | None = None) -> int:
    """Returns the number of rows. The file appears whole or not at all, and only its owner can read it."""
    if str(path) == "-" or (path.exists() and not path.is_file()) or not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: name a file in a folder that exists.")
    if path.exists() and _first_line(path) is None:
        raise InputError(f"{path} exists and is not an export, so it was left alone. Name another file.")
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    os.close(descriptor)

    def write(tx: Transaction) -> int:
        digest, rows = hashlib.sha256(), 0
        with Path(draft).open("w", encoding="utf-8", newline="\n") as file:
            for item in items(tx) if items else _items(tx, namespace):
                line = canonical_json(item)
                digest.update(line.encode())
                file.write(line + "\n")
                rows += isinstance(item, list) or "id" in item  # type: ignore[operator]
            file.write(canonical_json({"sha256": digest.hexdigest()}) + "\n")
            file.flush()
            os.fsync(file.fileno())
        return rows

    try:
        rows = namespace.database.read(write)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
    return rows


def import_into(empty: Namespace, path: Path) -> Namespace:
    """Replace an empty namespace. The file's keeps its id, on which idempotency keys rest, and takes this name."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a file. An export is read more than once, so it cannot come through a pipe.")
    if (header := _first_line(path)) is None:
        with path.open("rb") as file:
            start = file.read(20)
        known = (what for mark, what in _OTHER_FORMATS.items() if start.startswith(mark))
        raise InputError(f"{path} {next(known, 'is not a memtrial export. Make one with `memtrial memory export`')}.")
    if "user_id" in header:
        raise InputError(f"{path} holds one user's records, for reading. Only a whole namespace can be imported.")
    if header["memtrial_export"] != _FORMAT:
        raise InputError(f"{path} was written by a newer memtrial. Upgrade memtrial to import it.")
    for _ in _read(path):  # a damaged file is refused before anything is locked
        pass
    new = Namespace(empty.database, str(header.get("namespace_id")), empty.name)
    attempts: list[bool] = []

    def load(tx: Transaction) -> None:
        tables = {table.name: table for table in namespaced_tables(tx, new.database) if table.name not in UNEXPORTED}
        holder = tx.row("SELECT name FROM namespaces WHERE id = ?", new.id)
        if attempts and holder == (new.name,):
            return  # the last attempt committed, though its answer was lost
        lock_head(tx, empty.id)
        if any(
            tx.row(f"SELECT 1 FROM {name} WHERE namespace_id = ? LIMIT 1", empty.id)
            for name in tables.keys() - {"heads", "spaces", "rankings"}
        ):
            raise ConflictError(f'The namespace "{empty.name}" is not empty. Import into a new one.')
        if holder and new.id != empty.id:
            raise ConflictError(
                f'This database already holds that namespace, as "{holder[0]}". Import it into another.'
            )
        local = [name for name, _ in tx.rows(new.database.columns_sql, LOCAL) if name != "namespace_id"]
        kept = tx.rows(f"SELECT {', '.join(local)} FROM {LOCAL} WHERE namespace_id = ?", empty.id) if local else []
        delete_namespace(tx, empty)
        tx.execute("INSERT INTO namespaces VALUES (?, ?, ?)", new.id, new.name, header.get("created_at"))
        tx.insert(LOCAL, ["namespace_id", *local], [(new.id, *row) for row in kept])
        for table, columns, rows in _batches(path, tables):
            tx.insert(table.name, ["namespace_id", *columns], [(new.id, *row) for row in rows])
        tx.execute(
            "UPDATE spaces SET in_database = ? WHERE namespace_id = ?", int(has_vector_index(tx, new.database)), new.id
        )
        if tx.knows_users:
            assign_users(tx, new.id)
        Indexer(tx, new).sync_all()
        try:
            verify(tx, new)
        except AlteredError as error:
            raise AlteredError(f"{path} was not imported. {error}") from None
        attempts.append(True)

    new.database.write(load)
    return new


def _items(tx: Transaction, namespace: Namespace) -> Iterator[object]:
    ((created_at,),) = tx.rows("SELECT created_at FROM namespaces WHERE id = ?", namespace.id)
    yield {
        "memtrial_export": _FORMAT,
        "namespace": namespace.name,
        "namespace_id": namespace.id,
        "created_at": created_at,
    }
    for name in applied_tables(tx):  # one that this role may not read would otherwise be left out, as if not there
        if name not in UNEXPORTED:
            tx.rows(f"SELECT 1 FROM {name} LIMIT 0")
    for table in namespaced_tables(tx, namespace.database):
        if table.name not in UNEXPORTED:
            yield {"table": table.name, "columns": list(table.columns)}
            for row in tx.stream(
                f"SELECT {', '.join(table.columns)} FROM {table.name} WHERE namespace_id = ?", namespace.id
            ):
                yield [b64encode(value).decode() if isinstance(value, bytes) else value for value in row]


def _first_line(path: Path) -> dict[str, Any] | None:
    try:
        with path.open("rb") as file:
            header = json.loads(file.readline(10_000))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError):
        return None
    return header if isinstance(header, dict) and "memtrial_export" in header else None


def _read(path: Path) -> Iterator[Any]:
    """The items before the last line, which must vouch for them."""
    digest, vouched = hashlib.sha256(), False
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            try:
                item = json.loads(line)
            except (ValueError, RecursionError):
                raise InputError(f"{path}, line {number}, is not JSON: the file is damaged. Export it again.") from None
            vouched = item == {"sha256": digest.hexdigest()}
            digest.update(canonical_json(item).encode())
            if not vouched:
                yield item
    if not vouched:
        raise InputError(f"{path} does not match its checksum: it was cut short or edited. Export it again.")


def _batches(path: Path, tables: dict[str, Table]) -> Iterator[tuple[Table, list[str], list[list[Any]]]]:
    table: Table | None = None
    columns: list[str] = []
    rows: list[list[Any]] = []
    readers: dict[int, Callable[[Any], object]] = {}
    items: Iterator[Any] = chain(_read(path), [{}])
    for item in items:
        if table and rows and (isinstance(item, dict) or len(rows) == _BATCH):
            yield table, columns, rows
            rows = []
        if isinstance(item, list):
            for place, read in readers.items():
                item[place] = None if item[place] is None else read(item[place])
            rows.append(item)
        elif "table" in item:
            # Names go into SQL, so only the schema's own are taken.
            table, columns = tables.get(item["table"]), item["columns"]
            if table is None or not set(columns) <= table.columns.keys():
                raise InputError(
                    f'{path} has a table or column that this memtrial lacks, in "{excerpt(str(item["table"]))}". '
                    "Upgrade memtrial to import it."
                )
            kinds = (table.columns[column] for column in columns)
            readers = {place: _READERS[kind] for place, kind in enumerate(kinds) if kind in _READERS}
