"""How well each candidate matches a query, from its keywords, its vector and the turns around it."""

import re
from collections.abc import Sequence
from itertools import groupby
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
_UNNAMED = ""
_SPEAKER = re.compile(r"(?:\[[^\]\n]{1,40}\] ?)?([^\W\d][\w.'-]*(?: [\w.'-]+){0,2}): ")


class Candidate(NamedTuple):
    id: str
    number: int
    """Its place in the order of writing. It is read only with a language."""
    words: Sequence[str]
    vector: bytes
    confidence: float
    affirmed_at: int
    user: str
    speaker: str | None
    """None unless it may be a turn of a conversation."""


def speaker_of(kind: str, text: str) -> str | None:
    """An episode is a turn whoever speaks. Another text must start with a name, as in "Ana: Hello"."""
    if kind == Kind.EPISODE:
        return _UNNAMED
    return found[1] if (found := _SPEAKER.match(text)) else None


def conversations(candidates: Sequence[Candidate], places: Sequence[int]) -> list[dict[int, int]]:
    """For each candidate, the index of each turn near it, by its distance. Empty unless it is in a conversation.

    The candidates are in the order of their users and places.
    """
    turns = [at for at, each in enumerate(candidates) if each.speaker is not None]
    around: list[dict[int, int]] = [{} for _ in candidates]
    for _, in_a_row in groupby(enumerate(turns), lambda pair: (candidates[pair[1]].user, places[pair[1]] - pair[0])):
        run = [at for _, at in in_a_row]
        if len(run) > REACH and _take_turns([candidates[at].speaker for at in run]):
            for place, at in enumerate(run):
                around[at] = {step: run[place + step] for step in _SPREAD if 0 <= place + step < len(run)}
    return around


def _take_turns(speakers: Sequence[str | None]) -> bool:
    """Someone speaks again after someone else. Labels, as in "Note: " or "Name: " and "City: ", seldom do."""
    changes = [speaker for speaker, _ in groupby(speakers)]
    return changes == [_UNNAMED] or len(set(changes)) < len(changes)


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
