"""The entries that entered and left each case's prompt."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from memtrial.arms.blocks import Block, to_spans
from memtrial.reports.sources import source_name
from memtrial.trials.case_result import CaseResult
from memtrial.trials.record import TrialRecord
from memtrial.verdicts.words import Verdict
from memtrial_memory import Entry, Version
from memtrial_memory.internal import Spans, pair_by_identity


@dataclass
class _Shift:
    """How one treatment block differs from one control block."""

    place: int
    entered: Sequence[int]
    """Ordinals in the treatment, as are `edited`."""
    edited: Sequence[int]
    left: Sequence[int]
    """Ordinals in the control, as are `replaced`: the edited entries as they were."""
    replaced: Sequence[int]
    changes: Sequence[int]
    """Those of the trial's changes that either block holds."""
    cases: set[str] = field(default_factory=set)
    harmed: set[str] = field(default_factory=set)


class Shifts:
    """Each distinct pair of blocks is compared once."""

    def __init__(self, trial: TrialRecord) -> None:
        self._control, self._treatment = trial.plan.control, trial.plan.treatment
        changes = list(enumerate(trial.changes))
        self._old_changes = {change.old: place for place, change in changes if change.old is not None}
        self._new_changes = {change.new: place for place, change in changes if change.new is not None}
        ordinals = {old: new for new, old in pair_by_identity(self._control, self._treatment).items()}
        self._successors = [ordinals.get(old) for old in range(len(self._control.entries))]
        for change in trial.changes:
            if change.old is not None:
                self._successors[change.old] = change.new

        self._changed = Spans.of(self._old_changes), Spans.of(self._new_changes)
        self._shifts: dict[tuple[Block, Block], _Shift] = {}
        for case in trial.cases:
            pair = (case.item.control, case.item.treatment)
            if not any(map(_was_erased, pair)):
                shift = self._shifts.get(pair) or self._shifts.setdefault(pair, self._compare(*pair))
                shift.cases.add(case.case)
                if case.verdict is Verdict.HARMED:
                    shift.harmed.add(case.case)

    def place(self, case: CaseResult) -> int | None:
        """None if erasure took one of its blocks."""
        shift = self._shifts.get((case.item.control, case.item.treatment))
        return shift.place if shift else None

    def reach(self, changes: Iterable[int]) -> dict[int, tuple[int, int]]:
        """For each of these changes, how many cases received it, and how many of those were harmed."""
        holders: dict[int, list[_Shift]] = {change: [] for change in changes}
        for shift in self._shifts.values():
            for change in holders.keys() & shift.changes:
                holders[change].append(shift)
        return {
            change: (_distinct(shift.cases for shift in shifts), _distinct(shift.harmed for shift in shifts))
            for change, shifts in holders.items()
        }

    def data(self) -> dict[str, Any]:
        shifts = self._shifts.values()
        old = {ordinal for shift in shifts for ordinal in (*shift.left, *shift.replaced)}
        new = {ordinal for shift in shifts for ordinal in (*shift.entered, *shift.edited)}
        return {
            "shifts": [
                [to_spans(part) for part in (shift.entered, shift.edited, shift.left, shift.replaced, shift.changes)]
                for shift in shifts
            ],
            "entries": {
                "control": _entries(self._control, old, self._old_changes),
                "treatment": _entries(self._treatment, new, self._new_changes),
            },
        }

    def _compare(self, control: Block, treatment: Block) -> _Shift:
        if control.id == treatment.id and not any(
            block.spans.overlaps(changed) for block, changed in zip((control, treatment), self._changed, strict=True)
        ):
            return _Shift(len(self._shifts), (), (), (), (), ())  # so a large memory is read only for affected cases
        new = set(treatment.ordinals)
        stayed = new.intersection(map(self._successors.__getitem__, control.ordinals))
        changed = self._old_changes.keys() & control.ordinals
        changes = {self._old_changes[ordinal] for ordinal in changed}
        changes |= {self._new_changes[ordinal] for ordinal in self._new_changes.keys() & new}
        return _Shift(
            len(self._shifts),
            entered=sorted(new - stayed),
            edited=sorted(self._new_changes.keys() & stayed),
            left=[ordinal for ordinal in control.ordinals if self._successors[ordinal] not in new],
            replaced=sorted(ordinal for ordinal in changed if self._successors[ordinal] in new),
            changes=sorted(changes),
        )


def where(entry: Entry) -> str:
    return " › ".join(filter(None, (source_name(entry.source), *entry.headings)))


def _entries(version: Version, ordinals: set[int], changes: dict[int, int]) -> dict[int, object]:
    chosen = ((ordinal, version.entries[ordinal]) for ordinal in sorted(ordinals))
    return {ordinal: (entry.text, where(entry), changes.get(ordinal)) for ordinal, entry in chosen}


def _was_erased(block: Block) -> bool:
    return block.version.erased and not block.ordinals


def _distinct(groups: Iterable[set[str]]) -> int:
    return len(set[str]().union(*groups))
