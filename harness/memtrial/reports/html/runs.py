"""The data from which the page's script shows a run. It is the bulk of a report, and is parsed only when needed."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache

from memtrial.arms.blocks import Block, to_spans
from memtrial.arms.placebos import Placebo, placebo
from memtrial.grading.grade import Actual, Answer, show_actual
from memtrial.grading.values import Checked, Invalid
from memtrial.reports.html.pool import Pool
from memtrial.reports.html.shell import script_json
from memtrial.reports.html.transcripts import TranscriptPool
from memtrial.reports.transcripts import has_transcript, opening
from memtrial.sources.system import is_system
from memtrial.suite.agents import Agent
from memtrial.trials.case_result import CaseResult
from memtrial.trials.given import hits_of, unpadded_block
from memtrial.trials.runs import Run
from memtrial.wording import dollars, duration, listed
from memtrial_memory.internal import storable

_LINES = re.compile(r"[^\n]*\n+|[^\n]+")


def run_data(cases: Sequence[CaseResult]) -> Iterator[str]:
    """JSON, in parts. The first line holds what runs share, and each later line the runs of one of `cases`."""
    pools = _Pools()
    lines = [script_json(pools.case(case)) for case in cases]
    yield script_json(pools.shared())
    yield from lines


class _Pools:
    def __init__(self) -> None:
        self._answer_numbers: dict[object, int] = {}
        self._blocks = Pool[Block]()
        self._padded = cache(placebo)  # the same object each time, so that it is held once
        self._texts = Pool[str]()
        self._answers = Pool[tuple[tuple[str, str], ...] | None]()
        self._facts = Pool[tuple[object, ...]]()
        self._hits = Pool[tuple[tuple[int, str], ...]]()
        self._transcripts = TranscriptPool(self._texts)

    def case(self, case: CaseResult) -> object:
        blocks = [self._blocks[block] for block in (case.item.control, case.item.treatment) if case.runs]
        padded = [self._blocks[self._block_for(case, run)] for run in case.placebo_runs]
        agent, runs = case.item.agent, (*case.runs, *case.placebo_runs)
        packed = [(*self._run(run, agent), *self._retrieval(case, run)) for run in runs]
        if not (runs and has_transcript(agent)):
            return blocks, packed, padded
        system, first = opening(case.item, "")
        about = system.removeprefix(agent.prompt.system("")) if agent.prompt else ""
        return blocks, packed, padded, self._transcripts.add(case, runs), (self._texts[about], self._texts[first])

    def shared(self) -> object:
        # Neighbouring pieces get neighbouring numbers, so a long block comes to a few spans.
        pieces = Pool[str]()
        numbered = cache(lambda part: to_spans([pieces[piece] for piece in part.pieces]))

        def spans(block: Block) -> Iterable[list[int]]:
            if isinstance(block, Placebo):  # a block's placebos have all but a few lines in common
                return ([pieces[line], pieces[line] + 1] for line in _LINES.findall(block.text))
            return (span for part in block.parts for span in numbered(part))

        return {
            "blocks": [_joined(spans(block)) for block in self._blocks],
            "fillers": {place: block.fillers for block, place in self._blocks.items() if isinstance(block, Placebo)},
            "pieces": list(pieces),
            "texts": list(self._texts),
            "answers": list(self._answers),
            "hitLists": list(self._hits),
            "facts": list(self._facts),
            "transcripts": list(self._transcripts.packed),
        }

    def _block_for(self, case: CaseResult, run: Run) -> Block:
        block = unpadded_block(case.item, run)
        return self._padded(block, run.call.placebo) if run.call.placebo else block

    def _retrieval(self, case: CaseResult, run: Run) -> tuple[int, ...]:
        """With a system, each run has a block of its own, and the hits that it was made from."""
        if not is_system(case.item.block(run.call.arm).version):
            return ()
        hits = tuple((self._texts[hit.text], listed(hit.sources)) for hit in hits_of(run) or ())
        return self._blocks[self._block_for(case, run)], self._hits[hits]

    def _run(self, run: Run, agent: Agent) -> tuple[object, ...]:
        result, attempt = run.result, run.attempt
        said = (agent.name, run.answer_json or (run.status, attempt.text, attempt.tool_calls))
        if said not in self._answer_numbers:
            self._answer_numbers[said] = self._answers[_shown(run.answer(agent))]
        facts = (duration(attempt.seconds), dollars(attempt.cost), result.attempts, attempt.model, attempt.read_memory)
        return (
            self._texts[attempt.text],
            self._texts[attempt.tool_calls],
            self._texts[attempt.reasoning],
            self._answer_numbers[said],
            self._facts[*facts, attempt.tokens],
            result.started_at // 1_000_000,
            str(result.seed),  # a script's numbers are too short for some
            result.id,
        )


def _joined(spans: Iterable[list[int]]) -> list[list[int]]:
    joined: list[list[int]] = []
    for start, stop in spans:
        if joined and joined[-1][1] == start:
            joined[-1][1] = stop
        else:
            joined.append([start, stop])
    return joined


def _shown(answer: Answer | None) -> tuple[tuple[str, str], ...] | None:
    """Each field's value, and why it is no value at all if so."""
    if answer is None:
        return None
    return tuple((_value(value), value.why if isinstance(value, Invalid) else "") for value in answer.values())


def _value(actual: Actual) -> str:
    """A check's quote is left to the transcript, so that runs which differ only in their prose are counted together."""
    return storable(
        show_actual(replace(actual, before="", match="", after="") if isinstance(actual, Checked) else actual)
    )
