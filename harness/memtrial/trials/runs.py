"""A run: one call of one agent on one case with one memory, and its grade."""

from collections.abc import Sequence
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from memtrial.grading.fields import Field
from memtrial.grading.grade import Answer, read_answer, wrong_fields
from memtrial.runner.results import CallResult
from memtrial.suite.agents import Agent
from memtrial.trials.plan import PlannedCase
from memtrial.verdicts.case import Outcome
from memtrial.verdicts.schedule import Call
from memtrial.verdicts.words import Status


class Origin(StrEnum):
    MADE = "made"
    REUSED = "reused"  # from a trial of something else: good for screening, but it never convicts
    REGRADED = "regraded"  # from this same trial under an earlier answer key


class Run(NamedTuple):
    call: Call
    status: Status
    wrong: int
    """A bit for each of the agent's fields that is wrong."""
    origin: Origin
    called: CallResult

    @property
    def passed(self) -> bool:
        return self.status is Status.ANSWERED and not self.wrong

    @property
    def label(self) -> str:
        return grade_label(self.status, self.wrong)

    @property
    def outcome(self) -> Outcome:
        return Outcome(self.wrong, self.status, self.origin is Origin.REUSED)


def grade_label(status: Status, wrong: int) -> str:
    """Right or wrong, or else how the run ended."""
    return status.value if status is not Status.ANSWERED else "wrong" if wrong else "right"


class RunGrader:
    """Grades one agent's replies. Agents repeat themselves, so each distinct reply is parsed once."""

    def __init__(self, agent: Agent) -> None:
        self._fields: Sequence[Field] = agent.fields
        self._read = lru_cache(maxsize=4096)(self._parse)

    def answer(self, called: CallResult) -> Answer | None:
        return self._read(called.text, called.tool_calls) if called.status == "answered" else None

    def grade(self, item: PlannedCase, called: CallResult) -> Outcome:
        if called.status == "missing":
            return Outcome(0, Status.MISSING)
        answer = self.answer(called)
        status = (
            Status.CRASHED if called.status == "crashed" else Status.MALFORMED if answer is None else Status.ANSWERED
        )
        return Outcome(wrong_fields(self._fields, item.key.expected, answer), status)

    def run(self, call: Call, item: PlannedCase, called: CallResult, origin: Origin = Origin.MADE) -> Run:
        outcome = self.grade(item, called)
        return Run(call, outcome.status, outcome.wrong, origin, called)

    def _parse(self, text: str, tool_calls: str) -> Answer | None:
        return read_answer(self._fields, text, tool_calls)
