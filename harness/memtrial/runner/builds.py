"""Building users' memories with a system, side by side and within the budget, and searching them."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from memtrial.arms.blocks import Block
from memtrial.arms.placebos import placebo
from memtrial.arms.systems import Build, BuildUsage, Stored, SystemBlock, hits_block
from memtrial.runner.budget import Budget, known_total
from memtrial.runner.build_reader import BuildReader
from memtrial.runner.progress import BUILDING
from memtrial.runner.results import Stop
from memtrial.runner.throttle import backoff
from memtrial.sources.system import system_of
from memtrial_agents.core.attempt import Tokens
from memtrial_agents.core.prices import token_cost
from memtrial_agents.protocol import Crash, Unavailable
from memtrial_agents.systems.base import Remembered
from memtrial_agents.systems.process import BadSystemError, SystemProcess
from memtrial_agents.systems.retrieval import Retrieval
from memtrial_memory.internal import excerpt

_RETRIES = 4
_LONGEST_WAIT = 300
_SECONDS_TO_CLOSE = 2
_MOST_IDLE = 3  # processes. Blame builds many versions of a system, and each may hold a model
_UNPRICED = 'Have its add return what it took, as in {"cost": 0.002}, or its tokens and its model.'


class _StoppedError(Exception):
    """The trial has stopped, so the build is given up."""


class IncompleteSystemError(Exception):
    """A version that blame made cannot be built, since its code needs an option that it lacks."""


class Builder:
    def __init__(
        self,
        budget: Budget,
        concurrency: int,
        stop: Callable[[Stop], None],
        is_over: Callable[[bool], bool],
        show: Callable[[str, int, int], None],
    ) -> None:
        """`is_over` is asked whether a build must end, and is told whether it has begun."""
        self._is_over = is_over
        self._budget, self._stop, self._show = budget, stop, show
        self._slots = asyncio.Semaphore(concurrency)
        self._processes: dict[str, SystemProcess] = {}
        self._incomplete: set[str] = set()
        self._building: Counter[str] = Counter()
        self._closing: list[asyncio.Task[None]] = []
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._added = self._to_add = 0

    def start(self, wanted: Iterable[tuple[SystemBlock, object]]) -> None:
        """Begin the builds that these runs will need. Runs come case by case, and would ask for only a few at once."""
        for block, replicate in wanted:
            self._task(block, block.build_key(replicate))

    async def retrieve(self, block: SystemBlock, replicate: object) -> tuple[Block, Retrieval] | None:
        """None if the build was not made."""
        key = block.build_key(replicate)
        if block.version.id not in self._incomplete and (task := self._task(block, key)):
            await asyncio.shield(task)
        if block.version.id in self._incomplete:
            raise IncompleteSystemError
        if not ((build := block.systems.cache.get(key)) and block.search.key in build.hits):
            return None
        hits, seconds = build.hits[block.search.key]
        found = hits_block(hits, block.scope)
        retrieval = Retrieval(hits, seconds, key, dict(block.owner))
        return placebo(found, block.placebo) if block.placebo else found, retrieval

    async def finish(self) -> None:
        """A build that has begun when a limit is reached is partly paid for, and the next run can use it."""
        await asyncio.gather(*self._tasks.values())

    async def close(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)
        await asyncio.gather(*self._closing, *(process.close() for process in self._processes.values()))

    def _task(self, block: SystemBlock, key: str) -> asyncio.Task[None] | None:
        """None if it is built already."""
        if key not in self._tasks:
            if is_built(block, key):
                return None
            self._to_add += block.searches[-1].seen
            self._tasks[key] = asyncio.create_task(self._build_and_keep(block, key))
        return self._tasks[key]

    async def _build_and_keep(self, block: SystemBlock, key: str) -> None:
        async with self._slots:
            self._building[block.version.id] += 1
            try:
                if not self._is_over(False):
                    build, stored = await self._build(block)
                    await asyncio.to_thread(block.systems.cache.put, key, block.version, block.owner, build, stored)
            except _StoppedError:
                pass
            except (Crash, Unavailable) as error:
                if isinstance(error, Crash) and block.systems.is_incomplete(block.version):
                    self._incomplete.add(block.version.id)
                    return
                whose = f"the memory of {', '.join(value for _, value in block.scope)}" if block.scope else "its memory"
                system = system_of(block.version)
                name = f"The system {system.name} ({block.version.id[:12]})"
                why = f"{name} could not build {excerpt(whose, 100)}. {excerpt(str(error), 1000)}"
                self._stop(Stop(why, failed=True, is_bad_input=isinstance(error, BadSystemError)))
            finally:
                self._building[block.version.id] -= 1

    async def _build(self, block: SystemBlock) -> tuple[Build, Stored]:
        process = self._process(block)
        calls = block.searches[-1].seen * system_of(block.version).calls_a_model
        # The calls are set aside together, since half a build is of no use. Its cost shows only as it goes.
        if over := self._budget.set_aside(calls):
            self._stop(over)
            raise _StoppedError
        ask = partial(_with_retries, process, next(process.numbers))
        reader = BuildReader(block.systems.history, block.scope)
        try:
            build, stored = await self._fill_and_search(block, calls, reader, ask)
        except (Crash, Unavailable, _StoppedError):
            self._budget.give_back(max(calls - reader.sessions, 0))
            with suppress(Crash, Unavailable, TimeoutError):  # it may hold more than its folder
                await asyncio.wait_for(ask("close"), _SECONDS_TO_CLOSE)
            raise
        await ask("close")
        return build, stored

    async def _fill_and_search(
        self, block: SystemBlock, calls: int, reader: BuildReader, ask: Callable[..., Any]
    ) -> tuple[Build, Stored]:
        searches = block.searches
        hits: dict[str, tuple[list[Remembered], float]] = {}
        stored: dict[int, list[Remembered]] = {}
        spent: list[tuple[Tokens, float | None]] = []
        started = time.perf_counter()
        await ask("open", dict(block.scope))
        for search, following in zip(searches, [*searches[1:], None], strict=True):
            while len(spent) < search.seen:
                spent.append(await self._add(block, reader.next_session(), ask))
            asked = time.perf_counter()
            found = await ask("search", search.query, search.k)
            took = round(time.perf_counter() - asked, 6)
            hits[search.key] = reader.entries(found), took
            if (not following or following.seen > search.seen) and (listed := await ask("entries")) is not None:
                stored[search.seen] = reader.entries(listed)
        reader.trace_sources()
        return Build(hits, _usage(spent, calls, time.perf_counter() - started)), stored

    async def _add(
        self, block: SystemBlock, session: Sequence[Any], ask: Callable[..., Any]
    ) -> tuple[Tokens, float | None]:
        system = system_of(block.version)
        if self._is_over(True):
            raise _StoppedError
        if system.calls_a_model and (over := await self._budget.reserve(is_set_aside=True)):
            self._stop(over)
            raise _StoppedError
        tokens, cost = Tokens(), None if system.calls_a_model else 0.0
        try:
            usage = await ask("add", *session)
            tokens = Tokens._make(usage["tokens"])
            cost = next((each for each in (usage["cost"], cost) if each is not None), None)
            cost = token_cost(tokens, None, usage["model"], None) if cost is None else cost
        finally:
            if system.calls_a_model:
                self._budget.settle_add(cost, f"the system {system.name} did not say what it spent. {_UNPRICED}")
        self._added += 1
        self._show(BUILDING, self._added, self._to_add)
        return tokens, cost

    def _process(self, block: SystemBlock) -> SystemProcess:
        if block.version.id not in self._processes:
            for idle in [id for id in self._processes if not self._building[id]][:-_MOST_IDLE]:
                self._closing.append(asyncio.create_task(self._processes.pop(idle).close()))
            system = system_of(block.version)
            told = {"type": system.type, "options": system.options, "code": system.code._asdict()}
            told["home"] = block.systems.home_of(system)
            self._processes[block.version.id] = SystemProcess(told, block.systems.folder, system.timeout)
        return self._processes[block.version.id]


def is_built(block: SystemBlock, key: str) -> bool:
    build = block.systems.cache.get(key)
    return build is not None and block.search.key in build.hits


async def _with_retries(process: SystemProcess, build: int, request: str, *arguments: Any) -> Any:
    for failures in range(0 if request in ("open", "close") else _RETRIES):
        try:
            return await process.ask(build, request, *arguments)
        except Unavailable as error:
            await asyncio.sleep(min(error.retry_after or backoff(failures), _LONGEST_WAIT))
    return await process.ask(build, request, *arguments)


def _usage(spent: list[tuple[Tokens, float | None]], calls: int, seconds: float) -> BuildUsage:
    read, written = (known_total([tokens[kind] for tokens, _ in spent]) for kind in (0, 1))
    return BuildUsage(calls, round(seconds, 3), read, written, known_total([cost for _, cost in spent]))
