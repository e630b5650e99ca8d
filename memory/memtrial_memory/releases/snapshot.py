"""The current beliefs as a version."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from memtrial_memory.beliefs.claims import split_key
from memtrial_memory.beliefs.past import BeliefFilter, beliefs_at
from memtrial_memory.beliefs.reading import Reader
from memtrial_memory.clock import FOREVER
from memtrial_memory.engine import Engine
from memtrial_memory.entries import DISPUTED_MARK, Entry, Version
from memtrial_memory.hashing import content_hash
from memtrial_memory.log.changes import Change
from memtrial_memory.log.users import user_of
from memtrial_memory.records import Belief, BeliefStatus
from memtrial_memory.versions import LIVE, Versions

MULTI_VALUED, DISPUTED = "#", "?"


def present_version(engine: Engine) -> Version:
    """The current beliefs, laid out like `live`. It is not stored."""
    return engine.read(partial(_present_version, Versions(engine.namespace)))


def store_snapshot(engine: Engine) -> Version:
    return store_derived(engine, partial(_present_version, Versions(engine.namespace)), "snapshot")


def store_remainder(engine: Engine, name: str) -> Version:
    """A stored version, without any entries that it has lost to erasure."""
    versions = Versions(engine.namespace)
    if not (version := versions.get(name)).erased:
        return version
    origin = f"{version.id[:12]}, less what was erased"
    return store_derived(engine, lambda reader: versions.get_in(reader.tx, version.id).without_erased(), origin)


def store_derived(engine: Engine, derive: Callable[[Reader], Version], origin: str) -> Version:
    """Store a version that is made of the store's own texts, and so must not bring back one that is erased meanwhile.

    It is made before the lock is taken, and again under the lock only after an erasure.
    """
    last_erasure, early = engine.read(lambda reader: (reader.last_erasure(), derive(reader)))

    def store(change: Change) -> Version:
        reader = Reader.of(change)
        version = early if reader.last_erasure() == last_erasure else derive(reader)
        Versions(engine.namespace).add_in(change.tx, version, origin)
        return version

    return engine.change("snapshot", store)


def _present_version(versions: Versions, reader: Reader) -> Version:
    live = versions.current_in(reader.tx, LIVE)
    beliefs = beliefs_at(reader, reader.now(), FOREVER, BeliefFilter())
    version = _version_of(beliefs, versions.get_in(reader.tx, live).entries if live else ())
    # What was erased and then said again would have the id of the version that lost it, and be lost too.
    while versions.remainder_in(reader.tx, version.id) != version.id:
        stored = versions.get_in(reader.tx, version.id).entries
        if stored == version.entries:
            break
        pairs = zip(version.entries, stored, strict=True)
        version = Version.of(each if each == kept else _tagged(each, version.id) for each, kept in pairs)
    return version


def _version_of(beliefs: Iterable[Belief], layout: Sequence[Entry]) -> Version:
    """Entries that are in `layout` keep their place and look there, so that a trial against it sees only the changes.

    The rest follow in the order of their keys.
    """
    entries = {_identity(entry): entry for entry in (_entry(belief) for belief in beliefs if not belief.quarantined)}
    placed = list(_in_layout_order(entries, layout))
    rest = sorted(entries.values(), key=lambda entry: (entry.key, user_of(entry.metadata)))
    return Version.of(_with_own_keys([*placed, *rest]))


def _with_own_keys(entries: Iterable[Entry]) -> Iterator[Entry]:
    """A version's keys are unique, so only the first of the users who hold a key gets it as it is."""
    taken = set()
    for entry in entries:
        own = _tagged(entry) if entry.key in taken else entry
        taken.add(own.key)
        yield own


def _tagged(entry: Entry, *salt: str) -> Entry:
    key, sharing = split_key(entry.key)
    return replace(entry, key=f"{key}[{sharing or '@'}{content_hash(*_identity(entry), *salt)[:16]}]")


def _in_layout_order(entries: dict[tuple[str, ...], Entry], layout: Sequence[Entry]) -> Iterator[Entry]:
    section: tuple[object, ...] = ()
    opening = None
    for old in layout:
        if (old.source, old.headings) != section:
            section, opening = (old.source, old.headings), old.before if old.headings else None
        if new := entries.pop(_identity(old), None):
            # The heading is part of what comes before a section's first entry, and must outlast that entry.
            yield replace(old, text=new.text, metadata=new.metadata, before=opening or old.before)
            opening = None


def _identity(entry: Entry) -> tuple[str, ...]:
    key, sharing = split_key(entry.key)
    return key, user_of(entry.metadata), *((sharing, entry.text) if sharing else ())


def _entry(belief: Belief) -> Entry:
    disputed = belief.status == BeliefStatus.DISPUTED
    sharing = DISPUTED if disputed else MULTI_VALUED if belief.multi_valued else ""
    key = f"{belief.key}[{sharing}{content_hash(belief.text)[:16]}]" if sharing else belief.key
    return Entry(key, belief.text, metadata=belief.metadata, before=DISPUTED_MARK if disputed else "- ")
