"""A person's decisions: promote, reject and roll back. Nothing else in memtrial moves `live`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from memtrial.trials.head import TrialHead, TrialSummary
from memtrial.trials.store import TrialStore
from memtrial.verdicts.words import Gate
from memtrial_memory import ConflictError, Impact, InputError, Memory, Release
from memtrial_memory.internal import (
    LIVE,
    TOMBSTONE,
    Change,
    Transaction,
    current_user,
    from_micros,
    lock_head,
    new_id,
    now_micros,
    release,
    storable,
    store_texts,
)


class ReviewOutcome(StrEnum):
    APPROVED = "approved"
    OVERRIDDEN = "overridden"
    REJECTED = "rejected"
    ROLLED_BACK = "rolled_back"


@dataclass(frozen=True)
class Review:
    """A person's approval, override, rejection or rollback."""

    trial: str | None
    outcome: ReviewOutcome
    version: str
    actor: str
    reason: str
    waived: str
    """For an override, the rules that it set aside."""
    decided_at: datetime


@dataclass(frozen=True)
class Standing:
    live: str | None
    is_live: bool
    obstacles: list[str]
    """Why the trial cannot be promoted without an override."""
    reviews: list[Review]
    invalidates: Impact
    """What promoting it now would invalidate."""


class Reviews:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._store = TrialStore(memory)
        self._database, self._namespace_id = memory.namespace.database, memory.namespace.id

    def log(self, trial: str | None = None) -> list[Review]:
        """Of one trial, by its full id, or of all. Newest first."""
        return self._database.read(lambda tx: self._log(tx, trial))

    def standing(self, trial: str | None) -> Standing:
        head, versions = self._store.head(trial), self._memory.versions
        live = versions.refs().get(LIVE)
        impact = self._memory.impact(versions.get(live or head.control_id), versions.get(head.treatment_id))
        return Standing(live, live == head.treatment_id, list(self._obstacles(head, live)), self.log(head.id), impact)

    def awaiting(self, trials: Iterable[TrialSummary]) -> list[TrialSummary]:
        live, reviewed = self._memory.versions.refs().get(LIVE), {review.trial for review in self.log()}
        return [
            trial
            for trial in trials
            if trial.gate is Gate.PASS
            and trial.id not in reviewed
            and trial.treatment not in (trial.control, live)
            and not any(self._obstacles(self._store.head(trial.id), live))
            and not self._memory.versions.get(trial.treatment).erased
        ]

    def promote(self, trial: str | None, reason: str = "", actor: str | None = None, override: bool = False) -> Release:
        head, live = self._store.head(trial), self._memory.versions.refs().get(LIVE)
        if live == head.treatment_id:
            raise ConflictError(f"live is already {live[:12]}, the treatment of trial {head.id}.")
        if override and not reason.strip():
            raise InputError("An override needs a reason. Give one with --reason.")
        obstacles = list(self._obstacles(head, live))
        if obstacles and not override:
            raise ConflictError(
                f"Trial {head.id} cannot be promoted: {'; '.join(obstacles)}. Run the whole suite against live, "
                "or ship it anyway with an override (--override and a --reason), which is logged."
            )
        reason = reason.strip() or f"Trial {head.id} passed."
        outcome = ReviewOutcome.OVERRIDDEN if obstacles else ReviewOutcome.APPROVED

        def record(change: Change) -> None:
            if not override and self._is_rejected(change.tx, head.id):  # since it was checked above
                raise ConflictError(f"Trial {head.id} has just been rejected. Nothing was changed.")
            self._record(
                change.tx, new_id(), head.id, outcome, head.treatment_id, change.actor, reason, "; ".join(obstacles)
            )

        logged = f"Override of trial {head.id}: {reason}" if obstacles else reason
        expected = live or head.control_id
        return release(self._memory.engine, head.treatment_id, expected, actor, logged, also=record)

    def reject(self, trial: str | None, reason: str, actor: str | None = None) -> Review:
        head, review_id = self._store.head(trial), new_id()
        if not reason.strip():
            raise InputError("A rejection needs a reason. Give one with --reason.")

        def record(tx: Transaction) -> Review:
            lock_head(tx, self._namespace_id)  # so that it comes wholly before or after a promotion
            if self._memory.versions.current_in(tx, LIVE) == head.treatment_id != head.control_id:
                raise ConflictError(f"The treatment of trial {head.id} is live. `memtrial rollback` takes it back.")
            self._record(
                tx, review_id, head.id, ReviewOutcome.REJECTED, head.treatment_id, actor or current_user(), reason
            )
            return self._log(tx, head.id)[0]

        return self._database.write(record)

    def rollback(self, version: str | None, reason: str = "", actor: str | None = None) -> Release:
        held = [move.version_id for move in reversed(self._memory.versions.log(LIVE))]
        if not held:
            raise InputError("live has never been set, so there is nothing to roll back.")
        # Before its first promotion, production ran on that trial's control.
        first = next(
            (review.trial for review in reversed(self.log()) if review.outcome is not ReviewOutcome.REJECTED), None
        )
        if first and (head := self._store.head(first)).treatment_id == held[0]:
            held.insert(0, head.control_id)
        target = self._memory.versions.resolve(version) if version else _step_back(held)
        if target == held[-1] or target not in held:
            state = "is live now" if target == held[-1] else "has never been live. Run a trial of it, and promote that"
            raise InputError(f"Version {target[:12]} {state}.")
        reason = reason.strip() or f"Rolled back from {held[-1][:12]}."

        def record(change: Change) -> None:
            self._record(change.tx, new_id(), None, ReviewOutcome.ROLLED_BACK, target, change.actor, reason)

        return release(self._memory.engine, target, held[-1], actor, reason, also=record)

    def _obstacles(self, head: TrialHead, live: str | None) -> Iterator[str]:
        if head.gate is not Gate.PASS:
            yield "it failed" if head.gate is Gate.FAIL else "it is undecided"
        settings = self._store.settings(head.id)
        if not (settings.all_agents and settings.all_cases):
            yield "it ran only a part of the suite"
        if live not in (None, head.control_id):
            yield f"its control is {head.control_id[:12]}, but live is {str(live)[:12]}"
        if self._database.read(lambda tx: self._is_rejected(tx, head.id)):
            yield "it was rejected"

    def _is_rejected(self, tx: Transaction, trial_id: str) -> bool:
        return any(review.outcome is ReviewOutcome.REJECTED for review in self._log(tx, trial_id))

    def _log(self, tx: Transaction, trial_id: str | None) -> list[Review]:
        rows = tx.rows(
            f"""SELECT r.trial_id, r.outcome, r.version_id, r.actor, t.body, r.waived, r.decided_at FROM reviews r
                JOIN texts t ON t.namespace_id = r.namespace_id AND t.id = r.reason_text_id
                WHERE r.namespace_id = ? {"AND r.trial_id = ?" if trial_id else ""} ORDER BY r.decided_at DESC""",
            *filter(None, (self._namespace_id, trial_id)),
        )
        return [
            Review(trial, ReviewOutcome(outcome), version, actor, reason or TOMBSTONE, waived, from_micros(decided_at))
            for trial, outcome, version, actor, reason, waived, decided_at in rows
        ]

    def _record(
        self,
        tx: Transaction,
        id: str,
        trial: str | None,
        outcome: ReviewOutcome,
        version: str,
        actor: str,
        reason: str,
        waived: str = "",
    ) -> None:
        reason_id = store_texts(tx, self._namespace_id, [reason])[reason]
        row = (self._namespace_id, id, trial, outcome.value, version, storable(actor), reason_id, waived, now_micros())
        tx.execute("INSERT INTO reviews VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", *row)


def _step_back(held: Sequence[str]) -> str:
    """The version before the present one. A second rollback goes further back, and does not undo the first."""
    path: list[str] = []
    for version in held:
        path = path[: path.index(version) + 1] if version in path else [*path, version]
    if len(path) < 2:
        raise InputError("live is at its earliest version. `memtrial memory log live` shows where it has been.")
    return path[-2]
