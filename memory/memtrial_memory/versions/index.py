"""Exact BM25 over a version's entries, and cosine with an embedder: no clock, confidence or approximate index."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from memtrial_memory.bm25 import K1, B, cosine_share, rarity
from memtrial_memory.embedders import Embedder
from memtrial_memory.embedders.vectors import as_matrix, cosines, embed, lengths
from memtrial_memory.entries import Entry
from memtrial_memory.tokens import tokenize
from memtrial_memory.versions.spans import Spans


class VersionIndex:
    def __init__(self, entries: Sequence[Entry], left_out: Sequence[int], embedder: Embedder | None) -> None:
        texts = [" ".join((*entry.headings, entry.text)) for entry in entries]
        self._embedder = embedder
        if embedder and texts:
            self._vectors = as_matrix(embed(embedder, texts))
            self._vector_lengths = lengths(self._vectors)
        self._searched = np.ones(len(entries), dtype=bool)
        self._searched[list(left_out)] = False
        self._lengths = np.zeros(len(entries))
        postings: dict[str, list[tuple[int, int]]] = {}
        for ordinal, text in enumerate(texts):
            words = tokenize(text)
            self._lengths[ordinal] = len(words)
            for word, count in Counter(words).items():
                postings.setdefault(word, []).append((ordinal, count))
        self._postings = {word: np.array(pairs).T for word, pairs in postings.items()}

    def top(self, query: str, k: int, visible: Sequence[int] | None) -> dict[int, float]:
        """The `k` best scores by ordinal. Without an embedder, an entry must share a word with the query.

        Word statistics count only the entries searched, so one customer's edit cannot reorder another's recall.
        """
        searched = self._searched
        if visible is not None:
            searched = np.zeros_like(searched)
            for span in Spans.of(visible).ranges:
                searched[span.start : span.stop] = True
            searched &= self._searched
        total = int(searched.sum())
        if not total:
            return {}
        mean_length = max(float(self._lengths[searched].mean()), 1.0)
        scores = np.zeros(len(searched))
        for word in sorted(set(tokenize(query)) & self._postings.keys()):
            posting = self._postings[word]
            ordinals, counts = posting[:, searched[posting[0]]]
            damping = K1 * (1 - B + B * self._lengths[ordinals] / mean_length)
            scores[ordinals] += rarity(len(ordinals), total) * counts * (K1 + 1) / (counts + damping)
        if self._embedder:
            share = cosine_share(self._embedder.name)
            similarity = cosines(self._vectors, embed(self._embedder, [query])[0], self._vector_lengths).clip(0)
            scores = share * similarity * searched + (1 - share) * scores / (scores.max() or 1)
        matched = np.flatnonzero(scores)
        # Rounding keeps a last-digit difference between machines from deciding a tie. Ties go to the earlier entry.
        best = matched[np.argsort(-scores[matched].round(9), kind="stable")[:k]]
        return {int(ordinal): float(scores[ordinal]) for ordinal in best}
