"""Episodes (what happened) and tasks (what is still to do). They are recalled like beliefs, but have no key."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime

from memtrial_memory.beliefs.claims import DEFAULT_CONFIDENCE, EvidenceInput, metadata_json
from memtrial_memory.beliefs.lifecycle import own_span
from memtrial_memory.beliefs.reading import Reader
from memtrial_memory.clock import FOREVER, to_micros
from memtrial_memory.db import Transaction
from memtrial_memory.errors import ConflictError
from memtrial_memory.log.changes import Change
from memtrial_memory.log.users import as_users, user_of
from memtrial_memory.records import BeliefStatus, Kind, Stance

JUDGE = "judge"
CONSOLIDATION = "consolidation"
_THROUGH_VIEW = "through_view"


def add_unkeyed(
    change: Change,
    kind: Kind,
    text: str,
    source: str = "",
    metadata: Mapping[str, str] | None = None,
    at: datetime | None = None,
    awaiting: str | None = None,
) -> str:
    """`text` must be among those that the change was told it would learn."""
    happened = change.now if at is None else to_micros(at)
    metadata_json(metadata)
    metadata = as_users(metadata, change.user) if change.user else metadata
    tags = metadata_json(metadata)
    change.store(text, EvidenceInput(source=source).source, tags)
    row = {
        "kind": kind,
        "key_text_id": None,
        "text_id": change.text_id(text),
        "source_text_id": change.text_id(source),
        "metadata_text_id": change.text_id(tags),
        "generation": 1,
        "previous_id": None,
        "valid_from": happened,
        "valid_to": FOREVER,
        "recorded_at": change.now,
        "slot": "",
        "status": BeliefStatus.ACTIVE,
        "confidence": DEFAULT_CONFIDENCE,
        "answers_until": FOREVER,
        "affirmed_at": min(happened, change.now),
        "due_at": None,
        "quarantined": 0,
        "awaiting": awaiting,
        "user_text_id": change.user_text_id(user_of(metadata)),
    }
    note = {_THROUGH_VIEW: 1} if change.user and awaiting else None
    return change.insert("beliefs", row, event="recorded", note=note)[0]


def came_through_view(tx: Transaction, episode_ids: Sequence[str]) -> bool:
    """Whether any of them was written through its user's view."""
    events = tx.rows_in("SELECT fields FROM events WHERE row_id IN (...)", among=episode_ids)
    return any(_THROUGH_VIEW in json.loads(fields) for (fields,) in events)


def complete_task(change: Change, task_id: str, grounds: EvidenceInput) -> str:
    task = Reader.of(change).belief(task_id)
    if task.kind != Kind.TASK or task.status not in (BeliefStatus.ACTIVE, BeliefStatus.DONE):
        raise ConflictError(f"{task.id[:12]} is not an open task: this {task.kind} is {task.status}.")
    own_span(change, task.id)
    if task.status == BeliefStatus.ACTIVE:
        change.update("beliefs", [task.id], {"status": BeliefStatus.DONE}, "completed")
        grounds.record(change, task.id, Stance.COMPLETED)
    return task.id
