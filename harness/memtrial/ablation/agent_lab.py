"""The search's runs, made on the suite's real agents."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import cache, lru_cache
from pathlib import Path

from memtrial.ablation.lab import SearchCase, StoppedError
from memtrial.ablation.memories import Memories
from memtrial.ablation.screening import FIRST_PAIRS, screening_draw
from memtrial.ablation.stored_runs import EarlierRuns, Graded, StoredRuns
from memtrial.arms.blocks import Block
from memtrial.arms.placebos import placebo
from memtrial.causes.probe import OutOfCallsError, Subset, together
from memtrial.causes.probe_runner import ProbeRunner
from memtrial.options import CallOptions
from memtrial.runner.budget import Budget
from memtrial.trials.format1 import hashed_field
from memtrial.trials.plan import Plan, PlannedCase
from memtrial.verdicts.words import Status
from memtrial_memory.internal import content_hash, excerpt

_TRIES_AFTER_AN_ERROR = 3


class AgentLab:
    """`items` are of a plan whose control is the whole memory."""

    def __init__(
        self, plan: Plan, items: Sequence[PlannedCase], memories: Memories, stored: StoredRuns, earlier: EarlierRuns
    ) -> None:
        self.items = items
        received = cache(lambda block: memories.everything.intersection(block.ordinals))
        self.cases = [
            SearchCase(_fields(item), received(item.control), item.key.reviewed, item.agent.uses_placebos)
            for item in items
        ]
        self.made, self.cost, self.reused = 0, 0.0, 0
        self.runs: list[list[Graded]] = [[] for _ in items]
        """By case."""
        self.resumed_unknown: set[str] = set()
        """The agents whose earlier runs were used, though they may have changed since."""
        self._memories, self._stored = memories, stored
        self._agent_keys = {
            name: content_hash(name, agent.fingerprint, agent.settings.timeout, *map(hashed_field, agent.fields))
            for name, agent in plan.agents.items()
        }
        self._earlier = earlier
        self._asked: dict[str, asyncio.Future[Graded]] = {}
        self._failure: StoppedError | None = None
        self._block = lru_cache(maxsize=4096)(self._new_block)

    def work(
        self, start: Callable[[], Awaitable[None]], suite: Path, options: CallOptions, share: Callable[[Budget], None]
    ) -> None:
        """Load the agents, run to the end, and close them."""
        agents = {item.agent.name: item.agent for item in self.items}
        self._runner = ProbeRunner(agents.values(), suite, options)
        share(self._runner.budget)
        try:
            self._runner.work("Ablating", start)
        finally:
            self.made += self._runner.budget.made
            self.cost += self._runner.budget.spent

    def runs_of(self, agent: str) -> list[Graded]:
        return [
            run for item, runs in zip(self.items, self.runs, strict=True) if item.agent.name == agent for run in runs
        ]

    def view(self, case: int, memory: Subset) -> str:
        return self._block(case, memory).id

    async def wrong(self, case: int, memory: Subset, draw: str, filler: int = 0) -> int:
        run = await self._run(case, memory, draw, filler)
        if run.is_empty:  # as in a trial, that is no answer unless the whole memory answers so too
            draws = map(screening_draw, range(FIRST_PAIRS))
            usual = await together(*(self._run(case, self._memories.everything, each) for each in draws))
            return 0 if any(each.is_empty for each in usual) else sum(self.cases[case].fields)
        return run.wrong

    def _new_block(self, case: int, memory: Subset) -> Block:
        return self._runner.block(self.items[case], self._memories.version(memory))

    async def _run(self, case: int, memory: Subset, draw: str, filler: int = 0) -> Graded:
        item, block = self.items[case], self._block(case, memory)
        block = placebo(block, filler) if filler else block
        key = content_hash(
            self._agent_keys[item.agent.name], item.case_id, item.case_hash, item.key.to_json(), block.id, draw
        )
        if key not in self._asked:
            self._asked[key] = asyncio.ensure_future(self._stored_or_made(key, case, block))
        return await self._asked[key]

    async def _stored_or_made(self, key: str, case: int, block: Block) -> Graded:
        item = self.items[case]
        if run := self._earlier.unfinished.get(key) or (self._earlier.recent.get(key) if item.agent.known else None):
            self.reused += item.agent.calls_for(item.case)
            if not item.agent.known:
                self.resumed_unknown.add(item.agent.name)
        else:
            run = await self._make(item, block)
            # One with no answer may be from an outage, which must not come back when the command is run again.
            if run.answered:
                self._stored.add(key, run)
        self.runs[case].append(run)
        return run

    async def _make(self, item: PlannedCase, block: Block) -> Graded:
        """A crash now and then would hide what an entry does. One that keeps coming may be the memory's doing."""
        for tries in range(1, _TRIES_AFTER_AN_ERROR + 1):
            if self._failure:
                raise self._failure
            try:
                run = await self._runner.run(item, block)
            except OutOfCallsError as why:
                raise StoppedError(str(why)) from None
            if run.status is not Status.MISSING and (
                run.status is not Status.CRASHED or tries == _TRIES_AFTER_AN_ERROR
            ):
                return Graded(run.wrong, run.is_empty, run.attempt.read_memory, run.status is Status.ANSWERED)
        self._failure = StoppedError(f"{item.agent.name} could not be reached: {excerpt(run.attempt.text, 200)}")
        raise self._failure


def _fields(item: PlannedCase) -> list[int]:
    return [1 << index for index, field in enumerate(item.agent.fields) if field.name in item.key.expected]
