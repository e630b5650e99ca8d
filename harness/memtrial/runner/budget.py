"""What calls cost, and limits on the calls and the money that one invocation may spend."""

import asyncio
from collections.abc import Sequence
from typing import TypeVar

from memtrial.runner.results import CallResult, Stop
from memtrial.suite.config import AgentSettings
from memtrial.wording import plural
from memtrial_agents.core.attempt import Tokens
from memtrial_agents.core.prices import token_cost

Amount = TypeVar("Amount", int, float)

CHARACTERS_A_TOKEN = 4
PRICE_HINT = "Have it report its tokens, and give it price = { input = ..., output = ... } in dollars a million."


def cost_of(settings: AgentSettings, tokens: Tokens, model: str | None = None) -> float | None:
    """US dollars at the suite's `price` for this agent, or else at the model's list price. None is unknown."""
    return token_cost(tokens, settings.price, *settings.config.priced_model(model))


def known_total(amounts: Sequence[Amount | None]) -> Amount | None:
    """None if any is unknown."""
    return None if None in amounts else sum(amount or 0 for amount in amounts)


class Budget:
    """A call is one message to an agent, so a run of a conversation takes several."""

    def __init__(self, max_calls: int | None, max_cost: float | None) -> None:
        self.made = self.runs = 0
        self.adds = 0
        """Those of the calls made that were a system's `add`."""
        self._set_aside = 0
        self.spent = 0.0
        self._max_calls = max_calls
        self._max_cost = max_cost
        self._in_flight = 0
        self._dearest: float | None = None
        self._unpriced: str | None = None
        self._settled = asyncio.Event()
        self._made_before, self._spent_before = 0, 0.0

    def follow(self, earlier: "Budget") -> None:
        """Count what the same command's earlier trials took against these limits too."""
        self._made_before = earlier._made_before + earlier.made
        self._spent_before = earlier._spent_before + earlier.spent
        self._dearest, self._unpriced = earlier._dearest, earlier._unpriced

    async def reserve(self, calls: int = 1, is_set_aside: bool = False) -> Stop | None:
        """Make room for one run, or say why there is none."""
        while self._in_flight and not self._fits_cost(calls):
            self._settled.clear()
            await self._settled.wait()
        if not is_set_aside and (over := self._over_calls(calls)):
            return over
        if self._unpriced:
            return Stop(f"--max-cost cannot be kept: {self._unpriced}")
        if not self._fits_cost(calls):
            return Stop(f"The limit of ${self._max_cost:g} was reached.")
        self._in_flight += calls
        self._set_aside -= calls * is_set_aside
        return None

    def settle(self, agent: str, result: CallResult | None, calls: int = 1) -> None:
        """`result` is None for a run that was never made."""
        self._in_flight -= calls
        self._settled.set()
        if result is None:
            return
        self.made += calls
        self.runs += 1
        if result.attempt.cost is not None:
            self.spent += result.attempt.cost
            self._dearest = max(self._dearest or 0, result.attempt.cost / calls)
        elif result.attempt.status == "answered" and self._max_cost is not None:
            self._unpriced = f"{agent} gave a reply whose cost is unknown. {PRICE_HINT}"

    def set_aside(self, calls: int) -> Stop | None:
        """Keep calls for a build, which reserves them one at a time."""
        if self._max_calls and calls > self._max_calls:  # to resume would never get further
            limit = plural(self._max_calls, "call")
            return Stop(f"The limit of {limit} is too low: one user's memory takes {calls:,} to build.")
        if calls and (over := self._over_calls(calls)):
            return over
        self._set_aside += calls
        return None

    def give_back(self, calls: int) -> None:
        """Those that were set aside for a build that ended early."""
        self._set_aside -= calls

    def settle_add(self, cost: float | None, if_unpriced: str) -> None:
        self.made += 1
        self.adds += 1
        self.spent += cost or 0
        if cost is not None:
            self._dearest = max(self._dearest or 0, cost)
        elif self._max_cost is not None:
            self._unpriced = if_unpriced
        self._in_flight -= 1
        self._settled.set()

    def _over_calls(self, calls: int) -> Stop | None:
        taken = self._made_before + self.made + self._in_flight + self._set_aside
        if self._max_calls is None or taken + calls <= self._max_calls:
            return None
        return Stop(f"The limit of {plural(self._max_calls, 'call')} was reached.")

    def _fits_cost(self, calls: int) -> bool:
        """Each call is taken to cost as much as the dearest so far. Until one has a cost, runs go one at a time."""
        if self._max_cost is None:
            return True
        if self._dearest is None:
            return not self._in_flight and self._max_cost > 0
        spent = self._spent_before + self.spent
        return spent + (self._in_flight + calls) * self._dearest <= self._max_cost * (1 + 1e-9)
