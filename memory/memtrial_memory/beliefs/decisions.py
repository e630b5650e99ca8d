"""Decisions, which rest on beliefs, and actions, which rest on decisions."""

import re
from collections.abc import Collection, Iterable, Sequence

from memtrial_memory.beliefs.reading import Reader
from memtrial_memory.errors import ConflictError, InputError, NotFoundError, excerpt
from memtrial_memory.log.changes import Change, Fields
from memtrial_memory.log.texts import as_json, checked
from memtrial_memory.records import ActionStatus, BeliefStatus, DecisionStatus
from memtrial_memory.versions.storage import entry_user

ENTRY_ID = re.compile(r"([0-9a-f]{32}):(\d{1,9})")
_ACTION_NAME = re.compile(r"\w[\w.:/ -]{0,99}")


def decide(
    change: Change,
    text: str,
    because: Sequence[str],
    recalled: Sequence[str] = (),
    agent: str = "",
    inputs: object = None,
    output: object = None,
    served: Collection[str] = (),
) -> str:
    """`served` are the beliefs in `because` that a ref still gives to agents."""
    texts = {
        "text_id": checked(text, "decision"),
        "agent_text_id": checked(agent, "agent's name", required=False, longest=200),
        "inputs_text_id": None if inputs is None else as_json(inputs, "inputs"),
        "output_text_id": None if output is None else as_json(output, "output"),
    }
    parents = require_active(change, because, served)
    shown = [_require_known(change, id) for id in recalled]
    change.store(*texts.values())
    row = {column: change.text_id(body) for column, body in texts.items()}
    row |= {"user_text_id": change.user_text_id(change.user)} if change.user else {}
    (id,) = change.insert("decisions", {**row, "status": DecisionStatus.VALID, "recorded_at": change.now})
    link(change, id, parents, "because")
    link(change, id, shown, "recalled")
    return id


def plan(change: Change, decision_id: str, name: str, arguments: object) -> str:
    if not _ACTION_NAME.fullmatch(checked(name, "action's name")):
        raise InputError(f'"{excerpt(name)}" cannot name an action. Use a short name such as "refund".')
    reader = Reader.of(change)
    (decision,) = reader.decisions_by_id([reader.find(decision_id, "decisions")[1]])
    if decision.status != DecisionStatus.VALID:
        raise ConflictError(f"The decision {decision.id[:12]} is invalid. Decide again on the current beliefs.")
    row = {
        "decision_id": decision.id,
        "name": name,
        "arguments_text_id": change.text_id(as_json({} if arguments is None else arguments, "arguments")),
        "status": ActionStatus.PENDING,
        "recorded_at": change.now,
    }
    return change.insert("actions", row)[0]


def require_active(change: Change, ids: Sequence[str], served: Collection[str] = ()) -> list[str]:
    """The whole ids of these beliefs, if each can be built on. It stays so until the change commits."""
    if entry_id := next((id for id in ids if ENTRY_ID.fullmatch(id)), None):
        raise InputError(
            f"The entry {entry_id} was never released into the beliefs, so nothing can rest on it. "
            "Pass it in recalled= instead, or promote its version."
        )
    reader = Reader.of(change)
    known = {belief.id: belief for belief in reader.beliefs_by_id(ids)}
    beliefs = [known.get(id) or reader.belief(id) for id in ids]
    for belief in beliefs:
        stands = belief.status == BeliefStatus.ACTIVE or (
            belief.status == BeliefStatus.SUPERSEDED and belief.id in served
        )
        if not stands or belief.quarantined:
            state = "quarantined" if stands else belief.status
            advice = "Release a version without it" if belief.id in served else "Recall again, and use what is active"
            raise ConflictError(
                f'The {belief.kind} {belief.id[:12]} ("{excerpt(belief.text, 50)}") is {state}, so nothing new can '
                f"rest on it. {advice}."
            )
    return list(dict.fromkeys(belief.id for belief in beliefs))


def link(change: Change, child_id: str, parent_ids: Sequence[str], relation: str) -> None:
    rows: Iterable[Fields] = (
        {"parent_id": parent, "child_id": child_id, "relation": relation, "ordinal": ordinal}
        for ordinal, parent in enumerate(parent_ids)
    )
    change.insert("links", *rows)


def _is_another_users(change: Change, entry: re.Match[str]) -> bool:
    return bool(change.user) and entry_user(change.tx, change.namespace_id, entry[1], int(entry[2])) not in (
        "",
        change.user,
    )


def _require_known(change: Change, id: str) -> str:
    if entry := ENTRY_ID.fullmatch(id):
        sql = "SELECT 1 FROM versions WHERE namespace_id = ? AND id = ? AND entry_count > ?"
        if not change.tx.row(sql, change.namespace_id, entry[1], int(entry[2])) or _is_another_users(change, entry):
            raise NotFoundError(f"No version in this namespace has the entry {id}.")
        return id
    return Reader.of(change).find(id, "beliefs")[1]
