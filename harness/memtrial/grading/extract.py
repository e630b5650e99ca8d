"""Finding the JSON objects in a reply, whatever fences or prose surround them."""

import json
import re
from typing import Any

_OBJECT_START = re.compile(r'\{\s*["}]')
_MOST_FALSE_STARTS = 100  # each can scan to the end of the reply
_END_OF_THINKING = "</think>"


class Repeated:
    """Stands for a key that an object gives twice, with different values."""

    def __init__(self, *values: Any) -> None:
        self.values = values


def json_objects(text: str) -> list[dict[str, Any]]:
    """Every outermost object, leaving out those in a model's <think> section."""
    if not text.lstrip().startswith("{"):
        text = text.rpartition(_END_OF_THINKING)[2]
    if text.lstrip().startswith("<think>"):  # cut off while thinking, so whatever it wrote is a draft
        return []
    objects = []
    position = false_starts = 0
    while (start := _OBJECT_START.search(text, position)) and false_starts < _MOST_FALSE_STARTS:
        try:
            found, position = _decoder.raw_decode(text, start.start())
            objects.append(found)
        except (ValueError, RecursionError) as error:
            # What is nested in a broken object is no answer, so go on from where it broke.
            position = max(start.start() + 1, getattr(error, "pos", len(text)))
            false_starts += 1
    return objects


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        found[key] = Repeated(found[key], value) if key in found and found[key] != value else value
    return found


_decoder = json.JSONDecoder(object_pairs_hook=_object, strict=False)
