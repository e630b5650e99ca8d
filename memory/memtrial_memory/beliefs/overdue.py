"""What the clock has changed, for a reader that may not record it.

The real `catch_up` is run on a scratch copy of the rows that it can reach, so the rules are written only once.
"""

from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter

from memtrial_memory.beliefs.cascade import downstream
from memtrial_memory.beliefs.spans import Overdue, spans_by_id
from memtrial_memory.beliefs.status_changes import catch_up
from memtrial_memory.clock import FOREVER
from memtrial_memory.db import Row, Transaction
from memtrial_memory.db.scratch import copy_rows, scratch_tables
from memtrial_memory.log.changes import Change, Head
from memtrial_memory.log.users import user_column
from memtrial_memory.records import BeliefStatus

_BY_ID = "namespace_id = ? AND id IN (...)"


def find_overdue(tx: Transaction, namespace_id: str, head: Head) -> Overdue:
    with scratch_tables() as scratch:
        change = Change(scratch, namespace_id, head, "")
        _copy_affected_rows(tx, change)
        catch_up(change)
        statuses: dict[str, str] = {}
        ends: dict[str, int] = {}
        for table in ("decisions", "actions"):
            statuses.update(scratch.rows(f"SELECT id, status FROM {table} WHERE changed_seq = ?", change.seq))
        changed = "SELECT seq, id, previous_id, status, answers_until FROM beliefs WHERE changed_seq = ? ORDER BY seq"
        for seq, id, previous_id, status, answers_until in scratch.rows(changed, change.seq):
            if seq < change.seq:
                statuses[id], ends[id] = status, answers_until
            elif status == BeliefStatus.ACTIVE:  # a resumed value has no row yet, so its last generation stands in
                statuses[previous_id], ends[previous_id] = status, answers_until
    later = "SELECT MIN(due_at) FROM beliefs WHERE namespace_id = ? AND due_at IS NOT NULL AND due_at > ?"
    until = min(change.due_at, tx.rows(later, namespace_id, change.now)[0][0] or FOREVER)
    return Overdue(head.seq, change.now, until, statuses, ends)


def _copy_keys(tx: Transaction, scratch: Transaction, keys_and_users: Sequence[Row]) -> None:
    for user, own in groupby(sorted(set(keys_and_users), key=itemgetter(1)), itemgetter(1)):
        condition = f"{user_column(tx)} = ? AND key_text_id IN (...)"
        copy_rows(tx, scratch, "beliefs", condition, user, among=[key for key, _ in own])


def _copy_affected_rows(tx: Transaction, change: Change) -> None:
    """The keys that are due, what those rest on, and all that can fall with them."""
    scratch, namespace_id = change.tx, change.namespace_id
    due = f"""SELECT key_text_id, {user_column(tx)} FROM beliefs
              WHERE namespace_id = ? AND due_at IS NOT NULL AND due_at <= ?"""
    _copy_keys(tx, scratch, tx.rows(due, namespace_id, change.now))
    roots = [id for (id,) in scratch.rows("SELECT id FROM beliefs")]
    copy_rows(tx, scratch, "links", "child_id IN (...)", among=roots)
    parents = [id for (id,) in scratch.rows("SELECT DISTINCT parent_id FROM links")]
    found = downstream(tx, roots)
    copy_rows(tx, scratch, "beliefs", _BY_ID, namespace_id, among=[*parents, *found.beliefs])
    _copy_keys(tx, scratch, [span.rivalry[:2] for span in spans_by_id(scratch, namespace_id, found.beliefs)])
    copy_rows(tx, scratch, "links", "child_id IN (...)", among=[*found.beliefs, *found.decisions])
    copy_rows(tx, scratch, "decisions", _BY_ID, namespace_id, among=found.decisions)
    copy_rows(tx, scratch, "actions", _BY_ID, namespace_id, among=found.pending)
