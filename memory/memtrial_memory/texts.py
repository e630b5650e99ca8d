"""The one table that holds the words of a memory."""

import secrets
from collections.abc import Iterable

from memtrial_memory.db import Transaction
from memtrial_memory.hashing import content_hash
from memtrial_memory.namespace import new_id, require_storable


def store_texts(tx: Transaction, namespace_id: str, bodies: Iterable[str]) -> dict[str, str]:
    """Each body's id, storing those that are new."""
    by_digest = {content_hash(body): body for body in set(bodies)}
    find = "SELECT digest, id FROM texts WHERE namespace_id = ? AND digest IN (...)"
    ids: dict[str, str] = dict(tx.rows_in(find, namespace_id, among=list(by_digest)))
    # Sorted, so that two writers lock their common rows in the same order.
    if missing := sorted(by_digest.keys() - ids.keys()):
        for digest in missing:
            require_storable(by_digest[digest])
        tx.execute_many(
            "INSERT INTO texts (namespace_id, id, digest, salt, body) VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            [(namespace_id, new_id(), digest, secrets.token_hex(16), by_digest[digest]) for digest in missing],
        )
        ids.update(tx.rows_in(find, namespace_id, among=missing))
    return {body: ids[digest] for digest, body in by_digest.items()}
