"""The default embedder: words and pieces of words, hashed into a fixed width. It needs no download.

It knows spelling, not meaning. Weinberger et al. (2009), "Feature Hashing for Large Scale Multitask Learning".
"""

import math
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from zlib import crc32

from memtrial_memory.tokens import tokenize

_WIDTH = 1024
_LONGEST_TEXT = 20_000  # characters; more would only fill every bucket
_LONGEST_WORD = 40
_PAIR_WEIGHT = 0.5


class HashedEmbedder:
    name = "hashed"

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        return [_embed(text[:_LONGEST_TEXT]) for text in texts]


def _embed(text: str) -> list[float]:
    words = [word[:_LONGEST_WORD] for word in tokenize(text) or text.split()]
    vector = [0.0] * _WIDTH
    for word, count in Counter(words).items():
        weight = 1 + math.log(count)
        for bucket, sign in _word_features(word):
            vector[bucket] += sign * weight
    for first, second in set(pairwise(words)):
        bucket, sign = _feature(f"{first} {second}")
        vector[bucket] += sign * _PAIR_WEIGHT
    return vector


@lru_cache(maxsize=20_000)
def _word_features(word: str) -> tuple[tuple[int, int], ...]:
    """A long word has more pieces and so more weight, which stands in for its rarity."""
    marked = f"<{word}>"
    pieces = {marked[start : start + size] for size in (3, 4, 5) for start in range(len(marked) - size + 1)}
    return tuple(_feature(piece) for piece in sorted(pieces | {marked}))


def _feature(piece: str) -> tuple[int, int]:
    code = crc32(piece.encode(errors="replace"))
    return code % _WIDTH, 1 if code >> 31 else -1
