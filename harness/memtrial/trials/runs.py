"""A run: one call of one agent on one case with one memory, and its grade."""

from collections.abc import Sequence
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from memtrial.grading.grade import (
    Answer,
    Invalid,
    answer_from_json,
    answer_to_json,
    is_blank,
    read_answer,
    wrong_fields,
)
from memtrial.grading.unredacted import grade_unredacted
from memtrial.runner.results import CallResult
from memtrial.suite.agents import Agent
from memtrial.trials.plan import PlannedCase
from memtrial.verdicts.calls import Call, Outcome
from memtrial.verdicts.words import PLACEBO_PHASES, Arm, Phase, Status
from memtrial_agents.core.attempt import Attempt

EMPTY_ANSWER = "{}"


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
            answer = read_answer(agent.fields, self.attempt.text, self.attempt.tool_calls)
        else:
            answer = None if self.answer_json is None else answer_from_json(self.answer_json)
        return None if answer is None else answer or dict.fromkeys(field.name for field in agent.fields)

    @property
    def is_blank(self) -> bool:
        """Whether it is wrong for want of a usable value, and not just for a wrong decision."""
        return bool(self.wrong) and (self.status is not Status.ANSWERED or _lacks_a_value(self.answer_json, self.wrong))

    @property
    def is_empty(self) -> bool:
        return self.answer_json == EMPTY_ANSWER and not self.wrong

    @property
    def passed(self) -> bool:
        return self.status is Status.ANSWERED and not self.wrong

    @property
    def label(self) -> str:
        return grade_label(self.status, self.wrong)

    @property
    def outcome(self) -> Outcome:
        return Outcome(self.wrong, self.status, self.origin is Origin.REUSED, self.is_blank, self.is_empty)


def without_placebos(runs: Sequence[Run]) -> list[Run]:
    """Most runs of the placebo phases had neither arm's memory, so they count in no arm's figures."""
    return [run for run in runs if run.call.phase not in PLACEBO_PHASES]


def empty_is_wrong(runs: Sequence[Run]) -> bool:
    """Of one case's runs. A reply that names no field is no answer, unless the control answers that way too."""
    return not any(run.is_empty and run.call.arm is Arm.CONTROL and run.call.phase is Phase.SCREEN for run in runs)


def as_judged(runs: list[Run], field_count: int) -> list[Run]:
    """One case's runs, with the grades that its verdict rests on."""
    if not any(run.is_empty for run in runs) or not empty_is_wrong(runs):
        return runs
    every_field = (1 << field_count) - 1
    return [
        run._replace(status=Status.MALFORMED, wrong=every_field, answer_json=None) if run.is_empty else run
        for run in runs
    ]


@lru_cache(maxsize=1024)
def _lacks_a_value(answer_json: str | None, wrong: int) -> bool:
    if answer_json is None:
        return False
    answer = answer_from_json(answer_json)
    return is_blank(answer) or any(
        isinstance(value, Invalid) for at, value in enumerate(answer.values()) if wrong >> at & 1
    )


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
        if result.is_missing or not result.attempt.can_be_graded:
            return Grade(Status.MISSING, 0, None)
        answer, answer_json = self._answer_and_json(result)
        unanswered = Status.CRASHED if result.attempt.status == "crashed" else Status.MALFORMED
        wrong = wrong_fields(self._fields, item.key.expected, answer)
        if reply := result.attempt.unredacted:
            wrong, answer = grade_unredacted(self._fields, item.key.expected, reply, answer)
            answer_json = None if answer is None else answer_to_json(answer)
        # What is absent may have been on its way, and an object that more text follows may have been a draft.
        attempt = result.attempt
        if attempt.cut_off and (answer is None or is_blank(answer) or not attempt.text.rstrip("` \n").endswith("}")):
            return Grade(Status.CUT_OFF, wrong_fields(self._fields, item.key.expected, None), None)
        return Grade(unanswered if answer is None else Status.ANSWERED, wrong, answer_json)

    def run(self, call: Call, item: PlannedCase, result: CallResult, origin: Origin = Origin.MADE) -> Run:
        status, wrong, answer_json = self.grade(item, result)
        if result.attempt.unredacted:
            result = result._replace(attempt=result.attempt._replace(unredacted=None))
        return Run(call, status, wrong, origin, result, answer_json)

    def _answer_and_json(self, result: CallResult) -> tuple[Answer | None, str | None]:
        attempt = result.attempt
        return self._read(attempt.text, attempt.tool_calls) if attempt.status == "answered" else (None, None)

    def _parse(self, text: str, tool_calls: str) -> tuple[Answer | None, str | None]:
        answer = read_answer(self._fields, text, tool_calls)
        return answer, None if answer is None else answer_to_json(answer)
