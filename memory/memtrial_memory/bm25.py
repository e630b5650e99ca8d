"""Keyword scores, and their blend with cosine. Recall over a version and over the beliefs share them.

Robertson and Zaragoza (2009), "The Probabilistic Relevance Framework: BM25 and Beyond".
"""

import math

K1 = 1.2
B = 0.75


def cosine_share(embedder: str) -> float:
    """The rest of a blended score is BM25, scaled so that the best match has 1.

    Hashed vectors do not know which words are rare, and need its help. It only settles near-ties for a model's.
    """
    return 0.75 if embedder == "hashed" else 0.95


def rarity(holders: int, total: int) -> float:
    return math.log(1 + (total - holders + 0.5) / (holders + 0.5))
