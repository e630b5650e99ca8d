"""Whose a record is. A user is named by `user_id` in its metadata, and a record with none is shared."""

from collections import defaultdict
from collections.abc import Mapping

from memtrial_memory.db import Transaction
from memtrial_memory.errors import InputError, excerpt
from memtrial_memory.log.texts import as_json, body_sql, find_text_id, from_json, store_texts

USER_ID = "user_id"
SHARED = ""
NOBODY = "-"
"""In place of the id of a user who has written nothing."""


def user_of(metadata: Mapping[str, str] | None) -> str:
    return (metadata or {}).get(USER_ID, "").strip()


def user_text(user: str) -> str | None:
    return as_json({USER_ID: user}, USER_ID) if user else None


def find_user(tx: Transaction, namespace_id: str, user: str) -> str:
    """The value of `user_text_id` in this user's rows."""
    body = user_text(user) if tx.knows_users else None
    return find_text_id(tx, namespace_id, body) or NOBODY if body else SHARED


def user_column(tx: Transaction) -> str:
    return "user_text_id" if tx.knows_users else "''"


def decisions_user(tx: Transaction, namespace_id: str, decision_id: str) -> str:
    sql = f"""SELECT (SELECT body FROM texts t WHERE t.namespace_id = d.namespace_id AND t.id = {user_column(tx)})
              FROM decisions d WHERE namespace_id = ? AND id = ?"""
    return user_of(from_json(tx.rows(sql, namespace_id, decision_id)[0][0]))


def as_users(metadata: Mapping[str, str] | None, user: str) -> dict[str, str]:
    """Metadata or a filter, as it is given through one user's view."""
    if user_of(metadata) not in ("", user):
        raise InputError(f'This view is confined to one user. Leave out user_id "{excerpt(user_of(metadata))}".')
    return {**(metadata or {}), USER_ID: user}


def assign_users(tx: Transaction, only: str | None = None) -> None:
    """Fill in `user_text_id` for the rows of an older release. The log is left alone, so its hashes still hold."""
    for (namespace_id,) in [(only,)] if only else tx.rows("SELECT id FROM namespaces"):
        sql = f"""SELECT id, key_text_id, slot, answers_until, {body_sql("b", "metadata_text_id")} FROM beliefs b
                  WHERE namespace_id = ? AND user_text_id = ''"""
        now, rows = tx.stamp(), []
        standing: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        for id, key, slot, answers_until, metadata in tx.stream(sql, namespace_id):
            if user := user_of(from_json(metadata)):
                rows.append((id, user, (key, slot) if key and answers_until > now else None))
            if key and answers_until > now:
                standing[key, slot].add(user)
        ids: defaultdict[str, list[str]] = defaultdict(list)
        for id, user, slot in rows:
            # A dispute between two users, or one's temporary value over another's, is left to end as it would have.
            if not slot or len(standing[slot]) == 1:
                ids[str(user_text(user))].append(id)
        for body, text_id in store_texts(tx, namespace_id, ids).items():
            update = "UPDATE beliefs SET user_text_id = ? WHERE namespace_id = ? AND id IN (...)"
            tx.execute_in(update, text_id, namespace_id, among=ids[body])
