"""Grading the result of a call."""

import asyncio
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from memtrial.grading.checks.base import Graded
from memtrial.grading.checks.tests import CheckError, FunctionField
from memtrial.grading.field_type import GraderError
from memtrial.grading.grade import Answer, Expected, answer_to_json, is_blank, read_answer, wrong_fields
from memtrial.grading.grade_run import answer_of, names_no_field, only_read_values
from memtrial.grading.transcript import Transcript
from memtrial.grading.unredacted import grade_unredacted, hidden
from memtrial.runner.results import CallResult, Stop
from memtrial.suite.agents import Agent
from memtrial.suite.cases import Case
from memtrial.trials.plan import PlannedCase
from memtrial.trials.runs import EMPTY_ANSWER, Origin, Run
from memtrial.trials.user_checks import UserChecks
from memtrial.verdicts.calls import Call
from memtrial.verdicts.words import Status
from memtrial_agents.core.attempt import Attempt
from memtrial_agents.models.prompt import case_text


class RunGrade(NamedTuple):
    status: Status
    wrong: int
    answer_json: str | None


UNGRADED = RunGrade(Status.MISSING, 0, None)


class RunGrader:
    """Grades one agent's runs. Agents repeat themselves, so each distinct plain reply is parsed once."""

    def __init__(self, agent: Agent, checks: UserChecks | None = None) -> None:
        self._agent, self._fields, self._checks = agent, agent.fields, checks
        self._is_plain = only_read_values(agent.fields)
        self.has_user_checks = any(isinstance(field, FunctionField) for field in agent.fields)
        self._read = lru_cache(maxsize=4096)(self._parse)

    def answer(self, result: CallResult) -> Answer | None:
        """With no key, for drafting one."""
        return self._answer_and_json(result.attempt, None, Case({"id": ""}))[0]

    def grade(self, item: PlannedCase, result: CallResult) -> RunGrade:
        """Raises CheckError."""
        attempt, expected = result.attempt, item.key.expected
        if result.is_missing or not attempt.can_be_graded:
            return UNGRADED
        if attempt.unredacted:
            answer, stored = grade_unredacted(attempt, lambda each: self._answer_and_json(each, expected, item.case)[0])
            answer_json = None if stored is None else answer_to_json(stored)
        else:
            answer, answer_json = self._answer_and_json(attempt, expected, item.case)
        try:
            wrong = wrong_fields(self._fields, expected, answer)
        except GraderError as error:
            raise (hidden(error) if attempt.unredacted else error) from None
        # What is absent may have been on its way, and an object that more text follows may have been a draft.
        if attempt.cut_off and (answer is None or is_blank(answer) or not attempt.text.rstrip("` \n").endswith("}")):
            return RunGrade(Status.CUT_OFF, wrong_fields(self._fields, expected, None), None)
        if not (wrong or self._is_plain) and self._leaves_all_out(attempt, expected):
            answer_json = EMPTY_ANSWER  # which is right only if the control answers that way too
        unanswered = Status.CRASHED if attempt.status == "crashed" else Status.MALFORMED
        return RunGrade(unanswered if answer is None else Status.ANSWERED, wrong, answer_json)

    def run(self, call: Call, item: PlannedCase, result: CallResult, origin: Origin = Origin.MADE) -> Run:
        """One on which a user's check fails is missing."""
        try:
            return _as_run(call, result, origin, self.grade(item, result))
        except CheckError:
            return _as_run(call, result, origin, UNGRADED)

    async def new_run(
        self, call: Call, item: PlannedCase, result: CallResult, stop: Callable[[Stop], None]
    ) -> Run | None:
        """None if a user's check fails on it. Then no more calls are paid for."""
        try:
            if self.has_user_checks:  # which may be slow, while other calls are being timed
                return _as_run(call, result, Origin.MADE, await asyncio.to_thread(self.grade, item, result))
            return _as_run(call, result, Origin.MADE, self.grade(item, result))
        except CheckError as error:
            stop(Stop(str(error), failed=True))
            return None

    def _leaves_all_out(self, attempt: Attempt, expected: Expected) -> bool:
        is_asked = any(field.reads_json and not field.turn and field.name in expected for field in self._fields)
        return is_asked and names_no_field(self._fields, Transcript.of(attempt).whole)

    def _answer_and_json(
        self, attempt: Attempt, expected: Expected | None, case: Case
    ) -> tuple[Answer | None, str | None]:
        if attempt.status != "answered":
            return None, None
        if self._is_plain and not attempt.details:
            return self._read(attempt.text, attempt.tool_calls)
        messages = (self._agent.turns(case) or [case_text(case.columns)]) if expected and self.has_user_checks else ()
        run = Graded(Transcript.of(attempt), case.columns, messages, self._checks.call if self._checks else None)
        return _with_json(answer_of(self._fields, expected, run))

    def _parse(self, text: str, tool_calls: str) -> tuple[Answer | None, str | None]:
        return _with_json(read_answer(self._fields, text, tool_calls))


def _with_json(answer: Answer | None) -> tuple[Answer | None, str | None]:
    return answer, None if answer is None else answer_to_json(answer)


def _as_run(call: Call, result: CallResult, origin: Origin, grade: RunGrade) -> Run:
    if result.attempt.unredacted:
        result = result._replace(attempt=result.attempt._replace(unredacted=None))
    return Run(call, grade.status, grade.wrong, origin, result, grade.answer_json)
