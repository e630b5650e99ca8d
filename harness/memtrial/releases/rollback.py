"""Returning `live` to a version that it held before."""

from collections.abc import Sequence
from dataclasses import dataclass

from memtrial.releases.log import ReviewLog, ReviewOutcome, checked_name
from memtrial.sources.system import is_system
from memtrial.trials.acceptance import require_reason
from memtrial.trials.store.obstacles import Obstacles
from memtrial_memory import Belief, ConflictError, Impact, InputError, Memory, NotFoundError, Release
from memtrial_memory.internal import (
    LIVE,
    Change,
    EntryChange,
    Reader,
    Transaction,
    advised,
    content_hash,
    diff_versions,
    new_id,
    preview_release,
    release,
)

_FIRST_SHIPPED = """SELECT t.control_id, t.treatment_id FROM reviews r
    JOIN trials t ON t.namespace_id = r.namespace_id AND t.id = r.trial_id
    WHERE r.namespace_id = ? AND r.outcome <> 'rejected' AND r.version_id IN (
        SELECT version_id FROM ref_moves WHERE namespace_id = ? AND ref = ?)
    ORDER BY r.decided_at LIMIT 1"""
_STALE = "What rolling back would do has changed since you looked. Nothing was changed. Look again, and then decide."


@dataclass(frozen=True)
class RollbackPreview:
    """All that a rollback would do now."""

    live: str
    target: str
    obstacles: list[str]
    """Why `live` cannot return to the target. An override sets them aside."""
    changes: Sequence[EntryChange]
    """From what is live to the target."""
    invalidates: Impact
    believes: int
    """The number of entries that it would add to the beliefs."""
    ends: tuple[Belief, ...]
    """The beliefs that it would retract or supersede."""
    conflicts: tuple[Belief, ...]
    """Beliefs under a key that it changes, whose text is in neither version. Rolling back keeps them."""
    seen: str
    """A digest of the rest. Give it to `rollback`, which then refuses if anything here has changed."""


class Rollbacks:
    def __init__(self, memory: Memory) -> None:
        self._memory, self._versions, self._namespace_id = memory, memory.versions, memory.namespace.id

    def preview(self, version: str | None) -> RollbackPreview:
        return self._memory.engine.read(lambda reader: self._preview(reader, version))

    def roll_back(
        self, version: str | None, reason: str, actor: str | None, override: bool, seen: str | None
    ) -> Release:
        reason, actor = reason.strip(), checked_name(actor)
        if override:
            require_reason("An override", reason)

        def preview(reader: Reader) -> RollbackPreview:
            try:
                now = self._preview(reader, version)
            except InputError as error:
                if seen is None or isinstance(error, NotFoundError):
                    raise
                raise ConflictError(f"{error} Nothing was changed.") from error  # it was possible when they looked
            if seen not in (None, now.seen):
                raise ConflictError(_STALE)
            return now

        before = self._memory.engine.read(preview)
        target = before.target
        reason = reason or f"Rolled back from {before.live[:12]}."

        def record(change: Change) -> None:
            now = preview(Reader.of(change))
            if now.target != target:
                raise ConflictError("live has just moved. Nothing was changed.")
            waived = "; ".join(now.obstacles)
            if waived and not override:
                raise ConflictError(
                    advised(
                        f"live cannot return to {target[:12]}: {waived}.",
                        command_line="Name another version from `memtrial memory log live`, or return to it anyway "
                        "with an override (--override and a --reason), which is logged.",
                        app='Choose another version, or use "Roll back anyway", an override that is logged.',
                    )
                )
            log = ReviewLog(change.tx, self._namespace_id)
            log.add(new_id(), None, ReviewOutcome.ROLLED_BACK, target, change.actor, reason, waived)

        logged = f"Override: {reason}" if override else reason
        return release(self._memory.engine, target, before.live, actor, logged, also=record)

    def _preview(self, reader: Reader, version: str | None) -> RollbackPreview:
        (held, target), found = self._route(reader.tx, version), Obstacles(self._memory, reader)
        live = found.live or held[-1]
        old, new = found.history.version(live), found.history.version(target)
        steps, obstacles = preview_release(reader, old, new, adopt=False), found.to_rolling_back(target, held)
        changes = diff_versions(old.without_erased(), new.without_erased())
        # The number of moves tells a second click from the first, even where both would do the same.
        seen = content_hash((len(held), live, target, obstacles, len(changes)), *steps.outline)
        return RollbackPreview(
            live, target, obstacles, changes, steps.impact, len(steps.believes), steps.ends, steps.conflicts, seen
        )

    def _route(self, tx: Transaction, version: str | None) -> tuple[list[str], str]:
        """Each version that has been live, in order, and the one to return to."""
        versions, key = self._versions, (self._namespace_id, LIVE)
        sql = "SELECT version_id FROM ref_moves WHERE namespace_id = ? AND ref = ? ORDER BY number"
        if not (held := [id for (id,) in tx.rows(sql, *key)]):
            raise InputError("live has never been set, so there is nothing to roll back.")
        # Before its first promotion, production ran on that trial's control. A system can never be live.
        control, treatment = tx.row(_FIRST_SHIPPED, self._namespace_id, *key) or ("", "")
        if treatment == held[0] and not is_system(versions.get_in(tx, control)):
            held = [control, *held]
        # A version that lost a text returns under another id, and is still the same step in the past.
        left = {id: versions.remainder_in(tx, id) for id in held}
        first_held = {left[id]: id for id in reversed(held)}
        held = [first_held[left[id]] for id in held]
        named = versions.resolve_in(tx, version) if version else _step_back(held)
        target = first_held.get(left.get(named, named), named)
        if target == held[-1] or target not in held:
            state = "is live now" if target == held[-1] else "has never been live. Run a trial of it, and promote that"
            raise InputError(f"Version {target[:12]} {state}.")
        return held, target


def _step_back(held: Sequence[str]) -> str:
    """The version before the present one. A second rollback goes further back, and does not undo the first."""
    path: list[str] = []
    for version in held:
        path = path[: path.index(version) + 1] if version in path else [*path, version]
    if len(path) < 2:
        log = "`memtrial memory log live` shows where it has been."
        raise InputError(advised("live is at its earliest version.", command_line=log, app=""))
    return path[-2]
