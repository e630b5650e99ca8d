"""What a caller asks the engine to hold, checked before any transaction starts."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime

from memtrial_memory.clock import FOREVER, to_micros
from memtrial_memory.errors import InputError, excerpt
from memtrial_memory.log.changes import Change, Fields
from memtrial_memory.log.texts import as_json, checked
from memtrial_memory.records import Belief, Hit, Stance

DEFAULT_CONFIDENCE = 0.8
LONGEST_KEY = 1000
SHARED_KEY = re.compile(r"(.+)\[(?:([#?])|@)[0-9a-f]{16}\]", re.DOTALL)
"""In a version, the key of one value of a multi-valued key (#), of one side of a dispute (?), or of one of
several users' beliefs (@)."""

Cited = str | Belief | Hit


@dataclass(frozen=True)
class EvidenceInput:
    """The evidence for a change to a belief."""

    text: str = ""
    source: str = ""
    episode_id: str | None = None

    def __post_init__(self) -> None:
        checked(self.text, "evidence", required=False)
        checked(self.source, "source", required=False, longest=LONGEST_KEY)

    def record(self, change: Change, belief_id: str, stance: Stance) -> None:
        change.insert("evidence", self.row(change, belief_id, stance), event=stance)

    def row(self, change: Change, belief_id: str, stance: Stance) -> Fields:
        change.store(self.text, self.source)
        return {
            "belief_id": belief_id,
            "stance": stance,
            "text_id": change.text_id(self.text),
            "source_text_id": change.text_id(self.source),
            "episode_id": self.episode_id,
            "recorded_at": change.now,
        }


@dataclass(frozen=True)
class Claim:
    """A text to be believed under a key. With no `metadata`, it keeps that of the belief which it replaces."""

    key: str
    text: str
    confidence: float = DEFAULT_CONFIDENCE
    valid_from: datetime | None = None
    valid_to: datetime | None = None
    metadata: Mapping[str, str] | None = None

    def __post_init__(self) -> None:
        check_key(self.key)
        checked(self.text, "text")
        confidence = self.confidence
        if isinstance(confidence, bool) or not isinstance(confidence, int | float) or not 0 <= confidence <= 1:
            raise InputError(f"Confidence is a number from 0 to 1, not {excerpt(repr(confidence))}.")
        metadata_json(self.metadata)


def valid_span(claim: Claim, now: int) -> tuple[int, int]:
    start = now if claim.valid_from is None else to_micros(claim.valid_from)
    stop = FOREVER if claim.valid_to is None else to_micros(claim.valid_to)
    if stop <= start:
        began = claim.valid_from or "which is the time of the write unless you give it"
        raise InputError(f"valid_to ({claim.valid_to}) must be later than valid_from ({began}).")
    return start, stop


def split_key(entry_key: str) -> tuple[str, str]:
    """The key of the belief that an entry stands for, and the mark of how it shares that key, if it does."""
    shared = SHARED_KEY.fullmatch(entry_key)
    return (shared[1], shared[2] or "") if shared else (entry_key, "")


def check_key(key: str) -> None:
    if SHARED_KEY.fullmatch(checked(key, "key", longest=LONGEST_KEY)):
        raise InputError(f'The key "{excerpt(key)}" ends like those that a snapshot makes. Leave off the brackets.')


def metadata_json(metadata: Mapping[str, str] | None, what: str = "metadata") -> str | None:
    if not metadata:
        return None
    if not isinstance(metadata, Mapping) or not all(
        isinstance(part, str) for item in metadata.items() for part in item
    ):
        raise InputError(f'The {what} must map strings to strings, such as {{"user_id": "7"}}.')
    return as_json(dict(metadata), what)


def served_entries(cited: Iterable[Cited]) -> dict[str, str]:
    """For each hit from a version, its belief's id and that version's."""
    return {hit.id: hit.entry_id.partition(":")[0] for hit in cited if isinstance(hit, Hit) and hit.entry_id}


def cited_ids(cited: Iterable[Cited] | Cited, as_entries: bool = False) -> list[str]:
    """The ids of what was given as ids, beliefs or hits. With `as_entries`, a hit from a version names its entry."""
    items = [cited] if isinstance(cited, Cited) else cited
    ids = ((as_entries and getattr(item, "entry_id", None)) or getattr(item, "id", item) for item in items)
    return list(dict.fromkeys(checked(id, "id", longest=100) for id in ids))
