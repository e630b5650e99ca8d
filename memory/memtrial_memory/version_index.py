"""Exact BM25 over a version's entries: no clock, no confidence and no approximate index."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from memtrial_memory.entries import Entry
from memtrial_memory.tokens import tokenize

# Robertson and Zaragoza (2009), "The Probabilistic Relevance Framework: BM25 and Beyond".
_K1 = 1.2
_B = 0.75


class VersionIndex:
    def __init__(self, entries: Sequence[Entry], left_out: Sequence[int] = ()) -> None:
        self._searched = np.ones(len(entries), dtype=bool)
        self._searched[list(left_out)] = False
        self._lengths = np.zeros(len(entries))
        postings: dict[str, list[tuple[int, int]]] = {}
        for ordinal, entry in enumerate(entries):
            words = tokenize(" ".join((*entry.headings, entry.text)))
            self._lengths[ordinal] = len(words)
            for word, count in Counter(words).items():
                postings.setdefault(word, []).append((ordinal, count))
        self._postings = {word: np.array(pairs).T for word, pairs in postings.items()}

    def top(self, query: str, k: int, visible: Sequence[int] | None = None) -> dict[int, float]:
        """The `k` best scores by ordinal. An entry that shares no word with the query is never returned.

        Word statistics count only the entries searched, so one customer's edit cannot reorder another's recall.
        """
        searched = self._searched
        if visible is not None:
            searched = np.zeros_like(searched)
            searched[list(visible)] = True
            searched &= self._searched
        total = int(searched.sum())
        if not total:
            return {}
        mean_length = max(float(self._lengths[searched].mean()), 1.0)
        scores = np.zeros(len(searched))
        for word in sorted(set(tokenize(query)) & self._postings.keys()):
            posting = self._postings[word]
            ordinals, counts = posting[:, searched[posting[0]]]
            rarity = math.log(1 + (total - len(ordinals) + 0.5) / (len(ordinals) + 0.5))
            damping = _K1 * (1 - _B + _B * self._lengths[ordinals] / mean_length)
            scores[ordinals] += rarity * counts * (_K1 + 1) / (counts + damping)
        matched = np.flatnonzero(scores)
        # Rounding keeps a last-digit difference between machines from deciding a tie. Ties go to the earlier entry.
        best = matched[np.argsort(-scores[matched].round(9), kind="stable")[:k]]
        return {int(ordinal): float(scores[ordinal]) for ordinal in best}
