"""Following up one suspect: the fewest entries that flip it, and the others that would flip it as well."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from memtrial.ablation.lab import Lab
from memtrial.ablation.screening import Suspect
from memtrial.arms.placebos import FILLERS
from memtrial.causes.bisect import locate
from memtrial.causes.probe import OutOfCallsError, Probe, Subset, together
from memtrial_memory.internal import content_hash

MOST_TOGETHER = 12
_MOST_ALTERNATIVES = 8
_MOST_LOOKS = 20
_LIKELY, _SURE = 12, 100
"""Odds. With a steady agent they take two runs, and four."""
_WORTH_A_SEARCH = 20
_FRAGILE_FILLERS = 2


class Tally(NamedTuple):
    """The runs with an entry and without it, all else being equal."""

    right_with: int
    runs_with: int
    right_without: int
    runs_without: int


Cause = dict[int, Tally]
"""Entries that flip a suspect together, and not with any one of them left out."""


@dataclass(eq=False)
class Finding:
    suspect: Suspect
    cause: Cause
    fragile: bool = False
    """Filler sentences flip it too, so the entries may only have tipped a borderline case."""
    alternatives: dict[int, list[Cause]] = field(default_factory=dict)
    """For an entry of the cause, what has the same effect in its place."""


class Inquiry:
    """`known` entries have been confirmed on another case, so they come first and need less evidence."""

    def __init__(self, lab: Lab, suspect: Suspect, attempt: int, threshold: float) -> None:
        self._lab, self._suspect, self._threshold = lab, suspect, threshold
        about = (suspect.mask, suspect.harms, self._view(suspect.start), self._view(suspect.end), attempt)
        self._name = content_hash(*about)[:12]
        self._received = frozenset().union(*(lab.cases[case].received for case in suspect.cases))
        self._probe: Probe[Subset] = Probe(suspect.rates, self._fresh_run, random.Random(self._name), self._view)
        self._probe.cases = len(suspect.cases)
        self._fresh_draws: Counter[tuple[int, str]] = Counter()
        self._right: defaultdict[Hashable, dict[tuple[int, str], bool]] = defaultdict(dict)

    async def follow(self, known: Subset, newest: Subset) -> Finding | None:
        """Among the known entries alone. The `newest` are likeliest, since the others have failed to flip it."""
        with suppress(OutOfCallsError):
            if cause := await self._among_known(self._suspect.start, self._suspect.end, known, newest):
                return await self._with_alternatives(cause, known, _LIKELY)
        return None

    async def lead(self, known: Subset) -> Finding | None:
        """Among all the entries, once fresh runs have borne the suspicion out."""
        start, end = self._suspect.start, self._suspect.end
        with suppress(OutOfCallsError):
            if await self._probe.fits(end, start, _WORTH_A_SEARCH) and (cause := await self._find(start, end, known)):
                if await self._is_fragile(start, cause, known):
                    return Finding(self._suspect, cause, fragile=True)
                return await self._with_alternatives(cause, known, _SURE)
        return None

    async def _among_known(self, start: Subset, end: Subset, known: Subset, newest: Subset) -> Cause:
        own = (known & end) - start
        if not own or not await self._looks_flipped(start | own):
            return {}
        return await self._find(start, start | own, known, newest & own)

    async def _find(self, start: Subset, end: Subset, known: Subset, likely: Subset | None = None) -> Cause:
        """Empty if nothing is confirmed. An entry that was picked by bad luck drops out here."""
        found = await self._fewest(start, end - start, known, likely or self._received)
        for entry in sorted(found):
            memory = start | found
            if entry in known:
                matters = not await self._looks_flipped(memory - {entry}, no=_LIKELY)
            else:
                matters = await self._probe.is_worse(memory, memory - {entry}, self._threshold)
            found = found if matters else found - {entry}
        if found and not await self._looks_flipped(start | found, no=_SURE):
            return {}
        return {entry: self._tally(start | found, entry) for entry in sorted(found)}

    async def _fewest(self, start: Subset, candidates: Subset, known: Subset, likely: Subset) -> Subset:
        """Bisection finds the last entry that it takes, so any others lie before that one."""
        order = sorted(candidates, key=lambda entry: (entry not in likely, entry not in known, entry))
        self._probe.delivered = likely
        found: Subset = frozenset()
        while order and len(found) < MOST_TOGETHER:
            entry = await locate(self._probe, start | found, [[each] for each in order])
            found, order = found | {entry}, order[: order.index(entry)]
            if await self._looks_flipped(start | found, no=_SURE):
                return found
            if not await self._looks_flipped(start.union(found, order), no=_SURE):
                break
        return frozenset()

    async def _with_alternatives(self, cause: Cause, known: Subset, odds: float) -> Finding:
        """Taking an entry out of the whole memory changes nothing while another does the same."""
        finding, start = Finding(self._suspect, cause), self._suspect.start.union(cause)
        with suppress(OutOfCallsError):
            for entry in cause:
                others, end = finding.alternatives.setdefault(entry, []), self._suspect.end - {entry}
                while len(others) < _MOST_ALTERNATIVES and await self._looks_flipped(end, yes=_SURE, no=odds):
                    rest = start - {entry}
                    other = await self._among_known(rest, end, known, known) or await self._find(rest, end, known)
                    if not other or await self._is_fragile(rest, other, known):
                        break
                    others.append(other)
                    end = end.difference(other)
        return finding

    async def _is_fragile(self, start: Subset, cause: Collection[int], known: Subset) -> bool:
        """Whether filler sentences, in the place of the cause's new entries, flip the case time after time."""
        case, *others = self._suspect.cases
        if others or not self._lab.cases[case].uses_placebos or known.issuperset(cause):
            return False
        memory, fillers = start | known.intersection(cause), range(1, len(FILLERS) + 1)
        first = await together(*(self._run(memory, case, self._look(0), filler) for filler in fillers))
        again = (self._looks_flipped(memory, _SURE, filler=each) for each in fillers if first[each - 1])
        return sum(await together(*again)) >= _FRAGILE_FILLERS

    async def _looks_flipped(self, memory: Subset, yes: float = _LIKELY, no: float = _LIKELY, filler: int = 0) -> bool:
        """Wald's test between the suspect's two rates, to these odds. Asking again reads the same runs first."""
        cases: Sequence[int] = self._suspect.cases
        log_odds = 0.0
        for number in range(self._probe.limit(_MOST_LOOKS)):
            flipped = await self._run(memory, cases[number % len(cases)], self._look(number), filler)
            log_odds += self._suspect.rates.log_odds(flipped)
            if not -math.log(no) < log_odds < math.log(yes):
                break
        return log_odds > 0

    def _look(self, number: int) -> str:
        return f"{self._name} look {number}"

    async def _fresh_run(self, memory: Subset, member: int) -> bool:
        case = self._suspect.cases[member]
        self._fresh_draws[place := (case, self._lab.view(case, memory))] += 1
        return await self._run(memory, case, f"{self._name} {self._fresh_draws[place]}")

    async def _run(self, memory: Subset, case: int, draw: str, filler: int = 0) -> bool:
        is_wrong = bool(await self._lab.wrong(case, memory, draw, filler) & self._suspect.mask)
        if not filler:
            self._right[self._view(memory)][case, draw] = not is_wrong
        return is_wrong == self._suspect.harms

    def _view(self, memory: Subset) -> tuple[str, ...]:
        return tuple(self._lab.view(case, memory) for case in self._suspect.cases)

    def _tally(self, memory: Subset, entry: int) -> Tally:
        given, lacking = (self._right[self._view(each)].values() for each in (memory, memory - {entry}))
        return Tally(sum(given), len(given), sum(lacking), len(lacking))
