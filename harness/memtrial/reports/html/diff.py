"""The memory's diff as the page shows it: word by word, with the sentences that blame found marked."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from memtrial.reports.coverage import untested_label
from memtrial.reports.html.shifts import Shifts, where
from memtrial.reports.systems import are_different_kinds, code_diff
from memtrial.sources.system import is_setting
from memtrial.trials.record import TrialRecord
from memtrial_agents.workspace.memory_files import NOTES
from memtrial_memory import Entry
from memtrial_memory.internal import EntryChange

_MOST_CHANGES = 1000
_MOST_CODE_LINES = 2000
_CODE_TAGS = {"+": "ins", "-": "del"}
_TAGS = {"same": "span", "added": "ins", "removed": "del"}

Blamed = Mapping[str, Any]
"""One of a cause's changes, from the blame note."""


class Words(NamedTuple):
    tag: str
    text: str
    blamed: bool


def shown_changes(trial: TrialRecord, shifts: Shifts) -> list[dict[str, object]]:
    """In the memory's order. Of too many, those that were blamed are kept."""
    if are_different_kinds(trial):
        return []
    causes = trial.notes.get("blame", {}).get("causes", ())
    by_entry: dict[tuple[str, str], list[Blamed]] = {}
    for blamed in (blamed for cause in causes for blamed in cause["changes"]):
        by_entry.setdefault((blamed["source"], blamed["entry"]), []).append(blamed)
    blame = [
        [blamed for entry in _sides(change) for blamed in by_entry.get((entry.source, entry.text), ())]
        for change in trial.changes
    ]
    places = sorted(sorted(range(len(blame)), key=lambda place: not blame[place])[:_MOST_CHANGES])
    reach = shifts.reach(places)
    return [
        _show(place, trial.changes[place], blame[place], *reach[place])
        | {"untested": untested_label(trial, place), "has_no_case": place in trial.reach.without_a_case}
        for place in places
    ]


def _show(place: int, change: EntryChange, blame: Sequence[Blamed], cases: int, harmed: int) -> dict[str, object]:
    return {
        "place": place,  # in `trial.changes`
        "kind": change.kind,
        "where": where(change.entry),
        "words": list(_words(change, blame)),
        "besides": _besides(change),
        "code": [(_CODE_TAGS.get(line[:1], "span"), line) for line in _cut(code_diff(change).splitlines())],
        "blamed": bool(blame),
        "cases": cases,
        "harmed": harmed,
    }


def _cut(lines: list[str]) -> list[str]:
    return [*lines[:_MOST_CODE_LINES], "… The rest is left out."] if lines[_MOST_CODE_LINES:] else lines


def _sides(change: EntryChange) -> list[Entry]:
    return [entry for entry in (change.before, change.after) if entry]


def _words(change: EntryChange, blame: Sequence[Blamed]) -> Iterator[Words]:
    """The diff's runs, cut again where a blamed sentence starts or ends."""
    old = _find(change.before, [each["text"] if each["kind"] == "removed" else each["before"] for each in blame])
    new = _find(change.after, [each["text"] for each in blame if each["kind"] != "removed"])
    old_at = new_at = 0
    for kind, text in change.words():
        spans = [(start - old_at, stop - old_at) for start, stop in old if kind != "added"]
        spans += [(start - new_at, stop - new_at) for start, stop in new if kind != "removed"]
        cuts = {0, len(text), *(edge for span in spans for edge in span if 0 < edge < len(text))}
        for start, stop in pairwise(sorted(cuts)):
            yield Words(_TAGS[kind], text[start:stop], any(first <= start < last for first, last in spans))
        old_at += len(text) * (kind != "added")
        new_at += len(text) * (kind != "removed")


def _find(entry: Entry | None, sentences: Sequence[str | None]) -> list[tuple[int, int]]:
    """Where each stands in the entry, however its lines are wrapped."""
    patterns = (r"\s+".join(map(re.escape, sentence.split())) for sentence in sentences if sentence)
    return [found.span() for pattern in patterns if entry and (found := re.search(pattern, entry.text))]


def _besides(change: EntryChange) -> str:
    """What changed other than the text."""
    before, after = change.before, change.after
    if not (before and after) or is_setting(after):  # a setting's metadata is its value again, or whole files of code
        return ""
    if after.source == NOTES:  # its metadata is a stored format, which can hold a whole file
        return "The details differ." * (before.text == after.text)
    said = [f"Moved from {where(before) or 'the top'}."] if where(before) != where(after) else []
    said += (
        f"{name}: {before.metadata.get(name, 'not set')} → {after.metadata.get(name, 'not set')}."
        for name in {**before.metadata, **after.metadata}
        if before.metadata.get(name) != after.metadata.get(name)
    )
    return " ".join(said)
