"""The search for causes. It is handed probes and sets of numbers, and knows nothing of cases, keys or agents.

A few harms are searched in full. Each of the others is first checked against what those turned out to have.
"""

import asyncio
from collections import Counter
from collections.abc import Sequence

from memtrial.causes.bisect import locate
from memtrial.causes.fillers import stand_in_for
from memtrial.causes.probe import NOTHING, HarmProbe, OutOfCallsError, StandIn, Subset, together

_CAUSES_HARM = 50
_SUPPORTS = 10
_MOST_EDITS_IN_A_CAUSE = 6
_MOST_CAUSES = 8
_MOST_FRAGILE_SPOTS = 3
_FRAGILE_CASES_SEARCHED = 3
_MOST_GUESSES = 3
_SEARCHES_AT_ONCE = 4
_WAVE_GROWTH = 4

Explanation = frozenset[Subset]
"""All the causes of one harm. Each harms by itself, and needs all of its edits to do so."""


class _CannotTellError(Exception):
    """The message says why."""


class Search:
    """Of one agent's harms. `entries` group all the edits by the entry that they are in."""

    def __init__(self, entries: Sequence[Sequence[int]]) -> None:
        self._entries = entries
        self._everything = frozenset(edit for entry in entries for edit in entry)
        self._turns = asyncio.Semaphore(_SEARCHES_AT_ONCE)
        self._found: dict[HarmProbe, Explanation] = {}
        self._failed: dict[HarmProbe, str] = {}
        self._held: Counter[Explanation] = Counter()
        self._missed: Counter[Explanation] = Counter()
        self._tried: set[tuple[HarmProbe, Explanation]] = set()
        self._named: dict[Subset, Subset] = {}
        """The causes that beat the fillers on some case, each with those of its edits that did."""
        self._stand_ins: dict[tuple[HarmProbe, Subset], StandIn] = {}
        self._hopeless: list[StandIn] = []
        """For each case that was fragile wherever the search looked, a filler that breaks it."""

    async def explain(self, probes: Sequence[HarmProbe]) -> None:
        """The clearest goes first and alone. The others follow in growing waves, and use what is known by then."""
        pending, wave = sorted(probes, key=lambda probe: -probe.rates.gap), 1
        while pending:
            await together(*map(self._settle, pending[:wave]))
            pending, wave = pending[wave:], wave * _WAVE_GROWTH

    def causes_of(self, probe: HarmProbe) -> set[Subset]:
        """A fragile case counts under a cause that breaks it, once that cause has beaten the fillers on another."""
        return {self._named[cause] for cause in self._found.get(probe, ()) if cause in self._named}

    def failure(self, probe: HarmProbe) -> str | None:
        """Why it could not tell. A harm with no failure and no cause is fragile."""
        return self._failed.get(probe)

    async def _settle(self, probe: HarmProbe) -> None:
        try:
            if not (found := await self._guess(probe)):
                async with self._turns:  # more may be known by the time that its turn comes
                    found = await self._guess(probe) or await self._search(probe)
            for cause in found:
                await self._beats_fillers(probe, cause)
        except (_CannotTellError, OutOfCallsError) as why:
            self._failed[probe] = str(why)
        else:
            self._found[probe] = found
            self._held[found] += 1

    async def _guess(self, probe: HarmProbe) -> Explanation | None:
        """Only the commonest explanations are tried, so that a hundred causes do not cost a hundred checks a case."""
        for known, cases in self._held.most_common(_MOST_GUESSES):
            if known and (cases > 1 or len(self._held) == 1) and await self._fits(probe, known):
                return known
        return None

    async def _fits(self, probe: HarmProbe, known: Explanation) -> bool:
        """Whether each of these causes harms this case and needs all its edits, and the rest is harmless."""
        reaches = probe.delivered is None or all(cause & probe.delivered for cause in known)
        if not reaches or (probe, known) in self._tried:
            return False
        self._tried.add((probe, known))
        # The more often an explanation has held, the less a check has to add to reach the same odds.
        odds = max(_SUPPORTS, _CAUSES_HARM * min((self._missed[known] + 1) / self._held[known], 1))
        rest = self._everything.difference(*known)
        for cause in sorted(known, key=sorted):
            for harmless in (rest, *(cause - {edit} for edit in sorted(cause) if len(cause) > 1)):
                if not await probe.fits(cause, harmless, odds):
                    self._missed[known] += 1
                    return False
        return True

    async def _search(self, probe: HarmProbe) -> Explanation:
        if len(self._hopeless) >= _FRAGILE_CASES_SEARCHED and await self._is_plainly_fragile(probe):
            return frozenset()
        edit = await self._locate(probe, NOTHING, self._everything)
        likely = next((known for known, _ in self._held.most_common() if any(edit in each for each in known)), None)
        return likely if likely and await self._fits(probe, likely) else await self._all_causes(probe, edit)

    async def _is_plainly_fragile(self, probe: HarmProbe) -> bool:
        filler = self._hopeless[-1]
        return await probe.fits(filler, NOTHING, _CAUSES_HARM) and not await probe.is_worse(
            self._everything, filler, _SUPPORTS
        )

    async def _all_causes(self, probe: HarmProbe, edit: int) -> Explanation:
        """Find one cause, then look among what is left for as long as the treatment without them still harms."""
        causes: list[Subset] = []
        fragile: list[StandIn] = []
        rest = self._everything
        try:
            while len(causes) < _MOST_CAUSES and len(fragile) < _MOST_FRAGILE_SPOTS and rest:
                edit = await self._locate(probe, NOTHING, rest) if causes else edit
                if filler := await self._filler_that_misled(probe, edit, rest):
                    fragile.append(filler)
                    break
                causes.append(await self._one_cause(probe, edit, rest))
                rest -= causes[-1]
                if not await self._beats_fillers(probe, causes[-1]):
                    fragile.append(self._stand_ins[probe, causes[-1]])
                if await probe.is_worse(self._everything, rest, _SUPPORTS):
                    return await _in_effect(probe, causes, rest)
        except _CannotTellError:
            if not fragile:
                raise
        if not fragile:
            raise _CannotTellError("Several changes each cause it, and it remains without them.")
        self._hopeless.append(fragile[0])
        return frozenset(causes)

    async def _filler_that_misled(self, probe: HarmProbe, edit: int, among: Subset) -> StandIn | None:
        """A case that flips at any change leads bisection to a harmless edit, and on to a long, vain search."""
        alone = frozenset([edit])
        if not probe.uses_placebos or await probe.is_worse(alone, NOTHING, _CAUSES_HARM):
            return None
        return await stand_in_for(probe, alone, edit, among, wary=False)

    async def _one_cause(self, probe: HarmProbe, edit: int, among: Subset) -> Subset:
        """Bisection found the last edit that the harm needs. If that is not enough, keep it and find the one before."""
        members = [edit]
        while not await probe.is_worse(frozenset(members), NOTHING, _CAUSES_HARM):
            if not await probe.is_worse(among, NOTHING, _SUPPORTS):
                raise _CannotTellError("The harm did not show again clearly enough on fresh runs.")
            if len(members) == min(_MOST_EDITS_IN_A_CAUSE, len(among)):
                raise _CannotTellError(f"No set of up to {len(members)} changes was confirmed to cause it.")
            members.append(await self._locate(probe, frozenset(members), among))
        return await _smallest(probe, members)

    async def _locate(self, probe: HarmProbe, base: Subset, among: Subset) -> int:
        left = ([edit for edit in entry if edit in among and edit not in base] for entry in self._entries)
        return await locate(probe, base, [entry for entry in left if entry])

    async def _beats_fillers(self, probe: HarmProbe, cause: Subset) -> bool:
        """Once it has on one case, it is named, and no other case pays for fillers."""
        if not probe.uses_placebos:
            self._named[cause] = cause
        elif cause not in self._named and (probe, cause) not in self._stand_ins:
            wary = any(probe is other or cause == doubted for other, doubted in self._stand_ins)
            fillers: dict[int, StandIn | None] = {}
            for edit in sorted(cause):
                fillers[edit] = await stand_in_for(probe, cause, edit, cause, wary or any(fillers.values()))
            if needed := frozenset(edit for edit, filler in fillers.items() if filler is None):
                self._named.setdefault(cause, needed)
            else:
                self._stand_ins[probe, cause] = next(filter(None, fillers.values()))
        return cause in self._named


async def _in_effect(probe: HarmProbe, causes: Sequence[Subset], rest: Subset) -> Explanation:
    """A sentence can harm alone and yet be harmless in the treatment, where another qualifies it."""
    real = [cause for cause in causes if len(causes) == 1 or await probe.is_worse(rest | cause, rest, _SUPPORTS)]
    return frozenset(real or causes)


async def _smallest(probe: HarmProbe, members: Sequence[int]) -> Subset:
    """A wrong turn in bisection leaves an innocent edit in the set, and so does a test that gave up by bad luck."""
    cause = frozenset(members)
    for member in members:
        smaller = cause - {member}
        needed = not smaller or await probe.is_worse(cause, smaller, _SUPPORTS)
        if not needed and await probe.is_worse(smaller, NOTHING, _CAUSES_HARM, retry=True):
            cause = smaller
    return cause
