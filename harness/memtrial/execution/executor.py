"""Making the calls that a schedule asks for, and storing each run before it counts."""

import asyncio
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from memtrial.execution.run_cache import RunCache
from memtrial.execution.systems import builds_for, replicate_of
from memtrial.runner.pool import AgentPool
from memtrial.runner.results import AT_FIRST_HARM
from memtrial.runner.seeds import seed_for
from memtrial.trials.plan import Plan
from memtrial.trials.runs import Run
from memtrial.trials.store.runs import RunStore
from memtrial.verdicts.calls import Call
from memtrial.verdicts.schedule import Schedule
from memtrial.verdicts.words import PLACEBO_PHASES, Arm, Phase
from memtrial_memory.internal import new_id

_DOING = {Phase.SCREEN: "Screening", Phase.CONFIRM: "Confirming", Phase.RECHECK: "Rechecking", Phase.HEALTH: "Checking"}
_DOING |= {Phase.GROUP: "Testing groups", **dict.fromkeys(PLACEBO_PHASES, "Trying placebos")}
_SHORTEST_WAIT, _LONGEST_WAIT = 0.002, 0.02
# Where each phase's seeds start among a case's, and where the next case's do. A resumed trial must get the same ones.
_FIRST_METHOD_SEEDS = {Phase.SCREEN: 0, Phase.CONFIRM: 128, Phase.HEALTH: 240, Phase.RECHECK: 256}, 384
_SEEDS = (
    {
        Phase.SCREEN: 0,
        Phase.HEALTH: 128,
        Phase.CONFIRM: 256,
        Phase.GROUP: 768,
        Phase.PLACEBO: 1280,
        Phase.PLACEBO_TEST: 2048,
    },
    8192,
)


class _BatchWriter:
    """Commits whatever has finished while the previous commit ran, so a slow disk makes batches, not a queue."""

    def __init__(self, store: RunStore, trial_id: str, plan: Plan) -> None:
        self._save = lambda runs: store.save(trial_id, plan, runs)
        self._thread = ThreadPoolExecutor(1, "memtrial-store")
        self._batch: list[Run] = []
        self._next: tuple[asyncio.Task[list[Run]], asyncio.Event] | None = None
        self._one_at_a_time = asyncio.Lock()

    async def save(self, runs: list[Run], patience: float = 0) -> list[Run]:
        """`patience` is how long, in seconds, a new batch may wait for company."""
        start = len(self._batch)
        self._batch += runs
        if self._next is None:
            self._next = commit, ended = asyncio.create_task(self._commit(patience)), asyncio.Event()
            commit.add_done_callback(lambda _: ended.set())
        commit, ended = self._next
        await ended.wait()  # not the task, which a cancelled caller would take with it
        return commit.result()[start : start + len(runs)]

    async def close(self) -> None:
        try:
            await self.save([])
        finally:
            self._thread.shutdown()

    async def _commit(self, patience: float) -> list[Run]:
        if patience > _SHORTEST_WAIT:
            await asyncio.sleep(patience)
        async with self._one_at_a_time:
            batch, self._batch, self._next = self._batch, [], None
            return await asyncio.get_running_loop().run_in_executor(self._thread, self._save, batch)


class TrialExecutor:
    def __init__(self, plan: Plan, cache: RunCache, store: RunStore, pool: AgentPool, fail_fast: bool) -> None:
        self._plan, self._cache, self._pool, self._fail_fast = plan, cache, pool, fail_fast
        self._writer = _BatchWriter(store, cache.trial_id, plan)
        self._schedule = Schedule(plan.subjects, plan.settings.rules, cache.outcome, eager=fail_fast)
        self._workers: Counter[str] = Counter()
        self._second_key = new_id()

    @property
    def has_calls_due(self) -> bool:
        return any(self._schedule.ready.values())

    async def execute(self) -> None:
        try:
            await self._save_taken()
            if not self._pool.stopped:
                due = (call for queue in self._schedule.ready.values() for call in queue)
                self._pool.builder.start(builds_for(self._plan, self._cache.trial_id, due))
            async with asyncio.TaskGroup() as group:
                self._add_workers(group)
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        finally:
            await self._writer.close()

    def _add_workers(self, group: asyncio.TaskGroup) -> None:
        if self._fail_fast and self._schedule.found_harm:
            self._pool.stop(AT_FIRST_HARM)
        for agent, queue in () if self._pool.stopped else self._schedule.ready.items():
            wanted = self._pool.concurrency(agent) + self._spare_workers(agent)
            for _ in range(min(len(queue), wanted - self._workers[agent])):
                self._workers[agent] += 1
                group.create_task(self._work(agent, group))

    def _spare_workers(self, agent: str) -> int:
        """They keep a slot from standing empty while its last run is committed, so commits can be fewer."""
        return self._pool.concurrency(agent) // 4

    async def _work(self, agent: str, group: asyncio.TaskGroup) -> None:
        queue = self._schedule.ready[agent]
        while queue and not self._pool.stopped:
            call = queue.popleft()
            item = self._plan.items[call.subject]
            result = await self._pool.call(
                item.agent,
                item.case,
                item.block_for(call),
                self._seed(call),
                replicate_of(self._plan, self._cache.trial_id, call),
            )
            if result and (run := await self._cache.graders[agent].new_run(call, item, result, self._pool.stop)):
                can_wait = queue and self._spare_workers(agent)  # whatever comes next waits for the last runs
                patience = min(result.attempt.seconds / 8, _LONGEST_WAIT) if can_wait else 0
                (run,) = await self._writer.save([run], patience)
                self._schedule.record(call, run.outcome)
                await self._save_taken()
                self._pool.report(_DOING[call.phase], self._pool.budget.runs + self._schedule.waiting)
                self._add_workers(group)
        self._workers[agent] -= 1

    async def _save_taken(self) -> None:
        if taken := self._cache.taken:
            self._cache.taken = []
            await self._writer.save(taken)

    def _seed(self, call: Call) -> int:
        starts, width = _FIRST_METHOD_SEEDS if self._plan.settings.rules.is_first_method else _SEEDS
        place = call.subject * width + starts[call.phase] + call.number
        # The same seeds could bring back the same crashes.
        key = self._second_key if call.subject in self._cache.restarted else self._cache.trial_id
        return seed_for(key, 2 * place + (call.arm is Arm.TREATMENT))
