"""Grading a whole run: each field on its own turn, and checks against the key."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from memtrial.grading.builtin_fields import CountField
from memtrial.grading.checks.base import Check, Graded
from memtrial.grading.checks.tests import FunctionField, WholeRunTest
from memtrial.grading.field_type import ADDED_LINES, BUILTIN_PATHS, TEXT, TOOL_CALLS, FieldType
from memtrial.grading.grade import (
    GIVES_NO_VALUE,
    HOLDS_NO_JSON,
    Actual,
    Answer,
    Expected,
    broken_arguments,
    candidates,
    is_error,
    is_right,
    read_answer,
    read_field,
)
from memtrial.grading.transcript import Turn
from memtrial.grading.values import Invalid, NotAValueError, Value
from memtrial_agents.core.json_paths import follow
from memtrial_memory.internal import excerpt

_EMPTY = Invalid("", "The reply is empty.")
_STREAM = Invalid(
    "(a stream)",
    "The reply is a stream, whose pieces can split a phrase. Turn streaming off, or join them in a Python agent.",
)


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
    return None if graded and all(actual in (_EMPTY, HOLDS_NO_JSON) for actual in graded) else answer


def names_no_field(fields: Sequence[FieldType], turn: Turn) -> bool:
    """Whether it is an object that leaves out every field which it could hold. Tool calls may stand in for them."""
    return (
        any(field.reads_json for field in fields)
        and not any(field.grades_tool_calls or field.needs_workspace for field in fields)
        and bool(turn.objects)
        and not _naming(fields, turn)
    )


def _actual(field: FieldType, fields: Sequence[FieldType], expected: Expected | None, run: Graded) -> Actual:
    """Of the turn that decides the field, or else of the last that it applies to."""
    accepted = () if expected is None else expected.get(field.name, ())
    if isinstance(field, Check) and expected is not None and not accepted:
        return None
    actual: Actual = None
    one_is_enough = field.turn == "any" and not _forbids(field)  # "in any reply" bans a thing from all of them
    for turn in _turns(field, run):
        actual = _in_turn(field, fields, accepted, turn, run)
        if accepted and is_right(field, actual, accepted) == one_is_enough:
            break
    return actual


def _turns(field: FieldType, run: Graded) -> Sequence[Turn]:
    turns = run.transcript.turns
    if isinstance(field.turn, int):
        return turns[field.turn - 1 : field.turn]
    if _forbids(field) and (field.reads_json or field.location == TEXT):
        return [turn for turn in turns if turn.text or not turn.calls] or turns  # a turn may be only a tool call
    return turns if field.turn else [run.transcript.whole]


def _forbids(field: FieldType) -> bool:
    return isinstance(field, Check) and field.forbids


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
        counts_members = field.steps[-1] != "*"
        return str(sum(len(each) if counts_members and isinstance(each, list) else each is not None for each in found))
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
        if isinstance(field, FunctionField) and not field.optional:
            needs_text = not (turn.calls or run.transcript.workspace)
        if (value := run.transcript.at(field.location, turn)) is None:
            why = "The diff is too large to check." if field.location == ADDED_LINES else "The agent did not report it."
            return Invalid("(unknown)", why)
        if field.location == TEXT and not isinstance(field, WholeRunTest) and turn.is_stream:
            return _STREAM
        return _EMPTY if needs_text and not value else [value]
    if not (documents := _documents(field, fields, turn)):
        return HOLDS_NO_JSON
    found = [each for document in documents for each in candidates(field, document)]
    if not isinstance(field, Check | CountField):
        return found
    if field.steps[3:] and (broken := broken_arguments(field, documents)):
        return broken
    return GIVES_NO_VALUE if field.reads_json and not field.optional and _is_absent(field, documents, found) else found


def _is_absent(field: FieldType, documents: Sequence[Any], found: Sequence[Any]) -> bool:
    """An empty list on the way is an answer. A missing member may be a slip in the path, and must not pass."""
    parents = (".".join(field.steps[:end]) for end in range(1, len(field.steps)))
    lists = [each for path in parents for document in documents for each in follow(document, path)]
    lists = [each for each in lists if isinstance(each, list)]
    if isinstance(field, CountField):
        return not (found or lists)
    return all(each in (None, "") for each in found) and all(lists)


def _documents(field: FieldType, fields: Sequence[FieldType], turn: Turn) -> list[Any]:
    if field.grades_tool_calls:
        return [{TOOL_CALLS: list(turn.calls)}]
    if names_no_field(fields, turn) and is_error(turn.objects[0]):
        return []
    return _naming(fields, turn) or turn.objects[:1]


def _naming(fields: Sequence[FieldType], turn: Turn) -> list[Any]:
    names = {each.steps[0] for each in fields if each.reads_json}
    return [found for found in turn.objects if any(follow(found, name) for name in names)]
