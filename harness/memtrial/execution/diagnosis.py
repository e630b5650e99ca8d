"""Diagnosing a trial's harmed cases, from what the systems stored and retrieved and what the users said."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

from memtrial.arms.blocks import Block
from memtrial.arms.systems import SystemBlock
from memtrial.execution.fact_clues import Held, Said
from memtrial.execution.fact_tracing import FactTracer
from memtrial.trials.case_result import CaseResult
from memtrial.trials.diagnosis import Diagnosis, Stage, harmed_fields, telling_runs
from memtrial.trials.runs import Run
from memtrial.trials.store.builds import BuildStore
from memtrial.verdicts.words import Arm, Status, Verdict
from memtrial_agents.systems.base import Message, Remembered
from memtrial_agents.systems.retrieval import read_retrieval

_MOST_RUNS = 9


def diagnoses(cases: Sequence[CaseResult], builds: BuildStore) -> Iterator[dict[str, Any]]:
    """For each harmed case whose treatment is a system, what most of its wrong runs show."""
    for case in cases:
        if case.verdict is Verdict.HARMED and isinstance(block := case.item.treatment, SystemBlock):
            found = list(_of_each_run(case, block, builds))
            for stage, count in Counter(each.stage for each in found).most_common(1):
                usual = next(each for each in found if each.stage is stage)._replace(runs=count, of=len(found))
                yield {"agent": case.agent, "case": case.case, **usual._asdict()}


def _of_each_run(case: CaseResult, block: SystemBlock, builds: BuildStore) -> Iterator[Diagnosis]:
    item = case.item
    sessions = (block.systems.history.session(block.scope, index) for index in range(block.search.seen))
    said = Said([Message(*each) for _, messages in sessions for each in messages])
    held = partial(_held, said, cache(partial(builds.stored, seen=block.search.seen)))
    control = held(next(iter(telling_runs(case, Arm.CONTROL)), None), item.control)
    wrong = [run for run in telling_runs(case, Arm.TREATMENT) if run.attempt.retrieval]
    known: dict[object, Diagnosis] = {}
    for run in wrong[:_MOST_RUNS]:
        if (alike := (run.attempt.retrieval, run.status, run.attempt.text, run.answer_json)) not in known:
            known[alike] = _of_run(case, run, partial(FactTracer, said, item.key.evidence, control, held(run, block)))
        yield known[alike]


def _of_run(case: CaseResult, run: Run, tracer_for: Callable[[str | None], FactTracer]) -> Diagnosis:
    item = case.item
    answer = run.answer(item.agent) if run.status is Status.ANSWERED else None
    tracer = tracer_for(None if answer is None else run.attempt.text)
    found = (
        tracer.trace(field, item.key.expected.get(field.name, ()), (answer or {}).get(field.name))
        for field in item.agent.fields
        if field.name in harmed_fields(case, run)
    )
    return min(found, key=lambda each: list(Stage).index(each.stage))._replace(run=run.result.id)


def _held(said: Said, stored: Callable[[str], Sequence[Remembered] | None], run: Run | None, block: Block) -> Held:
    if not isinstance(block, SystemBlock):
        return Held.of([Remembered(entry.text) for entry in block.entries], None, said)
    if not (run and run.attempt.retrieval):
        return Held.of([], None, said)
    retrieval = read_retrieval(run.attempt.retrieval)
    return Held.of(retrieval.hits, stored(retrieval.build), said)
