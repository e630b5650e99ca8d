"""An intent classifier with no model: the solved examples that it recalls vote, the closest loudest."""

import re
from collections import defaultdict

from memtrial import Request

_EXAMPLE = re.compile(r"(?P<text>.*) => (?P<intent>\S+)\s*", re.DOTALL)
_SHARPNESS = 3  # one close example should outvote several distant ones


def decide(request: Request) -> dict[str, str | None]:
    ticket = _trigrams(request.case["text"])
    votes: dict[str, float] = defaultdict(float)
    for entry in request.entries:
        if example := _EXAMPLE.fullmatch(entry.text):
            votes[example["intent"]] += _similarity(ticket, _trigrams(example["text"])) ** _SHARPNESS
    return {"intent": max(votes, key=votes.__getitem__, default=None)}


def _trigrams(text: str) -> set[str]:
    """Runs of three letters, so that "declined" is close to "decline" and survives a typo."""
    letters = " " + " ".join(re.findall(r"\w+", text.lower())) + " "
    return {letters[start : start + 3] for start in range(len(letters) - 2)}


def _similarity(first: set[str], second: set[str]) -> float:
    return len(first & second) / max(len(first | second), 1)
