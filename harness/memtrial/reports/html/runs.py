"""The data from which the page's script shows a run. It is the bulk of a report, and is parsed only when needed."""

from collections.abc import Iterator, Sequence

from memtrial.arms.blocks import Block, to_spans
from memtrial.grading.grade import Answer, Invalid, show_actual
from memtrial.reports.html.pool import Pool
from memtrial.reports.html.shell import script_json
from memtrial.runner.results import CallResult
from memtrial.trials.record import CaseResult, TrialRecord
from memtrial.trials.runs import RunGrader
from memtrial.wording import dollars, duration


def run_data(trial: TrialRecord, cases: Sequence[CaseResult]) -> Iterator[str]:
    """JSON, in parts. The first line holds what runs share, and each later line the runs of one of `cases`."""
    pools = _Pools(trial)
    lines = [script_json(pools.case(case)) for case in cases]
    yield script_json(pools.shared())
    yield from lines


class _Pools:
    def __init__(self, trial: TrialRecord) -> None:
        self._graders = {name: RunGrader(agent) for name, agent in trial.plan.agents.items()}
        self._blocks = Pool[Block]()
        self._texts = Pool[str]()
        self._answers = Pool[tuple[tuple[str, str], ...] | None]()
        self._facts = Pool[tuple[object, ...]]()

    def case(self, case: CaseResult) -> object:
        blocks = [self._blocks[block] for block in (case.item.control, case.item.treatment) if case.runs]
        return blocks, list(map(self._run, (run.called for run in case.runs), self._answers_of(case)))

    def shared(self) -> object:
        # Neighbouring pieces get neighbouring numbers, so a long block comes to a few spans.
        pieces = Pool[str]()
        blocks = [to_spans([pieces[piece] for piece in block.pieces]) for block in self._blocks]
        return {
            "blocks": blocks,
            "pieces": list(pieces),
            "texts": list(self._texts),
            "answers": list(self._answers),
            "facts": list(self._facts),
        }

    def _answers_of(self, case: CaseResult) -> Iterator[int]:
        """Reading replies is most of the work. Where only one answer is right, one right reply stands for the rest."""
        expected = case.item.key.expected
        only_one = all(len(expected.get(each.name, ())) == 1 and not each.tolerance for each in case.item.agent.fields)
        right = None
        for run in case.runs:
            if run.passed and right is not None:
                yield right
                continue
            answer = self._answers[_shown(self._graders[case.agent].answer(run.called))]
            if run.passed and only_one:
                right = answer
            yield answer

    def _run(self, called: CallResult, answer: int) -> tuple[object, ...]:
        facts = (duration(called.seconds), dollars(called.cost), called.attempts, called.model, called.read_memory)
        return (
            self._texts[called.text],
            self._texts[called.tool_calls],
            self._texts[called.reasoning],
            answer,
            self._facts[*facts, called.tokens],
            called.started_at // 1_000_000,
            str(called.seed),  # a script's numbers are too short for some
            called.id,
        )


def _shown(answer: Answer | None) -> tuple[tuple[str, str], ...] | None:
    """Each field's value, and why it is no value at all if so."""
    if answer is None:
        return None
    return tuple((show_actual(value), value.why if isinstance(value, Invalid) else "") for value in answer.values())
