"""A search: candidates from the keyword and vector indexes, then one exact ranking of them all."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from memtrial_memory.beliefs.claims import metadata_json
from memtrial_memory.beliefs.reading import Reader
from memtrial_memory.bm25 import cosine_share
from memtrial_memory.clock import now_micros
from memtrial_memory.db import Transaction
from memtrial_memory.entries import list_item
from memtrial_memory.errors import InputError, not_one_of
from memtrial_memory.log.namespace import Namespace
from memtrial_memory.log.texts import body_sql
from memtrial_memory.recall.index import EmbeddingSpace, read_space
from memtrial_memory.recall.keywords import KeywordSearch, words_of
from memtrial_memory.recall.retention import retention
from memtrial_memory.records import CURRENT, Belief, BeliefStatus, Hit, Hits, Kind

if TYPE_CHECKING:
    from memtrial_memory.recall.vector_cache import VectorCache

MOST_HITS = 1000
EXACT_UP_TO = 2000
"""With no more entries than this to search, reading them all is about as fast as an index, and misses nothing."""
CANDIDATES = 40
# Confidence and retention can each cost an entry this share of its score and no more, so they hide nothing.
_CONFIDENCE_SHARE = 0.1
_RETENTION_SHARE = 0.1


@dataclass(frozen=True)
class Query:
    """A query that has been embedded, and so can be used inside a transaction."""

    words: Sequence[str]
    embedder: str
    vector: bytes


class Search:
    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace
        self._vector_caches: dict[str, VectorCache] = {}

    def run(
        self,
        reader: Reader,
        query: Query,
        k: int,
        kind: str | Iterable[str] = Kind.BELIEF,
        where: Mapping[str, str] | None = None,
        scope: Mapping[str, str] | None = None,
    ) -> Hits:
        """Recall inside a transaction. Inside a change, nothing can be quarantined between this and the commit."""
        check_count(k)
        metadata_json(where, "filter")
        metadata_json(scope, "scope")
        kinds, scope = _kinds(kind), {name: value.strip() for name, value in (scope or {}).items()}
        ranked: list[tuple[float, int, str]] = []
        # The index lacks the beliefs that are overdue to arrive, and still has those that are overdue to leave.
        arrived = _arrived(reader, where or {}, scope)
        limit = max(CANDIDATES, 2 * k) + min(len(reader.overdue.answers_until), MOST_HITS)
        if space := read_space(reader.tx, self._namespace.id):
            space.require(query.embedder, len(query.vector))
            for one in kinds:
                keywords = KeywordSearch(reader.tx, self._namespace.id, one, query.words, where or {}, scope)
                numbers: list[int] = []
                if keywords.most_passing:
                    near = self._nearest(reader.tx, space, keywords, query.vector, limit)
                    numbers = list({*near, *keywords.best(limit)})
                ranked += self._rank(reader, query, keywords, numbers, arrived if one == Kind.BELIEF else [])
        scores = {belief_id: score for score, _, belief_id in sorted(ranked, reverse=True)[:k]}
        hits = Hits(
            Hit(b.id, b.key, b.text, scores[b.id], b.metadata, b.kind, b.status == BeliefStatus.DISPUTED, b)
            for b in reader.beliefs_by_id(list(scores))
        )
        hits.block = "".join(list_item(hit.text, hit.disputed) for hit in hits)
        return hits

    def _nearest(
        self, tx: Transaction, space: EmbeddingSpace, keywords: KeywordSearch, vector: bytes, limit: int
    ) -> list[int]:
        namespace_id, kind, only = self._namespace.id, keywords.kind, keywords.only
        if space.in_database and (index := self._namespace.database.vector_index):
            if keywords.most_passing > EXACT_UP_TO and (index.filters_in_index or not only.sql):
                found = index.nearest(tx, namespace_id, kind, vector, limit, only, exact=False)
                if len(found) == limit:  # else the index gave up among other namespaces' rows
                    return found
            return index.nearest(tx, namespace_id, kind, vector, limit, only, exact=True)

        from memtrial_memory.recall.vector_cache import VectorCache

        allowed = f"SELECT number FROM recallable n WHERE namespace_id = ? AND kind = ?{only.sql}"
        among = [number for (number,) in tx.rows(allowed, namespace_id, kind, *only.params)] if only.sql else None
        if among is not None and len(among) <= limit:
            return among
        cache = self._vector_caches.setdefault(kind, VectorCache(namespace_id, kind))
        return cache.nearest(tx, space, vector, limit, keywords.population, among)

    def _rank(
        self, reader: Reader, query: Query, keywords: KeywordSearch, numbers: list[int], arrived: Sequence[Belief]
    ) -> list[tuple[float, int, str]]:
        from memtrial_memory.embedders.vectors import as_matrix, cosines

        tx, namespace_id, now = reader.tx, self._namespace.id, now_micros()
        named = "SELECT belief_id, number FROM recallable WHERE namespace_id = ? AND number IN (...)"
        number_of: dict[str, int] = dict(tx.rows_in(named, namespace_id, among=numbers))
        for belief in arrived:
            number_of.setdefault(belief.id, 0)
            keywords.count_unindexed(words_of(belief.key, belief.text))
        # The belief's own row has the last word, since the index is updated only at the end of a change.
        sql = f"""SELECT id, confidence, affirmed_at, {body_sql("b", "key_text_id")}, {body_sql("b", "text_id")},
                  (SELECT components FROM vectors v WHERE v.namespace_id = b.namespace_id AND v.text_id = b.text_id),
                  status FROM beliefs b WHERE quarantined = 0 AND valid_to > ? AND namespace_id = ? AND id IN (...)"""
        found = tx.rows_in(sql, now, namespace_id, among=list(number_of))
        rows = [row for row in found if reader.overdue.statuses.get(row[0], row[-1]) in CURRENT]
        if not rows:
            return []
        used = "SELECT belief_id, times, last_used_at FROM uses WHERE namespace_id = ? AND belief_id IN (...)"
        uses = {id: (times, last) for id, times, last in tx.rows_in(used, namespace_id, among=list(number_of))}
        similarities = cosines(as_matrix([row[5] for row in rows]), query.vector).tolist()
        matches = [keywords.score(words_of(row[3] or "", row[4])) for row in rows]
        best_match, share = max(matches) or 1.0, cosine_share(query.embedder)
        ranked = []
        for (id, confidence, affirmed_at, *_), similarity, match in zip(rows, similarities, matches, strict=True):
            times, last_used = uses.get(id, (0, affirmed_at))
            relevance = share * max(similarity, 0) + (1 - share) * match / best_match
            faded = 1 - retention(now - max(affirmed_at, last_used), times)
            score = relevance * (1 - _CONFIDENCE_SHARE * (1 - confidence) - _RETENTION_SHARE * faded)
            ranked.append((score, number_of[id], id))
        return ranked


def _arrived(reader: Reader, where: Mapping[str, str], scope: Mapping[str, str]) -> list[Belief]:
    return [
        belief
        for belief in reader.beliefs_by_id([id for id, status in reader.overdue.statuses.items() if status in CURRENT])
        if all(belief.metadata.get(name) == value for name, value in where.items())
        and all(belief.metadata.get(name, value) == value for name, value in scope.items())
    ]


def check_count(k: int) -> None:
    if isinstance(k, bool) or not isinstance(k, int) or not 1 <= k <= MOST_HITS:
        raise InputError(f"k is how many results to return, from 1 to {MOST_HITS:,}. It cannot be {k!r}.")


def _kinds(kind: str | Iterable[str]) -> list[Kind]:
    names = list(dict.fromkeys([kind] if isinstance(kind, str) else kind))
    for name in names:
        if name not in tuple(Kind):
            raise InputError(f"The kind {not_one_of(str(name), Kind)}")
    return [Kind(name) for name in names]
