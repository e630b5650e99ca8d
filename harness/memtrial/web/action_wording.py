"""What the pages and the API's messages say of an action."""

import re

from memtrial_memory import ActionStatus
from memtrial_memory.effects import Execution

_STANDING = {
    ActionStatus.PENDING: "Nothing is sent until a worker takes it.",
    ActionStatus.IN_FLIGHT: "A worker is to finish it.",
    ActionStatus.BLOCKED: "Its decision fell, so it will not be sent.",
    ActionStatus.NEEDS_PERSON: "It waits for a person.",
    ActionStatus.DONE: "It is done.",
    ActionStatus.FAILED: "It failed.",
    ActionStatus.CANCELLED: "It is cancelled, and no worker will send it.",
}
_NAMED_RECORD = re.compile(r"(.*?)(?:\b(action|belief|episode|task) ([0-9a-f]{12})\b|\Z)", re.DOTALL)


def standing(execution: Execution) -> str:
    return _STANDING[execution.action.status]


def named_records(objections: str) -> list[tuple[str, str, str]]:
    """A policy's objections in pieces: some text, then the kind and id of the record that follows it, if one does."""
    return [piece for piece in _NAMED_RECORD.findall(objections) if any(piece)]
