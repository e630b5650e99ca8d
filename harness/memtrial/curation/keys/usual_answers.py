"""Drafting a key from what an agent usually says with the memory that it has now."""

import asyncio
from collections.abc import Iterator

from memtrial.arms.blocks import BlockBuilder
from memtrial.curation.keys.draft import Draft
from memtrial.curation.output import Written
from memtrial.grading.grade import Answer
from memtrial.options import CallOptions
from memtrial.runner.loop import run_to_end
from memtrial.runner.pool import AgentPool
from memtrial.runner.progress import ShowProgress, progress
from memtrial.runner.seeds import seed_for
from memtrial.sources import LoadedMemory
from memtrial.suite.agents import Agent, read_agent
from memtrial.suite.keys import AnswerKey
from memtrial.trials.runs import RunGrader
from memtrial_memory import InputError, MemtrialError
from memtrial_memory.internal import excerpt, new_id


def draft_from_control(draft: Draft, control: LoadedMemory, repetitions: int | None, options: CallOptions) -> Written:
    """If calls stop early, what was answered is still written, and the other rows are left ungraded."""
    suite, folder = draft.suite, draft.suite.path.parent
    if control.version.erased:
        raise InputError(f"{control.label} has lost a text to erasure, so it cannot be given to an agent.")
    no_key = AnswerKey(suite.cases.table, draft.fields, {})
    agent = read_agent(draft.agent, suite.settings.agents[draft.agent], no_key, suite.cases, folder)
    asking = _Asking(
        draft, agent, control, repetitions or suite.settings.repetitions, AgentPool([agent], folder, options)
    )
    interrupted = False
    try:
        with progress(options.progress) as report:
            run_to_end(lambda: asking.ask(report))
    except KeyboardInterrupt:
        interrupted = True
    stop = "It was interrupted." if interrupted else asking.pool.stopped and asking.pool.stopped.message
    if not any(answer for said in asking.answers.values() for answer in said):
        raise MemtrialError(f"{agent.name} gave no answer, so nothing was written. {stop or asking.last_failure}")
    warnings = [*control.warnings, *([f"Not every run was made. {stop}"] if stop else [])]
    return draft.write(asking.answers, warnings)


class _Asking:
    def __init__(self, draft: Draft, agent: Agent, control: LoadedMemory, repetitions: int, pool: AgentPool) -> None:
        self.pool = pool
        self.answers: dict[str, list[Answer | None]] = {}
        self.last_failure = ""
        self._cases, self._agent = draft.suite.cases.by_id, agent
        self._deliverer, self._grader = BlockBuilder(agent, control.version), RunGrader(agent)
        self._wanted = [case_id for case_id in draft.case_ids for _ in range(repetitions)]

    async def ask(self, report: ShowProgress) -> None:
        queue, key = enumerate(self._wanted), new_id()
        try:
            await asyncio.gather(
                *(self._work(queue, key, report) for _ in range(self.pool.concurrency(self._agent.name)))
            )
        finally:
            await self.pool.close()

    async def _work(self, queue: Iterator[tuple[int, str]], key: str, report: ShowProgress) -> None:
        for number, case_id in queue:
            case = self._cases[case_id]
            called = await self.pool.call(self._agent, case, self._deliverer.block(case), seed_for(key, number))
            if not called:
                return
            answer = self._grader.answer(called)
            self.answers.setdefault(case_id, []).append(answer)
            if answer is None:
                self.last_failure = f"Its last run gave: {excerpt(called.text[-300:], 300)}"
            report("Drafting", self.pool.budget.made, len(self._wanted))
