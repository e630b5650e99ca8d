"""Whose belief a key means, when the caller names no user."""

from memtrial_memory.db import Transaction
from memtrial_memory.errors import InputError, advised, excerpt
from memtrial_memory.log.users import SHARED


class SeveralOwnersError(InputError):
    """The caller must say whose belief a key means."""


def owners_of(tx: Transaction, key_text_id: str, now: int) -> list[str]:
    """SHARED if the key has a shared belief. Else up to two users who hold it, or failing those, who once did."""
    if not tx.knows_users:
        return [SHARED]
    sql = "SELECT DISTINCT user_text_id FROM beliefs WHERE key_text_id = ? AND {} ORDER BY 1 LIMIT 2"
    found = tx.rows(sql.format("answers_until > ?"), key_text_id, now)
    owners = [user for (user,) in found or tx.rows(sql.format("status <> 'erased'"), key_text_id)]
    return [SHARED] if not owners or SHARED in owners else owners


def only_owner(tx: Transaction, key: str, key_text_id: str, now: int) -> str:
    first, *others = owners_of(tx, key_text_id, now)
    if others:
        raise SeveralOwnersError(
            advised(
                f'Several users have the key "{excerpt(key)}". Say whose you mean,',
                command_line="with `memory.scoped(user_id=...)` or --user.",
                app="by choosing a user, which in the API is `user_id`.",
            )
        )
    return first
