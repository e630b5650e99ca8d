"""The memory system and the agent of woz.py. Neither calls a model."""

import json
import re
from functools import cache
from typing import Any

SLOTS = ("food", "area", "price range")
_parsed = cache(json.loads)


class Writer:
    """It takes a message's values from the data's `labels`, or finds the words of the `ontology` in its text."""

    def __init__(self, options: dict[str, Any], folder: object) -> None:
        self._options = options
        self._facts: dict[str, dict[str, Any]] = {}

    def match(self, text: str) -> dict[str, str]:
        ontology, found = _parsed(self._options["ontology"])["informable"], {}
        for slot in SLOTS:
            values = "|".join(map(re.escape, sorted(ontology[slot], key=len, reverse=True)))
            for value in re.findall(rf"\b({values})(?:ly)?\b", text.lower()):
                found[slot] = value
        return found

    def add(self, session: Any, scope: object) -> dict[str, float]:
        labels = _parsed(self._options.get("labels", "null"))
        for message in (each for each in session.messages if each.role == "user"):
            for slot, value in (labels[message.id] if labels else self.match(message.content)).items():
                if slot == self._options.get("drops"):
                    continue
                mark = " is" if slot == self._options.get("rewords") else ":"  # the agent knows only the colon
                held, text = self._facts.get(slot), f"Preferred {slot}{mark} {value}"
                if not held or (self._options["keep"] == "last" and held["text"] != text):
                    self._facts[slot] = {"text": text, "sources": [message.id] * self._options["sources"]}
        return {"cost": 0}

    def search(self, query: str, scope: object, k: int) -> list[dict[str, Any]]:
        return [fact for slot, fact in self._facts.items() if slot != self._options.get("hides")][:k]

    def entries(self, scope: object) -> list[dict[str, Any]]:
        return list(self._facts.values())


def answer(request: Any) -> dict[str, str | None]:
    facts = (entry.text.removeprefix("Preferred ").split(": ") for entry in request.entries if ": " in entry.text)
    return dict.fromkeys(SLOTS) | dict(facts)
