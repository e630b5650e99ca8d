"""The difference between two versions as its smallest parts, and the version that any subset of them makes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from typing import Literal

from memtrial.causes.edits.frames import Reframing, reframed, reframings
from memtrial.causes.edits.layout import Overlay, Place
from memtrial.causes.edits.sentences import Sentence, join_sentences, split_sentences
from memtrial.sources.system import is_setting
from memtrial_memory import Entry, Version
from memtrial_memory.internal import EntryChange, diff_entries, has_derived_key, pair_by_identity

_ALIKE = 0.5
_MOST_PAIRINGS = 400

Aligned = tuple[Sentence | None, Sentence | None]


@dataclass(frozen=True)
class Edit:
    """One sentence added, removed or edited, or a whole entry where it cannot be divided."""

    change: int | None
    """An index into the diff. None stands for a heading, front matter, or the order of the entries."""
    before: str | None
    after: str | None
    source: str = ""
    """The file of a heading or front matter."""

    @property
    def kind(self) -> Literal["added", "removed", "edited"]:
        return "added" if self.before is None else "removed" if self.after is None else "edited"


class Edits:
    """With none of `all` applied the memory is the control, and with every one it is the treatment."""

    def __init__(self, control: Version, treatment: Version) -> None:
        self.control, self.treatment = control, treatment
        frames = reframings(control, treatment)
        # From here on it has the control's headings and front matter, so that only what else changed is in the diff.
        self._unframed = treatment = reframed(treatment, [frame.reversed() for frame in frames])
        self.changes = diff_entries(control, treatment)
        self.all: list[Edit] = []
        self.of_change: list[range] = []
        self._sentences: list[list[tuple[Aligned, int | None]]] = []
        for number, change in enumerate(self.changes):
            self._divide(number, change)
        self._change_of_old = {change.old: number for number, change in enumerate(self.changes)}
        self._change_of_new = {change.new: number for number, change in enumerate(self.changes)}
        edited = {change.old: None if _is_moved(change) else change.new for change in self.changes}
        new_ordinals = {old: new for new, old in pair_by_identity(control, treatment).items()}
        successors = ((old, edited.get(old, new_ordinals.get(old))) for old in range(len(control.entries)))
        self._counterparts = {old: new for old, new in successors if new is not None}
        self._continued = set(self._counterparts.values())
        self._overlay = Overlay(control, treatment, self._counterparts)
        self._lone_headings = dict(enumerate(self._overlay.lone_headings, len(self.all)))
        for heading in self._lone_headings.values():
            line = heading.text.strip()
            self.all.append(Edit(None, line, None) if heading.is_old else Edit(None, None, line))
        order = list(self._counterparts.values())
        only_layout = not self.all and not (frames and treatment.id == control.id)
        self._reordering = len(self.all) if order != sorted(order) or only_layout else None
        if self._reordering is not None:
            self.all.append(Edit(None, "The order and layout of the entries.", "The order and layout of the entries."))
        self._frames = dict(enumerate(frames, len(self.all)))
        self.all += map(_frame_edit, frames)
        self._old_sections = set(map(_section, control.entries))
        self.everything = frozenset(range(len(self.all)))
        self.groups = [*self.of_change, *([number] for number, edit in enumerate(self.all) if edit.change is None)]
        """The edits by entry."""

    def version(self, applied: Collection[int], rewritten: Mapping[int, str] | None = None) -> Version:
        """`rewritten` gives some applied edits other words."""
        frames = [frame for number, frame in self._frames.items() if number in applied]
        return reframed(self._with_entries(set(applied).difference(self._frames), rewritten or {}), frames)

    def is_prose(self, number: int) -> bool:
        """Whether an edit is to an entry's words. A system's setting has its value elsewhere, so cannot be reworded."""
        change = self.all[number].change
        return change is not None and not is_setting(self.changes[change].entry)

    def with_filler(self, applied: Collection[int], number: int, filler: str) -> Version | None:
        """With a filler in the place of one edit's new sentence. None if that edit is more than a new sentence."""
        edit = self.all[number]
        if edit.change is None or edit.after is None or not self._sentences[edit.change]:
            return None
        if self.control.entries and _section(self.changes[edit.change].entry) not in self._old_sections:
            return None  # a new heading comes with its first entry, and may be what does the harm
        # A sentence that was edited stays as it was, since losing it could do real harm.
        return self.version(applied, {number: f"{edit.before} {filler}" if edit.before else filler})

    def _with_entries(self, applied: Collection[int], rewritten: Mapping[int, str]) -> Version:
        if not applied or (len(applied) == len(self.all) - len(self._frames) and not rewritten):
            return self._unframed if applied else self.control
        new_order = self._reordering is None or self._reordering in applied

        def choose(place: Place) -> Entry | None:
            old, new = (piece.ordinal if piece else None for piece in place)
            if new is None:
                assert old is not None
                entry, number = self.control.entries[old], self._change_of_old.get(old)
                is_shifted = old in self._counterparts
            else:
                entry, number = self._unframed.entries[new], self._change_of_new.get(new)
                is_shifted = old is None and new in self._continued
            if is_shifted and new_order == (new is None):  # it stands in two places, and this is the other one
                return None
            wanted = entry if number is None else self._entry(number, applied, rewritten)
            return wanted if wanted and _section(wanted) == _section(entry) else None

        left_out = {piece for number, piece in self._lone_headings.items() if (number in applied) == piece.is_old}
        entries = self._overlay.entries(choose, left_out)
        return Version.of(replace(entry, key="") if has_derived_key(entry) else entry for entry in entries)

    def _divide(self, number: int, change: EntryChange) -> None:
        start = len(self.all)
        old, new = (split_sentences(entry.text) if entry else [] for entry in (change.before, change.after))
        whole = is_setting(change.entry) or (
            change.before and change.after and (_is_moved(change) or change.before.metadata != change.after.metadata)
        )
        aligned: list[tuple[Aligned, int | None]] = []
        for before, after in () if whole else _align(old, new):
            differs = (before and before.text) != (after and after.text)
            aligned.append(((before, after), len(self.all) if differs else None))
            if differs:
                self.all.append(Edit(number, before.text if before else None, after.text if after else None))
        if len(self.all) == start:
            aligned = []
            was, now = (entry.text if entry else None for entry in (change.before, change.after))
            self.all.append(Edit(number, was, now))
        self._sentences.append(aligned)
        self.of_change.append(range(start, len(self.all)))

    def _entry(self, number: int, applied: Collection[int], rewritten: Mapping[int, str]) -> Entry | None:
        change, own = self.changes[number], self.of_change[number]
        chosen = [edit for edit in own if edit in applied]
        if not chosen or (len(chosen) == len(own) and not any(edit in rewritten for edit in own)):
            return change.after if chosen else change.before
        sentences = []
        for (before, after), edit in self._sentences[number]:
            wanted = after if edit is None or edit in applied else before
            gap = (wanted or before or after or Sentence("", "")).gap
            text = rewritten[edit] if edit is not None and edit in rewritten else wanted.text if wanted else ""
            sentences.append(Sentence(text, gap))
        text = join_sentences(sentences) if sentences else rewritten[own[0]]
        return replace(change.entry, text=text) if text else None


def _frame_edit(frame: Reframing) -> Edit:
    name = "The heading" if frame.is_heading else "The front matter"
    before, after = (f"{name}: " + text.strip("-\n ") if text else None for text in (frame.old, frame.new))
    return Edit(None, before, after, frame.source)


def _section(entry: Entry) -> tuple[str, tuple[str, ...]]:
    return entry.source, entry.headings


def _is_moved(change: EntryChange) -> bool:
    return change.before is not None and change.after is not None and _section(change.before) != _section(change.after)


def _align(old: Sequence[Sentence], new: Sequence[Sentence]) -> Iterator[Aligned]:
    was, now = ([" ".join(sentence.text.split()) for sentence in side] for side in (old, new))
    for tag, old_start, old_stop, new_start, new_stop in SequenceMatcher(None, was, now, autojunk=False).get_opcodes():
        before, after = old[old_start:old_stop], new[new_start:new_stop]
        if tag == "equal":
            yield from ((sentence, sentence) for sentence in after)
        else:
            yield from _pair_up(before, after)


def _pair_up(old: Sequence[Sentence], new: Sequence[Sentence]) -> Iterator[Aligned]:
    """Split around the two most alike. Sentences that have no likeness are removed and added."""
    if len(old) == len(new):
        yield from zip(old, new, strict=True)
        return
    pairs = [(i, j) for i in range(len(old)) for j in range(len(new))] if len(old) * len(new) <= _MOST_PAIRINGS else []
    scored = ((SequenceMatcher(None, old[i].text.split(), new[j].text.split()).ratio(), i, j) for i, j in pairs)
    likeness, i, j = max(scored, default=(0.0, 0, 0))
    if likeness < _ALIKE:
        yield from ((sentence, None) for sentence in old)
        yield from ((None, sentence) for sentence in new)
    else:
        yield from (*_pair_up(old[:i], new[:j]), (old[i], new[j]), *_pair_up(old[i + 1 :], new[j + 1 :]))
