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
from memtrial.verdicts.evidence import Evidence
from memtrial_memory.internal import content_hash

MOST_TOGETHER = 12
_MOST_ALTERNATIVES = 8
_MOST_LOOKS = 20
_LIKELY, _SURE = 12, 100
"""Odds. With a steady agent they take two runs, and four."""
_DISMISSED, _WORTH_A_SEARCH, _WORTH_A_LONG_SEARCH = 0.1, 5, 50
_LONG_SEARCH = 80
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


class Known(NamedTuple):
    """The entries that have been confirmed on other cases. They are tried first, and need less evidence."""

    entries: Subset
    covered: Subset
    """Those that have a cover, and their covers."""


class Inquiry:
    def __init__(self, lab: Lab, suspect: Suspect, attempt: int, threshold: float) -> None:
        self._lab, self._suspect, self._threshold = lab, suspect, threshold
        about = (suspect.mask, suspect.harms, self._view(suspect.start), self._view(suspect.end), attempt)
        self._name = content_hash(*about)[:12]
        self._received = frozenset().union(*(lab.cases[case].received for case in suspect.cases))
        rng = random.Random(self._name)
        self._probe = Probe(suspect.rates, self._probe_run, rng, self._view, self._received, len(suspect.cases))
        self._suspicion = Evidence(_DISMISSED)
        self._fresh_draws: Counter[tuple[int, str]] = Counter()
        self._right: defaultdict[Hashable, dict[tuple[int, str], bool]] = defaultdict(dict)

    async def follow(self, known: Known, newest: Subset) -> Finding | None:
        """Among the `newest` of the known entries alone."""
        with suppress(OutOfCallsError):
            if cause := await self._among(self._suspect.start, self._suspect.end, newest):
                # Whatever this case could do without, another still needs an entry that has no cover.
                is_settled = not self._suspect.harms and known.covered.isdisjoint(cause)
                return Finding(self._suspect, cause) if is_settled else await self._with_alternatives(cause, known)
        return None

    async def holds_up(self, bar: float = _WORTH_A_SEARCH) -> bool:
        """Whether a few fresh pairs bear the suspicion out. A search for what is not there takes many more."""
        evidence, sides = self._suspicion, (self._suspect.end, self._suspect.start)
        for _ in range(_MOST_LOOKS):
            if self._suspect.proven or evidence.peak >= bar or evidence.given_up:
                break
            evidence.add(*await together(*(self._fresh_run(side, 0) for side in sides)))
        return self._suspect.proven or evidence.peak >= bar

    async def lead(self, known: Known) -> Finding | None:
        """Among all the entries."""
        start, end = self._suspect.start, self._suspect.end
        with suppress(OutOfCallsError):
            cause = await self._among(start, end, known.entries) or await self._find(start, end, known.entries)
            if cause and await self._is_fragile(start, cause, known.entries):
                return Finding(self._suspect, cause, fragile=True)
            if cause:
                return await self._with_alternatives(cause, known, _SURE)
        return None

    async def _among(self, start: Subset, end: Subset, known: Subset) -> Cause:
        own = (known & end) - start
        return await self._find(start, start | own, own) if own and await self._looks_flipped(start | own) else {}

    async def _find(self, start: Subset, end: Subset, known: Subset) -> Cause:
        """Empty if nothing is confirmed. An entry that was picked by bad luck drops out here."""
        found = await self._fewest(start, end - start, known)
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

    async def _fewest(self, start: Subset, candidates: Subset, known: Subset) -> Subset:
        """Bisection finds the last entry that it takes, so any others lie before that one."""
        order = sorted(candidates, key=lambda entry: (entry not in self._received, entry not in known, entry))
        found: Subset = frozenset()
        while order and len(found) < MOST_TOGETHER:
            entry = await locate(self._probe, start | found, [[each] for each in order])
            found, order = found | {entry}, order[: order.index(entry)]
            if await self._looks_flipped(start | found, no=_SURE):
                return found
            if not await self._looks_flipped(start.union(found, order), no=_SURE):
                break
        return frozenset()

    async def _with_alternatives(self, cause: Cause, known: Known, odds: float = _LIKELY) -> Finding:
        """Taking an entry out of the whole memory changes nothing while another does the same."""
        finding, start = Finding(self._suspect, cause), self._suspect.start.union(cause)
        with suppress(OutOfCallsError):
            for entry in cause:
                others, end = finding.alternatives.setdefault(entry, []), self._suspect.end - {entry}
                while len(others) < _MOST_ALTERNATIVES and await self._looks_flipped(end, yes=_SURE, no=odds):
                    rest, confirmed = start - {entry}, known.entries | known.covered
                    other = await self._among(rest, end, confirmed) or await self._find(rest, end, confirmed)
                    if not other or await self._is_fragile(rest, other, confirmed):
                        break
                    others.append(other)
                    end = end.difference(other)
        return finding

    async def _is_fragile(self, start: Subset, cause: Collection[int], known: Subset) -> bool:
        """Whether filler sentences, in the place of the cause's new entries, flip the case time after time."""
        case, *others = self._suspect.cases
        if others or not self._lab.cases[case].uses_placebos or known.issuperset(cause):
            return False
        memory, flips = start | known.intersection(cause), 0
        for fillers in (range(first, len(FILLERS) + 1, 2) for first in (1, 2)):  # the rest only after a sign of it
            looks = (self._looks_flipped(memory, _SURE, no=1, filler=each) for each in fillers)
            if not (flips := flips + sum(await together(*looks))):
                break
        return flips >= _FRAGILE_FILLERS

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

    async def _probe_run(self, memory: Subset, member: int) -> bool:
        if self._probe.calls == _LONG_SEARCH and not await self.holds_up(_WORTH_A_LONG_SEARCH):
            raise OutOfCallsError("The case is only flaky.")
        return await self._fresh_run(memory, member)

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
