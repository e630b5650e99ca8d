"""Entries, the immutable versions that they make up, and the block of text that an agent is given."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import groupby

from memtrial_memory.errors import InputError, excerpt
from memtrial_memory.hashing import content_hash

TOMBSTONE = "[erased]"
DISPUTED_MARK = "- (disputed) "
_DERIVED_KEY = re.compile("#[0-9a-f]{16}")


@dataclass(frozen=True, slots=True)
class Entry:
    """One item in a version of a memory, such as a bullet or a paragraph of a Markdown file.

    `source` is its file's path within the memory, and empty when the memory is a single file. `before` and `after`
    are the text around it there, so that joining them with the texts gives back the file. The defaults make a list.
    """

    key: str
    text: str
    source: str = ""
    headings: tuple[str, ...] = ()
    metadata: Mapping[str, str] = field(default_factory=dict, hash=False)
    before: str = "- "
    after: str = "\n"

    @property
    def context(self) -> dict[str, object]:
        """Everything but the key and the text, as plain data."""
        return {
            "source": self.source,
            "headings": list(self.headings),
            "metadata": dict(self.metadata),
            "before": self.before,
            "after": self.after,
        }


@dataclass(frozen=True)
class Version:
    """An ordered list of entries, named by the hash of its content. Make one with `Version.of`."""

    id: str
    entries: tuple[Entry, ...] = field(repr=False, compare=False)
    erased: bool = field(default=False, compare=False)
    """Whether it has lost a text. It then shows a tombstone, and is trialled and released without that entry."""

    @classmethod
    def of(cls, entries: Iterable[Entry]) -> "Version":
        """Entries with an empty key get one from their source, headings, text and occurrence."""
        keyed = tuple(_with_keys(entries))
        return cls(version_id(keyed), keyed)

    def without_erased(self) -> "Version":
        """What is left of it, as a version of its own."""
        return Version.of(entry for entry in self.entries if entry.text != TOMBSTONE) if self.erased else self

    @cached_property
    def text(self) -> str:
        """The whole memory, as its author wrote it."""
        return "".join(render(self, range(len(self.entries))))


def version_id(entries: Iterable[Entry]) -> str:
    return content_hash([(entry.key, entry.text, entry.context) for entry in entries])


def has_derived_key(entry: Entry) -> bool:
    """Whether the key is a hash of the content, which changes with any edit, rather than a name."""
    return is_derived_key(entry.key)


def is_derived_key(key: str) -> bool:
    return bool(_DERIVED_KEY.fullmatch(key))


def _with_keys(entries: Iterable[Entry]) -> Iterable[Entry]:
    occurrences: Counter[tuple[object, ...]] = Counter()
    keys: set[str] = set()
    for entry in entries:
        if not entry.key:
            content = (entry.source, entry.headings, entry.text)
            occurrences[content] += 1
            entry = replace(entry, key="#" + content_hash(*content, occurrences[content])[:16])
        if entry.key in keys:
            raise InputError(f'Two entries have the key "{excerpt(entry.key)}". Give each a key of its own.')
        keys.add(entry.key)
        yield entry


def render(version: Version, ordinals: Iterable[int]) -> Iterator[str]:
    """The pieces that join into the block for these entries, given in the version's order.

    A source that is wholly there appears as it was written, in one piece. Other entries are listed under their
    headings, so that their block does not depend on their neighbours.
    """
    sizes = _source_sizes(version)
    chosen = (version.entries[ordinal] for ordinal in ordinals)
    for index, (source, group) in enumerate(groupby(chosen, key=lambda entry: entry.source)):
        entries = list(group)
        if index:
            yield "\n"
        if len(entries) == sizes[source]:
            yield "".join(entry.before + entry.text + entry.after for entry in entries)
        else:
            yield from listed_entries(entries)


def list_item(text: str, disputed: bool) -> str:
    return f"{DISPUTED_MARK if disputed else '- '}{text}\n"


def listed_entries(entries: Sequence[Entry], headings: tuple[str, ...] | None = None) -> Iterator[str]:
    """`headings` are those of the entry listed just before these, if there is one."""
    for entry in entries:
        if entry.headings != (headings or ()):
            heading = f"## {' > '.join(entry.headings)}\n" if entry.headings else ""
            yield heading if headings is None else f"\n{heading}"
        headings = entry.headings
        yield list_item(entry.text, entry.before == DISPUTED_MARK)


@lru_cache(maxsize=8)
def _source_sizes(version: Version) -> Counter[str]:
    return Counter(entry.source for entry in version.entries)
