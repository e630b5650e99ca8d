"""A run: one call of one agent on one case with one memory, and its grade."""

from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from memtrial.grading.grade import Answer, answer_from_json, answer_to_json, read_answer, wrong_fields
from memtrial.runner.results import CallResult
from memtrial.suite.agents import Agent
from memtrial.trials.plan import PlannedCase
from memtrial.verdicts.case import Outcome
from memtrial.verdicts.schedule import Call
from memtrial.verdicts.words import Status
from memtrial_agents.core.attempt import Attempt


class Origin(StrEnum):
    MADE = "made"
    REUSED = "reused"  # from a trial of something else: good for screening, but it never convicts
    REGRADED = "regraded"  # from this same trial under an earlier answer key


class Grade(NamedTuple):
    status: Status
    wrong: int
    """A bit for each of the agent's fields that is wrong."""
    answer_json: str | None
    """Each field's value as it was read. It is stored, so that no report needs a field type's code."""


class Run(NamedTuple):
    """A call, its Grade and its result."""

    call: Call
    status: Status
    wrong: int
    origin: Origin
    result: CallResult
    answer_json: str | None = None

    @property
    def attempt(self) -> Attempt:
        return self.result.attempt

    def answer(self, agent: Agent) -> Answer | None:
        if self.answer_json is None and self.status is Status.ANSWERED:  # 0.1.0 stored only the reply
            return read_answer(agent.fields, self.attempt.text, self.attempt.tool_calls)
        return None if self.answer_json is None else answer_from_json(self.answer_json)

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
        self._fields = agent.fields
        self._read = lru_cache(maxsize=4096)(self._parse)

    def answer(self, result: CallResult) -> Answer | None:
        return self._answer_and_json(result)[0]

    def grade(self, item: PlannedCase, result: CallResult) -> Grade:
        if result.is_missing:
            return Grade(Status.MISSING, 0, None)
        answer, answer_json = self._answer_and_json(result)
        unanswered = Status.CRASHED if result.attempt.status == "crashed" else Status.MALFORMED
        wrong = wrong_fields(self._fields, item.key.expected, answer)
        return Grade(unanswered if answer is None else Status.ANSWERED, wrong, answer_json)

    def run(self, call: Call, item: PlannedCase, result: CallResult, origin: Origin = Origin.MADE) -> Run:
        status, wrong, answer_json = self.grade(item, result)
        return Run(call, status, wrong, origin, result, answer_json)

    def _answer_and_json(self, result: CallResult) -> tuple[Answer | None, str | None]:
        attempt = result.attempt
        return self._read(attempt.text, attempt.tool_calls) if attempt.status == "answered" else (None, None)

    def _parse(self, text: str, tool_calls: str) -> tuple[Answer | None, str | None]:
        answer = read_answer(self._fields, text, tool_calls)
        return answer, None if answer is None else answer_to_json(answer)
