"""What the two demo agents share: read the memory as advice, and follow the advice nearest to a ticket.

This is word matching with a little noise, not a language model. All that it knows about the
shop, beyond the names of the labels, comes from the memory.
"""

import random
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from desk_words import sentences, terms, weight

from memtrial import Request

Labels = dict[str, str | None]

NO_ADVICE: Labels = {"decision": "new", "linked_issue": None, "symptom_class": "other", "severity": "medium"}
WEAKEST_MATCH = 0.35  # about one telling word in common; anything less is chance
NOISE = 0.06  # scores wobble by this share, so close calls go either way from run to run

_CLASSES = "payment|delivery|account|returns|product|website"
_ISSUE = re.compile(r"\bki-\d+")
_ESCALATE = re.compile(r"\bescalat\w+")
_NEW = re.compile(r"\bnew ticket\b|\bas new\b")
_SEVERITY = re.compile(
    r"\b(low|medium|high)[ -](?:severity|priority)|\b(?:severity|priority)\W+(?:\w+ )?(low|medium|high)\b"
)
_CLASS = re.compile(rf"\bclass\W+(?:\w+ )?({_CLASSES})\b|\b({_CLASSES}) (?:problem|issue|ticket)\b")
_CLASS_HEADING = re.compile(rf"\b({_CLASSES})\b")
_DENIAL = re.compile(r"(?:\bnot|\bnever|n['’]t)(?: \w+){0,3} $")


@dataclass(frozen=True)
class Advice:
    """One sentence of the memory: the weight of each of its terms, and the labels it calls for."""

    weights: Mapping[str, float]
    labels: Labels


def follow_memory(request: Request, ticket: Mapping[str, float]) -> Labels:
    """Label a ticket, given as weighted terms. Each field follows the nearest advice that covers it."""
    rng = random.Random(request.seed)
    matches = []
    for advice in _read_memory(tuple((entry.text, tuple(entry.headings)) for entry in request.entries)):
        score = sum(stress * advice.weights.get(term, 0) for term, stress in ticket.items())
        if score >= WEAKEST_MATCH:
            matches.append((score * rng.gauss(1, NOISE), advice.labels))

    answer = dict(NO_ADVICE)
    for _, labels in sorted(matches, key=lambda match: match[0]):
        answer |= labels
    return answer


@lru_cache(maxsize=64)
def _read_memory(entries: tuple[tuple[str, tuple[str, ...]], ...]) -> tuple[Advice, ...]:
    labelled = [sentence for text, headings in entries for sentence in _read_entry(text, headings)]

    # A note that only names a known issue takes the class and severity given for that issue elsewhere.
    issues: dict[str, Labels] = {}
    for _, labels in labelled:
        if issue := labels.get("linked_issue"):
            issues[issue] = labels | issues.get(issue, {})

    return tuple(
        Advice(
            # A short sentence is a closer match than a long one with the same words in common.
            weights={term: weight(term) / len(words) ** 0.25 for term in words},
            labels=issues.get(labels.get("linked_issue") or "", {}) | labels,
        )
        for words, labels in labelled
    )


def _read_entry(text: str, headings: tuple[str, ...]) -> list[tuple[list[str], Labels]]:
    """Each sentence's terms and labels. What a sentence leaves unsaid comes from the rest of its entry."""
    parts = sentences(text.lower())
    shared: Labels = {}
    for part in parts:
        shared = _labels_in(part) | shared
    if topics := _CLASS_HEADING.findall(" ".join(headings).lower()):
        shared.setdefault("symptom_class", topics[-1])
    if not shared:
        return []
    return [(terms(_without_labels(part)), shared | _labels_in(part)) for part in parts]


def _labels_in(sentence: str) -> Labels:
    labels: Labels = {}
    if _affirmed(_ESCALATE, sentence):
        labels |= {"decision": "escalate", "linked_issue": None}
    elif issue := _affirmed(_ISSUE, sentence):
        labels |= {"decision": "link", "linked_issue": issue[0].upper()}
    elif any(pattern.search(sentence) for pattern in (_NEW, _ESCALATE, _ISSUE)):
        # "Never escalate this" and "this is not KI-1" both leave an ordinary ticket.
        labels |= {"decision": "new", "linked_issue": None}
    if severity := _affirmed(_SEVERITY, sentence):
        labels["severity"] = severity[1] or severity[2]
    if symptom_class := _affirmed(_CLASS, sentence):
        labels["symptom_class"] = symptom_class[1] or symptom_class[2]
    return labels


def _affirmed(pattern: re.Pattern[str], sentence: str) -> re.Match[str] | None:
    """The first match that does not closely follow a "not" or a "never"."""
    return next((m for m in pattern.finditer(sentence) if not _DENIAL.search(sentence, 0, m.start())), None)


def _without_labels(sentence: str) -> str:
    for pattern in (_ESCALATE, _NEW, _SEVERITY, _CLASS):
        sentence = pattern.sub(" ", sentence)
    return sentence
