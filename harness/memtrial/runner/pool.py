"""A suite's agents, ready to be called."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from memtrial.arms.blocks import Block
from memtrial.arms.systems import SystemBlock
from memtrial.options import CallOptions
from memtrial.runner.budget import PRICE_HINT, Budget, cost_of
from memtrial.runner.builds import Builder
from memtrial.runner.loop import run_to_end
from memtrial.runner.progress import progress
from memtrial.runner.results import CallResult, Stop
from memtrial.runner.throttle import Throttle, backoff
from memtrial.suite.agents import Agent
from memtrial.suite.cases import Case
from memtrial_agents.callers.agent_types import AgentSpec
from memtrial_agents.callers.caller import Caller, LocalCaller, Script
from memtrial_agents.core.attempt import Attempt, Tokens
from memtrial_agents.protocol import Request
from memtrial_agents.systems.retrieval import Retrieval
from memtrial_memory import InputError
from memtrial_memory.internal import new_id, now_micros

T = TypeVar("T")

DEFAULT_CONCURRENCY = 8
_LONGEST_RETRY_AFTER = 300
_THROTTLED_TRIES_PER_RETRY = 4
_MOST_FRUITLESS_PAUSES = 8  # about a minute
# Missing runs in a row that mean an outage, and not a few bad cases: before any reply, and after one.
_OUTAGE_RUNS = {False: 20, True: 60}


def concurrency_of(agent: Agent, options: CallOptions) -> int:
    limits = (agent.settings.concurrency, options.concurrency)
    return min(filter(None, limits), default=DEFAULT_CONCURRENCY)


def _with_retrieval(result: CallResult | None, retrieval: Retrieval, agent: Agent) -> CallResult | None:
    if result is None:
        return None
    seconds = retrieval.seconds if agent.settings.config.type == "retrieval" else result.attempt.seconds
    return result._replace(attempt=result.attempt._replace(retrieval=retrieval.to_json(), seconds=seconds))


class _AgentState:
    def __init__(self, agent: Agent, folder: Path, options: CallOptions) -> None:
        settings = agent.settings
        self.concurrency = concurrency_of(agent, options)
        if agent.prompt and options.max_cost is not None and cost_of(settings, Tokens(1, 1)) is None:
            raise InputError(f"--max-cost cannot be kept: the price of {agent.name}'s model is unknown. {PRICE_HINT}")
        assert bool(agent.workspace) == agent.delivery.as_files
        limits = (settings.timeout, self.concurrency)
        self._spec = AgentSpec(
            agent.name, settings.config, folder, agent.prompt, *limits, agent.retrieves, agent.workspace
        )
        self._dask = options.dask
        self.caller: Caller | None = None
        self.throttle = Throttle(self.concurrency, settings.requests_per_minute, cautious=settings.config.is_service)
        self.has_replied = False
        self.missing_in_a_row = 0

    def load(self) -> Caller:
        if not self.caller and self._dask:
            from memtrial_agents.callers.dask import DaskCaller

            self.caller = DaskCaller(self._spec, self._dask)
        self.caller = self.caller or LocalCaller(self._spec)
        return self.caller


class AgentPool:
    """Make it on the caller's thread, where users' modules expect to be imported. Make its calls within one `run`."""

    def __init__(self, agents: Iterable[Agent], folder: Path, options: CallOptions, *, load: bool = True) -> None:
        self.budget = Budget(options.max_calls, options.max_cost)
        self.stopped: Stop | None = None
        self._progress = progress(options.progress)
        self._has_stopped = asyncio.Event()
        self._slots = asyncio.Semaphore(options.concurrency or 1_000_000)
        self._agents = {agent.name: _AgentState(agent, folder, options) for agent in agents}
        self.builder = Builder(
            self.budget, options.concurrency or DEFAULT_CONCURRENCY, self._stop_for_a_build, self._is_over, self._show
        )
        if load:
            self.load()

    def load(self) -> None:
        """Load every agent and its secrets, so that a mistake in any shows before the first call."""
        try:
            for state in self._agents.values():
                state.load()
        except BaseException:
            run_to_end(self._close())
            raise

    def run(self, work: Callable[[], Awaitable[T]], meanwhile: Callable[[], object] | None = None) -> T:
        """Run `work` to the end, as `run_to_end` does, and close the agents."""

        async def then_close() -> T:
            try:
                result = await work()
                await self.builder.finish()
                return result
            finally:
                await self._close()

        with self._progress as self._show_progress:
            return run_to_end(then_close(), meanwhile)

    def report(self, doing: str, total: int | None = None) -> None:
        """Show how many runs have been made."""
        self._show_progress(doing, self.budget.runs, total)

    def _show(self, doing: str, done: int, total: int) -> None:
        self._show_progress(doing, done, total)

    def _stop_for_a_build(self, stop: Stop) -> None:
        if stop.failed and not self._has_stopped.is_set():
            self.stopped = stop  # even after a limit, which may have been reached only by this build's share
            self.stop(stop)
        self.stopped = self.stopped or stop

    def _is_over(self, has_begun: bool) -> bool:
        """A build that has its share of the budget goes on."""
        return self._has_stopped.is_set() if has_begun else self.stopped is not None

    def concurrency(self, agent: str) -> int:
        return self._agents[agent].concurrency

    def stop(self, stop: Stop) -> None:
        """Start no further call. Those in flight are paid for, so they finish."""
        self.stopped = self.stopped or stop
        self._has_stopped.set()
        for state in self._agents.values():
            state.throttle.release_all()

    async def call(
        self, agent: Agent, case: Case, block: Block, seed: int, replicate: object = None
    ) -> CallResult | None:
        """One run, with its retries. None if the pool stopped before it began.

        Runs with the same `replicate` share a system's build. With none, the run has its own.
        """
        if self.stopped:
            return None
        if isinstance(block, SystemBlock):
            if not (found := await self.builder.retrieve(block, replicate or new_id())):
                self.stopped = self.stopped or Stop("A build was deleted while the trial needed it.", failed=True)
                return None
            return _with_retrieval(await self.call(agent, case, found[0], seed), found[1], agent)
        if over := await self.budget.reserve(calls := agent.calls_for(case)):
            self.stopped = self.stopped or over  # without waking the others: calls that have their share go on
            return None
        result = None
        try:
            result = await self._with_retries(agent, case, block, seed)
        finally:
            self.budget.settle(agent.name, result, calls)
        if result:
            self._watch_for_outage(agent, result)
        return result

    async def without_agent(self, agent: Agent, case: Case, block: Block) -> CallResult:
        """Only grade the untouched workspace. That is no call, and is free."""
        request = Request(dict(agent.shown(case)), block.text, block.entries)
        attempt = await self._agents[agent.name].load().attempt(request, block.version, Script(without_agent=True))
        return CallResult(new_id(), 0, now_micros(), 1, attempt)

    async def _close(self) -> None:
        await self.builder.close()
        for state in reversed(self._agents.values()):
            if state.caller:
                await state.caller.close()

    async def _with_retries(self, agent: Agent, case: Case, block: Block, seed: int) -> CallResult | None:
        state, run_id = self._agents[agent.name], new_id()
        entries = block.entries if block.rendered else ()
        script = Script(agent.turns(case))
        result: CallResult | None = None
        faults = throttled = 0
        while True:
            entered = await state.throttle.enter(len(script.turns) or 1)
            attempt = None
            try:
                async with self._slots:
                    if self._has_stopped.is_set():
                        return result
                    started_at = now_micros()
                    request = Request(
                        dict(agent.shown(case)), block.text, entries, seed, None, f"00-{run_id}-{run_id[:16]}-01"
                    )
                    attempt = await state.load().attempt(request, block.version, script)
                    self._stop_if_hopeless(agent, attempt)
            finally:
                state.throttle.leave(entered, attempt)
            if agent.prompt and not state.has_replied:  # the price list may still be loading, and other calls can go on
                await asyncio.to_thread(cost_of, agent.settings, attempt.tokens)
            if attempt.cost is None and (cost := cost_of(agent.settings, attempt.tokens, attempt.model)) is not None:
                attempt = attempt._replace(cost=cost)
            if result:  # the try that this one replaces may have been paid for
                self.budget.spent += result.attempt.cost or 0
            result = CallResult(run_id, seed, started_at, 1 + faults + throttled, attempt)
            if attempt.status != "unavailable":
                return result
            # Being asked to slow down is no fault of this run, so it is allowed more tries.
            throttled += attempt.throttled
            faults += not attempt.throttled
            if faults > agent.settings.retries or throttled > agent.settings.retries * _THROTTLED_TRIES_PER_RETRY:
                return result
            if not attempt.throttled:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._has_stopped.wait(), attempt.retry_after or backoff(faults - 1))

    def _stop_if_hopeless(self, agent: Agent, attempt: Attempt) -> None:
        if attempt.status == "refused":
            self.stop(Stop(f"{agent.name} was refused. {attempt.text}", failed=True))
        elif (attempt.retry_after or 0) > _LONGEST_RETRY_AFTER:
            self.stop(Stop(f"{agent.name} was asked to wait {attempt.retry_after:,.0f} s. {attempt.text}", failed=True))
        elif attempt.throttled and self._agents[agent.name].throttle.fruitless_pauses >= _MOST_FRUITLESS_PAUSES:
            self.stop(Stop(f"{agent.name} stays rate-limited, even one call at a time. {attempt.text}", failed=True))

    def _watch_for_outage(self, agent: Agent, result: CallResult) -> None:
        state = self._agents[agent.name]
        state.missing_in_a_row = state.missing_in_a_row + 1 if result.is_missing else 0
        state.has_replied |= not result.is_missing
        if state.missing_in_a_row > _OUTAGE_RUNS[state.has_replied]:
            self.stop(
                Stop(f"{agent.name} failed {state.missing_in_a_row} runs in a row. {result.attempt.text}", failed=True)
            )
