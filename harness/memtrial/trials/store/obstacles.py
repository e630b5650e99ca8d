"""What stands against shipping a version. A rejection or a failure follows the version through any later trial."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from memtrial.trials.store.history import History, PastTrial
from memtrial.verdicts.words import Gate
from memtrial.wording import listed
from memtrial_memory import Entry, Memory
from memtrial_memory.internal import LIVE, Reader, content_hash, has_derived_key

_MOST_LOOKALIKES = 20  # each is read whole, for every report


class _Objection(NamedTuple):
    trial: PastTrial
    rejected: bool
    """Otherwise it failed."""
    at: int


class _Left(NamedTuple):
    """Of a version, after any erasure."""

    wording: str
    lost: int


class Obstacles:
    """Make one for each transaction. No obstacle quotes a belief's text or a reason, since those can be erased."""

    def __init__(self, memory: Memory, reader: Reader) -> None:
        self.history = History(memory, reader.tx)
        self.live = memory.versions.current_in(reader.tx, LIVE)
        self._remainder = cache(partial(memory.versions.remainder_in, reader.tx))
        self._live_or_its_remainder = {self.live, self.live and self._remainder(self.live)}
        self._reader = reader
        self._left = cache(self._read_what_is_left)
        sql = "SELECT trial_id, outcome, version_id, waived, decided_at FROM reviews WHERE namespace_id = ? ORDER BY 5"
        reviews, trials = reader.tx.rows(sql, reader.namespace_id), self.history.trials
        self._rejected_at = {trial: at for trial, outcome, _, _, at in reviews if outcome == "rejected"}
        self._reviewed = {row[0] for row in reviews}
        self._approved = {
            trial for trial, outcome in {row[0]: row[1] for row in reviews}.items() if outcome != "rejected"
        }
        self._overridden_at = {version: at for _, _, version, waived, at in reviews if waived}
        objections = [_Objection(trials[id], True, at) for id, at in self._rejected_at.items()]
        objections += (_Objection(each, False, each.updated_at) for each in trials.values() if each.gate is Gate.FAIL)
        # A trial of a version against itself is no edit, and says nothing against that version.
        self._objections = [each for each in objections if each.trial.control != each.trial.treatment]
        self._trials_of: defaultdict[str, list[PastTrial]] = defaultdict(list)
        for trial in trials.values():
            if trial.control != trial.treatment:
                self._trials_of[trial.treatment].append(trial)

    def is_approved_system(self, trial_id: str) -> bool:
        """A system is never live. Its approval stands until someone rejects the trial."""
        return trial_id in self._approved and self.history.tests_a_system(trial_id)

    def awaiting_review(self, among: Collection[str] | None = None) -> Iterator[str]:
        """Newest first. Most trials of a long history are ruled out before anything more of them is read."""
        for trial in self.history.trials.values():
            is_open = (
                trial.gate is Gate.PASS and trial.id not in self._reviewed and (among is None or trial.id in among)
            )
            if (
                is_open
                and trial.treatment not in (trial.control, self.live)
                and (
                    self.live is None
                    or trial.control in self._live_or_its_remainder
                    or trial.id in self.history.systems
                )
                and not self.to_promoting(trial.id)
                and not self.history.version(trial.treatment).erased
            ):
                yield trial.id

    def to_promoting(self, trial_id: str) -> list[str]:
        trial = self.history.trials[trial_id]
        own = [] if trial.gate is Gate.PASS else ["it failed" if trial.gate is Gate.FAIL else "it is undecided"]
        own += [] if self.history.is_whole(trial_id) else ["it ran only a part of the suite"]
        own += ["it was pruned, so its runs cannot be seen"] if self.history.is_pruned(trial_id) else []
        return [*own, *self._from_outside(trial)]

    def beyond_result(self, trial_id: str) -> list[str]:
        """What a report adds to the trial's own result. One that did not pass needs no more reasons not to ship."""
        trial = self.history.trials[trial_id]
        if self.is_approved_system(trial_id):
            return []
        if trial.gate is Gate.PASS and trial.treatment != self.live:
            return list(self._from_outside(trial))
        return ["it was rejected"] if trial_id in self._rejected_at and trial.treatment != self.live else []

    def in_a_list(self, trial_id: str) -> list[str]:
        """A report has the memory to hand, and says for itself that a text of it was erased. A list does not."""
        trial = self.history.trials[trial_id]
        could_ship = trial.gate is Gate.PASS and trial.treatment != self.live
        is_erased = could_ship and self._remainder(trial.treatment) != trial.treatment
        return [*self.beyond_result(trial_id), *["a text of its memory was erased"] * is_erased]

    def to_rolling_back(self, target: str, held: Sequence[str]) -> list[str]:
        """`held` is each version that has been live, in order. To be worse than its successors is no objection."""
        shipped = [*held, *map(self._remainder, held)]
        successors = set(map(self._remainder, set(held) - set(held[: held.index(target)])))
        overridden_at = max(self._overridden_at.get(id, 0) for id in (target, self._remainder(target)))
        objections = self._unanswered(self._against(target, self.history.entry_count(target), held[-1]), shipped)
        found = [each for each in objections if self._remainder(each.trial.control) not in successors]
        return self._phrases_against(target, [each for each in found if each.at > overridden_at])

    def _from_outside(self, trial: PastTrial) -> Iterator[str]:
        is_system = self.history.tests_a_system(trial.id)
        if not is_system and self._live_or_its_remainder.isdisjoint((None, trial.control, trial.treatment)):
            yield f"live has moved (its control is {trial.control[:12]}, but live is {str(self.live)[:12]})"
        if trial.id in self._rejected_at:
            yield "it was rejected"
        if trial.treatment == self.live:
            return
        shipped = trial.control in self._live_or_its_remainder or (
            is_system and self._has_approved_system(trial.control)
        )
        found = [
            each
            for each in self._against(trial.treatment, trial.entry_count, trial.control)
            if each.trial.id != trial.id
            and (each.rejected or not self.history.answers(trial, each.trial, control_shipped=shipped))
        ]
        yield from self._phrases_against(trial.treatment, found)
        if (is_system or self.live is None) and not shipped and not found:
            yield from self._inherited(trial)

    def _phrases_against(self, version: str, objections: Sequence[_Objection]) -> list[str]:
        ids = (version, *(each.trial.treatment for each in objections)) if objections else ()
        is_erased = any(self._remainder(id) != id for id in ids)
        return _phrases("that version", objections, version, "by what was erased" if is_erased else "in layout")

    def _has_approved_system(self, version: str) -> bool:
        return any(
            self.is_approved_system(each.id) for each in self.history.trials.values() if each.treatment == version
        )

    def _inherited(self, trial: PastTrial) -> list[str]:
        """With no `live`, nothing vouches for the control, and the first promotion ships whatever it holds."""

        def kept(objections: Sequence[_Objection]) -> list[_Objection]:
            return [each for each in self._unanswered(objections) if not self._undoes(trial.treatment, each.trial)]

        if not self._objections or not (size := self.history.entry_count(trial.control)):
            return []
        if found := kept(self._against(trial.control, size, trial.control)):
            return _phrases("its control", found)
        pending, visited = [trial.control], {trial.control, trial.treatment}
        while pending:
            version = pending.pop()
            if own := kept([each for each in self._objections if each.trial.treatment == version]):
                found += own
                continue
            earlier = {each.control for each in self._trials_of[version]}
            if not earlier:
                return []  # it can be reached from here without passing through an objection
            pending += sorted(earlier - visited)
            visited |= earlier
        return _phrases("its control builds on a version that", found)

    def _unanswered(self, objections: Sequence[_Objection], shipped: Sequence[str] = ()) -> list[_Objection]:
        """The rejections, and the failures that no passing trial of the same version has answered."""

        def is_answered(failed: PastTrial) -> bool:
            same = {failed.treatment, self._remainder(failed.treatment)}
            passes = (each for id in same for each in self._trials_of[id] if each.gate is Gate.PASS)
            return any(self.history.answers(each, failed, each.control in shipped) for each in passes)

        return [each for each in objections if each.rejected or not is_answered(each.trial)]

    def _against(self, version: str, entry_count: int, control: str) -> list[_Objection]:
        """The objections to this version, and to any that differs from it only in layout or by what was erased."""
        others = [each for each in self._objections if each.trial.treatment != version]
        others.sort(key=lambda each: (each.trial.control != control, -each.at))
        alike = [each for each in others if each.trial.entry_count == entry_count][:_MOST_LOOKALIKES]
        if others and self._reader.last_erasure():  # a version may now be smaller than it was counted
            others.sort(key=lambda each: -each.at)
            alike += [each for each in others if each.trial.entry_count != entry_count][:_MOST_LOOKALIKES]
        exact = [each for each in self._objections if each.trial.treatment == version]
        return exact + [each for each in alike if self._is_same_edit(each, version)]

    def _is_same_edit(self, objection: _Objection, version: str) -> bool:
        treatment = self._left(objection.trial.treatment)
        if treatment.wording != self._left(version).wording:
            return False
        control = self._left(objection.trial.control)
        # Where the layout was all that the edit changed, another layout is another edit. And where erasure took an
        # entry that the edit added, it may have taken the harm, which a new trial can show.
        return treatment.wording != control.wording and (objection.rejected or treatment.lost <= control.lost)

    def _undoes(self, version: str, edit: PastTrial) -> bool:
        before, after, now = (
            set(map(_words, self.history.version(id).entries)) for id in (edit.control, edit.treatment, version)
        )
        return version == edit.control or (before != after and not (after - before) & now and before - after <= now)

    def _read_what_is_left(self, version_id: str) -> _Left:
        version = self.history.version(version_id)
        entries = version.without_erased().entries
        return _Left(content_hash(sorted(map(_words, entries))), len(version.entries) - len(entries))


def standing_note(memory: Memory, trial_id: str) -> dict[str, Any]:
    """Notes for a trial's reports. They are worked out at each reading, and never stored."""

    def read(reader: Reader) -> dict[str, Any]:
        found = Obstacles(memory, reader)
        is_live = found.history.trials[trial_id].treatment == found.live
        return {
            name: note for name, note in (("obstacles", found.beyond_result(trial_id)), ("is_live", is_live)) if note
        }

    return memory.engine.read(read)


def _words(entry: Entry) -> tuple[object, ...]:
    """An entry without its bullet, spacing and closing full stop."""
    key, text = "" if has_derived_key(entry) else entry.key, " ".join(entry.text.split()).removesuffix(".")
    return key, text, entry.source, entry.headings, tuple(sorted(entry.metadata.items()))


def _phrases(subject: str, objections: Sequence[_Objection], version: str | None = None, how: str = "") -> list[str]:
    phrases = []
    for rejected, verb in ((True, "was rejected in"), (False, "failed")):
        if trials := {each.trial.id: each.trial for each in objections if each.rejected is rejected}:
            is_exact = version is None or any(trial.treatment == version for trial in trials.values())
            who = subject if is_exact else f"a version that differs only {how}"
            phrases.append(f"{who} {verb} trial{'s' * (len(trials) > 1)} {listed(sorted(trials), 3)}")
    return phrases
