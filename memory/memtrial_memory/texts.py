"""The one table that holds the words of a memory."""

import json
import secrets
from collections.abc import Iterable
from typing import Any

from memtrial_memory.db import Transaction
from memtrial_memory.entries import TOMBSTONE
from memtrial_memory.errors import InputError
from memtrial_memory.hashing import content_hash
from memtrial_memory.namespace import new_id, require_storable

LONGEST_TEXT = 1_000_000


def store_texts(tx: Transaction, namespace_id: str, bodies: Iterable[str]) -> dict[str, str]:
    """Each body's id, storing those that are new."""
    return {body: text_id for body, (text_id, _) in store_salted(tx, namespace_id, bodies).items()}


def store_salted(tx: Transaction, namespace_id: str, bodies: Iterable[str]) -> dict[str, tuple[str, str]]:
    """Each body's id and salt, storing those that are new."""
    by_digest = {content_hash(body): body for body in set(bodies)}
    find = "SELECT digest, id, salt FROM texts WHERE namespace_id = ? AND digest IN (...)"
    ids = {digest: (id, salt) for digest, id, salt in tx.rows_in(find, namespace_id, among=list(by_digest))}
    # Sorted, so that two writers lock their common rows in the same order.
    if missing := sorted(by_digest.keys() - ids.keys()):
        for digest in missing:
            require_storable(by_digest[digest])
        tx.execute_many(
            "INSERT INTO texts (namespace_id, id, digest, salt, body) VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            [(namespace_id, new_id(), digest, secrets.token_hex(16), by_digest[digest]) for digest in missing],
        )
        ids.update((digest, (id, salt)) for digest, id, salt in tx.rows_in(find, namespace_id, among=missing))
    return {body: ids[digest] for digest, body in by_digest.items()}


def find_text_id(tx: Transaction, namespace_id: str, body: str) -> str | None:
    return find_text_ids(tx, namespace_id, [body]).get(body)


def find_text_ids(tx: Transaction, namespace_id: str, bodies: Iterable[str]) -> dict[str, str]:
    """The ids of those that are stored."""
    by_digest = {content_hash(body): body for body in bodies}
    find = "SELECT digest, id FROM texts WHERE namespace_id = ? AND digest IN (...)"
    return {by_digest[digest]: id for digest, id in tx.rows_in(find, namespace_id, among=list(by_digest))}


def body_sql(alias: str, column: str) -> str:
    """SQL for the text that a column names: a tombstone if it was erased, and NULL if the column is."""
    return (
        f"(SELECT COALESCE(t.body, '{TOMBSTONE}') FROM texts t "
        f"WHERE t.namespace_id = {alias}.namespace_id AND t.id = {alias}.{column})"
    )


def checked(text: object, what: str, *, required: bool = True, longest: int = LONGEST_TEXT) -> str:
    """A caller's text, if every database can hold it."""
    if text is None and not required:
        return ""
    if not isinstance(text, str):
        raise InputError(f"The {what} must be a string, not {type(text).__name__}.")
    if len(text) > longest:
        raise InputError(f"The {what} has {len(text):,} characters, and the limit is {longest:,}. Split or shorten it.")
    if required and not text.strip():
        raise InputError(f"The {what} is empty. Give it some words.")
    require_storable(text)
    return text


def as_json(value: object, what: str) -> str:
    """Plain data as a text. It is not escaped to ASCII, so that `erase` can find words in it."""
    try:
        return checked(json.dumps(value, ensure_ascii=False, sort_keys=True, allow_nan=False), what)
    except InputError:
        raise
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"The {what} must be plain JSON data: {error}.") from error


def from_json(body: str | None) -> Any:
    """What `as_json` stored, or None if there was nothing or it has been erased."""
    return None if body is None or body == TOMBSTONE else json.loads(body)
