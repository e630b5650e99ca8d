"""From what the search found to a verdict for each entry."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from memtrial.ablation.inquiry import Finding
from memtrial.ablation.record import AblatedEntry, EntryEvidence, EntryVerdict
from memtrial.ablation.unseen import DRAFT_KEY, FRAGILE, Unseen
from memtrial.causes.probe import Subset
from memtrial.trials.plan import PlannedCase
from memtrial.wording import listed
from memtrial_memory import Entry
from memtrial_memory.internal import excerpt


@dataclass
class _Facts:
    evidence: dict[tuple[str, str, bool], EntryEvidence] = field(default_factory=dict)
    cases: dict[bool, set[int]] = field(default_factory=lambda: {False: set(), True: set()})
    """The reviewed ones, by whether it harms them."""
    doubt: Unseen | None = None
    together_with: set[int] = field(default_factory=set)
    covered_by: set[int] = field(default_factory=set)
    covers: set[int] = field(default_factory=set)


class EntryVerdicts:
    """An entry that one case needs is needed, even if it harms another: a memory without it would fail its trial."""

    def __init__(self, findings: Sequence[Finding], items: Sequence[PlannedCase], unseen: Mapping[int, Unseen]) -> None:
        self._items, self._unseen = items, unseen
        self._facts: defaultdict[int, _Facts] = defaultdict(_Facts)
        for finding in findings:
            self._note(finding)

    def of(self, place: int) -> tuple[EntryVerdict, Unseen | None]:
        facts = self._facts[place]
        if facts.cases[False]:
            return "needed", None
        if facts.cases[True] and not facts.doubt:
            return "harmful", None
        unseen = facts.doubt or self._unseen.get(place)
        return ("untested", unseen) if unseen else ("unneeded", None)

    def described(self, entries: Mapping[int, Entry], kept: Subset, removed: Subset) -> Iterator[AblatedEntry]:
        numbers = {place: number for number, place in enumerate(entries, 1)}
        verdicts = {place: self.of(place)[0] for place in entries}
        for place, entry in entries.items():
            (verdict, unseen), facts = self.of(place), self._facts[place]
            covers = {each for each in facts.covers if verdicts[each] == "unneeded" and verdict == "needed"}
            covered_by = {each for each in facts.covered_by if verdicts[each] == "needed" and verdict == "unneeded"}
            yield AblatedEntry(
                numbers[place],
                entry.text,
                entry.source,
                entry.headings,
                verdict,
                unseen.reason if unseen else "",
                unseen.why if unseen else self._why(facts, bool(covered_by)),
                self._ids(facts.cases[verdict == "harmful"]),
                sorted(facts.evidence.values(), key=lambda each: each.effect, reverse=True),
                together_with=sorted(numbers[each] for each in facts.together_with),
                covers=sorted(numbers[each] for each in covers),
                covered_by=sorted(numbers[each] for each in covered_by),
                kept=place in kept,
                removed=place in removed,
            )

    def _note(self, finding: Finding) -> None:
        suspect, item = finding.suspect, self._items[finding.suspect.cases[0]]
        if finding.fragile:
            for entry in () if suspect.harms else finding.cause:
                self._facts[entry].doubt = FRAGILE
            return
        causes = [finding.cause]
        for entry, others in finding.alternatives.items():
            if suspect.harms:  # whatever does the same harm is harmful too
                rest = {each: tally for each, tally in finding.cause.items() if each != entry}
                causes += (rest | other for other in others)
            else:
                for other in (each for own in others for each in own):
                    self._facts[entry].covers.add(other)
                    self._facts[other].covered_by.add(entry)
        name = suspect.group or item.case_id
        for cause in causes:
            for entry, tally in cause.items():
                facts = self._facts[entry]
                evidence = EntryEvidence(item.agent.name, name, "harmed" if suspect.harms else "needs", *tally)
                facts.evidence.setdefault((item.agent.name, name, suspect.harms), evidence)
                facts.together_with |= cause.keys() - {entry}
                if item.key.reviewed:
                    facts.cases[suspect.harms].update(suspect.cases)
                elif not suspect.harms or not facts.cases[True]:
                    facts.doubt = facts.doubt or DRAFT_KEY

    def _ids(self, cases: set[int]) -> list[str]:
        return list(dict.fromkeys(self._items[case].case_id for case in sorted(cases)))

    def _why(self, facts: _Facts, is_covered: bool) -> str:
        needing, harmed = ([excerpt(each, 40) for each in self._ids(facts.cases[harms])] for harms in (False, True))
        if needing:
            but = f" But it harms {listed(harmed)}, so make it narrower." if harmed else ""
            return f"Needed by {listed(needing)}.{but}"
        if harmed:
            return f"It harms {listed(harmed)}."
        return "No case needs it while its cover stays." if is_covered else "No case here depends on it."
