"""Whether a command or service uses the memory that it is sent.

One that reads a file or store of its own answers alike in both arms, just as it would after a harmless edit. Calls with
no memory tell the two apart. They are counted and not stored: they belong to neither arm.
"""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from memtrial.arms.blocks import Block
from memtrial.grading.grade import answer_from_json
from memtrial.grading.values import Checked
from memtrial.runner.pool import AgentPool
from memtrial.runner.seeds import seed_for
from memtrial.suite.agents import Agent
from memtrial.trials.grader import RunGrader
from memtrial.trials.plan import Plan, PlannedCase
from memtrial.trials.runs import Run
from memtrial.trials.untested import Probe, is_known_unread, is_opaque
from memtrial.verdicts.calls import Call
from memtrial.verdicts.decide import Finding
from memtrial.verdicts.words import ARMS, Arm, Phase, Reason, Status
from memtrial_memory import Version
from memtrial_memory.internal import new_id

_CHANGED = (Reason.CONFIRMED, Reason.UNCONFIRMED, Reason.UNREVIEWED, Reason.FRAGILE)
FIRST_CASES = 3
CALLS_A_CASE = 4
_MOST_UNAFFECTED = 20


class ProbeCase(NamedTuple):
    item: PlannedCase
    said: Callable[[Run], object]
    """Gives the part of a reply that is compared."""
    usual: Run | None = None
    """What it said in every run. None for a case that the edit does not affect, and that was not run."""


def cases_to_probe(plan: Plan, runs: Sequence[Run], findings: Sequence[Finding]) -> dict[str, list[ProbeCase]]:
    """For each agent whose runs give no sign that its memory matters."""
    answered: dict[str, dict[int, list[Run]]] = {name: {} for name, agent in plan.agents.items() if is_opaque(agent)}
    for run in runs if answered else ():
        item = plan.items[run.call.subject]
        if item.agent.name in answered and item.differs and run.status is Status.ANSWERED:
            answered[item.agent.name].setdefault(run.call.subject, []).append(run)
    due = {}
    for name, cases in answered.items():
        if is_known_unread(plan.agents[name], (run for own in cases.values() for run in own)):
            continue
        if any(findings[ordinal].reason in _CHANGED or _follows_the_arm(own) for ordinal, own in cases.items()):
            continue
        if steady := [case for ordinal, own in cases.items() if (case := _steady(plan.items[ordinal], own))]:
            steady.sort(key=lambda case: not (case.usual and case.usual.passed))  # likelier to need the memory
            # With recall an edit may affect one case, and it may be another that needs the memory.
            others = [item for item in plan.items if item.agent.name == name and not item.differs]
            others = [item for item in others if item.control.ordinals]
            spread = others[:: len(others) // _MOST_UNAFFECTED + 1]
            due[name] = [*steady, *(ProbeCase(item, _answer) for item in spread)]
    return due


async def probe(
    pool: AgentPool, graders: Mapping[str, RunGrader], due: Mapping[str, Sequence[ProbeCase]]
) -> dict[str, Probe]:
    return {name: await _Prober(pool, cases[0].item.agent, graders[name]).run(cases) for name, cases in due.items()}


class _Prober:
    def __init__(self, pool: AgentPool, agent: Agent, grader: RunGrader) -> None:
        self._pool, self._agent, self._grader = pool, agent, grader
        self._nothing = Block("none", Version.of([]), (), rendered=not agent.retrieves)

    async def run(self, cases: Sequence[ProbeCase]) -> Probe:
        """It stops at the first case that needs the memory."""
        # A case that had no memory in one arm has been tried with none already.
        left = [case for case in cases if all(case.item.block(arm).ordinals for arm in ARMS)]
        start, stop = 0, FIRST_CASES
        while batch := left[start:stop]:
            found = await asyncio.gather(*map(self._try, batch))
            self._pool.report("Checking that the memory is read")
            for result in (Probe.MATTERS, Probe.UNFINISHED):
                if result in found:
                    return result
            start, stop = stop, stop + self._pool.concurrency(self._agent.name)
        return Probe.IGNORED

    async def _try(self, case: ProbeCase) -> Probe:
        """Chance or an outage can change a reply too. So the change has to go with the memory, and come back twice."""
        usual = case.usual or await self._call(case, case.item.control)
        if usual is None:
            return Probe.UNFINISHED
        if usual.status is not Status.ANSWERED:
            return Probe.IGNORED
        for block in (self._nothing, case.item.control, self._nothing, self._nothing):
            if (run := await self._call(case, block)) is None:
                return Probe.UNFINISHED
            as_usual = run.status is Status.ANSWERED and case.said(run) == case.said(usual)
            if as_usual and block is self._nothing:
                return Probe.IGNORED
            if not as_usual and block is not self._nothing:
                return Probe.IGNORED if run.status is Status.ANSWERED else Probe.UNFINISHED
        return Probe.MATTERS

    async def _call(self, case: ProbeCase, block: Block) -> Run | None:
        result = await self._pool.call(self._agent, case.item.case, block, seed_for(new_id(), 0))
        if result is None or result.is_missing:
            return None
        return await self._grader.new_run(Call(0, Phase.SCREEN, 0, Arm.CONTROL), case.item, result, self._pool.stop)


def _reply(run: Run) -> object:
    return run.attempt.behaviour


def _answer(run: Run) -> object:
    """Less what a check quotes."""
    if run.answer_json is None:
        return None
    values = answer_from_json(run.answer_json).values()
    return tuple(value.passed if isinstance(value, Checked) else value for value in values)


def _grade(run: Run) -> object:
    return run.wrong if run.status is Status.ANSWERED else None


def _follows_the_arm(runs: Sequence[Run]) -> bool:
    """Whether each arm kept to one reply, and the two differ. With fewer than two runs in each, that says nothing."""
    control, treatment = ([_reply(run) for run in runs if run.call.arm is arm] for arm in ARMS)
    return all(len(own) > len(set(own)) == 1 for own in (control, treatment)) and control[0] != treatment[0]


def _steady(item: PlannedCase, runs: Sequence[Run]) -> ProbeCase | None:
    """A reply may hold an id or a time that never repeats. Then its graded fields are compared."""
    has_limits = any(field.expected_of_all for field in item.agent.fields)  # a time or a length varies, and passes
    for said in (_reply, _answer, *[_grade] * has_limits) if len({run.call.arm for run in runs}) == len(ARMS) else ():
        if len(set(map(said, runs))) == 1 and said(runs[0]) is not None:
            return ProbeCase(item, said, runs[0])
    return None
