"""What the fields say of a workspace that no agent has worked in. If it passes, the task cannot tell good from idle."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence

from memtrial.runner.pool import AgentPool
from memtrial.trials.grader import RunGrader
from memtrial.trials.plan import Plan, PlannedCase
from memtrial.trials.runs import Run
from memtrial.verdicts.calls import Call
from memtrial.verdicts.words import Arm, Phase
from memtrial.wording import listed
from memtrial_agents.core.details import read_details

_MOST_CASES = 50


async def untouched_warnings(plan: Plan, pool: AgentPool, graders: Mapping[str, RunGrader]) -> list[str]:
    warnings: list[str] = []
    for name in (name for name, agent in plan.agents.items() if agent.workspace):
        items = [item for item in plan.items if item.agent.name == name][:_MOST_CASES]
        runs: list[Run] = []
        for start in range(0, len(items), at_once := pool.concurrency(name)):
            pool.report("Grading the untouched workspace")
            runs += await asyncio.gather(*(_run(pool, graders[name], item) for item in items[start : start + at_once]))
        warnings += _warnings(name, items, runs)
    return warnings


async def _run(pool: AgentPool, grader: RunGrader, item: PlannedCase) -> Run:
    result = await pool.without_agent(item.agent, item.case, item.control)
    return await asyncio.to_thread(grader.run, Call(0, Phase.SCREEN, 0, Arm.CONTROL), item, result)


def _warnings(agent: str, items: Sequence[PlannedCase], runs: Sequence[Run]) -> Iterator[str]:
    results = filter(None, (read_details(run.attempt.details).workspace for run in runs))
    if packages := sorted({name for result in results for name in result.imported_from_checkout}):
        yield (
            f"{agent}: the grading commands would import {listed(packages)} from your checkout, and not from the copy "
            "that the agent edits. Put the copy first on the path, as with pythonpath in pytest's settings, or "
            "install it with `prepare` in [memory]."
        )
    if passed := [item.case_id for item, run in zip(items, runs, strict=True) if run.passed]:
        yield (
            f"{agent}: the untouched workspace passes every field in {listed(passed)}, so an agent that does nothing "
            "passes too. Add a field that passes only once the task is done."
        )
