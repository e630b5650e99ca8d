"""Taking an entry out of a list of entries, or putting one in, so that the text around it still reads well."""

import re
from dataclasses import replace

from memtrial_memory import Entry


def drop(entries: list[Entry], index: int, elsewhere: str) -> None:
    """A heading goes with its last entry, unless it also stands in the text `elsewhere`."""
    entry = entries.pop(index)
    previous, following = _neighbours(entries, index, entry.source)
    gap, _ = _gap_and_marker(entry)
    in_use = {title for neighbour in (previous, following) if neighbour for title in neighbour.headings}
    for title in set(entry.headings) - in_use:
        if (line := re.search(rf"(?m)^#+ +{re.escape(title)}[ #]*\n\n*", gap)) and line[0].strip() not in elsewhere:
            gap = gap.replace(line[0], "")
    if following:
        its_gap, marker = _gap_and_marker(following)
        joined = (
            gap + its_gap.lstrip("\n")
            if gap.strip() or not previous
            else _closed_gap(gap, its_gap, previous, following)
        )
        entries[index] = replace(following, before=joined + marker)
    elif previous:
        rest = (gap.rstrip("\n") + "\n" if gap.strip() else "") + entry.after.partition("\n")[2]
        entries[index - 1] = replace(previous, after=previous.after + rest)


def insert(entries: list[Entry], index: int, entry: Entry) -> None:
    previous, following = _neighbours(entries, index, entry.source)
    gap, marker = _gap_and_marker(entry)
    if previous and previous.headings == entry.headings:
        gap = "" if marker and _gap_and_marker(previous)[1] and not gap.isspace() else "\n"
    elif following and following.headings == entry.headings:
        # It becomes the first of its section, so it takes over the heading.
        gap, its_marker = _gap_and_marker(following)
        entries[index] = replace(following, before=("" if marker and its_marker else "\n") + its_marker)
    elif following:
        # The section had been emptied. Whatever is left of its heading now leads to this entry.
        its_gap, its_marker = _gap_and_marker(following)
        own_lines = set(gap.split("\n")) - {""}
        rest = "\n".join(line for line in its_gap.split("\n") if line not in own_lines).lstrip("\n")
        entries[index] = replace(following, before=f"\n{rest}{its_marker}")
    after = entry.after.partition("\n")[0] + "\n" if "\n" in entry.after else entry.after
    entries.insert(index, replace(entry, before=gap + marker, after=after))


def _closed_gap(gap: str, its_gap: str, previous: Entry, following: Entry) -> str:
    both_items = _gap_and_marker(previous)[1] and _gap_and_marker(following)[1]
    return its_gap if its_gap or (both_items and not gap) else gap or "\n"


def _neighbours(entries: list[Entry], index: int, source: str) -> tuple[Entry | None, Entry | None]:
    """Those on either side of a place that are in the same file."""
    previous = entries[index - 1] if index and entries[index - 1].source == source else None
    return previous, entries[index] if index < len(entries) and entries[index].source == source else None


def _gap_and_marker(entry: Entry) -> tuple[str, str]:
    """The whole lines before an entry, and the start of its own."""
    lines, newline, marker = entry.before.rpartition("\n")
    return lines + newline, marker
