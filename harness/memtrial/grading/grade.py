"""A reply's answer, and which of its fields are wrong."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from memtrial.grading.field_type import NO_VALUE, TOOL_CALLS, FieldType
from memtrial.grading.values import Checked, Invalid, NotAValueError, Value, show_value
from memtrial_agents.core.extract import Repeated, json_objects
from memtrial_agents.core.json_paths import follow
from memtrial_memory.internal import excerpt

HOLDS_NO_JSON = Invalid("", "The reply holds no JSON object.")
GIVES_NO_VALUE = Invalid("", "The reply gives no value.")
_ERROR_NAMES = {"error", "errors", "exception", "detail"}
_ANSWER_ENCODER = json.JSONEncoder(separators=(",", ":"), default=asdict)

Expected = Mapping[str, Sequence[Value]]
"""The accepted values of each graded field."""


Actual = Value | Invalid | Checked
Answer = Mapping[str, Actual]


def read_answer(fields: Sequence[FieldType], reply: str, tool_calls: str = "") -> Answer | None:
    """Each field's value, or None if the reply holds no answer. It is empty if the reply leaves out every field."""
    objects = json_objects(reply)
    documents = [found for found in objects if any(follow(found, field.steps[0]) for field in fields)]
    if not documents and not any(field.grades_tool_calls for field in fields):
        leaves_all_out = objects and all(field.optional for field in fields) and not is_error(objects[0])
        return {} if leaves_all_out else None
    documents = documents or objects[:1]
    calls = [{TOOL_CALLS: json.loads(tool_calls)}] if tool_calls else documents or [{}]
    return {field.name: read_field(field, calls if field.grades_tool_calls else documents) for field in fields}


def is_error(document: Mapping[str, Any]) -> bool:
    """Of an object that names no field."""
    return bool(_ERROR_NAMES & document.keys())


def wrong_fields(fields: Sequence[FieldType], expected: Expected, answer: Answer | None) -> int:
    """A bit for each graded field that is wrong, in the order of `fields`. Zero is a pass."""
    wrong = 0
    for index, field in enumerate(fields):
        if field.name in expected and (
            answer is None or not is_right(field, answer.get(field.name), expected[field.name])
        ):
            wrong |= 1 << index
    return wrong


def answer_to_json(answer: Answer) -> str:
    return _ANSWER_ENCODER.encode(answer)


def answer_from_json(text: str) -> Answer:
    def value(stored: Any) -> Actual:
        if isinstance(stored, dict):
            return Checked(**stored) if "passed" in stored else Invalid(**stored)
        return tuple(stored) if isinstance(stored, list) else stored

    return {name: value(stored) for name, stored in json.loads(text).items()}


def is_blank(answer: Answer) -> bool:
    """Whether it holds no usable value in any field."""
    return all(value is None or isinstance(value, Invalid) for value in answer.values())


def show_actual(actual: Actual) -> str:
    if isinstance(actual, Checked):
        return str(actual)
    return actual.given if isinstance(actual, Invalid) else show_value(actual)


def is_right(field: FieldType, actual: Actual, accepted: Sequence[Value]) -> bool:
    if isinstance(actual, Invalid | Checked):
        return isinstance(actual, Checked) and actual.passed
    return actual in accepted or any(field.agree(actual, value) for value in accepted)


def read_field(field: FieldType, documents: Sequence[Any]) -> Value | Invalid:
    if not documents:
        return HOLDS_NO_JSON
    given = [found for document in documents for found in candidates(field, document)] or [None]
    if broken := broken_arguments(field, documents):
        return broken
    if field.grades_tool_calls and not field.holds_list and given != [None]:
        calls = max(_calls_reached(field, document) for document in documents)
        if calls > 1:  # two refunds of 20 are not one refund of 20
            each = ", ".join(raw if isinstance(raw, str) else json.dumps(raw, default=repr) for raw in given)
            why = f'{calls} tool calls fit this path, and the field holds one value. For several, use type = "set".'
            return Invalid(f"{excerpt(each)} ({calls} calls)", why)
    values: list[Value] = []
    for raw in given:
        try:
            values.append(field.read(raw))
        except NotAValueError as error:
            return Invalid(excerpt(raw if isinstance(raw, str) else json.dumps(raw, default=repr)), str(error))
    if len(values) > 1 and not all(field.agree(value, values[0]) for value in values):
        shown = dict.fromkeys(show_value(value) or NO_VALUE for value in values)
        return Invalid(excerpt(" or ".join(shown)), "The reply gives more than one answer.")
    return GIVES_NO_VALUE if values[0] is None and not field.optional else values[0]


def broken_arguments(field: FieldType, documents: Sequence[Any]) -> Invalid | None:
    if field.grades_tool_calls and field.steps[2:3] == ("arguments",):
        unparsed = ".".join((*field.steps[:3], "unparsed"))
        for arguments in (found for document in documents for found in follow(document, unparsed)):
            return Invalid(excerpt(str(arguments)), "The tool's arguments are not JSON.")
    return None


def candidates(field: FieldType, document: Any) -> list[Any]:
    pending, found = follow(document, field.location), []
    while pending:
        raw = pending.pop()
        if isinstance(raw, Repeated):
            pending.extend(raw.values)
        else:
            found.append(raw)
    found.reverse()
    if field.holds_list and field.grades_tool_calls and _calls_reached(field, document) > 1:
        return [[member for raw in found for member in (raw if isinstance(raw, list) else [raw])]]
    return [found] if field.holds_list and "*" in field.steps else found


def _calls_reached(field: FieldType, document: Any) -> int:
    """A path that names a tool reaches each call of it. One with * reaches the calls that have the value."""
    calls = follow(document, ".".join(field.steps[:2]))
    if field.steps[1:2] == ("*",):
        return sum(bool(follow(call, ".".join(field.steps[2:]))) for call in calls)
    return len(calls)
