"""Searching the store's lists in SQL that every database takes."""

import json
import re
from collections.abc import Sequence

from memtrial_memory.internal import storable

_MOST_WORDS = 10


def has_words(search: str, columns: Sequence[str], in_json: Sequence[tuple[str, str]] = ()) -> tuple[str, list[str]]:
    """Clauses that begin with AND, and their parameters. Each word must be in one of the columns.

    `in_json` pairs a column of JSON with a LIKE pattern, in which {} is the part of it to search.
    """
    tests = " OR ".join(f"LOWER({name}) LIKE LOWER(?) ESCAPE '!'" for name in (*columns, *(at for at, _ in in_json)))
    words, params = storable(search).split()[:_MOST_WORDS], []
    for word in words:
        params += [_anywhere(word)] * len(columns)
        params += (pattern.format(_anywhere(json.dumps(word)[1:-1])) for _, pattern in in_json)
    return f" AND ({tests})" * len(words), params


def _anywhere(word: str) -> str:
    return "%" + re.sub("[%_!]", r"!\g<0>", word) + "%"
