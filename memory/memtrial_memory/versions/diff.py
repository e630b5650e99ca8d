"""The changes between two versions, entry by entry and word by word."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Literal

from memtrial_memory.entries import Entry, Version, has_derived_key
from memtrial_memory.tokens import tokenize

_SIMILAR = 0.5  # the share of their words that two texts need in common to count as one edited entry
_COMMON_WORD = 50  # a word in more additions than this suggests no pairing, which keeps the search linear
_LONGEST_WORD_DIFF = 3000  # pieces; the matcher is quadratic
_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}$", re.IGNORECASE)
_PIECES = re.compile(r"[\u3040-\u9fff]|\w+\s*|[^\w\s]\s*|\s+")


@dataclass(frozen=True)
class EntryChange:
    """One entry added, removed or edited. `old` and `new` are its ordinals in the two versions."""

    before: Entry | None
    after: Entry | None
    old: int | None
    new: int | None

    @property
    def kind(self) -> Literal["added", "removed", "edited"]:
        return "added" if self.before is None else "removed" if self.after is None else "edited"

    @property
    def entry(self) -> Entry:
        """The entry as it is now, or as it last was."""
        entry = self.after or self.before
        assert entry is not None
        return entry

    def words(self) -> list[tuple[Literal["same", "removed", "added"], str]]:
        """Runs of text. Leaving out the added ones gives the old text, and the removed ones the new."""
        old = _PIECES.findall(self.before.text) if self.before else []
        new = _PIECES.findall(self.after.text) if self.after else []
        runs: list[tuple[Literal["same", "removed", "added"], str]] = []
        for same, old_start, old_stop, new_start, new_stop in _word_spans(old, new):
            runs.append(("same" if same else "removed", "".join(old[old_start:old_stop])))
            if not same:
                runs.append(("added", "".join(new[new_start:new_stop])))
        return [run for run in runs if run[1]]


def diff_versions(old: Version, new: Version) -> list[EntryChange]:
    """Changes in the new version's order, each removal where it used to be.

    A change of order or layout is not listed. An edit to a file's front matter is listed once, at its first entry.
    """
    with_front_matter = {entry.source for entry in (*old.entries, *new.entries) if entry.before.startswith("---")}
    listed: set[str] = set()
    changes = []
    for change in diff_entries(old, new):
        before, after = change.before, change.after
        if before and after and before.source == after.source and before.metadata != after.metadata:
            if after.source in listed and (before.text, before.headings) == (after.text, after.headings):
                continue
            listed |= {after.source} & with_front_matter
        changes.append(change)
    return changes


def same_but_for_ids(old: Version, new: Version) -> bool:
    """Whether the versions hold the same entries in the same order, some of them under other UUIDs."""
    return len(old.entries) == len(new.entries) and all(
        _identity(was) == _identity(now) and (was.before, was.after) == (now.before, now.after)
        for was, now in zip(old.entries, new.entries, strict=True)
    )


def pair_by_identity(old: Version, new: Version) -> dict[int, int]:
    """The old ordinal for each new one: by key, or by owner and text where a store has drawn a new UUID."""
    old_ordinals = {entry.key: ordinal for ordinal, entry in enumerate(old.entries)}
    pairs = {index: old_ordinals.pop(entry.key) for index, entry in enumerate(new.entries) if entry.key in old_ordinals}
    unpaired: dict[tuple[object, ...], list[int]] = {}
    for ordinal in reversed(old_ordinals.values()):
        unpaired.setdefault(_identity(old.entries[ordinal]), []).append(ordinal)
    for index, entry in enumerate(new.entries):
        if index not in pairs and (twins := unpaired.get(_identity(entry))):
            pairs[index] = twins.pop()
    return pairs


def diff_entries(old: Version, new: Version) -> list[EntryChange]:
    """Every entry that differs. Those with derived keys also pair by similarity."""
    pairs = pair_by_identity(old, new)
    kept = set(pairs.values())
    removed = {index: entry for index, entry in enumerate(old.entries) if index not in kept and has_derived_key(entry)}
    added = {index: entry for index, entry in enumerate(new.entries) if index not in pairs and has_derived_key(entry)}
    pairs |= _pair_similar(removed, added)

    placed: list[tuple[tuple[int, int], EntryChange]] = []
    for ordinal, after in enumerate(new.entries):
        before = old.entries[pairs[ordinal]] if ordinal in pairs else None
        if before is None or (_content(before) != _content(after) and _identity(before) != _identity(after)):
            placed.append(((ordinal, -1), EntryChange(before, after, pairs.get(ordinal), ordinal)))
    successors = {was: now for now, was in pairs.items()}
    anchor = -1
    for ordinal, entry in enumerate(old.entries):
        if ordinal in successors:
            anchor = successors[ordinal]
        else:
            placed.append(((anchor, ordinal), EntryChange(entry, None, ordinal, None)))
    return [change for _, change in sorted(placed, key=lambda item: item[0])]


def _content(entry: Entry) -> tuple[object, ...]:
    return entry.text, entry.source, entry.headings, entry.metadata


def _identity(entry: Entry) -> tuple[object, ...]:
    """The key and the content, less the UUID that ends the key. LangGraph's metadata repeats that."""
    uuid = found[0] if (found := _UUID.search(entry.key)) else ""
    metadata = frozenset(item for item in entry.metadata.items() if item != ("key", uuid))
    return entry.key.removesuffix(uuid), entry.text, entry.source, entry.headings, metadata


def _pair_similar(removed: dict[int, Entry], added: dict[int, Entry]) -> dict[int, int]:
    added_words = {ordinal: set(tokenize(entry.text)) for ordinal, entry in added.items()}
    holders: dict[str, list[int]] = {}
    for ordinal, words in added_words.items():
        for feature in (*words, added[ordinal].text + "\n"):  # the whole text too, so that a moved entry is found
            holders.setdefault(feature, []).append(ordinal)

    candidates: list[tuple[float, int, int, int]] = []
    for was, entry in removed.items():
        words = set(tokenize(entry.text))
        lists = (holders.get(feature, []) for feature in (entry.text + "\n", *sorted(words)))
        shared = Counter(ordinal for found in lists if len(found) <= _COMMON_WORD for ordinal in found)
        for now, _ in shared.most_common(10):
            common, sizes = len(words & added_words[now]), (len(words), len(added_words[now]))
            likeness = 2 * common / sum(sizes) if any(sizes) else 1.0
            extended = common >= 4 and common == min(sizes)  # sentences were added to it, or dropped from it
            if likeness >= _SIMILAR or extended:
                candidates.append((-likeness, abs(now - was), was, now))

    pairs: dict[int, int] = {}
    taken: set[int] = set()
    for _, _, was, now in sorted(candidates):
        if now not in pairs and was not in taken:
            pairs[now] = was
            taken.add(was)
    return pairs


def _word_spans(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[bool, int, int, int, int]]:
    shorter = min(len(old), len(new))
    head = next((index for index in range(shorter) if old[index] != new[index]), shorter)
    tail = next((index for index in range(shorter - head) if old[~index] != new[~index]), shorter - head)
    old_stop, new_stop = len(old) - tail, len(new) - tail
    yield True, 0, head, 0, head
    if max(old_stop, new_stop) - head > _LONGEST_WORD_DIFF:
        yield False, head, old_stop, head, new_stop
    else:
        for tag, *span in SequenceMatcher(None, old[head:old_stop], new[head:new_stop]).get_opcodes():
            yield tag == "equal", span[0] + head, span[1] + head, span[2] + head, span[3] + head
    yield True, old_stop, len(old), new_stop, len(new)


Change = EntryChange  # its name in a pickle from 0.1.0
