"""Rendering entries as the block of text that an agent is given."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby

from memtrial_memory.entries import Entry, Version

DISPUTED_MARK = "- (disputed) "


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
            yield from _listed(entries)


def list_item(text: str, disputed: bool) -> str:
    return f"{DISPUTED_MARK if disputed else '- '}{text}\n"


def _listed(entries: Sequence[Entry]) -> Iterator[str]:
    headings: tuple[str, ...] = ()
    for index, entry in enumerate(entries):
        if entry.headings != headings:
            headings = entry.headings
            yield ("\n" if index else "") + (f"## {' > '.join(headings)}\n" if headings else "")
        yield list_item(entry.text, entry.before == DISPUTED_MARK)


@lru_cache(maxsize=8)
def _source_sizes(version: Version) -> Counter[str]:
    return Counter(entry.source for entry in version.entries)
