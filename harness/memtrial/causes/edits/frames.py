"""Renamed headings and edited front matter. Each touches every entry under it, and is one change all the same."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from memtrial_memory import Entry, Version
from memtrial_memory.internal import has_derived_key, parse_markdown

_FRONT_MATTER = re.compile(r"---[ \t]*\n(?=[\w-]+:).*?\n---[ \t]*\n\s*?(?=^[ \t]*\S|\Z)", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Reframing:
    source: str
    is_heading: bool
    old: str
    new: str
    """A heading's title, or a whole front matter, which is empty where there is none."""

    def reversed(self) -> "Reframing":
        return replace(self, old=self.new, new=self.old)

    def applied_to(self, file: Sequence[Entry]) -> list[Entry]:
        if not self.is_heading:
            return [replace(file[0], before=self.new + file[0].before.removeprefix(self.old)), *file[1:]]
        line = re.compile(rf"^([ \t#]*){re.escape(self.old)}(?=[ \t#]*$)", re.MULTILINE)

        def renamed(between: str) -> str:
            return line.sub(lambda found: found[1] + self.new, between)

        return [replace(entry, before=renamed(entry.before), after=renamed(entry.after)) for entry in file]


def reframings(control: Version, treatment: Version) -> list[Reframing]:
    """Only those that can be undone and done again exactly."""
    old_files, found = files_of(control), []
    for source, new in files_of(treatment).items():
        old = old_files.get(source, [])
        own = [*_front_matter(source, old, new), *_renamed(source, old, new)] if old else []
        if own and is_markdown(old) and is_markdown(new):
            undone = _reframed(new, [each.reversed() for each in own])
            found += own if undone != new and _reframed(undone, own) == new else []
    return found


def reframed(version: Version, changes: Sequence[Reframing]) -> Version:
    if not changes:
        return version
    files = files_of(version).items()
    return Version.of(
        entry for source, file in files for entry in _reframed(file, [one for one in changes if one.source == source])
    )


def files_of(version: Version) -> dict[str, list[Entry]]:
    files: dict[str, list[Entry]] = {}
    for entry in version.entries:
        files.setdefault(entry.source, []).append(entry)
    return files


def is_markdown(file: Sequence[Entry]) -> bool:
    return all(map(has_derived_key, file)) and parsed_again(file) == list(file)


def parsed_again(file: Sequence[Entry]) -> list[Entry]:
    return list(Version.of(parse_markdown(text_of(file), file[0].source)).entries) if file else []


def text_of(file: Iterable[Entry]) -> str:
    return "".join(entry.before + entry.text + entry.after for entry in file)


def _reframed(file: list[Entry], changes: Sequence[Reframing]) -> list[Entry]:
    for change in changes:
        file = change.applied_to(file)
    return parsed_again(file) if changes else file


def _front_matter(source: str, old: Sequence[Entry], new: Sequence[Entry]) -> Iterator[Reframing]:
    was, now = (found[0] if (found := _FRONT_MATTER.match(file[0].before)) else "" for file in (old, new))
    if was.strip() != now.strip():
        yield Reframing(source, False, was, now)


def _renamed(source: str, old: Sequence[Entry], new: Sequence[Entry]) -> Iterator[Reframing]:
    """A title that went and one that came, over the same entry."""
    old_titles, new_titles = ({title for entry in file for title in entry.headings} for file in (old, new))
    gone, came = old_titles - new_titles - {""}, new_titles - old_titles - {""}
    was_under = {entry.text: entry.headings for entry in old}
    for entry in new:
        for was, now in zip(was_under.get(entry.text, ()), entry.headings, strict=False):
            if was in gone and now in came:
                gone.remove(was)
                came.remove(now)
                yield Reframing(source, True, was, now)
