"""Who may work on an action.

The lease decides when another worker may take over, by the database's clock. Safety rests on the fence alone: each of
a worker's writes first checks it, while holding the namespace's head, which every claim holds too.
"""

from collections.abc import Sequence
from typing import NamedTuple

from memtrial_memory.db import Transaction
from memtrial_memory.effects.journal import Journal
from memtrial_memory.effects.reading import OUTSTANDING
from memtrial_memory.effects.records import Execution, StepKind
from memtrial_memory.errors import ConflictError
from memtrial_memory.log.changes import Change

NEXT_DUE = f"""SELECT seq, id FROM actions r WHERE namespace_id = ? AND name = ? AND {OUTSTANDING}
    AND COALESCE((SELECT expires_at FROM leases l WHERE l.namespace_id = r.namespace_id AND l.action_id = r.id), 0) <= ?
    ORDER BY seq LIMIT 1"""
_HELD = "namespace_id = ? AND action_id = ? AND fence = ?"


class Fenced(ConflictError):
    """Another worker or a person has taken the action, so this worker's write was refused."""


class Lease(NamedTuple):
    action_id: str
    fence: int
    found: Execution
    """The record before this claim."""


def next_due(tx: Transaction, namespace_id: str, names: Sequence[str]) -> str | None:
    """The oldest action with one of these names that nobody holds."""
    now = tx.now()
    oldest = [row for name in names for row in tx.rows(NEXT_DUE, namespace_id, name, now)]
    return min(oldest)[1] if oldest else None


def claim(change: Change, names: Sequence[str], seconds: float) -> Lease | None:
    if not (action_id := next_due(change.tx, change.namespace_id, names)):
        return None
    journal = Journal(change, action_id, change.seq)
    change.tx.insert(
        "leases",
        ["namespace_id", "action_id", "fence", "expires_at"],
        [(change.namespace_id, action_id, change.seq, _after(journal.now, seconds))],
        "ON CONFLICT (namespace_id, action_id) DO UPDATE SET fence = excluded.fence, expires_at = excluded.expires_at",
    )
    journal.add(StepKind.CLAIMED)
    return Lease(action_id, change.seq, journal.execution)


def fenced_journal(change: Change, lease: Lease, seconds: float) -> Journal:
    """The only way for a worker to write."""
    renew(change.tx, change.namespace_id, lease, seconds)
    return Journal(change, lease.action_id, lease.fence)


def renew(tx: Transaction, namespace_id: str, lease: Lease, seconds: float) -> None:
    """A lease that ran out can be renewed too, as long as nobody has taken over."""
    sql = f"UPDATE leases SET expires_at = ? WHERE {_HELD}"
    if not tx.execute(sql, _after(tx.now(), seconds), namespace_id, lease.action_id, lease.fence):
        raise Fenced(f"The action {lease.action_id[:12]} is no longer held under the fence {lease.fence}.")


def release_lease(journal: Journal, pause: float) -> None:
    """Let any worker claim the action after a pause."""
    change, sql = journal.change, f"UPDATE leases SET fence = NULL, expires_at = ? WHERE {_HELD}"
    change.tx.execute(sql, _after(journal.now, pause), change.namespace_id, journal.execution.action.id, journal.fence)


def _after(now: int, seconds: float) -> int:
    return now + round(seconds * 1_000_000)
