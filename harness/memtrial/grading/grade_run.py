"""Grading a whole run: each field on its own turn, and checks against the key."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from memtrial.grading.builtin_fields import CountField
from memtrial.grading.checks.base import Check, Graded
from memtrial.grading.field_type import ADDED_LINES, BUILTIN_PATHS, TEXT, TOOL_CALLS, FieldType
from memtrial.grading.grade import Actual, Answer, Expected, candidates, is_right, read_answer, read_field
from memtrial.grading.transcript import Turn
from memtrial.grading.values import Invalid, NotAValueError, Value
from memtrial_agents.core.json_paths import follow
from memtrial_memory.internal import excerpt

_EMPTY = Invalid("", "The reply is empty.")
_NO_JSON = Invalid("", "The reply holds no JSON object.")


def only_read_values(fields: Sequence[FieldType]) -> bool:
    """Whether each field reads a value from one reply's JSON or tool calls, which `read_answer` does with no key."""
    return not any(
        isinstance(field, Check | CountField) or field.turn or field.location in BUILTIN_PATHS for field in fields
    )


def answer_of(fields: Sequence[FieldType], expected: Expected | None, run: Graded) -> Answer | None:
    """None if the run holds no answer. With no `expected`, a check gives what a draft key would say."""
    if only_read_values(fields) and not any(field.grades_tool_calls for field in fields):
        return read_answer(fields, run.transcript.whole.written)
    answer = {field.name: _actual(field, fields, expected, run) for field in fields}
    graded = [actual for name, actual in answer.items() if expected is None or name in expected]
    return None if graded and all(actual in (_EMPTY, _NO_JSON) for actual in graded) else answer


def _actual(field: FieldType, fields: Sequence[FieldType], expected: Expected | None, run: Graded) -> Actual:
    """Of the turn that decides the field, or else of the last that it applies to."""
    accepted = () if expected is None else expected.get(field.name, ())
    if isinstance(field, Check) and expected is not None and not accepted:
        return None
    actual: Actual = None
    for turn in _turns(field, run):
        actual = _in_turn(field, fields, accepted, turn, run)
        if accepted and is_right(field, actual, accepted) == (field.turn == "any"):
            break
    return actual


def _turns(field: FieldType, run: Graded) -> Sequence[Turn]:
    turns = run.transcript.turns
    if isinstance(field.turn, int):
        return turns[field.turn - 1 : field.turn]
    if field.turn:
        return turns
    if isinstance(field, Check) and field.forbids and (field.reads_json or field.location == TEXT):
        return [turn for turn in turns if turn.text or not turn.calls] or turns  # a turn may be only a tool call
    return [run.transcript.whole]


def _in_turn(
    field: FieldType, fields: Sequence[FieldType], accepted: Sequence[Value], turn: Turn, run: Graded
) -> Actual:
    if isinstance(found := _found(field, fields, turn, run), Invalid):
        return found
    if isinstance(field, Check):
        if not accepted:
            return field.draft(found, run)
        checked = field.check(found, accepted, turn, run)
        is_of_one_turn = field.turn or field.reads_json or (field.location == TEXT and not field.needs_workspace)
        is_of_all = checked.passed and field.forbids and not isinstance(field.turn, int)
        return replace(checked, turn=turn.number) if is_of_one_turn and not is_of_all else checked
    if isinstance(field, CountField):
        if field.location == TEXT:
            return str(len(turn.text.split()))
        is_one_list = len(found) == 1 and isinstance(found[0], list) and "*" not in field.steps
        return str(len(found[0]) if is_one_list else sum(each is not None for each in found))
    if field.location not in BUILTIN_PATHS:
        return read_field(field, _documents(field, fields, turn))
    try:
        return field.read(found[0])
    except NotAValueError as error:
        return Invalid(excerpt(str(found[0])), str(error))


def _found(field: FieldType, fields: Sequence[FieldType], turn: Turn, run: Graded) -> list[Any] | Invalid:
    """All that the field's path reaches."""
    if field.location in BUILTIN_PATHS:
        needs_text = field.needs_text if isinstance(field, Check) else field.location == TEXT and not field.optional
        if (value := run.transcript.at(field.location, turn)) is None:
            why = "The diff is too large to check." if field.location == ADDED_LINES else "The agent did not report it."
            return Invalid("(unknown)", why)
        return _EMPTY if needs_text and not value else [value]
    if not (documents := _documents(field, fields, turn)):
        return _NO_JSON
    found = [each for document in documents for each in candidates(field, document)]
    needs_value = isinstance(field, Check) and field.reads_json and not field.optional
    return (
        Invalid("", "The reply gives no value.") if needs_value and all(each in (None, "") for each in found) else found
    )


def _documents(field: FieldType, fields: Sequence[FieldType], turn: Turn) -> list[Any]:
    if field.grades_tool_calls:
        return [{TOOL_CALLS: list(turn.calls)}]
    names = {each.steps[0] for each in fields if each.reads_json}
    return [found for found in turn.objects if any(follow(found, name) for name in names)] or turn.objects[:1]
