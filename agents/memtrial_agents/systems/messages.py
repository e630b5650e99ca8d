"""How the built-in systems read a conversation."""

import math
from collections import Counter
from collections.abc import Sequence

from memtrial_agents.systems.base import Message, Session
from memtrial_memory.internal import tokenize

_INSTRUCTING_ROLES = ("system", "developer")
_STEM = 5
_FURTHER_SHARE = 0.5


def said_in(session: Session) -> list[Message]:
    """An agent's instructions are no memories."""
    return [message for message in session.messages if message.role.lower() not in _INSTRUCTING_ROLES]


def with_speaker(message: Message) -> str:
    return f"{message.name}: {message.content}" if message.name else message.content


def likely_sources(text: str, messages: Sequence[Message]) -> list[str]:
    """The ids of the messages that a model's summary most likely came from. If none shares a word with it, all.

    To name all of them always would let a kept fact vouch for one that was dropped from the same conversation.
    """
    words = [_stems(with_speaker(message)) for message in messages]
    holders = Counter(word for own in words for word in own)
    unexplained, ids, least = _stems(text), [], 0.0
    while messages:
        scores = [math.fsum(math.log(1 + len(words) / holders[word]) for word in own & unexplained) for own in words]
        if (best := max(scores)) <= least:
            break
        least = least or best * _FURTHER_SHARE
        unexplained -= words[scores.index(best)]
        ids.append(messages[scores.index(best)].id)
    return ids or [message.id for message in messages]


def _stems(text: str) -> set[str]:
    return {word[:_STEM] for word in tokenize(text)}
