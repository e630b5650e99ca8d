"""Rows as executions, and the counts that a team alerts on."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import timedelta

from memtrial_memory.beliefs.reading import Reader
from memtrial_memory.clock import from_micros
from memtrial_memory.effects.policies import read_policies
from memtrial_memory.effects.records import Counts, Execution, Reason, Receipt, Step, StepKind
from memtrial_memory.entries import TOMBSTONE
from memtrial_memory.log.texts import body_sql, from_json
from memtrial_memory.records import Action

# Word for word as in the partial indexes, or SQLite would not use them.
OUTSTANDING = "status IN ('pending', 'in_flight')"
WAITING = "status = 'needs_person'"
HAS_RECEIPT = "EXISTS (SELECT 1 FROM receipts t WHERE t.namespace_id = r.namespace_id AND t.action_id = r.id)"
"""Of the action `r`."""

_RECEIPTS = f"""SELECT action_id, idempotency_key, {body_sql("r", "request_text_id")}, request_hash, amounts,
    recorded_at FROM receipts r WHERE namespace_id = ? AND action_id IN (...)"""
_STEPS = f"""SELECT action_id, number, policy_id, kind,
    (SELECT actor FROM changes c WHERE c.namespace_id = s.namespace_id AND c.seq = s.seq), recorded_at, fence, reason,
    crash_window, {body_sql("s", "note_text_id")}, {body_sql("s", "data_text_id")}, evidence
    FROM action_steps s WHERE namespace_id = ? AND action_id IN (...)"""


def read_execution(reader: Reader, action_id: str) -> Execution:
    return read_executions(reader, reader.actions_by_id([action_id]))[0]


def read_executions(reader: Reader, actions: Sequence[Action]) -> list[Execution]:
    tx, ids = reader.tx, [action.id for action in actions]
    decisions = {found.id: found for found in reader.decisions_by_id([action.decision_id for action in actions])}
    receipts = {
        id: Receipt(key, from_json(request), digest, json.loads(amounts), from_micros(at), request == TOMBSTONE)
        for id, key, request, digest, amounts, at in tx.rows_in(_RECEIPTS, reader.namespace_id, among=ids)
    }
    steps: dict[str, list[Step]] = defaultdict(list)
    pinned: dict[str, str] = {}
    for id, number, policy_id, *rest in sorted(tx.rows_in(_STEPS, reader.namespace_id, among=ids)):
        kind, actor, at, fence, reason, window, note, data, evidence = rest
        why, counted = Reason(reason) if reason else None, json.loads(evidence or "{}")
        when, data = from_micros(at), from_json(data)
        steps[id].append(Step(number, StepKind(kind), actor, when, fence, why, window, note or "", data, counted))
        if policy_id:
            pinned[id] = policy_id
    policies = {id: read_policies(reader, "AND id = ?", id)[0] for id in set(pinned.values())}
    return [
        Execution(a, decisions[a.decision_id], policies.get(pinned.get(a.id, "")), receipts.get(a.id), (*steps[a.id],))
        for a in actions
    ]


def read_counts(reader: Reader, stuck_after: timedelta) -> dict[str, Counts]:
    """Every name that has a policy is there, so that a gauge can fall to zero."""
    tx, namespace_id = reader.tx, reader.namespace_id
    long_ago = tx.now() - stuck_after // timedelta(microseconds=1)
    # Time spent waiting for a person does not count.
    stuck = """recorded_at <= ? AND NOT EXISTS (SELECT 1 FROM action_steps s WHERE s.namespace_id = r.namespace_id
               AND s.action_id = r.id AND s.fence IS NULL AND s.recorded_at > ?)"""

    def count(condition: str, *params: object) -> Counter[str]:
        sql = f"SELECT name, COUNT(*) FROM actions r WHERE namespace_id = ? AND {condition} GROUP BY name"
        return Counter(dict(tx.rows(sql, namespace_id, *params)))

    columns = (
        count(OUTSTANDING),
        count(f"{OUTSTANDING} AND {stuck}", long_ago, long_ago),
        count(f"{WAITING} AND NOT {HAS_RECEIPT}"),
        count(f"{WAITING} AND {HAS_RECEIPT}"),
    )
    names = {name for (name,) in tx.rows("SELECT DISTINCT name FROM policies WHERE namespace_id = ?", namespace_id)}
    return {name: Counts(*(column[name] for column in columns)) for name in sorted(names.union(*columns))}
