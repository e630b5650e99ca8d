"""A search: candidates from the keyword and vector indexes, then one exact ranking of them all."""

import heapq
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from memtrial_memory.beliefs.claims import metadata_json
from memtrial_memory.beliefs.reading import Reader
from memtrial_memory.bm25 import B
from memtrial_memory.clock import now_micros
from memtrial_memory.db import Row, Transaction
from memtrial_memory.db.vector_index import Condition, VectorIndex
from memtrial_memory.entries import list_item
from memtrial_memory.errors import InputError, not_one_of
from memtrial_memory.log.namespace import Namespace
from memtrial_memory.log.texts import from_json
from memtrial_memory.log.users import as_users, user_of
from memtrial_memory.recall import ranking
from memtrial_memory.recall.entry_rows import EntryRows
from memtrial_memory.recall.index import EmbeddingSpace
from memtrial_memory.recall.keywords import KeywordSearch, words_of
from memtrial_memory.recall.language import NO_LANGUAGE, keeps_languages, query_words
from memtrial_memory.recall.ranking import Candidate
from memtrial_memory.recall.retention import retention
from memtrial_memory.recall.scopes import admits
from memtrial_memory.records import CURRENT, BeliefStatus, Hit, Hits, Kind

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

    text: str
    embedder: str
    vector: bytes


class _Asked(NamedTuple):
    query: Query
    where: Mapping[str, str]
    scope: Mapping[str, str]
    language: str
    k: int
    limit: int
    """Of the candidates from each index."""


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
        kinds, where, scope = _kinds(kind), where or {}, scope or {}
        if reader.user:
            as_users(where, reader.user)
            scope = as_users(scope, reader.user)
        scores: dict[str, float] = {}
        # The index lacks the beliefs that are overdue to arrive, and still has those that are overdue to leave.
        limit = max(CANDIDATES, 2 * k) + min(len(reader.overdue.answers_until), MOST_HITS)
        if settings := self._space_and_language(reader.tx):
            space, language = settings
            space.require(query.embedder, len(query.vector))
            asked = _Asked(query, where, scope, language, k, limit)
            for one in kinds:
                scores |= self._search(reader, space, one, asked)
        hits = Hits(
            Hit(b.id, b.key, b.text, scores[b.id], b.metadata, b.kind, b.status == BeliefStatus.DISPUTED, b)
            for b in reader.beliefs_by_id(_in_order(reader.tx, scores)[:k])
        )
        hits.block = "".join(list_item(hit.text, hit.disputed) for hit in hits)
        return hits

    def _space_and_language(self, tx: Transaction) -> tuple[EmbeddingSpace, str] | None:
        kept = "(SELECT language FROM rankings r WHERE r.namespace_id = s.namespace_id)"
        columns = ", ".join([*EmbeddingSpace._fields, kept if keeps_languages(tx) else "NULL"])
        row = tx.row(f"SELECT {columns} FROM spaces s WHERE namespace_id = ?", self._namespace.id)
        return (EmbeddingSpace(*row[:-1]), row[-1] or NO_LANGUAGE) if row else None

    def _search(self, reader: Reader, space: EmbeddingSpace, kind: Kind, asked: _Asked) -> dict[str, float]:
        tx, has_language = reader.tx, asked.language != NO_LANGUAGE
        keywords = KeywordSearch(tx, self._namespace.id, kind, query_words(asked.query.text, asked.language))
        entries = EntryRows(reader, kind, numbered=has_language)
        users_entries = entries.of_user(user_of(asked.scope) or user_of(asked.where), EXACT_UP_TO)
        weighs_own_words = users_entries is not None and (reader.user or has_language)
        if not weighs_own_words:
            keywords.count_indexed()
        ids = self._from_indexes(tx, space, keywords, asked) if users_entries is None else []
        arrived = {id for id in reader.overdue.answers_until if reader.overdue.statuses[id] in CURRENT}
        rows = [*(users_entries or []), *entries.by_id([*ids, *arrived])]
        if not (candidates := _candidates(reader, kind, {row[0]: row for row in rows}.values(), asked)):
            return {}
        if weighs_own_words:
            keywords.count_only([each.words for each in candidates])
        else:
            for each in (each for each in candidates if each.id in arrived):
                keywords.count_unindexed(each.words)
        around: list[dict[int, int]] = [{}] * len(candidates)
        if has_language:
            # Among all that a user has, turns are neighbours whatever other users wrote between them.
            candidates.sort(key=lambda each: (each.user, each.number))
            places = [each.number for each in candidates] if users_entries is None else range(len(candidates))
            around = ranking.conversations(candidates, places)
        return self._best(tx, candidates, _relevances(asked.query, keywords, candidates, around), asked.k)

    def _from_indexes(
        self, tx: Transaction, space: EmbeddingSpace, keywords: KeywordSearch, asked: _Asked
    ) -> list[str]:
        keywords.narrow(asked.where, asked.scope)
        if not keywords.most_passing:
            return []
        numbers = {*self._nearest(tx, space, keywords, asked.query.vector, asked.limit), *keywords.best(asked.limit)}
        if asked.language != NO_LANGUAGE:
            numbers = {number + step for number in numbers for step in range(-ranking.REACH, ranking.REACH + 1)}
        sql = "SELECT belief_id FROM recallable WHERE namespace_id = ? AND number IN (...)"
        return [id for (id,) in tx.rows_in(sql, self._namespace.id, among=list(numbers))]

    def _nearest(
        self, tx: Transaction, space: EmbeddingSpace, keywords: KeywordSearch, vector: bytes, limit: int
    ) -> list[int]:
        namespace_id, kind, only = self._namespace.id, keywords.kind, keywords.only
        if space.in_database and (index := self._namespace.database.vector_index):
            newest = index.lacking(tx, namespace_id, kind, only)
            if keywords.most_passing > EXACT_UP_TO:
                found = self._approximately_nearest(tx, index, keywords, vector, limit)
                if len(found) == limit:  # else the index gave up among rows that do not pass
                    return newest + found
            return newest + index.nearest(tx, namespace_id, kind, vector, limit, only, exact=True)

        from memtrial_memory.recall.vector_cache import VectorCache

        allowed = f"SELECT number FROM recallable n WHERE namespace_id = ? AND kind = ?{only.sql}"
        among = [number for (number,) in tx.rows(allowed, namespace_id, kind, *only.params)] if only.sql else None
        if among is not None and len(among) <= limit:
            return among
        cache = self._vector_caches.setdefault(kind, VectorCache(namespace_id, kind))
        return cache.nearest(tx, space, vector, limit, keywords.population, among)

    def _approximately_nearest(
        self, tx: Transaction, index: VectorIndex, keywords: KeywordSearch, vector: bytes, limit: int
    ) -> list[int]:
        namespace_id, kind, only = self._namespace.id, keywords.kind, keywords.only
        if index.filters_in_index or not only.sql:
            return index.nearest(tx, namespace_id, kind, vector, limit, only, exact=False)
        # Twice as many as should pass a broad filter. A narrow one is left to the exact search.
        if (extra := 2 * limit * keywords.population // keywords.most_passing) > MOST_HITS:
            return []
        near = index.nearest(tx, namespace_id, kind, vector, extra, Condition(), exact=False)
        sql = f"SELECT number FROM recallable n WHERE namespace_id = ?{only.sql} AND number IN (...)"
        passing = {number for (number,) in tx.rows_in(sql, namespace_id, *only.params, among=near)}
        return [number for number in near if number in passing][:limit]

    def _best(
        self, tx: Transaction, candidates: Sequence[Candidate], relevances: Sequence[float], k: int
    ) -> dict[str, float]:
        """The scores of those that can be among the best `k`. Only their uses are worth reading."""
        pairs = list(zip(candidates, relevances, strict=True))
        to_beat = heapq.nlargest(k, (_score(each, relevance, faded=1) for each, relevance in pairs))[-1]
        pairs = [(each, relevance) for each, relevance in pairs if _score(each, relevance, faded=0) >= to_beat]
        used = "SELECT belief_id, times, last_used_at FROM uses WHERE namespace_id = ? AND belief_id IN (...)"
        ids = [each.id for each, _ in pairs]
        uses = {id: (times, last) for id, times, last in tx.rows_in(used, self._namespace.id, among=ids)}
        now, scores = now_micros(), {}
        for each, relevance in pairs:
            times, last_used = uses.get(each.id, (0, each.affirmed_at))
            faded = 1 - retention(now - max(each.affirmed_at, last_used), times)
            scores[each.id] = _score(each, relevance, faded)
        return scores


def _in_order(tx: Transaction, scores: Mapping[str, float]) -> list[str]:
    """Best first. A tie goes to the later entry."""
    tied = list(scores) if len(set(scores.values())) < len(scores) else []
    sql = "SELECT belief_id, number FROM recallable WHERE belief_id IN (...)"
    numbers: dict[str, int] = dict(tx.rows_in(sql, among=tied))
    return sorted(scores, key=lambda id: (scores[id], numbers.get(id, 0), id), reverse=True)


def _candidates(reader: Reader, kind: Kind, rows: Iterable[Row], asked: _Asked) -> list[Candidate]:
    @cache
    def admitted_user(body: str | None) -> str | None:
        metadata = from_json(body) or {}
        return user_of(metadata) if admits(metadata, asked.where, asked.scope) else None

    candidates, has_language = [], asked.language != NO_LANGUAGE
    for id, own_kind, status, confidence, affirmed_at, key, text, body, vector, number in rows:
        is_current = own_kind == kind and vector and reader.overdue.statuses.get(id, status) in CURRENT
        if is_current and (user := admitted_user(body)) is not None:
            words = words_of(key or "", text, asked.language)
            speaker = ranking.speaker_of(kind, text) if has_language else None
            candidates.append(Candidate(id, number or 0, words, vector, confidence, affirmed_at, user, speaker))
    return candidates


def _relevances(
    query: Query, keywords: KeywordSearch, candidates: Sequence[Candidate], around: Sequence[dict[int, int]]
) -> list[float]:
    from memtrial_memory.embedders.vectors import as_matrix, cosines

    similarities = cosines(as_matrix([each.vector for each in candidates]), query.vector).tolist()
    matches = [
        keywords.score(each.words, ranking.TURNS_LENGTH_WEIGHT if near else B)
        for each, near in zip(candidates, around, strict=True)
    ]
    return ranking.relevances(matches, similarities, around, query.embedder)


def _score(candidate: Candidate, relevance: float, faded: float) -> float:
    return relevance * (1 - _CONFIDENCE_SHARE * (1 - candidate.confidence) - _RETENTION_SHARE * faded)


def check_count(k: int) -> None:
    if isinstance(k, bool) or not isinstance(k, int) or not 1 <= k <= MOST_HITS:
        raise InputError(f"k is how many results to return, from 1 to {MOST_HITS:,}. It cannot be {k!r}.")


def _kinds(kind: str | Iterable[str]) -> list[Kind]:
    names = list(dict.fromkeys([kind] if isinstance(kind, str) else kind))
    for name in names:
        if name not in tuple(Kind):
            raise InputError(f"The kind {not_one_of(str(name), Kind)}")
    return [Kind(name) for name in names]
