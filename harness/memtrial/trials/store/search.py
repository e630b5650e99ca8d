"""Searching the lists of trials. Unlike the engine's search, it can look inside JSON, and folds only ASCII."""

import json
import re
from collections.abc import Sequence

from memtrial_memory.internal import searched_words, storable


def has_words(search: str, columns: Sequence[str], in_json: Sequence[tuple[str, str]] = ()) -> tuple[str, list[str]]:
    """Clauses that begin with AND, and their parameters. Each word must be in one of the columns.

    `in_json` pairs a column of JSON with a LIKE pattern, in which {} is the part of it to search.
    """
    tests = " OR ".join(f"LOWER({name}) LIKE LOWER(?) ESCAPE '!'" for name in (*columns, *(at for at, _ in in_json)))
    words, params = searched_words(storable(search)), []
    for word in words:
        params += [_anywhere(word)] * len(columns)
        params += (pattern.format(_anywhere(json.dumps(word)[1:-1])) for _, pattern in in_json)
    return f" AND ({tests})" * len(words), params


def _anywhere(word: str) -> str:
    return "%" + re.sub("[%_!]", r"!\g<0>", word) + "%"
