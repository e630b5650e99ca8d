"""The support agent answers the customer. It goes by the message itself, and leaves severity to triage."""

from desk_notes import Labels, follow_memory
from desk_words import terms

from memtrial import Request


def decide(request: Request) -> Labels:
    answer = follow_memory(request, dict.fromkeys(terms(request.case["body"]), 1.0))
    del answer["severity"]
    return answer
