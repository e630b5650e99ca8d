"""Telling a model what shape its answer must have."""

from collections.abc import Sequence
from typing import Any

from memtrial.grading.builtin_fields import CountField
from memtrial.grading.checks.base import Check
from memtrial.grading.checks.tests import JsonField
from memtrial.grading.checks.trajectory import TrajectoryField
from memtrial.grading.field_type import FieldType


def answer_instructions(fields: Sequence[FieldType]) -> str:
    lines = [f"- {field.location}: {_describe(field)}" for field in _asked(fields)]
    nesting = " A dot in a name means a nested object." if any(len(field.steps) > 1 for field in fields) else ""
    return "\n".join([f"Answer with one JSON object that has these fields.{nesting}", *lines]) if lines else ""


def answer_schema(fields: Sequence[FieldType]) -> dict[str, Any] | None:
    """A JSON Schema in the subset that providers' strict modes share, or None if the paths cannot be put in one."""
    root = _object()
    for field in _asked(fields):
        if isinstance(field, CountField | JsonField | TrajectoryField):  # they do not say what their value looks like
            return None
        parent = root
        for step in field.steps[:-1]:
            parent = _add(parent, step, _object())
            if "properties" not in parent:
                return None
        if any(step == "*" or step.lstrip("-").isdigit() for step in field.steps):
            return None
        _add(parent, field.steps[-1], _value_schema(field))
    return root if root["properties"] else None


def _asked(fields: Sequence[FieldType]) -> list[FieldType]:
    """A check adds nothing to what another field says of the same place."""
    asked = [field for field in fields if field.reads_json]
    first: dict[str, FieldType] = {}
    for field in sorted(asked, key=lambda each: isinstance(each, Check)):
        first.setdefault(field.location, field)
    return [field for field in asked if not isinstance(field, Check) or first[field.location] is field]


def _object() -> dict[str, Any]:
    return {"type": "object", "properties": {}, "required": [], "additionalProperties": False}


def _add(parent: dict[str, Any], name: str, schema: dict[str, Any]) -> dict[str, Any]:
    if name not in parent["properties"]:
        parent["properties"][name] = schema
        parent["required"].append(name)
    child: dict[str, Any] = parent["properties"][name]
    return child


def _value_schema(field: FieldType) -> dict[str, Any]:
    # Patterns stay in the instructions, since providers disagree on the dialect.
    schema: dict[str, Any] = {"type": field.json_type}
    if field.vocabulary:
        schema["enum"] = list(field.vocabulary.values())
    if field.holds_list:
        return {"type": "array", "items": schema}
    return {"anyOf": [schema, {"type": "null"}]} if field.optional else schema


def _describe(field: FieldType) -> str:
    kind = field.describe() + (", or null" if field.optional and not field.holds_list else "")
    return f"{kind}. {field.description}".strip()
