"""The triage agent sorts the queue. Like a person skimming an inbox, it leans on the subject line."""

from desk_notes import Labels, follow_memory
from desk_words import terms

from memtrial import Request

SUBJECT_WEIGHT = 1.5


def decide(request: Request) -> Labels:
    ticket = dict.fromkeys(terms(request.case["body"]), 1.0)
    ticket |= dict.fromkeys(terms(request.case["subject"]), SUBJECT_WEIGHT)
    return follow_memory(request, ticket)
