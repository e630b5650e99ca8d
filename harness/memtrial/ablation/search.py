"""The search over a whole suite. It does no I/O of its own, so the benchmark runs it too.

It first takes every entry away at once. Only the cases that this changes are followed up, a few at a time, because
most turn out to rest on an entry that another case has already found.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence

from memtrial.ablation.inquiry import Finding, Inquiry, Known
from memtrial.ablation.lab import Lab
from memtrial.ablation.screening import Suspect, screen, unstick
from memtrial.causes.probe import NOTHING, Subset, together

_MOST_ATTEMPTS = 3
_LEAST_THRESHOLD = 50
_SEARCHES_FOR_ONE_MORE = 4


class Search:
    """`fixed` entries are in every memory that it tries. Of two that cover for each other, it keeps a `preferred`."""

    def __init__(self, lab: Lab, everything: Subset, fixed: Subset, preferred: Subset = NOTHING) -> None:
        self.findings: list[Finding] = []
        self.stuck: dict[int, int] = {}
        """For each screened case, the fields that are mostly wrong with every memory tried."""
        self._lab, self._everything, self._fixed, self._preferred = lab, everything, fixed, preferred
        self._suspects: list[Suspect] = []
        self._threshold = max(_LEAST_THRESHOLD, 2 * len(lab.cases))  # more cases make more false suspects

    def entries(self, harms: bool) -> Subset:
        """Those that are confirmed to harm a case, or else those that the cases need."""
        own = [each for each in self.findings if each.suspect.harms == harms and not each.fragile]
        causes = [each.cause for each in own]
        if harms:
            causes += (other for each in own for others in each.alternatives.values() for other in others)
        return NOTHING.union(*causes)

    def knows_harm_to(self, case: int) -> bool:
        return any(each.suspect.harms and each.suspect.cases == (case,) for each in self.findings)

    async def screen(self, cases: Sequence[int]) -> None:
        lab, sides = self._lab, (self._fixed, self._everything)
        screened = await together(*(screen(lab, case, *sides, lab.cases[case].fields) for case in cases))
        self._suspects = [suspect for each in screened for suspect in each.suspects]
        self.stuck = {case: each.stuck for case, each in zip(cases, screened, strict=True)}

    async def follow_up(self, cases: Collection[int]) -> None:
        """On what screening showed of these cases."""
        await self.explain([suspect for suspect in self._suspects if suspect.cases[0] in cases])
        sides = (self._fixed, self._everything)
        likely = (self._everything - self.entries(harms=True), self._fixed | self.entries(harms=False))
        stuck = [(case, fields) for case, fields in self.stuck.items() if fields and case in cases]
        found = await together(*(unstick(self._lab, case, fields, *sides, likely) for case, fields in stuck))
        await self.explain([suspect for own in found for suspect in own])

    async def explain(self, suspects: Sequence[Suspect]) -> None:
        by_kind = ([each for each in suspects if each.harms == harms] for harms in (False, True))
        try:
            await together(*(self._explain(own) for own in by_kind if own))
        finally:
            self._keep_one_of_each()

    async def _explain(self, pending: list[Suspect]) -> None:
        """They all harm, or none does. What is known changes only between steps, so a replay takes the same ones."""
        harms, tried = pending[0].harms, NOTHING
        attempts: Counter[Suspect] = Counter()
        done: set[Suspect] = set()

        def inquiry(suspect: Suspect) -> Inquiry:
            return Inquiry(self._lab, suspect, attempts[suspect], self._threshold)

        async def lead(suspect: Suspect, known: Known) -> Finding | None:
            own = inquiry(suspect)
            if await own.holds_up():
                return await own.lead(known)
            done.add(suspect)
            return None

        while pending:
            known = Known(self.entries(harms), NOTHING if harms else self._covered())
            if newest := known.entries - tried:
                tried = known.entries
                findings = await together(*(inquiry(each).follow(known, newest) for each in pending))
            else:
                pending.sort(key=lambda each: (attempts[each], not self._is_reviewed(each), -each.rates.gap))
                leaders = list(self._leaders(pending, 1 + attempts.total() // _SEARCHES_FOR_ONE_MORE))
                findings = await together(*(lead(each, known) for each in leaders))
                attempts.update(leaders)
            done |= self._record(filter(None, findings))
            pending = [each for each in pending if each not in done and attempts[each] < _MOST_ATTEMPTS]

    def _covered(self) -> Subset:
        needs = (each for each in self.findings if not each.suspect.harms)
        return NOTHING.union(
            *({entry, *other} for each in needs for entry, others in each.alternatives.items() for other in others)
        )

    def _leaders(self, pending: Sequence[Suspect], count: int) -> Iterator[Suspect]:
        """The first few, and any that share no entry with those, as the cases of different users may not."""
        taken: set[int] = set()
        for place, suspect in enumerate(pending):
            own = NOTHING.union(*(self._lab.cases[case].received for case in suspect.cases)) - suspect.start
            if place < count or taken.isdisjoint(own):
                taken |= own
                yield suspect

    def _is_reviewed(self, suspect: Suspect) -> bool:
        return self._lab.cases[suspect.cases[0]].reviewed

    def _record(self, findings: Iterable[Finding]) -> set[Suspect]:
        self.findings += (new := list(findings))
        for suspect in (each.suspect for each in new if not each.fragile):
            for case in self.stuck.keys() & suspect.cases:
                self.stuck[case] &= ~suspect.mask
        return {each.suspect for each in new}

    def _keep_one_of_each(self) -> None:
        """An entry goes if, for every case that needs it, others that stay anyway cover for it."""
        needs = [each for each in self.findings if not each.suspect.harms and not each.fragile]
        for entry in sorted(self.entries(harms=False) - self._preferred, reverse=True):
            staying = (self.entries(harms=False) | self._preferred) - {entry}
            covers = {
                each: next((other for other in each.alternatives.get(entry, ()) if staying.issuperset(other)), None)
                for each in needs
                if entry in each.cause
            }
            for each, cover in covers.items() if all(covers.values()) else ():
                assert cover is not None
                others = [{entry: each.cause.pop(entry)}, *each.alternatives.pop(entry)]
                each.cause |= cover
                each.alternatives |= {own: [other for other in others if other is not cover] for own in cover}
