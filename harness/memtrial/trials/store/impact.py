"""What shipping a trial's treatment would invalidate in production."""

from typing import Any

from memtrial.sources.system import is_system
from memtrial_memory import Memory, Version
from memtrial_memory.internal import Reader

_MOST_LISTED = 100


def impact_note(memory: Memory, control: Version, treatment: Version) -> dict[str, Any] | None:
    """It holds ids alone, so that a decision which is later erased leaves no words behind."""
    if is_system(treatment) or not (impact := memory.impact(control, treatment)).decisions:
        return None
    return {
        "decisions": [decision.id for decision in impact.decisions[:_MOST_LISTED]],
        "actions": [action.id for action in impact.actions[:_MOST_LISTED]],
        "more": sum(max(len(listed) - _MOST_LISTED, 0) for listed in (impact.decisions, impact.actions)),
    }


def with_words(memory: Memory, note: dict[str, Any]) -> dict[str, Any]:
    def read(reader: Reader) -> dict[str, Any]:
        return {
            "decisions": [{"id": each.id, "text": each.text} for each in reader.decisions_by_id(note["decisions"])],
            "actions": [{"id": each.id, "kind": each.name} for each in reader.actions_by_id(note["actions"])],
            "more": note["more"],
        }

    return memory.engine.read(read)
