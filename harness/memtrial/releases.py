"""A person's decisions: promote, reject and roll back. Nothing else in memtrial moves `live`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any

from memtrial.sources.system import is_system
from memtrial.trials.head import TrialHead, TrialSummary, summarise
from memtrial.trials.store import TrialStore
from memtrial.trials.store.obstacles import Obstacles
from memtrial.verdicts.words import Gate
from memtrial_memory import Belief, ConflictError, Impact, InputError, Memory, Release, Version
from memtrial_memory.internal import (
    LIVE,
    TOMBSTONE,
    Change,
    Reader,
    Transaction,
    content_hash,
    current_user,
    from_micros,
    lock_head,
    new_id,
    preview_release,
    release,
    storable,
    store_texts,
)

_ON_OBSTACLE = (
    "Promote a trial that passed the whole suite{}, and that nothing stands against. "
    "Or ship this one anyway with an override (--override and a --reason), which is logged."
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
    """All that an approver should see before promoting a trial."""

    live: str | None
    is_live: bool
    obstacles: list[str]
    """Why the trial cannot be promoted. An override sets them aside."""
    reviews: list[Review]
    invalidates: Impact
    """What promoting it now would invalidate."""
    believes: int = 0
    """The number of entries that it would add to the beliefs."""
    ends: tuple[Belief, ...] = ()
    """The beliefs that it would retract or supersede."""
    conflicts: tuple[Belief, ...] = ()
    """Beliefs under a key that the edit changes, whose text is in neither version. Promoting keeps them."""
    untested: tuple[str, ...] = ()
    """A sentence for each reason that a change went untested."""
    accepted: tuple[tuple[str, str], ...] = ()
    """The agent and case of each harm that was accepted."""
    seen: str = ""
    """A digest of the rest. Give it to `promote`, which then refuses if anything here has changed."""
    accepted_groups: tuple[tuple[str, str], ...] = ()
    """The agent and the label, as BY=VALUE, of each group whose harm was accepted."""
    is_system: bool = False
    """Whether the treatment is a memory system. Promoting one only records the approval."""
    is_approved: bool = False
    """For a system: whether this trial's latest review is an approval or an override."""


@dataclass(frozen=True)
class Promotion(Release):
    """What `promote` did, and what it let through. For a memory system `ref` is empty, since none moves."""

    untested: tuple[str, ...] = ()
    """A sentence for each reason that a change went untested."""
    accepted: tuple[tuple[str, str], ...] = ()
    """The agent and case of each harm that was accepted."""
    accepted_groups: tuple[tuple[str, str], ...] = ()
    """The agent and the label, as BY=VALUE, of each group whose harm was accepted."""


class Reviews:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._store = TrialStore(memory)
        self._database, self._namespace_id = memory.namespace.database, memory.namespace.id

    def log(self, trial: str | None = None) -> list[Review]:
        """Of one trial, by its full id, or of all. Newest first."""
        return self._database.read(lambda tx: self._log(tx, trial))

    def standing(self, trial: str | None) -> Standing:
        trial_id = self._store.head(trial).id
        return self._memory.engine.read(lambda reader: self._standing(reader, trial_id))

    def summaries(self, heads: Sequence[TrialHead]) -> list[TrialSummary]:
        def read(reader: Reader) -> list[TrialSummary]:
            obstacles = Obstacles(self._memory, reader)
            return [
                summarise(head, obstacles.history.is_whole(head.id), obstacles.beyond_result(head.id)) for head in heads
            ]

        return self._memory.engine.read(read)

    def awaiting(self, trials: Iterable[TrialSummary]) -> list[TrialSummary]:
        live, reviewed = self._memory.versions.refs().get(LIVE), {review.trial for review in self.log()}
        passed = [
            trial
            for trial in trials
            if trial.gate is Gate.PASS and trial.id not in reviewed and trial.treatment not in (trial.control, live)
        ]

        def unhindered(reader: Reader) -> list[TrialSummary]:
            obstacles = Obstacles(self._memory, reader)
            return [trial for trial in passed if not obstacles.to_promoting(trial.id)]

        versions = self._memory.versions
        return [trial for trial in self._memory.engine.read(unhindered) if not versions.get(trial.treatment).erased]

    def promote(
        self,
        trial: str | None,
        reason: str = "",
        actor: str | None = None,
        override: bool = False,
        seen: str | None = None,
    ) -> Promotion:
        head, reason, actor = self._store.head(trial), reason.strip(), _checked_name(actor)
        _require_reason(override, reason)

        def check(standing: Standing) -> None:
            if standing.is_live:
                raise ConflictError(f"live is already {head.treatment_id[:12]}, the treatment of trial {head.id}.")
            if standing.is_approved:
                raise ConflictError(f"The system of trial {head.id} is already approved.")
            if standing.obstacles and not override:
                against = "" if standing.is_system else " against live"
                advice = _ON_OBSTACLE.format(against)
                raise ConflictError(f"Trial {head.id} cannot be promoted: {'; '.join(standing.obstacles)}. {advice}")
            if seen is not None and seen != standing.seen:
                raise ConflictError(
                    f"What promoting trial {head.id} would do has changed since you looked. Nothing was changed. "
                    "Look again, on its Impact page or with `memtrial promote --dry-run`, and then decide."
                )

        before = self.standing(head.id)
        check(before)
        reason, waived = reason or f"Trial {head.id} passed.", "; ".join(before.obstacles)
        outcome = ReviewOutcome.OVERRIDDEN if waived else ReviewOutcome.APPROVED

        review_id = new_id()

        def require_whole(tx: Transaction) -> None:
            if self._memory.versions.remainder_in(tx, head.treatment_id) != head.treatment_id:
                raise InputError(f"The treatment of trial {head.id} has lost a text to erasure. Run a new trial.")

        def record(change: Change) -> None:
            now = self._standing(Reader.of(change), head.id)
            check(now)
            require_whole(change.tx)
            if _let_through(now) != _let_through(before) or now.obstacles != before.obstacles:
                raise ConflictError(f"What stands against trial {head.id} has just changed. Nothing was changed.")
            self._record(change.tx, review_id, head.id, outcome, head.treatment_id, change.actor, reason, waived)

        def approve(change: Change) -> None:
            record(change)
            change.log("reviews", [review_id], {"trial_id": head.id, "version_id": head.treatment_id}, outcome.value)

        self._database.read(require_whole)
        if before.is_system:
            self._memory.engine.change("approve", approve, actor=actor)
            return Promotion("", head.treatment_id, None, (), (), Impact(), **_let_through(before))
        logged = f"Override of trial {head.id}: {reason}" if waived else reason
        expected = before.live or head.control_id
        done = release(self._memory.engine, head.treatment_id, expected, actor, logged, also=record)
        return Promotion(**vars(done), **_let_through(before))

    def reject(self, trial: str | None, reason: str, actor: str | None = None) -> Review:
        head, review_id, actor = self._store.head(trial), new_id(), _checked_name(actor)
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

    def rollback(
        self, version: str | None, reason: str = "", actor: str | None = None, override: bool = False
    ) -> Release:
        reason, actor = reason.strip(), _checked_name(actor)
        _require_reason(override, reason)
        held = [move.version_id for move in reversed(self._memory.versions.log(LIVE))]
        if not held:
            raise InputError("live has never been set, so there is nothing to roll back.")
        # Before its first promotion, production ran on that trial's control. A system can never be live.
        moves = (each for each in reversed(self.log()) if each.outcome is not ReviewOutcome.REJECTED)
        first = next((review.trial for review in moves if review.version in held), None)
        if first and (head := self._store.head(first)).treatment_id == held[0]:
            held = held if is_system(self._memory.versions.get(head.control_id)) else [head.control_id, *held]
        versions, current = self._memory.versions, held[-1]
        # A version that lost a text returns under another id, and is still the same step in the past.
        left = self._database.read(lambda tx: {id: versions.remainder_in(tx, id) for id in held})
        first_held = {left[id]: id for id in reversed(held)}
        held = [first_held[left[id]] for id in held]
        named = versions.resolve(version) if version else _step_back(held)
        target = first_held.get(left.get(named, named), named)
        if target == held[-1] or target not in held:
            state = "is live now" if target == held[-1] else "has never been live. Run a trial of it, and promote that"
            raise InputError(f"Version {target[:12]} {state}.")
        reason = reason or f"Rolled back from {held[-1][:12]}."

        def record(change: Change) -> None:
            waived = "; ".join(Obstacles(self._memory, Reader.of(change)).to_rolling_back(target, held))
            if waived and not override:
                raise ConflictError(
                    f"live cannot return to {target[:12]}: {waived}. Name another version from `memtrial memory log "
                    "live`, or return to it anyway with an override (--override and a --reason), which is logged."
                )
            self._record(change.tx, new_id(), None, ReviewOutcome.ROLLED_BACK, target, change.actor, reason, waived)

        logged = f"Override: {reason}" if override else reason
        return release(self._memory.engine, target, current, actor, logged, also=record)

    def _standing(self, reader: Reader, trial_id: str) -> Standing:
        found = Obstacles(self._memory, reader)
        trial, live = found.history.trials[trial_id], found.live
        old, new = found.history.version(live or trial.control), found.history.version(trial.treatment)
        if tests_a_system := found.history.tests_a_system(trial_id):
            old = new = Version.of([])
        steps, obstacles = preview_release(reader, old, new, adopt=not live), found.to_promoting(trial_id)
        impact, reviews = steps.impact, self._log(reader.tx, trial_id)
        untested, (accepted, groups) = found.history.untested(trial_id), found.history.accepted_harms(trial_id)
        records = (
            steps.ends,
            steps.conflicts,
            impact.beliefs,
            impact.decisions,
            impact.actions,
            impact.started,
            impact.replies,
        )
        seen = content_hash(
            (trial_id, None if tests_a_system else live, obstacles, len(reviews), untested, accepted, *groups),
            sorted(entry.key for entry in steps.believes),
            [sorted(record.id for record in kind) for kind in records],
        )
        return Standing(
            live=live,
            is_live=live == trial.treatment,
            obstacles=obstacles,
            reviews=reviews,
            invalidates=impact,
            believes=len(steps.believes),
            ends=steps.ends,
            conflicts=steps.conflicts,
            untested=untested,
            accepted=accepted,
            seen=seen,
            accepted_groups=groups,
            is_system=tests_a_system,
            is_approved=found.is_approved_system(trial_id),
        )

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
        now = tx.next_stamp("reviews", "decided_at", self._namespace_id)
        row = (self._namespace_id, id, trial, outcome.value, version, storable(actor), reason_id, waived, now)
        tx.execute("INSERT INTO reviews VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", *row)


def _let_through(standing: Standing) -> dict[str, Any]:
    return {name: getattr(standing, name) for name in ("untested", "accepted", "accepted_groups")}


def _checked_name(actor: str | None) -> str | None:
    if actor is not None and not actor.strip():
        raise InputError("The log needs a name. Give one with --by, or leave that out to use your own.")
    return actor and actor.strip()


def _require_reason(override: bool, reason: str) -> None:
    if override and not reason:
        raise InputError("An override needs a reason. Give one with --reason.")


def _step_back(held: Sequence[str]) -> str:
    """The version before the present one. A second rollback goes further back, and does not undo the first."""
    path: list[str] = []
    for version in held:
        path = path[: path.index(version) + 1] if version in path else [*path, version]
    if len(path) < 2:
        raise InputError("live is at its earliest version. `memtrial memory log live` shows where it has been.")
    return path[-2]
