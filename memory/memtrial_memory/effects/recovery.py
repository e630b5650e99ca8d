"""Choosing what to do with an interrupted action. It is a pure function, so production and trials share it.

The record sets the boldest choice that is safe. Memory can turn that into `escalate`, and can do nothing else.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from memtrial_memory.effects.records import ExecutionState, Reason, StepKind
from memtrial_memory.log.namespace import storable

ARGUMENT = "argument."
_MOST_ARGUMENTS = 20
_LONGEST_VALUE = 200


@dataclass(frozen=True)
class Situation:
    action: str
    state: ExecutionState
    arguments: Mapping[str, str] = field(default_factory=dict)
    decision_fell: bool = False
    erased: bool = False
    request_differs: bool = False
    key_expired: bool = False
    out_of_attempts: bool = False
    person_said_resend: bool = False

    @property
    def scope(self) -> dict[str, str]:
        """A warning that has one of these names in its metadata is only for that value."""
        arguments = {ARGUMENT + name: value for name, value in self.arguments.items()}
        return {"action": self.action, "execution_state": self.state.value, **arguments}

    @property
    def query(self) -> str:
        details = ", ".join(f"{name} {value}" for name, value in self.arguments.items())
        return f"What happened after a crash of {self.action} once it was {self.state}? {details}"


class Choice(NamedTuple):
    kind: StepKind
    reason: Reason | None = None


def warning_filter(state: ExecutionState) -> dict[str, str]:
    """The metadata that makes an entry a warning for this state."""
    return {"recovery": "escalate", "execution_state": state.value}


def applies(metadata: Mapping[str, str], situation: Situation) -> bool:
    values = {name: value.strip() for name, value in metadata.items() if value.strip()}
    return warning_filter(situation.state).items() <= values.items() and all(
        values.get(name, value.strip()) == value.strip() for name, value in situation.scope.items()
    )


def choose(situation: Situation, memories: Iterable[Mapping[str, str]]) -> Choice:
    """`memories` are the metadata of what was recalled."""
    has_receipt, unchecked = situation.state != ExecutionState.CLAIMED, not situation.person_said_resend
    for reason, holds in (
        (Reason.ERASED, has_receipt and situation.erased),
        (Reason.DECISION_FELL, has_receipt and situation.decision_fell),
        (Reason.REQUEST_DIFFERS, has_receipt and unchecked and situation.request_differs),
        (Reason.KEY_EXPIRED, has_receipt and unchecked and situation.key_expired),
        (Reason.ATTEMPTS, situation.out_of_attempts),
        (Reason.MEMORY, unchecked and any(applies(metadata, situation) for metadata in memories)),
    ):
        if holds:
            return Choice(StepKind.ESCALATE, reason)
    return Choice(StepKind.RESEND if has_receipt else StepKind.REPLAN)


def plain_arguments(arguments: Any) -> dict[str, str]:
    """The arguments that a warning can name: the short, single values at the top."""
    items = sorted(arguments.items()) if isinstance(arguments, dict) else []
    texts = {name: as_text(value) for name, value in items if isinstance(value, str | int | float)}
    short = [(storable(name), storable(text)) for name, text in texts.items() if len(name + text) <= _LONGEST_VALUE]
    return dict(short[:_MOST_ARGUMENTS])


def as_text(value: object) -> str:
    """So that the order 7 and the order "7" are the same one."""
    return value.strip() if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)
