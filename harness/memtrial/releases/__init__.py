"""A person's decisions: promote and reject here, and roll back beside it. Nothing else in memtrial moves `live`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from memtrial.releases.log import Review, ReviewLog, ReviewOutcome, checked_name
from memtrial.trials.acceptance import require_reason
from memtrial.trials.head import TrialHead, TrialSummary, summarise
from memtrial.trials.store import TrialStore
from memtrial.trials.store.obstacles import Obstacles
from memtrial_memory import Belief, ConflictError, Impact, InputError, Memory, Release, Version
from memtrial_memory.internal import (
    LIVE,
    Change,
    Reader,
    Transaction,
    advised,
    content_hash,
    current_user,
    lock_head,
    new_id,
    preview_release,
    release,
)

__all__ = ["Promotion", "Review", "ReviewOutcome", "Reviews", "Standing"]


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
        return self._database.read(lambda tx: ReviewLog(tx, self._namespace_id).latest(trials=[trial] if trial else ()))

    def standing(self, trial: str | None) -> Standing:
        trial_id = self._store.head(trial).id
        return self._memory.engine.read(lambda reader: self._standing(reader, trial_id))

    def summaries(self, heads: Sequence[TrialHead]) -> list[TrialSummary]:
        def read(reader: Reader) -> list[TrialSummary]:
            obstacles = Obstacles(self._memory, reader)
            return [
                summarise(head, obstacles.history.is_whole(head.id), obstacles.in_a_list(head.id)) for head in heads
            ]

        return self._memory.engine.read(read)

    def waiting(self, limit: int | None = None, among: Collection[str] | None = None) -> list[str]:
        """The ids of the latest trials that could be promoted, and that nobody has reviewed."""
        return self._memory.engine.read(
            lambda reader: list(islice(Obstacles(self._memory, reader).awaiting_review(among), limit))
        )

    def promote(
        self,
        trial: str | None,
        reason: str = "",
        actor: str | None = None,
        override: bool = False,
        seen: str | None = None,
    ) -> Promotion:
        head, reason, actor = self._store.head(trial), reason.strip(), checked_name(actor)
        if override:
            require_reason("An override", reason)

        def check(standing: Standing) -> None:
            if standing.is_live:
                raise ConflictError(f"live is already {head.treatment_id[:12]}, the treatment of trial {head.id}.")
            if standing.is_approved:
                raise ConflictError(f"The system of trial {head.id} is already approved.")
            if standing.obstacles and not override:
                raise _hindered(head.id, standing)
            _require_unchanged(head.id, standing, seen)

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
            ReviewLog(change.tx, self._namespace_id).add(
                review_id, head.id, outcome, head.treatment_id, change.actor, reason, waived
            )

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

    def reject(self, trial: str | None, reason: str, actor: str | None = None, seen: str | None = None) -> Review:
        head, review_id, actor = self._store.head(trial), new_id(), checked_name(actor)
        require_reason("A rejection", reason)

        def record(tx: Transaction) -> Review:
            lock_head(tx, self._namespace_id)  # so that it comes wholly before or after a promotion
            log = ReviewLog(tx, self._namespace_id)
            if log.has(review_id):  # this is a retry of a commit whose answer was lost
                return log.latest(1, trials=[head.id])[0]
            if self._memory.versions.current_in(tx, LIVE) == head.treatment_id != head.control_id:
                command, page = "`memtrial rollback` takes it back.", '"Roll back" takes it back.'
                raise ConflictError(
                    advised(f"The treatment of trial {head.id} is live.", command_line=command, app=page)
                )
            if seen is not None:
                _require_unchanged(head.id, self._standing(Reader(tx, self._namespace_id), head.id), seen)
            log.add(review_id, head.id, ReviewOutcome.REJECTED, head.treatment_id, actor or current_user(), reason)
            return log.latest(1, trials=[head.id])[0]

        return self._database.write(record)

    def _standing(self, reader: Reader, trial_id: str) -> Standing:
        found = Obstacles(self._memory, reader)
        trial, live = found.history.trials[trial_id], found.live
        old, new = found.history.version(live or trial.control), found.history.version(trial.treatment)
        if tests_a_system := found.history.tests_a_system(trial_id):
            old = new = Version.of([])
        steps, obstacles = preview_release(reader, old, new, adopt=not live), found.to_promoting(trial_id)
        impact, reviews = steps.impact, ReviewLog(reader.tx, self._namespace_id).latest(trials=[trial_id])
        untested, (accepted, groups) = found.history.untested(trial_id), found.history.accepted_harms(trial_id)
        state = (trial_id, None if tests_a_system else live, obstacles, len(reviews), untested, accepted, *groups)
        seen = content_hash(state, found.history.findings(trial_id), *steps.outline)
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


def _let_through(standing: Standing) -> dict[str, Any]:
    return {name: getattr(standing, name) for name in ("untested", "accepted", "accepted_groups")}


def _hindered(trial_id: str, standing: Standing) -> ConflictError:
    against = "" if standing.is_system else " against live"
    return ConflictError(
        advised(
            f"Trial {trial_id} cannot be promoted: {'; '.join(standing.obstacles)}.",
            command_line=f"Promote a trial that passed the whole suite{against}, and that nothing stands against. "
            "Or ship this one anyway with an override (--override and a --reason), which is logged.",
            app='To set that aside, use "Ship it anyway": an override, which needs a reason and is logged.',
        )
    )


def _require_unchanged(trial_id: str, standing: Standing, seen: str | None) -> None:
    if seen not in (None, standing.seen):
        raise ConflictError(
            advised(
                f"What promoting trial {trial_id} would do has changed since you looked. Nothing was changed.",
                command_line="Look again, on its Impact page or with `memtrial promote --dry-run`, and then decide.",
                app="Look at its Impact page again, and then decide.",
            )
        )
