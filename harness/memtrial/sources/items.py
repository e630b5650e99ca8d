"""What every structured memory is reduced to, and how that becomes entries."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from memtrial.files.cells import as_text, fold, trim
from memtrial.files.text import unix_newlines
from memtrial.sources.left_out import LeftOut
from memtrial_memory import Entry, InputError
from memtrial_memory.internal import excerpt

# These change when a store is touched or exported again, and say nothing to an agent.
_TIMES = (
    r"(date)?(created|updated|modified|edited|accessed|exported|retrieved|inserted)(at|on|date|time)?"
    r"|last(updated?|modified|edited|accessed|used|seen)(at|on|date|time)?|timestamp"
)
_VOLATILE = re.compile(rf"{_TIMES}|hash|etag|embeddings?|vector|(access|use|hit)count")
_SECRET = re.compile(
    r"(apikeys?|secrets?|password|passwd|(access|refresh|auth|api|bearer|session|bot|id)token|(private|access|secret)key"
    r"|credentials?|environmentvariables|envvars|connectionstring)$|^(token|env|(custom)?headers|authorization)$"
)
_SECRET_VARIABLE = re.compile(r"[A-Z0-9_]+_(TOKEN|KEY)")
# Some names have two meanings, and the value tells which: env = "production", hash = "sha256", vector = "email".
_WORD = re.compile(r"(?![0-9a-f]+$)[a-z]{2}[a-z _-]{0,24}[\d-]{0,5}[a-z]?", re.IGNORECASE)


@dataclass(frozen=True)
class MemoryItem:
    """One thing that a memory file says. It becomes one entry."""

    text: str
    key: str = ""
    """A name that stays the same when the text is edited. Without one, an edit is matched by its wording."""
    headings: tuple[str, ...] = ()
    """What an agent must be told to understand the text. Unlike metadata, headings reach it with any delivery."""
    metadata: Mapping[str, object] = field(default_factory=dict)
    """Facts about the item, such as a `user_id` for a suite's `scope`."""
    preface: str | None = None
    """If set, the item is a passage under this description, and not a line of a list."""
    place: str = field(default="", compare=False)
    """Where it is in the file, such as "line 4", for messages."""

    def __post_init__(self) -> None:
        if isinstance(self.headings, str):
            raise TypeError(f'headings must be a tuple, such as ("{excerpt(self.headings)}",)')


def to_entries(items: Iterable[MemoryItem], name: str, source: str, left_out: LeftOut) -> list[Entry]:
    entries: list[Entry] = []
    first_with_key: dict[str, tuple[MemoryItem, object]] = {}
    above: tuple[str, ...] = ()
    for item in items:
        if not isinstance(item, MemoryItem):
            raise TypeError(f"read must give a MemoryItem for each item, not a {type(item).__name__}")
        if not (text := clean(item.text)):
            left_out.add("the description of an empty entry", item.preface)
            continue
        key, headings = clean(item.key), tuple(" ".join(clean(heading).split()) for heading in item.headings)
        kept = without_secrets(dict(item.metadata), left_out)
        metadata = {as_text(label): shown for label in item.metadata if (shown := clean(kept.get(label)))}
        if key in first_with_key:
            first, content = first_with_key[key]
            if content == (text, headings, metadata):  # pages of an export overlap
                continue
            places = f" ({first.place} and {item.place})" if item.place else ""
            raise InputError(f'{name}: two entries have the key "{excerpt(key)}"{places}. Give each a key of its own.')
        if key:
            first_with_key[key] = item, (text, headings, metadata)
        before = ""
        if headings != above:
            before = ("\n" if entries else "") + (f"## {' > '.join(headings)}\n" if headings else "")
        before += "- " if item.preface is None else clean(item.preface) + "\n\n" if item.preface else ""
        above = headings
        entries.append(Entry(f"{source}:{key}" if source and key else key, text, source, headings, metadata, before))
    return entries


def is_volatile(label: str, value: object = None) -> bool:
    name = fold(label)
    return bool(_VOLATILE.fullmatch(name)) and not (name in ("hash", "vector") and _is_word(value))


def is_time_stamp(label: str, value: object) -> bool:
    return bool(re.fullmatch(_TIMES, fold(label))) and not isinstance(value, dict | list | bool)


def is_secret(label: str, value: object = None) -> bool:
    name = fold(label)
    return bool(_SECRET.search(name) or _SECRET_VARIABLE.fullmatch(label)) and not (name == "env" and _is_word(value))


def _is_word(value: object) -> bool:
    return isinstance(value, str) and bool(_WORD.fullmatch(value))


def without_secrets(value: Any, left_out: LeftOut | None = None, *, is_record: bool = True) -> Any:
    """Also without records' stamps, and with objects' members in order, so that equal values give equal text.

    An object in a list is a record, and so is all that a record holds.
    """
    if isinstance(value, list):
        return [without_secrets(member, left_out) for member in value]
    if not isinstance(value, dict):
        return value
    kept = {}
    for label, member in sorted(value.items()):
        if is_secret(label, member):
            if left_out:
                left_out.add(f'the possible secret "{excerpt(label)}"', member)
        elif is_record and is_volatile(label, member):
            if left_out:
                left_out.add_members({label: member}, incidental=True)
        else:
            kept[label] = without_secrets(member, left_out, is_record=is_record)
    return kept


def described(fields: Mapping[str, object]) -> str:
    """Named values on one line."""
    return "; ".join(f"{label}: {shown}" for label, value in fields.items() if (shown := clean(value)))


def clean(value: object) -> str:
    return unicodedata.normalize("NFC", trim(unix_newlines(as_text(value))))
