"""A run: one agent on one case with one memory, and its grade."""

from collections.abc import Sequence
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from memtrial.grading.grade import (
    Answer,
    answer_from_json,
    is_blank,
    read_answer,
)
from memtrial.grading.values import Invalid
from memtrial.runner.results import CallResult
from memtrial.suite.agents import Agent
from memtrial.verdicts.calls import Call, Outcome
from memtrial.verdicts.words import PLACEBO_PHASES, Arm, Phase, Status
from memtrial_agents.core.attempt import Attempt

EMPTY_ANSWER = "{}"


class Origin(StrEnum):
    MADE = "made"
    REUSED = "reused"  # from a trial of something else: good for screening, but it never convicts
    REGRADED = "regraded"  # from this same trial under an earlier answer key


class Run(NamedTuple):
    """A call, its grade and its result."""

    call: Call
    status: Status
    wrong: int
    """A bit for each of the agent's fields that is wrong."""
    origin: Origin
    result: CallResult
    answer_json: str | None = None
    """Each field's value as it was read. It is stored, so that no report needs a field type's code."""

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
