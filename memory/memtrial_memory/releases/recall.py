"""Recall over a version for a production agent, through the same Selector that a trial uses."""

import threading
from collections.abc import Mapping, Sequence

from memtrial_memory.beliefs.claims import split_key
from memtrial_memory.beliefs.reading import Reader
from memtrial_memory.db import Transaction
from memtrial_memory.embedders import Embedder
from memtrial_memory.entries import TOMBSTONE, Entry, render
from memtrial_memory.log.namespace import Namespace
from memtrial_memory.log.texts import find_text_ids
from memtrial_memory.log.users import USER_ID, find_user, user_column, user_of
from memtrial_memory.recall.scopes import refuse_misspelt
from memtrial_memory.records import Hit, Hits
from memtrial_memory.releases.snapshot import DISPUTED
from memtrial_memory.versions import Versions
from memtrial_memory.versions.delivery import Selector

_KEPT = 4


class VersionRecall:
    """Keeps the last few versions indexed. The ref is read on every call, so a release shows at once."""

    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace
        self._versions = Versions(namespace)
        self._lock = threading.Lock()
        self._selectors: dict[tuple[object, ...], Selector] = {}
        self._checked_to = 0

    def run(
        self, name: str, query: str, k: int, scope: Mapping[str, str], always: Sequence[str], embedder: Embedder | None
    ) -> Hits:
        selector = self._selector(name, always, embedder)
        version, scores = selector.version, selector.recall(query, k, scope)
        if version.erased:
            scores = {ordinal: score for ordinal, score in scores.items() if version.entries[ordinal].text != TOMBSTONE}
        entries = [version.entries[ordinal] for ordinal in scores]
        belief_ids = self._namespace.database.read(lambda tx: self._belief_ids(tx, entries))
        hits = Hits()
        for (ordinal, score), entry, belief_id in zip(scores.items(), entries, belief_ids, strict=True):
            entry_id, disputed = f"{version.id}:{ordinal}", split_key(entry.key)[1] == DISPUTED
            id = belief_id or entry_id
            hits.append(Hit(id, entry.key, entry.text, score, entry.metadata, disputed=disputed, entry_id=entry_id))
        refuse_misspelt([] if USER_ID in scope else [name for name in scope if name not in selector.names], hits)
        hits.block, hits.version_id = "".join(render(version, scores)), version.id
        return hits

    def _selector(self, name: str, always: Sequence[str], embedder: Embedder | None) -> Selector:
        def look(tx: Transaction) -> tuple[str, int]:
            # Erasure is the one thing that changes a version, and it may have been done by another process.
            return self._versions.resolve_in(tx, name), Reader(tx, self._namespace.id).last_erasure()

        version_id, last_erasure = self._namespace.database.read(look)
        key = (version_id, tuple(always), embedder and embedder.name)
        with self._lock:
            if last_erasure > self._checked_to:
                self._selectors, self._checked_to = {}, last_erasure
            selector = self._selectors.pop(key, None) or Selector(self._versions.get(version_id), always, embedder)
            self._selectors[key] = selector
            if len(self._selectors) > _KEPT:
                del self._selectors[next(iter(self._selectors))]
            return selector

    def _belief_ids(self, tx: Transaction, entries: Sequence[Entry]) -> list[str | None]:
        """For each entry, the current belief that says the same, or else the last one that did."""
        namespace_id = self._namespace.id
        ids = find_text_ids(
            tx, namespace_id, [text for each in entries for text in (split_key(each.key)[0], each.text)]
        )
        users = {user: find_user(tx, namespace_id, user) for user in {user_of(entry.metadata) for entry in entries}}
        sayings = [
            (ids.get(split_key(each.key)[0]), users[user_of(each.metadata)], ids.get(each.text)) for each in entries
        ]
        own = f"{user_column(tx)} = ?"
        active = (
            f"SELECT key_text_id, text_id, id FROM beliefs WHERE status = 'active' AND {own} AND key_text_id IN (...)"
        )
        found: dict[tuple[str | None, ...], str] = {}
        for user in users.values():
            keys = [key for key, whose, _ in sayings if key and whose == user]
            found |= {(key, user, text): id for key, text, id in tx.rows_in(active, user, among=keys)}
        last = (
            f"SELECT id FROM beliefs WHERE key_text_id = ? AND {own} AND text_id = ? ORDER BY generation DESC LIMIT 1"
        )
        return [None if None in each else found.get(each) or (tx.row(last, *each) or (None,))[0] for each in sayings]
