"""A small memory system. Patterns stand in for the model that would pick facts out of a conversation."""

import re
from pathlib import Path
from typing import Any

PATTERNS = {
    "Delivery address": r"\d+ [A-Z]\w+ [A-Z]\w+, [A-Z]\w+",
    "Phone number": r"0\d{4} \d{6}",
    "Leave parcels": r"(?<=leave parcels )[^.]+",
}


class CustomerNotes:
    """A note on a topic that already has one is a duplicate, which it can "replace" or "skip"."""

    def __init__(self, options: dict[str, Any], folder: Path) -> None:
        self.replaces = options["duplicates"] == "replace"
        self.notes: dict[str, dict[str, Any]] = {}

    def add(self, session: Any, scope: dict[str, str]) -> dict[str, float]:
        for message in (each for each in session.messages if each.role == "user"):
            for topic, pattern in PATTERNS.items():
                if (found := re.search(pattern, message.content)) and (self.replaces or topic not in self.notes):
                    self.notes[topic] = {"text": f"{topic}: {found[0]}", "sources": [message.id]}
        return {"cost": 0}

    def search(self, query: str, scope: dict[str, str], k: int) -> list[dict[str, Any]]:
        asked = set(re.findall(r"\w+", query.lower()))
        topics = sorted(self.notes, key=lambda topic: -len(asked.intersection(topic.lower().split())))
        return [self.notes[topic] for topic in topics[:k]]

    def entries(self, scope: dict[str, str]) -> list[dict[str, Any]]:
        return list(self.notes.values())
