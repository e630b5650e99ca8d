"""Drafting a key from what an agent usually says with the memory that it has now."""

import asyncio
from collections.abc import Iterator
from contextlib import closing

from memtrial.arms.backends import DeliveryBackend
from memtrial.arms.blocks import Block
from memtrial.curation.keys.draft import Draft
from memtrial.curation.output import Written
from memtrial.files.text import Decoder
from memtrial.grading.grade import Answer
from memtrial.options import CallOptions
from memtrial.runner.pool import AgentPool
from memtrial.runner.seeds import seed_for
from memtrial.sources import LoadedMemory
from memtrial.suite.agents import Agent, read_agent
from memtrial.suite.cases import Case
from memtrial.trials.runs import RunGrader
from memtrial_memory import InputError, MemtrialError
from memtrial_memory.internal import excerpt, new_id


def draft_from_control(draft: Draft, control: LoadedMemory, repetitions: int | None, options: CallOptions) -> Written:
    """If calls stop early, what was answered is still written, and the other rows are left ungraded."""
    suite, folder = draft.suite, draft.suite.path.parent
    if control.version.erased:
        raise InputError(f"{control.label} has lost a text to erasure, so it cannot be given to an agent.")
    warnings = list(control.warnings)
    decoder = Decoder(suite.settings.encoding, warnings.append)
    agent = read_agent(draft.agent, suite.settings.agents[draft.agent], draft.fields, suite.cases, folder, decoder)
    with closing(DeliveryBackend(agent)) as backend:
        memory = backend.open(control.version)
        cases = [(case, memory.view(case)) for case in map(suite.cases.by_id.__getitem__, draft.case_ids)]
    wanted = [pair for pair in cases for _ in range(repetitions or suite.settings.repetitions)]
    collector = _AnswerCollector(agent, wanted, AgentPool([agent], folder, options))
    interrupted = False
    try:
        collector.pool.run(collector.ask)
    except KeyboardInterrupt:
        interrupted = True
    stop = "It was interrupted." if interrupted else collector.pool.stopped and collector.pool.stopped.message
    if not any(answer for said in collector.answers.values() for answer in said):
        raise MemtrialError(f"{agent.name} gave no answer, so nothing was written. {stop or collector.last_failure}")
    warnings += [f"Not every run was made. {stop}"] if stop else []
    return draft.write(collector.answers, warnings)


class _AnswerCollector:
    def __init__(self, agent: Agent, wanted: list[tuple[Case, Block]], pool: AgentPool) -> None:
        self.pool = pool
        self.answers: dict[str, list[Answer | None]] = {}
        self.last_failure = ""
        self._agent, self._grader, self._wanted = agent, RunGrader(agent), wanted

    async def ask(self) -> None:
        queue, key = enumerate(self._wanted), new_id()
        await asyncio.gather(*(self._work(queue, key) for _ in range(self.pool.concurrency(self._agent.name))))

    async def _work(self, queue: Iterator[tuple[int, tuple[Case, Block]]], key: str) -> None:
        for number, (case, block) in queue:
            result = await self.pool.call(self._agent, case, block, seed_for(key, number))
            if not result:
                return
            answer = self._grader.answer(result)
            self.answers.setdefault(case.id, []).append(answer)
            if answer is None:
                self.last_failure = f"Its last run gave: {excerpt(result.attempt.text[-300:], 300)}"
            self.pool.report("Drafting", len(self._wanted))
