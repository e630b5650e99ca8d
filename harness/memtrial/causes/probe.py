"""One harm as the search sees it: a noisy yes or no for any subset of the edits, and the tests built on that."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from memtrial.verdicts.evidence import Evidence

Subset = frozenset[int]

_GIVE_UP = 0.01
_MOST_PAIRS = 80
_MOST_CALLS = 600
_PLAINLY_NOT = math.log(300)
_SMALLEST_GAP = 0.2


class OutOfCallsError(Exception):
    """The message says which limit was reached."""


class Rates(NamedTuple):
    """How often the field is wrong without the harm, and with it."""

    without: float
    harmed: float

    @classmethod
    def of(cls, wrong_without: int, runs_without: int, wrong_with: int, runs_with: int) -> "Rates":
        """By Laplace's rule, since the few runs that convicted a case tend to flatter the gap."""
        without = min((wrong_without + 1) / (runs_without + 2), 0.95 - _SMALLEST_GAP)
        return cls(without, max((wrong_with + 1) / (runs_with + 2), without + _SMALLEST_GAP))

    def log_odds(self, wrong: bool) -> float:
        """What one run says for the harm being there."""
        return math.log(self.harmed / self.without if wrong else (1 - self.harmed) / (1 - self.without))


@dataclass(eq=False)
class HarmProbe:
    rates: Rates
    is_wrong: Callable[[Subset], Awaitable[bool]]
    """One fresh run, graded on the one field that was harmed."""
    view: Callable[[Subset], Hashable] = lambda subset: subset
    """Equal for two subsets that give the agent the same input, which then need no call to compare."""
    delivered: Subset | None = None
    """The edits whose entries reached this case. None is all."""
    calls: int = 0
    _compared: dict[tuple[Hashable, Hashable], float] = field(default_factory=dict)

    async def run(self, subset: Subset) -> bool:
        if self.calls >= _MOST_CALLS:
            raise OutOfCallsError(f"No cause was confirmed within {_MOST_CALLS} calls.")
        self.calls += 1
        return await self.is_wrong(subset)

    async def is_worse(self, harmful: Subset, harmless: Subset, threshold: float) -> bool:
        """Whether fresh pairs show `harmful` to be worse. If it is not, this errs at most once in `threshold`."""
        views = (self.view(harmful), self.view(harmless))
        if views[0] == views[1] or self._compared.get(views) == 0:
            return False
        if self._compared.get(views, 0) < threshold:
            self._compared[views] = await self._evidence(harmful, harmless, threshold)
        return self._compared[views] >= threshold

    async def _evidence(self, harmful: Subset, harmless: Subset, threshold: float) -> float:
        """Zero if it was given up."""
        evidence = Evidence(_GIVE_UP, (1 - self.rates.without, 1 - self.rates.harmed))
        for_harm = for_none = 0.0
        for _ in range(_MOST_PAIRS):
            wrong_with, wrong_without = await together(self.run(harmful), self.run(harmless))
            evidence.add(not wrong_without, not wrong_with)
            if evidence.peak >= threshold:
                return evidence.peak
            # An e-value falls slowly when the arms agree. Giving up sooner never convicts, so it costs no validity.
            for_harm += self.rates.log_odds(wrong_with)
            for_none -= self.rates.log_odds(wrong_without)
            if evidence.given_up or min(for_harm, for_none) < -_PLAINLY_NOT:
                break
        return 0


async def together(*tests: Awaitable[bool]) -> list[bool]:
    """If one fails the others still end first, so that no call is left behind."""
    results = await asyncio.gather(*tests, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return [bool(result) for result in results]
