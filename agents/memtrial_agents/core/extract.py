"""Finding the JSON objects in a reply, whatever fences or prose surround them."""

import json
import re
from typing import Any

_NAMES = r"(?:\w+:)?(?:think|thinking|thoughts?|reasoning|reflection|scratch_?pad|inner_monologue)"
# As tags, and as the special tokens of Mistral, Kimi, OpenThinker and gpt-oss.
_OPENS = (
    rf"<(?P<tag>{_NAMES})(?:\s[^<>]{{0,200}})?(?<!/)>|\[THINK]|◁think▷|<\|begin_of_thought\|>|<\|channel\|>analysis"
)
_CLOSES = rf"</{_NAMES}\s*>|\[/THINK]|◁/think▷|<\|end_of_thought\|>|<\|channel\|>final"
_END_OF_REASONING = re.compile(_CLOSES, re.I)
_MARK = re.compile(rf'(?P<object>\{{\s*["}}])|(?P<opens>{_OPENS})|{_CLOSES}', re.I)
_REASONING_MARK = re.compile(rf"(?P<opens>{_OPENS})|{_CLOSES}", re.I)
_MOST_FALSE_STARTS = 100  # each can scan to the end of the reply


class Repeated:
    """Stands for a key that an object gives twice, with different values."""

    def __init__(self, *values: Any) -> None:
        self.values = values


def json_objects(text: str) -> list[dict[str, Any]]:
    """Every outermost object, leaving out the drafts in a model's reasoning. A tag inside an object is only text."""
    objects: list[dict[str, Any]] = []
    position = false_starts = 0
    while mark := _MARK.search(text, position):
        position = mark.end()
        if false_starts == _MOST_FALSE_STARTS:
            ends = [end.end() for end in _END_OF_REASONING.finditer(text, mark.start())]
            return json_objects(text[ends[-1] :]) if ends else objects
        if mark["object"]:
            try:
                found, position = _decoder.raw_decode(text, mark.start())
                objects.append(found)
            except (ValueError, RecursionError) as error:
                # What is nested in a broken object is no answer, so go on from where it broke.
                broke_at = max(mark.start() + 1, getattr(error, "pos", len(text)))
                end = _END_OF_REASONING.search(text, mark.start(), broke_at)
                position = end.start() if end else broke_at
                false_starts += 1
        elif not mark["opens"]:  # a chat template opened the reasoning, so all that came before is a draft
            objects = []
        elif end := _closing(mark).search(text, position):
            position = end.end()
        elif not text[: mark.start()].rpartition("\n")[2].strip():  # cut off while reasoning
            break
        else:  # a sentence that mentions the tag
            false_starts += 1
    return objects


def without_reasoning(text: str) -> str:
    """What a reader of the reply is shown."""
    kept: list[str] = []
    start = position = mentions = 0
    while mentions < _MOST_FALSE_STARTS and (mark := _REASONING_MARK.search(text, position)):
        position = mark.end()
        if mark["opens"] and (end := _closing(mark).search(text, position)):
            kept.append(text[start : mark.start()])
            start = position = end.end()
        elif mark["opens"] and not text[: mark.start()].rpartition("\n")[2].strip():  # cut off while reasoning
            return "".join([*kept, text[start : mark.start()]]).strip()
        elif not (mark["opens"] or kept or start or text[: mark.start()].endswith("`")):  # a chat template opened it
            start = position
        else:
            mentions += 1
    return "".join([*kept, text[start:]]).strip()


def _closing(opening: re.Match[str]) -> re.Pattern[str]:
    return re.compile(rf"</{opening['tag']}\s*>", re.I) if opening["tag"] else _END_OF_REASONING


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        found[key] = Repeated(found[key], value) if key in found and found[key] != value else value
    return found


_decoder = json.JSONDecoder(object_pairs_hook=_object, strict=False)
