"""Actions for a person to look through: paged and searched in the database, each with its user and its warnings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from memtrial_memory.beliefs.reading import Reader
from memtrial_memory.effects.authorise import doubtful_beliefs
from memtrial_memory.effects.reading import WAITING, read_executions
from memtrial_memory.effects.records import Execution
from memtrial_memory.log.changes import read_head
from memtrial_memory.log.texts import body_sql, checked, from_json
from memtrial_memory.log.users import user_of
from memtrial_memory.queries.pages import Page, Window, search_clause
from memtrial_memory.records import ActionStatus, Belief

WaitingFor = Literal["approval", "reconciliation"]

_OF_ACTION = "namespace_id = r.namespace_id AND action_id = r.id"
_SEARCHED = (
    "r.name",
    body_sql("r", "arguments_text_id"),
    f"(SELECT {body_sql('d', 'text_id')} FROM decisions d WHERE namespace_id = r.namespace_id AND id = r.decision_id)",
    f"(SELECT {body_sql('p', 'request_text_id')} FROM receipts p WHERE {_OF_ACTION})",
    f"""(SELECT {body_sql("s", "data_text_id")} FROM action_steps s WHERE {_OF_ACTION} AND kind = 'held'
         ORDER BY number DESC LIMIT 1)""",
)
_STOPPABLE = (ActionStatus.PENDING, ActionStatus.NEEDS_PERSON)
_SHORTEST_ID = 6
_IN_ORDER = " AND seq > 0"
"""It is always true, and asks for the index actions_in_order. A user or a status has a narrower one."""


@dataclass(frozen=True)
class ActionState:
    waiting_for: WaitingFor | None
    execution: Execution
    user_id: str
    """Empty if it is no one user's."""
    warnings: list[Belief]
    """Those that recovery counted, as they are now."""
    doubts: list[Belief]
    """While it is pending or waits: the beliefs behind its decision that are now disputed, quarantined or expired."""


class ActionFilter(NamedTuple):
    status: ActionStatus | None = None
    waiting_for: WaitingFor | None = None
    name: str = ""
    containing: str = ""


def read_states(reader: Reader, executions: Sequence[Execution]) -> list[ActionState]:
    sql = f"""SELECT id, {body_sql("d", "user_text_id") if reader.tx.knows_users else "NULL"}
              FROM decisions d WHERE namespace_id = ? AND id IN (...)"""
    rows = reader.tx.rows_in(sql, reader.namespace_id, among=[each.decision.id for each in executions])
    owners = {id: user_of(from_json(user)) for id, user in rows}
    return [
        ActionState(
            each.waiting_for,
            each,
            owners[each.decision.id],
            reader.beliefs_by_id(list(dict.fromkeys(id for step in each.steps for id in step.evidence))),
            doubtful_beliefs(reader, each.decision.id) if each.action.status in _STOPPABLE else [],
        )
        for each in executions
    ]


def read_state(reader: Reader, id: str) -> ActionState:
    return _states_by_id(reader, [reader.find(id, "actions")[1]])[0]


def find_actions(reader: Reader, wanted: ActionFilter, window: Window) -> Page[ActionState]:
    """Newest first."""
    clause, params = _matching(reader, wanted)
    if wanted.status:
        clause += f" AND status = '{ActionStatus(wanted.status)}'"  # spelt out, for the partial indexes
    if wanted.waiting_for:
        clause += f" AND {WAITING} AND {_has_receipt(wanted.waiting_for)}"
    if not (wanted.status or wanted.waiting_for or reader.user):
        clause += _IN_ORDER
    return _page(reader, f"SELECT id, seq FROM actions r WHERE {clause}", params, "seq DESC, id", window)


def latest_change(reader: Reader, at_most: int | None = None) -> int:
    head = read_head(reader.tx, reader.namespace_id).seq
    return head if at_most is None else min(at_most, head)


def read_queue(reader: Reader, wanted: ActionFilter, window: Window, since: int) -> Page[ActionState]:
    """Those that wait, or have waited since the change `since`. The one that began to wait first comes first.

    So one that is settled keeps its place, one that comes to wait goes last, and no page of the list shifts.
    """
    clause, params = _matching(reader, wanted)
    kind = f"AND {_has_receipt(wanted.waiting_for, 'AND p.seq <= s.seq')}" if wanted.waiting_for else ""
    began = f"""SELECT MIN(seq) FROM action_steps s WHERE {_OF_ACTION} AND kind IN ('held', 'escalate') {kind}
                AND NOT EXISTS (SELECT 1 FROM action_steps n WHERE {_OF_ACTION} AND n.number > s.number AND n.seq <= ?
                                AND n.kind IN ('approved', 'rejected', 'reconciled', 'blocked'))"""
    candidates = f"""SELECT id FROM actions WHERE namespace_id = ? AND {WAITING}
                     UNION SELECT row_id FROM events WHERE namespace_id = ? AND seq > ? AND table_name = 'actions'"""
    sql = f"""SELECT id, began FROM (SELECT id, ({began}) AS began FROM actions r
              WHERE {clause} AND id IN ({candidates})) waits WHERE began IS NOT NULL"""
    params = [since, *params, reader.namespace_id, reader.namespace_id, since]
    return _page(reader, sql, params, "began, id", window)


def action_names(reader: Reader, limit: int) -> list[str]:
    clause, params = _matching(reader, ActionFilter())
    sql = f"SELECT DISTINCT name FROM actions r WHERE {clause} {'' if reader.user else _IN_ORDER} ORDER BY name LIMIT ?"
    return [name for (name,) in reader.tx.rows(sql, *params, limit)]


def _has_receipt(waiting_for: WaitingFor, condition: str = "") -> str:
    exists = f"EXISTS (SELECT 1 FROM receipts p WHERE {_OF_ACTION} {condition})"
    return exists if waiting_for == "reconciliation" else f"NOT {exists}"


def _matching(reader: Reader, wanted: ActionFilter) -> tuple[str, list[object]]:
    """A condition on the action `r`: its namespace, user, name and words."""
    own, user = reader.own("actions")
    names = [wanted.name] if checked(wanted.name, "name", required=False) else []
    # Short words would match ids by chance. An idempotency key is the namespace's id and then the action's.
    text = wanted.containing.strip().removeprefix(reader.namespace_id)
    found, words = search_clause(reader.tx, wanted.containing, *_SEARCHED)
    if len(text) >= _SHORTEST_ID and text.isascii() and text.isalnum():
        found, words = f"AND (id LIKE ? OR (1 = 1 {found}))", [f"{text.lower()}%", *words]
    clause = f"namespace_id = ? {own} {'AND name = ?' * len(names)} {found}"
    return clause, [reader.namespace_id, *user, *names, *words]


def _page(reader: Reader, sql: str, params: Sequence[object], order: str, window: Window) -> Page[ActionState]:
    ids = [id for id, _ in reader.tx.rows(f"{sql} ORDER BY {order} LIMIT ? OFFSET ?", *params, *window)]
    total = window.offset + len(ids)
    if len(ids) == window.limit or (window.offset and not ids):
        total = reader.tx.rows(f"SELECT COUNT(*) FROM ({sql}) counted", *params)[0][0]
    return Page(_states_by_id(reader, ids), window, total)


def _states_by_id(reader: Reader, ids: Sequence[str]) -> list[ActionState]:
    return read_states(reader, read_executions(reader, reader.actions_by_id(ids)))
