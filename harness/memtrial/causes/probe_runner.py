"""Fresh runs of a stored trial's cases, with versions that the trial never had."""

import itertools
from collections.abc import Awaitable, Callable, Iterable
from contextlib import closing
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from memtrial.arms.blocks import Block
from memtrial.arms.delivery import open_view
from memtrial.arms.systems import SystemBlock, Systems
from memtrial.causes.harms import Effect
from memtrial.causes.probe import OutOfCallsError
from memtrial.options import CallOptions
from memtrial.runner.builds import IncompleteSystemError
from memtrial.runner.pool import AgentPool
from memtrial.runner.seeds import seed_for
from memtrial.sources.system import is_system
from memtrial.suite.agents import Agent, is_unchanged
from memtrial.trials.grader import RunGrader
from memtrial.trials.plan import PlannedCase
from memtrial.trials.runs import EMPTY_ANSWER, Run
from memtrial.trials.user_checks import UserChecks
from memtrial.verdicts.calls import Call
from memtrial.verdicts.words import Arm, Phase, Status
from memtrial_memory import InputError, Version
from memtrial_memory.internal import excerpt, new_id

T = TypeVar("T")

_TOO_UNLIKELY = 0.005


class ProbeRunner:
    """Its runs are counted and not stored: they belong to no trial."""

    def __init__(
        self, agents: Iterable[Agent], suite: Path, options: CallOptions, systems: Systems | None = None
    ) -> None:
        by_name = {agent.name: agent for agent in agents}
        if by_name and not suite.parent.is_dir():
            raise InputError(f"The trial's agents were in {suite.parent}, which is not here. Run the trial again.")
        for name, agent in by_name.items():
            if not is_unchanged(agent, suite.parent):
                raise InputError(f"The agent {name} has changed since this trial. Run the trial again first.")
        self._checks = UserChecks(suite.parent)
        self._checks.load(by_name.values())
        self._graders = {name: RunGrader(agent, self._checks) for name, agent in by_name.items()}
        self._open = lru_cache(maxsize=64)(lambda name, version: open_view(by_name[name], version, systems))
        self._pool = AgentPool(by_name.values(), suite.parent, options)
        self.budget = self._pool.budget
        self.unbuildable_is_wrong = False
        """A system that cannot be built shows no harm to blame, and is no fix to propose."""
        self._wrong_controls: dict[Effect, list[Run]] = {}
        """For each effect, the control's runs since its last right one."""
        self._doing = ""
        self._seeds = map(seed_for, itertools.repeat(new_id()), itertools.count())

    def work(self, doing: str, start: Callable[[], Awaitable[T]]) -> T:
        """Run to the end, and close the agents."""
        self._doing = doing
        with closing(self._checks):
            return self._pool.run(start)

    def block(self, item: PlannedCase, version: Version) -> Block:
        return self._open(item.agent.name, version).view(item.case)

    async def run(self, item: PlannedCase, block: Block) -> Run:
        if is_system(block.version) and not isinstance(block, SystemBlock):  # a stored trial's has no history
            block = self.block(item, block.version)
        result = await self._pool.call(item.agent, item.case, block, next(self._seeds))
        self._pool.report(self._doing)
        grader, call = self._graders[item.agent.name], Call(0, Phase.SCREEN, 0, Arm.CONTROL)
        if not (run := result and await grader.new_run(call, item, result, self._pool.stop)):
            raise OutOfCallsError(self._pool.stopped.message if self._pool.stopped else "It was stopped.")
        return run

    async def is_wrong(self, effect: Effect, item: PlannedCase, block: Block, *, only_replies: bool = False) -> bool:
        """With `only_replies`, a run that crashed or is missing counts as right."""
        try:
            grade = await self.run(item, block)
        except IncompleteSystemError:
            return self.unbuildable_is_wrong
        if only_replies and grade.status in (Status.MISSING, Status.CRASHED):
            return False
        if grade.status is Status.MISSING:
            raise OutOfCallsError(f"A call failed: {excerpt(grade.attempt.text, 200)}")
        wrong = bool(grade.wrong & effect.mask) or (item in effect.empty_is_wrong and grade.answer_json == EMPTY_ANSWER)
        if block.id == item.control.id:
            self._wrong_controls[effect] = [*self._wrong_controls.get(effect, ()), grade] if wrong else []
        return wrong

    def broken_control(self, harm: Effect) -> Run | None:
        """The control's last run, if it has been wrong more times in a row than its rate in the trial explains."""
        runs = self._wrong_controls.get(harm, [])
        return runs[-1] if harm.rates.without ** len(runs) < _TOO_UNLIKELY else None
