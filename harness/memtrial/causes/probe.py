"""One harm as the search sees it: a noisy yes or no for any memory, and the tests built on that."""

import asyncio
import math
import random
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from memtrial.verdicts.evidence import PairEvidence

T = TypeVar("T")
M = TypeVar("M", bound=Hashable)

Subset = frozenset[int]
NOTHING: Subset = frozenset()

_GIVE_UP = 0.01
_MOST_PAIRS = 80
_MOST_CALLS = 600
_MOST_RUNS = 25
_PLAINLY_NOT = math.log(300)
_PROBABLY_NOT = math.log(30)
_SURE = math.log(50)
_SMALLEST_GAP = 0.2
_PLAIN_GAP = 0.55
_MOST_PATIENCE = 3
_MOST_PATIENCE_WITH_A_GROUP = 8


class OutOfCallsError(Exception):
    """The message says which limit was reached."""


class StandIn(NamedTuple):
    """The control with a cause applied, but with a filler in the place of one of the cause's edits."""

    cause: Subset
    edit: int
    filler: int | None
    """None is another one on each run."""


class Rates(NamedTuple):
    """How often the field is wrong without the harm, and with it."""

    without: float
    harmed: float

    @classmethod
    def of(cls, wrong_without: int, runs_without: int, wrong_with: int, runs_with: int) -> "Rates":
        """Of one case. The runs that convicted it flatter the gap, so Laplace's rule narrows that."""
        without = min((wrong_without + 1) / (runs_without + 2), 0.95 - _SMALLEST_GAP)
        gap = max((wrong_with + 1) / (runs_with + 2) - without, _SMALLEST_GAP)
        luck = gap * min(max(0.65 - gap, 0), 0.25)  # a mild harm is convicted only in a bad streak
        return cls(without + 0.3 * luck, without + gap - 0.7 * luck)

    @property
    def gap(self) -> float:
        return self.harmed - self.without

    def log_odds(self, wrong: bool) -> float:
        """What one run says for the harm being there."""
        return math.log(self.harmed / self.without if wrong else (1 - self.harmed) / (1 - self.without))


@dataclass(eq=False)
class Probe(Generic[M]):
    """`M` is whatever names a memory to run with."""

    rates: Rates
    is_wrong: Callable[[M, int], Awaitable[bool]]
    """One fresh run of the case with this number, graded on the one field that was harmed."""
    rng: random.Random
    view: Callable[[M], Hashable] = lambda memory: memory
    """Equal for two memories that give the agent the same input, which then need no call to compare."""
    delivered: Subset | None = None
    """The edits whose entries reached these cases. None is all."""
    cases: int = 1
    """More than one for a group, whose runs are drawn evenly from its cases."""
    uses_placebos: bool = False
    calls: int = 0
    _undrawn: list[int] = field(default_factory=list)
    _compared: dict[tuple[Hashable, Hashable], float] = field(default_factory=dict)

    def limit(self, for_plain_harm: int) -> int:
        """A milder harm may take longer: half the gap needs four times the runs."""
        most = _MOST_PATIENCE if self.cases == 1 else _MOST_PATIENCE_WITH_A_GROUP
        return round(for_plain_harm * min(max((_PLAIN_GAP / self.rates.gap) ** 2, 1), most))

    async def run(self, memory: M, case: int | None = None) -> bool:
        if self.calls >= (most := self.limit(_MOST_CALLS)):
            raise OutOfCallsError(f"No cause was confirmed within {most:,} calls.")
        self.calls += 1
        return await self.is_wrong(memory, self._draw() if case is None else case)

    async def looks_harmful(self, memory: M) -> bool:
        """Wald's sequential test between the two known rates. With no second arm, it can only raise a suspicion."""
        log_odds = 0.0
        for _ in range(self.limit(_MOST_RUNS)):
            log_odds += self.rates.log_odds(await self.run(memory))
            if abs(log_odds) >= _SURE:
                break
        return log_odds > 0

    async def fits(self, harmful: M, harmless: M, odds: float) -> bool:
        """Whether the first has the harmed rate and the second the other, each by these odds. One pair may do."""
        if self.view(harmful) == self.view(harmless):
            return False
        for_harm = for_none = 0.0
        for _ in range(self.limit(_MOST_RUNS)):
            wrong_with, wrong_without = await self._pair(harmful, harmless)
            for_harm += self.rates.log_odds(wrong_with)
            for_none -= self.rates.log_odds(wrong_without)
            if min(for_harm, for_none) >= math.log(odds):
                return True
            if min(for_harm, for_none, for_harm + for_none) < -_PROBABLY_NOT:
                break
        return False

    async def is_worse(self, harmful: M, harmless: M, threshold: float, *, retry: bool = False) -> bool:
        """Whether fresh pairs show `harmful` to be worse. If it is not, this errs at most once in `threshold`."""
        views = (self.view(harmful), self.view(harmless))
        if views[0] == views[1] or (self._compared.get(views) == 0 and not retry):
            return False
        if self._compared.get(views, 0) < threshold:
            self._compared[views] = await self._evidence(harmful, harmless, threshold)
        return self._compared[views] >= threshold

    async def _evidence(self, harmful: M, harmless: M, threshold: float) -> float:
        """Zero if it was given up."""
        evidence = PairEvidence(_GIVE_UP)
        for_harm = for_none = 0.0
        for _ in range(self.limit(_MOST_PAIRS)):
            wrong_with, wrong_without = await self._pair(harmful, harmless)
            evidence.add(not wrong_without, not wrong_with)
            if evidence.peak >= threshold:
                return evidence.peak
            # The e-value stands still while the arms agree. Giving up sooner never convicts, so it costs no validity.
            for_harm += self.rates.log_odds(wrong_with)
            for_none -= self.rates.log_odds(wrong_without)
            if evidence.given_up or min(for_harm, for_none) < -_PLAINLY_NOT:
                break
        return 0

    async def _pair(self, first: M, second: M) -> list[bool]:
        """A coin says which run starts first, so a back end that fails in a pattern favours neither."""
        case, step = self._draw(), self.rng.choice((1, -1))
        return (await together(*(self.run(memory, case) for memory in (first, second)[::step])))[::step]

    def _draw(self) -> int:
        self._undrawn = self._undrawn or self.rng.sample(range(self.cases), self.cases)
        return self._undrawn.pop()


HarmProbe = Probe[Subset | StandIn]


async def together(*tests: Awaitable[T]) -> list[T]:
    """If one fails the others still end first, so that no call is left behind."""
    tasks = [asyncio.ensure_future(test) for test in tests]
    await asyncio.gather(*tasks, return_exceptions=True)
    return [task.result() for task in tasks]
