"""Reading and changing a namespace with its clock and its search index kept in step."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from typing import TypeVar

from memtrial_memory.beliefs.overdue import find_overdue
from memtrial_memory.beliefs.reading import Reader
from memtrial_memory.beliefs.spans import NOTHING_OVERDUE, Overdue
from memtrial_memory.beliefs.status_changes import catch_up
from memtrial_memory.db import Transaction
from memtrial_memory.db.vector_index import VectorIndex
from memtrial_memory.embedders import DEFAULT_EMBEDDER, Embedder, embedder_named
from memtrial_memory.errors import InputError, StoreError
from memtrial_memory.log.changes import Change, commit, lock_head, read_head
from memtrial_memory.log.namespace import ACTING, Namespace, storable
from memtrial_memory.log.texts import body_sql, checked
from memtrial_memory.recall.index import Indexer, read_space
from memtrial_memory.recall.language import checked_language, read_language
from memtrial_memory.recall.search import Query, Search

T = TypeVar("T")
FindEmbedder = Callable[[str], Embedder]

_CATCH_UP_SECONDS = 2.0


@dataclass
class _Known:
    """What an engine shares with its users' views."""

    embedder: Embedder | None
    overdue: Overdue = NOTHING_OVERDUE
    is_upgraded: bool = False


class Engine:
    """What `Memory` and the packages beside it are built on."""

    def __init__(
        self,
        namespace: Namespace,
        embedder: Embedder | str | None,
        find_embedder: FindEmbedder | None,
        actor: str | None,
    ) -> None:
        self.actor = actor
        self.user = ""
        """The one user to whom it is confined, if any."""
        self.namespace = namespace
        self.find_embedder = find_embedder or embedder_named
        self.search = Search(namespace)
        self._asked_for = None if embedder is None else self.resolve(embedder)
        self._known = _Known(self._asked_for, is_upgraded=namespace.database.read(lambda tx: tx.knows_users))
        if self._known.embedder and (space := namespace.database.read(lambda tx: read_space(tx, namespace.id))):
            space.require(self._known.embedder.name)

    @property
    def embedder(self) -> Embedder:
        """The one that was asked for, or else the one that the namespace already uses, or else the default."""
        if self._known.embedder is None:
            space = self.namespace.database.read(lambda tx: read_space(tx, self.namespace.id))
            try:
                self._known.embedder = self.find_embedder(space.embedder if space else DEFAULT_EMBEDDER)
            except InputError:
                if space:
                    space.require(DEFAULT_EMBEDDER)
                raise
        return self._known.embedder

    def for_namespace(self, namespace: Namespace) -> "Engine":
        """The same settings for another namespace."""
        return Engine(namespace, self._asked_for, self.find_embedder, self.actor)

    def scoped(self, user: str) -> "Engine":
        view = copy(self)
        view.user = user
        return view

    def require_unscoped(self, what: str) -> None:
        if self.user:
            raise InputError(f"{what} concerns every user, so one user's view cannot do it. Use the memory itself.")

    def resolve(self, embedder: Embedder | str) -> Embedder:
        return self.find_embedder(embedder) if isinstance(embedder, str) else embedder

    def change(
        self, operation: str, work: Callable[[Change], T], *, actor: str | None = None, learning: Iterable[str] = ()
    ) -> T:
        """Run `work` as the namespace's next change: ordered, logged and atomic.

        It may be run again after a conflict, so it must call no model or service. `learning` are the texts of the
        beliefs, episodes and tasks that it may add, which are embedded first.
        """
        self.namespace.database.require_writable()
        texts = list(dict.fromkeys(learning))
        embedder = self.embedder if texts else None
        vectors = dict(zip(texts, _embed(embedder, texts), strict=True)) if embedder else {}

        def indexed(change: Change) -> tuple[T, VectorIndex | None]:
            # Made first, what it needs to know comes back with the change's first query.
            indexer = Indexer(change.tx, self.namespace) if embedder else None
            catch_up(change)
            result = work(change)
            if touched := change.touched("beliefs", "status", "quarantined"):
                indexer = indexer or Indexer(change.tx, self.namespace)
                if embedder:
                    stored = change.stored(vectors)
                    indexer.store_vectors(embedder.name, {id: vectors[text] for text, id in stored.items()})
                return result, indexer.sync(touched, may_lag=True)
            return result, None

        database = self.namespace.database
        deadline = time.monotonic() + database.retry_seconds
        result, lagging = commit(self.namespace, operation, indexed, actor or ACTING.get() or self.actor, self.user)
        if lagging:
            seconds = min(deadline - time.monotonic(), _CATCH_UP_SECONDS)
            database.try_write(lambda tx: lagging.catch_up_alone(tx, self.namespace.id), seconds)
        return result

    def read(self, work: Callable[[Reader], T]) -> T:
        """Run `work` on one snapshot. It takes no lock, unless a span has opened or closed and nobody has noticed."""

        def unrecorded(tx: Transaction) -> T:
            return work(Reader(tx, self.namespace.id, self._overdue(tx), self.user))

        if self.namespace.database.read_only:
            return self.namespace.database.read(unrecorded)

        def unless_due(tx: Transaction) -> list[T]:
            head = read_head(tx, self.namespace.id)
            if head.due_at > head.present:
                return [work(Reader(tx, self.namespace.id, user=self.user))]
            # What only a clock that has jumped makes due is shown, and not recorded.
            return [unrecorded(tx)] if head.due_at > max(tx.stamp(), head.stamp) else []

        if results := self.namespace.database.read(unless_due):
            return results[0]
        with suppress(StoreError):  # a role that may not write should be opened read-only
            self.change("clock", lambda change: None)
        return self.namespace.database.read(unrecorded)

    def query(self, text: str) -> Query:
        """Embed a query ahead of the transaction in which `search` will use it."""
        text = checked(storable(text) if isinstance(text, str) else text, "query", required=False)
        embedder = self.embedder
        return Query(text, embedder.name, _embed(embedder, [text])[0])

    def reembed(self, embedder: Embedder) -> int:
        """Rebuild the search tables in one transaction, after embedding outside it. Returns the number of texts."""
        namespace = self.namespace
        namespace.database.require_writable()
        sql = f"""SELECT DISTINCT text_id, {body_sql("b", "text_id")} FROM beliefs b
                  WHERE namespace_id = ? AND status <> 'erased'"""
        vectors: dict[str, bytes] = {}
        width = len(_embed(embedder, ["width"])[0])

        def swap(tx: Transaction) -> dict[str, str]:
            lock_head(tx, namespace.id)
            texts: dict[str, str] = dict(tx.rows(sql, namespace.id))
            if missing := {id: text for id, text in texts.items() if id not in vectors}:
                return missing
            indexer = Indexer(tx, namespace)
            indexer.reset(embedder.name, width)
            indexer.store_vectors(embedder.name, {id: vectors[id] for id in texts})
            indexer.sync_all()
            return {}

        if index := namespace.database.vector_index:
            namespace.database.change_schema(index.create)  # the server may have gained the extension since
        missing: dict[str, str] = dict(namespace.database.read(lambda tx: tx.rows(sql, namespace.id)))
        while True:  # goes round again for texts that were learned meanwhile
            vectors.update(zip(missing, _embed(embedder, list(missing.values())), strict=True))
            if not (missing := namespace.database.write(swap)):
                self._known.embedder = embedder
                return len(vectors)

    def set_language(self, language: str) -> None:
        """Rebuild the keyword index, unless it already holds this language's stems."""
        namespace, wanted = self.namespace, checked_language(language)

        def swap(tx: Transaction) -> None:
            lock_head(tx, namespace.id)
            Indexer(tx, namespace).switch_language(wanted)

        if namespace.database.read(lambda tx: read_language(tx, namespace.id)) != wanted:
            self.require_upgraded("a language")
            namespace.database.write(swap)

    @property
    def is_upgraded(self) -> bool:
        """Whether the store keeps users apart. Its owner can upgrade it at any time."""
        self._known.is_upgraded = self._known.is_upgraded or self.namespace.database.read(lambda tx: tx.knows_users)
        return self._known.is_upgraded

    def require_upgraded(self, what: str) -> None:
        if not self.is_upgraded:
            self.namespace.database.require_column("beliefs", "user_text_id", what)

    def _overdue(self, tx: Transaction) -> Overdue:
        head, known = read_head(tx, self.namespace.id), self._known.overdue
        if head.due_at > head.present:
            return NOTHING_OVERDUE
        if known.seq != head.seq or not known.at <= head.present < known.until:
            known = self._known.overdue = find_overdue(tx, self.namespace.id, head)
        return known


def _embed(embedder: Embedder, texts: list[str]) -> list[bytes]:
    from memtrial_memory.embedders.vectors import embed

    return embed(embedder, texts)
