"""What can be known of a fact with no model: which texts have its words, and which messages they came from."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from memtrial.grading.checks.phrases import Prose
from memtrial_agents.systems.base import Message, Remembered
from memtrial_memory.internal import tokenize


class Wording(NamedTuple):
    """The ways in which one value may be written."""

    phrases: Sequence[str]

    def span(self, text: str) -> tuple[int, int] | None:
        spans = (_prose(text).find(phrase, whole_words=True) for phrase in self.phrases if phrase.strip("* "))
        return next(filter(None, spans), None)

    def is_in(self, text: str) -> bool:
        return self.span(text) is not None

    def around(self, text: str) -> tuple[str, str]:
        start, end = self.span(text) or (0, 0)
        return _prose(text).text[:start], _prose(text).text[end:]

    def topic(self, text: str) -> tuple[str, ...]:
        """What a text says the value is: "lives in", for "Lives in Porto". If it starts with the value, the rest."""
        before, after = self.around(text)
        return undated(before) or undated(after)


class Said:
    """One user's messages, oldest first."""

    def __init__(self, messages: Sequence[Message]) -> None:
        self._messages = messages
        counts = Counter(message.id for message in messages)
        self._places = {message.id: place for place, message in enumerate(messages) if counts[message.id] == 1}

    def known(self, ids: Iterable[str]) -> list[str]:
        """A source may be no message at all, such as "chat", and an id that repeats names no one message."""
        return [id for id in ids if id in self._places]

    def places(self, ids: Iterable[str], has_value: Callable[[str], bool]) -> list[int]:
        """Of these messages, or if there are none, of those that have the value."""
        return sorted(self._places[id] for id in ids) or [
            place for place, message in enumerate(self._messages) if has_value(message.content)
        ]

    def has_once(self, value: Wording) -> bool:
        """Then it can stand for only one fact. The assistant may have repeated it in its reply."""
        first, *others = self.places((), value.is_in) or [-1]
        if first < 0 or value.is_in(value.around(self._messages[first].content)[1]):
            return False
        return not others or (others == [first + 1] and self._messages[first + 1].role == "assistant")


class Held(NamedTuple):
    """One arm's memory, in one run."""

    hits: Sequence[Remembered]
    entries: Sequence[Remembered]
    """All that is known to be stored, with the hits first."""
    is_whole: bool
    """Only then is a fact that is not among the entries known to be missing."""

    @classmethod
    def of(cls, hits: Sequence[Remembered], stored: Sequence[Remembered] | None, said: Said) -> "Held":
        # A list that lacks a hit is not whole, as when it is only a first page. A search may add a date or a score.
        is_whole = stored is not None and all(
            any(each.text in hit.text or hit.text in each.text for each in stored) for hit in hits
        )
        entries = [Remembered(each.text, said.known(each.sources)) for each in (*hits, *(stored or ()))]
        return cls(entries[: len(hits)], entries, is_whole)


@lru_cache(maxsize=4096)
def words(text: str) -> tuple[str, ...]:
    return tuple(tokenize(text))


def undated(text: str) -> tuple[str, ...]:
    return tuple(word for word in words(text) if not word.isdigit())


def likeness(one: Remembered, other: Remembered) -> float:
    """The share of their words that both have."""
    ours, theirs = _word_set(one.text), _word_set(other.text)
    shared = len(ours & theirs)
    return shared / (len(ours) + len(theirs) - shared or 1)


@lru_cache(maxsize=16_384)
def _word_set(text: str) -> frozenset[str]:
    return frozenset(words(text))


@lru_cache(maxsize=4096)
def _prose(text: str) -> Prose:
    return Prose(text, case_sensitive=False)
