"""The one table that holds the words of a memory."""

import json
import secrets
from collections.abc import Iterable
from typing import Any

from memtrial_memory.db import Transaction
from memtrial_memory.entries import TOMBSTONE
from memtrial_memory.errors import InputError
from memtrial_memory.hashing import content_hash
from memtrial_memory.log.namespace import new_id, require_storable

LONGEST_TEXT = 1_000_000


def store_texts(tx: Transaction, namespace_id: str, bodies: Iterable[str]) -> dict[str, str]:
    """Each body's id, storing those that are new."""
    return {body: text_id for body, (text_id, _) in store_salted(tx, namespace_id, bodies).items()}


def store_salted(tx: Transaction, namespace_id: str, bodies: Iterable[str]) -> dict[str, tuple[str, str]]:
    """Each body's id and salt, storing those that are new. The caller holds the namespace's head."""
    by_digest = {text_digest(namespace_id, body): body for body in set(bodies)}
    found = _find(tx, by_digest)
    new = {digest: (new_id(), secrets.token_hex(16)) for digest in sorted(by_digest.keys() - found.keys())}
    for digest in new:
        require_storable(by_digest[digest])
    rows = [(namespace_id, id, digest, salt, by_digest[digest]) for digest, (id, salt) in new.items()]
    tx.send_rows("texts", ["namespace_id", "id", "digest", "salt", "body"], rows)
    found |= new
    return {body: found[digest] for digest, body in by_digest.items()}


def text_digest(namespace_id: str, body: str) -> str:
    return content_hash(namespace_id, body)


def find_text_id(tx: Transaction, namespace_id: str, body: str) -> str | None:
    return find_text_ids(tx, namespace_id, [body]).get(body)


def find_text_ids(tx: Transaction, namespace_id: str, bodies: Iterable[str]) -> dict[str, str]:
    """The ids of those that are stored."""
    by_digest = {text_digest(namespace_id, body): body for body in bodies}
    return {by_digest[digest]: id for digest, (id, _) in _find(tx, by_digest).items()}


def read_texts(tx: Transaction, namespace_id: str, ids: Iterable[str]) -> dict[str, str]:
    """Each id's body, or a tombstone if it was erased."""
    sql = "SELECT id, body FROM texts WHERE namespace_id = ? AND id IN (...)"
    return {id: body or TOMBSTONE for id, body in tx.rows_in(sql, namespace_id, among=sorted(set(ids)))}


def _find(tx: Transaction, digests: Iterable[str]) -> dict[str, tuple[str, str]]:
    rows = tx.rows_in("SELECT digest, id, salt FROM texts WHERE digest IN (...)", among=list(digests))
    return {digest: (id, salt) for digest, id, salt in rows}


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
