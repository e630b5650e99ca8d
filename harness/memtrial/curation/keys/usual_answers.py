"""Drafting a key from what an agent usually says with the memory that it has now."""

import asyncio
from dataclasses import replace

from memtrial.arms.delivery import open_view
from memtrial.arms.workspaces import with_workspaces
from memtrial.curation.keys.draft import Draft
from memtrial.curation.keys.recorded import recorded_answers
from memtrial.curation.output import Written
from memtrial.files.text import Decoder
from memtrial.grading.transcript import Transcript
from memtrial.options import CallOptions
from memtrial.runner.pool import AgentPool
from memtrial.runner.results import INTERRUPTED
from memtrial.runner.seeds import seed_for
from memtrial.sources import LoadedMemory
from memtrial.suite.agents import read_agent
from memtrial.suite.key_cells import expected_of_all
from memtrial_memory import InputError, MemtrialError
from memtrial_memory.internal import excerpt, new_id


def draft_from_control(draft: Draft, control: LoadedMemory, repetitions: int | None, options: CallOptions) -> Written:
    """If calls stop early, what was answered is still written, and the other rows are left ungraded."""
    suite, folder = draft.suite, draft.suite.path.parent
    if control.version.erased:
        raise InputError(f"{control.label} has lost a text to erasure, so it cannot be given to an agent.")
    warnings = list(control.warnings)
    decoder = Decoder(suite.settings.encoding, warnings.append)
    # A model is asked for the fields that have `expect` too, as it will be in a trial.
    asked = tuple(
        field
        for field in suite.settings.fields.values()
        if field in draft.fields or (field.reads_json and expected_of_all(field))
    )
    agent = read_agent(draft.agent, suite.settings.agents[draft.agent], asked, suite.cases, folder, decoder)
    agent = with_workspaces(replace(suite, agents={agent.name: agent}), control, control, {}).suite.agents[agent.name]
    memory = open_view(agent, control.version)
    cases = [(case, memory.view(case)) for case in map(suite.cases.by_id.__getitem__, draft.case_ids)]
    wanted = [pair for pair in cases for _ in range(repetitions or suite.settings.repetitions)]
    pool, key = AgentPool([agent], folder, options), new_id()
    queue = enumerate(wanted)
    runs: dict[str, list[Transcript | None]] = {}
    last_run = ""

    async def work() -> None:
        nonlocal last_run
        for number, (case, block) in queue:
            if not (result := await pool.call(agent, case, block, seed_for(key, number))):
                return
            attempt = result.attempt
            runs.setdefault(case.id, []).append(Transcript.of(attempt) if attempt.status == "answered" else None)
            last_run = f"Its last run gave: {excerpt(attempt.text[-300:], 300)}"
            pool.report("Drafting", len(wanted))

    try:
        pool.run(lambda: asyncio.gather(*(work() for _ in range(pool.concurrency(agent.name)))))
        stop = pool.stopped and pool.stopped.message
    except KeyboardInterrupt:
        stop = INTERRUPTED.message
    answers = {case_id: recorded_answers(draft.fields, made) for case_id, made in runs.items()}
    if not any(answer is not None for said in answers.values() for answer in said):
        raise MemtrialError(f"{agent.name} gave no answer, so nothing was written. {stop or last_run}")
    warnings += [f"Not every run was made. {stop}"] if stop else []
    return draft.write(answers, warnings)
