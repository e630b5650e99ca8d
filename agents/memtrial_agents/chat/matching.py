"""Which entries have the words that a message uses."""

from collections.abc import Sequence

from memtrial_agents.chat import grammar
from memtrial_agents.chat.exchange import subject_of
from memtrial_agents.chat.words import CHAT, about_the_user, content, owners
from memtrial_memory import Belief, Kind

CANDIDATES = 20


def covering(wanted: set[str], entries: Sequence[Belief]) -> list[Belief]:
    """Those that have every word, or just the ones that are about nothing else, if there are any. Oldest first."""
    found = [entry for entry in entries if wanted and shared(wanted, entry) == len(wanted)]
    return sorted([entry for entry in found if is_named(wanted, entry)] or found, key=lambda entry: entry.recorded_at)


def is_named(wanted: set[str], entry: Belief) -> bool:
    """Whether these words are its subject, or its whole text."""
    said = grammar.restated(entry.text) if entry.kind == Kind.BELIEF else None
    return wanted in (content(subject_of(entry.key)), content(entry.text), content(said.key if said else ""))


def shared(wanted: set[str], entry: Belief) -> int:
    """How many of these words the entry has in one place."""
    if entry.kind == Kind.EPISODE and entry.source == CHAT:
        # A question is no answer, and a statement is answered for by the belief that it became.
        texts = [about_the_user(each.about) for each in grammar.commands(entry.text, "unclear")]
    else:
        texts = [entry.text]
    subject = content(subject_of(entry.key).removeprefix(grammar.NOTES))
    return max((len(wanted & (content(text) | subject)) for text in texts if not _other_owns(wanted, text)), default=0)


def _other_owns(wanted: set[str], text: str) -> bool:
    """My dog's name is not my name."""
    named = owners(text.partition(" is ")[0])
    return bool(named & wanted and named - wanted)
