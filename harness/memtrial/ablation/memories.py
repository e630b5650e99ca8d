"""A memory's entries, and the version that any subset of them makes."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import PurePosixPath

from memtrial.causes.edits import Edits
from memtrial.causes.probe import Subset
from memtrial.sources.formats.markdown import MarkdownFormat
from memtrial.sources.memory_format import MemoryFile
from memtrial.sources.system import is_system
from memtrial_agents.workspace.memory_files import NOTES
from memtrial_memory import Entry, InputError, Version
from memtrial_memory.internal import excerpt

MOST_ENTRIES = 5000


class Memories:
    def __init__(self, whole: Version, label: str) -> None:
        if is_system(whole):
            raise InputError(
                f"{label} is a memory system, which has no fixed entries to take out. Ablate a file, a folder or a "
                "stored version, such as an export of what the system holds."
            )
        self.whole = whole
        self.entries = {place: entry for place, entry in enumerate(whole.entries) if entry.source != NOTES}
        """By ordinal. Notes on how files are saved are left out, and are in every version."""
        self.everything = frozenset(self.entries)
        if not self.entries:
            raise InputError(f"{label} holds no entries, so there is nothing to take out.")
        if len(self.entries) > MOST_ENTRIES:
            raise InputError(f"{label} has {len(self.entries):,} entries, over ablate's limit of {MOST_ENTRIES:,}.")
        self._removals = Edits(whole, Version.of([]))
        self._edits_of = dict(zip((each.old for each in self._removals.changes), self._removals.of_change, strict=True))
        self.version = lru_cache(maxsize=64)(self._version)

    def _version(self, memory: Subset) -> Version:
        """A heading goes with the last of its entries."""
        return self._removals.version({edit for place in self.everything - memory for edit in self._edits_of[place]})

    def matching(self, patterns: Sequence[str]) -> Subset:
        """A pattern that matches nothing is refused, since a slip in it would drop what it was meant to keep."""
        matched: set[int] = set()
        for pattern in patterns:
            own = (
                {place for place, entry in self.entries.items() if any(map(each.search, _texts(entry)))}
                for each in _readings(pattern)
            )
            if not (found := next(filter(None, own), None)):
                raise InputError(f'--keep: no entry, heading or file matches "{excerpt(pattern)}". Check its spelling.')
            matched |= found
        return frozenset(matched)

    def importers(self) -> Subset:
        """The entries whose @path brings in another file of the memory, which would go with them."""
        files = {PurePosixPath(entry.source).name for entry in self.entries.values()}
        return frozenset(
            place
            for place, entry in self.entries.items()
            if "@" in entry.text
            for path in MarkdownFormat().imports(MemoryFile("entry.md", entry.text.encode(errors="replace")))
            if PurePosixPath(path).name in files
        )


def _texts(entry: Entry) -> tuple[str, ...]:
    return (" ".join(entry.text.split()), *entry.headings, entry.source)


def _readings(pattern: str) -> Iterator[re.Pattern[str]]:
    """As a phrase in which * is any text, and else as a regular expression."""
    if not pattern.strip():
        return
    # Each part takes the first place that fits, so that many stars cannot make the search slow.
    parts = (f"(?>.*?{re.escape(part)})" for part in " ".join(pattern.split()).split("*"))
    yield re.compile("^" + "".join(parts), re.IGNORECASE)
    try:
        yield re.compile(pattern, re.IGNORECASE)
    except (re.error, OverflowError, RecursionError):
        return
