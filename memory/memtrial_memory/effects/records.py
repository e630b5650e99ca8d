"""What has been done with an action, as plain, frozen values."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any, Literal

from memtrial_memory.effects.policies import PolicyVersion
from memtrial_memory.records import Action, ActionStatus, Decision, DecisionStatus


class ExecutionState(StrEnum):
    """How far an action is known to have got: claimed, then prepared, then dispatched."""

    CLAIMED = "claimed"  # no receipt
    PREPARED = "prepared"  # a receipt, and nothing sent
    DISPATCHED = "dispatched"  # the request may have reached the provider

    @property
    def window(self) -> str:
        # Only the provider can tell a request that it never saw from one whose answer was lost.
        return {"claimed": "W1", "prepared": "W2", "dispatched": "W3/W4"}[self]


class StepKind(StrEnum):
    """What happened in a step. When all goes well: claimed, prepared, dispatched, then done or failed."""

    CLAIMED = "claimed"
    PREPARED = "prepared"
    DISPATCHED = "dispatched"
    DONE = "done"
    FAILED = "failed"
    BLOCKED = "blocked"
    HELD = "held"  # by policy
    POSTPONED = "postponed"  # after an error
    # Recovery's choices.
    REPLAN = "replan"
    RESEND = "resend"
    ESCALATE = "escalate"
    # A person's.
    APPROVED = "approved"
    REJECTED = "rejected"
    RECONCILED = "reconciled"


class Reason(StrEnum):
    """Why an action waits for a person."""

    POLICY = "policy"
    MEMORY = "memory"
    REQUEST_DIFFERS = "request_differs"
    KEY_EXPIRED = "key_expired"
    DECISION_FELL = "decision_fell"
    ERASED = "erased"
    DECLINED_RESEND = "declined_resend"
    ATTEMPTS = "attempts"


_SENTENCES: dict[Reason | None, str] = {
    Reason.MEMORY: "The memory warns of such a crash.",
    Reason.REQUEST_DIFFERS: "The request is not the one that its key was made for.",
    Reason.KEY_EXPIRED: "The provider may have forgotten the key.",
    Reason.DECISION_FELL: "Its decision fell after the receipt.",
    Reason.ERASED: "Its words were erased after the receipt.",
    Reason.DECLINED_RESEND: "A resend was declined, but an earlier request may have gone through.",
    Reason.ATTEMPTS: "It has had all its attempts.",
}
_WINDOWS: dict[Reason | None, str] = {
    Reason.REQUEST_DIFFERS: "W7",
    Reason.KEY_EXPIRED: "W8",
    Reason.DECISION_FELL: "W9",
}
PERSONS_STEPS = (StepKind.APPROVED, StepKind.REJECTED, StepKind.RECONCILED)


def window_of(state: ExecutionState, reason: Reason | None) -> str:
    return _WINDOWS.get(reason, state.window)


@dataclass(frozen=True)
class Receipt:
    """The request for an action and its idempotency key, stored before anything is sent."""

    idempotency_key: str
    request: Any
    """None once it is erased."""
    request_hash: str
    amounts: Mapping[str, int]
    recorded_at: datetime
    erased: bool


@dataclass(frozen=True)
class Step:
    """One thing that a worker or a person did with an action."""

    number: int
    kind: StepKind
    actor: str
    recorded_at: datetime
    fence: int | None
    reason: Reason | None
    window: str | None
    note: str
    data: Any
    """done: the provider's result. held: `request`, `amounts` and `objections`. reconciled: the outcome."""
    evidence: Mapping[str, float]
    """The id and score of each memory that recovery counted."""

    @property
    def explanation(self) -> str:
        """Why it was taken, for a person."""
        return " ".join(filter(None, [_SENTENCES.get(self.reason), self.note]))

    @property
    def summary(self) -> str:
        """The explanation, and the ids of the warnings that recovery counted."""
        warnings = f"Warnings: {', '.join(id[:12] for id in self.evidence)}." if self.evidence else ""
        return " ".join(filter(None, [self.explanation, warnings]))


@dataclass(frozen=True)
class Execution:
    """An action, together with its decision, policy, receipt and steps."""

    action: Action
    decision: Decision
    policy: PolicyVersion | None = None
    """The version that first judged it, and always will."""
    receipt: Receipt | None = None
    steps: tuple[Step, ...] = ()

    @property
    def waiting_for(self) -> Literal["approval", "reconciliation"] | None:
        """The last step says why."""
        if self.action.status != ActionStatus.NEEDS_PERSON:
            return None
        return "reconciliation" if self.receipt else "approval"

    @property
    def state(self) -> ExecutionState:
        if self.count(StepKind.DISPATCHED):
            return ExecutionState.DISPATCHED
        return ExecutionState.PREPARED if self.receipt else ExecutionState.CLAIMED

    @property
    def result(self) -> Any:
        """What the provider answered, if it has."""
        return next((step.data for step in self.steps if step.kind == StepKind.DONE), None)

    @property
    def decision_stands(self) -> bool:
        return self.decision.status == DecisionStatus.VALID

    @property
    def attempts(self) -> int:
        """Claims since a person last dealt with it."""
        since = max((step.number for step in self.steps if step.kind in PERSONS_STEPS), default=0)
        return sum(step.kind == StepKind.CLAIMED for step in self.steps[since:])

    def count(self, kind: StepKind) -> int:
        return sum(step.kind == kind for step in self.steps)


@dataclass(frozen=True)
class Counts:
    """How many actions of one name are unfinished, and how many wait for a person."""

    outstanding: int = 0
    stuck: int = 0
    """Those of the outstanding that workers should have finished by now."""
    approval: int = 0
    reconciliation: int = 0
