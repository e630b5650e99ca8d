"""How well each candidate matches a query, from its keywords, its vector and the turns around it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from memtrial_memory.bm25 import cosine_share
from memtrial_memory.records import Kind

REACH = 2
# The share of a turn's keyword score that goes to the turns so many places on. An answer follows its question.
_SPREAD = {1: 0.5, 2: 0.3, -1: 0.3, -2: 0.2}
# A turn says little by itself, so its vector counts for less than a belief's.
_TURNS_COSINE_SHARE = {"hashed": 0.1}
_TURNS_MODEL_SHARE = 0.6
TURNS_LENGTH_WEIGHT = 0.3
_SPEAKER = re.compile(r"(?:\[[^\]\n]{1,40}\] ?)?[^\W\d][\w.'-]*(?: [\w.'-]+){0,2}: ")


class Candidate(NamedTuple):
    id: str
    number: int
    """Its place in the order of writing. It is read only with a language."""
    words: Sequence[str]
    vector: bytes
    confidence: float
    affirmed_at: int
    user: str
    is_turn: bool


def is_turn(kind: str, text: str) -> bool:
    """An episode, or a text that starts with a speaker's name, as in "Ana: Hello"."""
    return kind == Kind.EPISODE or bool(_SPEAKER.match(text))


def conversations(candidates: Sequence[Candidate], places: Sequence[int]) -> list[dict[int, int]]:
    """For each candidate, the index of each turn near it, by its distance. Empty unless it is in a conversation."""
    turns = {
        (each.user, place): at for at, (each, place) in enumerate(zip(candidates, places, strict=True)) if each.is_turn
    }
    around: list[dict[int, int]] = [{} for _ in candidates]
    for (user, place), at in turns.items():
        for direction in (1, -1):
            for step in range(direction, direction * (REACH + 1), direction):
                if (user, place + step) not in turns:
                    break
                around[at][step] = turns[user, place + step]
    return [near if len(near) >= REACH else {} for near in around]


def relevances(
    matches: Sequence[float], similarities: Sequence[float], around: Sequence[dict[int, int]], embedder: str
) -> list[float]:
    """From 0 to 1."""
    spread = [
        match + sum(_SPREAD[-step] * matches[other] for step, other in near.items()) if near else match
        for match, near in zip(matches, around, strict=True)
    ]
    best, of_turns = max(spread) or 1.0, _TURNS_COSINE_SHARE.get(embedder, _TURNS_MODEL_SHARE)
    of_others = cosine_share(embedder)
    shares = (of_turns if near else of_others for near in around)
    return [
        share * max(similarity, 0) + (1 - share) * match / best
        for share, similarity, match in zip(shares, similarities, spread, strict=True)
    ]
