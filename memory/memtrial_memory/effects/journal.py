"""Writing to one action's record, inside a change."""

from collections.abc import Mapping
from datetime import timedelta

from memtrial_memory.beliefs.reading import Reader
from memtrial_memory.clock import from_micros
from memtrial_memory.effects.policies import Policy, current_policy
from memtrial_memory.effects.reading import read_execution
from memtrial_memory.effects.records import Reason, Step, StepKind, window_of
from memtrial_memory.hashing import canonical_json
from memtrial_memory.log.changes import Change, Fields
from memtrial_memory.log.texts import as_json
from memtrial_memory.records import ActionStatus

_OPEN = (ActionStatus.PENDING, ActionStatus.IN_FLIGHT)
_END_LEASE = "DELETE FROM leases WHERE namespace_id = ? AND action_id = ?"


class Journal:
    """`execution` is the record as this change found it. A worker gives its `fence`, and a person none."""

    def __init__(self, change: Change, action_id: str, fence: int | None = None) -> None:
        self.change = change
        self.fence = fence
        self.execution = read_execution(Reader.of(change), action_id)
        self.now = change.tx.now()
        self.pinned = self.execution.policy
        self._steps = len(self.execution.steps)

    @property
    def policy(self) -> Policy:
        """The first use pins the current version to the action."""
        self.pinned = self.pinned or current_policy(Reader.of(self.change), self.execution.action.name)
        return self.pinned.policy

    @property
    def erased(self) -> bool:
        receipt = self.execution.receipt
        return self.execution.action.arguments is None or bool(receipt and receipt.erased)

    def key_may_expire(self, within: float) -> bool:
        """Whether the provider could have forgotten the key by this many seconds from now."""
        receipt = self.execution.receipt
        arrival = from_micros(self.now) + timedelta(seconds=within)
        return receipt is not None and arrival - receipt.recorded_at >= self.policy.key_lifetime

    def add(
        self,
        kind: StepKind,
        status: ActionStatus | None = None,
        *,
        reason: Reason | None = None,
        window: str | None = None,
        note: str = "",
        data: object = None,
        evidence: Mapping[str, float] | None = None,
    ) -> Step:
        """Append a step. With a `status` that takes the action from the workers, its lease ends too."""
        change, action = self.change, self.execution.action
        if self.erased and self.fence is not None:  # a late answer could repeat the erased words
            note, data = "", None
        self._steps += 1
        row: Fields = {
            "action_id": action.id,
            "number": self._steps,
            "kind": kind,
            "reason": reason,
            "crash_window": window,
            "fence": self.fence,
            "policy_id": self.pinned.id if self.pinned else None,
            "note_text_id": change.text_id(note),
            "data_text_id": None if data is None else change.text_id(as_json(data, "result")),
            "evidence": canonical_json(evidence) if evidence else None,
            "recorded_at": self.now,
        }
        change.insert("action_steps", row, event=kind)
        if status:
            change.update("actions", [action.id], {"status": status}, kind)
            if status not in _OPEN:
                change.tx.execute(_END_LEASE, change.namespace_id, action.id)
        at = from_micros(self.now)
        return Step(self._steps, kind, change.actor, at, self.fence, reason, window, note, data, evidence or {})

    def escalate(self, reason: Reason, note: str = "", evidence: Mapping[str, float] | None = None) -> Step:
        window = window_of(self.execution.state, reason)
        return self.add(
            StepKind.ESCALATE,
            ActionStatus.NEEDS_PERSON,
            reason=reason,
            window=window,
            note=note,
            evidence=evidence,
        )
