"""A stand-in for your agent. It is no language model: it follows the entry that shares most words with the message.

Replace the body of `decide`, which may be async, with a call to your own agent. It is given:

    request.case      the case's columns, as text
    request.memory    the memory as one block of text, ready for a prompt
    request.entries   the same memory entry by entry, each with .key and .text
    request.seed      a number that differs on every run

Return a dict, or a JSON string, with the fields that memtrial.toml lists.
"""

import re

from memtrial import Request

TEAMS = ("facilities", "people", "it")
FILLER = {"a", "an", "and", "by", "for", "i", "in", "is", "my", "not", "of", "or", "so", "the", "to"}


def decide(request: Request) -> dict[str, object]:
    message = words(request.case["message"])
    most_shared, advice = 0, set[str]()
    for entry in request.entries:
        situation, _, action = entry.text.rpartition(":")  # entries read "situation: team, urgent"
        shared = len(message & words(situation))
        if shared > most_shared:
            most_shared, advice = shared, words(action)
    return {"team": next((team for team in TEAMS if team in advice), "unknown"), "urgent": "urgent" in advice}


def words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower())) - FILLER
