"""Applying the difference between two versions to the beliefs."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from memtrial_memory.beliefs import lifecycle
from memtrial_memory.beliefs.cascade import cascade, downstream
from memtrial_memory.beliefs.claims import Claim, EvidenceInput, split_key
from memtrial_memory.beliefs.reading import Reader
from memtrial_memory.engine import Engine
from memtrial_memory.entries import TOMBSTONE, Entry, Version
from memtrial_memory.errors import ConflictError
from memtrial_memory.log.changes import Change
from memtrial_memory.log.texts import find_text_ids
from memtrial_memory.log.users import find_user, user_column, user_of
from memtrial_memory.records import CURRENT, Belief, BeliefStatus, Impact
from memtrial_memory.releases.snapshot import DISPUTED, MULTI_VALUED, store_remainder
from memtrial_memory.versions import LIVE, Versions

_Values = Mapping[str, Entry]
_Key = tuple[str, str]
"""With its user."""


@dataclass(frozen=True)
class Release:
    """What `Memory.release` did: the ref that it moved, and the beliefs that it added and retracted."""

    ref: str
    version_id: str
    previous_id: str | None
    believed: tuple[Belief, ...]
    retracted: tuple[Belief, ...]
    impact: Impact
    kept: tuple[Belief, ...] = field(default=(), kw_only=True)
    """Beliefs that are in neither version, under a key that the release changes. They stay, as the newer."""


@dataclass(frozen=True)
class ReleasePreview:
    """What a release would do to the beliefs."""

    believes: tuple[Entry, ...]
    ends: tuple[Belief, ...]
    """Those that it would retract or supersede."""
    conflicts: tuple[Belief, ...]
    """Those that are in neither version, and would be kept."""
    impact: Impact

    @property
    def outline(self) -> list[list[str]]:
        """Keys and ids, for a digest of what a person was shown."""
        impact = self.impact
        fallen = (impact.beliefs, impact.decisions, impact.actions, impact.started, impact.replies)
        records = (sorted(record.id for record in kind) for kind in (self.ends, self.conflicts, *fallen))
        return [sorted(entry.key for entry in self.believes), *records]


class _NotEmbeddedError(Exception):
    """The beliefs changed after the release was planned, and it now has more to learn."""


@dataclass
class _ReleasePlan:
    retract: list[str] = field(default_factory=list)
    supersede: list[str] = field(default_factory=list)
    believe: list[Entry] = field(default_factory=list)
    conflicts: list[Belief] = field(default_factory=list)
    lapse: list[str] = field(default_factory=list)
    """Already superseded, but decisions could rest on them while the ref served them."""

    @property
    def falling(self) -> list[str]:
        return [*self.retract, *self.supersede, *self.lapse]


def preview(reader: Reader, old: Version, new: Version) -> Impact:
    if not reader.tx.row("SELECT 1 FROM links WHERE namespace_id = ? LIMIT 1", reader.namespace_id):
        return Impact()  # nothing rests on anything
    return downstream(reader.tx, _plan_release(reader, old, new).falling).impact(reader)


def preview_release(reader: Reader, old: Version, new: Version, adopt: bool) -> ReleasePreview:
    """`adopt` is for a ref that is not set yet."""
    steps = _plan_release(reader, old, new, adopt)
    ends, impact = (
        reader.beliefs_by_id([*steps.retract, *steps.supersede]),
        downstream(reader.tx, steps.falling).impact(reader),
    )
    return ReleasePreview(tuple(steps.believe), tuple(ends), tuple(steps.conflicts), impact)


def release(
    engine: Engine,
    version: Version | str,
    expected: str | None,
    actor: str | None,
    reason: str,
    ref: str = LIVE,
    also: Callable[[Change], object] | None = None,
) -> Release:
    """`also` joins the transaction before anything has changed, and can stop it by raising."""
    versions = Versions(engine.namespace)
    last_erasure = engine.read(Reader.last_erasure)
    new = store_remainder(engine, version if isinstance(version, str) else versions.add(version).id)
    expected_id = None if expected is None else versions.resolve(expected)
    grounds = EvidenceInput(reason, f"{ref} at {new.id[:12]}")

    def plan(reader: Reader) -> tuple[str | None, _ReleasePlan]:
        current = versions.current_in(reader.tx, ref)
        base = current or expected_id
        old = versions.get_in(reader.tx, base) if base else Version.of([])
        return current, _plan_release(reader, old, new, adopt=not current)

    def work(change: Change) -> Release:
        if also:
            also(change)
        reader = Reader.of(change)
        if reader.last_erasure() > last_erasure and versions.remainder_in(change.tx, new.id) != new.id:
            raise ConflictError(
                f"Version {new.id[:12]} has just lost a text to erasure. Nothing was changed. Try again."
            )
        previous, steps = plan(reader)
        versions.set_ref_in(change, ref, new.id, expected_id, reason)
        if unforeseen := {entry.text for entry in steps.believe} - texts:
            texts.update(unforeseen)
            raise _NotEmbeddedError
        falling = downstream(change.tx, steps.falling)
        believed = reader.beliefs_by_id(_apply(change, steps, grounds))
        retracted = reader.beliefs_by_id(steps.retract)
        return Release(
            ref,
            new.id,
            previous,
            tuple(believed),
            tuple(retracted),
            falling.impact(reader),
            kept=tuple(steps.conflicts),
        )

    texts = {entry.text for entry in engine.read(plan)[1].believe}
    while True:
        with suppress(_NotEmbeddedError):
            return engine.change("release", work, actor=actor, learning=texts)


def _plan_release(reader: Reader, old: Version, new: Version, adopt: bool = False) -> _ReleasePlan:
    """With `adopt`, an unchanged entry whose key has never had a belief is believed too."""
    was, now = _values(old), _values(new)
    keys = [key for key in {**was, **now} if adopt or _content(was.get(key, {})) != _content(now.get(key, {}))]
    leaving = {key: was.get(key, {}).keys() - now.get(key, {}).keys() for key in keys}
    beliefs = _beliefs_of(reader, leaving)
    steps = _ReleasePlan()
    for key in keys:
        before, after, own = was.get(key, {}), now.get(key, {}), beliefs.get(key, [])
        if _content(before) != _content(after):
            _plan_key(steps, before, after, [belief for belief in own if belief.status in CURRENT])
            steps.lapse += (each.id for each in own if each.status == BeliefStatus.SUPERSEDED)
        elif key not in beliefs:
            steps.believe += after.values()
    return steps


def _beliefs_of(reader: Reader, leaving: Mapping[_Key, Collection[str]]) -> dict[_Key, list[Belief]]:
    """For each of these keys that has ever had a belief: the current ones, and those superseded that are `leaving`."""
    tx, namespace_id = reader.tx, reader.namespace_id
    text_ids = find_text_ids(tx, namespace_id, {text for key, texts in leaving.items() for text in (key[0], *texts)})
    keys_of: dict[str, dict[str, _Key]] = {}
    for key in (key for key in leaving if key[0] in text_ids):
        keys_of.setdefault(key[1], {})[text_ids[key[0]]] = key
    gone = {(key, text_ids.get(text)) for key, texts in leaving.items() for text in texts}
    sql = f"SELECT id, key_text_id, status, text_id FROM beliefs WHERE {user_column(tx)} = ? AND key_text_id IN (...)"
    found: dict[_Key, list[Belief]] = {}
    wanted: dict[str, _Key] = {}
    for user, keys in keys_of.items():
        for id, key_id, stored, text_id in tx.rows_in(sql, find_user(tx, namespace_id, user), among=list(keys)):
            key, status = keys[key_id], reader.overdue.statuses.get(id, stored)
            found.setdefault(key, [])
            if status in CURRENT or (status == BeliefStatus.SUPERSEDED and (key, text_id) in gone):
                wanted[id] = key
    for belief in reader.beliefs_by_id(list(wanted)):
        found[wanted[belief.id]].append(belief)
    return found


def _apply(change: Change, steps: _ReleasePlan, grounds: EvidenceInput) -> list[str]:
    """Returns the ids of what was believed."""
    for belief_id in steps.lapse:
        cascade(change, belief_id)
    for belief_id in steps.retract:
        lifecycle.retract(change, belief_id, grounds)
    claims: list[Claim] = []
    sides: list[Claim] = []
    for entry in steps.believe:
        key, sharing = split_key(entry.key)
        if sharing == MULTI_VALUED:
            lifecycle.declare_multi_valued(change, key, user_of(entry.metadata))
        (sides if sharing == DISPUTED else claims).append(Claim(key, entry.text, metadata=entry.metadata))
    believed = lifecycle.believe_all(change, claims, grounds, exact=True)
    return believed + [lifecycle.believe(change, side, grounds, dispute=True, exact=True) for side in sides]


def _plan_key(steps: _ReleasePlan, before: _Values, after: _Values, held: list[Belief]) -> None:
    sharing = {split_key(entry.key)[1] for entry in after.values()}
    multi_valued = MULTI_VALUED in sharing or any(belief.multi_valued for belief in held)
    if newer := [belief for belief in held if not multi_valued and belief.text not in (*before, *after)]:
        steps.conflicts += newer
        return
    wanted = dict(after)
    if multi_valued:  # each value stands alone, so only those that differ are touched
        unchanged = _content(before)
        wanted = {text: entry for text, entry in after.items() if unchanged.get(text) != entry.metadata}
    missing = dict(wanted)
    for belief in held:
        if belief.text in wanted and belief.metadata == wanted[belief.text].metadata:
            missing.pop(belief.text, None)
        elif belief.text in wanted or (belief.text in before and belief.text not in after):
            replaced = len(held) == 1 and sharing == {""} and not multi_valued
            (steps.supersede if replaced else steps.retract).append(belief.id)
    steps.believe += missing.values()


def _values(version: Version) -> dict[_Key, dict[str, Entry]]:
    """Each belief key's entries, by their text."""
    values: dict[_Key, dict[str, Entry]] = {}
    for entry in version.entries:
        if entry.text.strip() and not (version.erased and entry.text == TOMBSTONE):
            values.setdefault((split_key(entry.key)[0], user_of(entry.metadata)), {})[entry.text] = entry
    return values


def _content(values: _Values) -> dict[str, Mapping[str, str]]:
    return {text: entry.metadata for text, entry in values.items()}
