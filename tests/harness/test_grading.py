import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memtrial.grading.answer_format import answer_schema
from memtrial.grading.field_type import FIELD_TYPES
from memtrial.grading.grade import read_answer, wrong_fields

DECISION = {"values": ["link", "needs info"]}
ISSUE = {"pattern": r"KI-\d+", "optional": True}
REFUND = {"type": "number", "tolerance": 0.01}


def field_of(**table):
    return FIELD_TYPES.validate(table)


def passes(settings, cell, reply, tool_calls=""):
    field = field_of(name="x", **settings)
    expected = {"x": [field.read(alternative) for alternative in cell.split("|")]}
    return not wrong_fields([field], expected, read_answer([field], reply, tool_calls))


@pytest.mark.parametrize(
    "reply",
    [
        '{"x": "link"}',
        '{" X ": "  LINK "}',
        '```json\n{"x": "link"}\n```',
        'Sure {really}! Here it is: {"x": "link"}. Anything else?',
        'Given {"id": 7}, I answer {"x": "link"}',
        '<think>maybe {"x": "needs info"}</think>{"x": "link"}',
        '{"x": "link"} and again {"x": "Link"}',
        '[{"x": "link", "why": "two\nlines } and a brace"}]',
    ],
)
def test_wrapping_is_forgiven(reply):
    assert passes(DECISION, "link", reply)


@pytest.mark.parametrize(
    "reply",
    [
        "link",
        "",
        '{"x": "lnk"}',
        '{"x": "link or needs info"}',
        '{"x": ["link"]}',
        '{"x": null}',
        '{"answer": {"x": "link"}}',
        '{"answer": {"x": "link"}, "cut',
        '{"x": "needs info"} No, wait: {"x": "link"}',
        '{"x": "needs info", "x": "link"}',
        '{"x":' * 100_000,
    ],
    ids=lambda reply: reply[:40],
)
def test_nothing_is_guessed(reply):
    assert not passes(DECISION, "link", reply)


@pytest.mark.parametrize(
    ("settings", "cell", "value", "right"),
    [
        (DECISION, "link|needs info", "Needs   Info", True),
        ({"values": [1, 2]}, "2", 2.0, True),
        (ISSUE, "KI-7", "ki-7", True),
        (ISSUE, "KI-7", "KI-70", False),
        (ISSUE, "KI-7", "see KI-7", False),
        (ISSUE, "", None, True),
        (ISSUE, "", " ", True),
        (ISSUE, "", "none", False),
        (ISSUE, "", "KI-7", False),
        (ISSUE, "KI-7|", None, True),
        (REFUND, "19.99", 20, True),
        (REFUND, "19.99", 20.001, False),
        (REFUND, "1234.5", "$1,234.50", True),
        (REFUND, "1", True, False),
        (REFUND, "1", float("nan"), False),
        ({"type": "number"}, "100", 1e2, True),
        ({"type": "set"}, "a, B", ["b", "A", "a"], True),
        ({"type": "set"}, "a, b", ["a"], False),
        ({"type": "set", "values": ["a"]}, "a", ["a", "z"], False),
        ({"type": "set", "optional": True}, "", [], True),
        ({"type": "boolean"}, "yes", True, True),
        ({"type": "boolean"}, "no", "FALSE", True),
        ({"type": "boolean"}, "no", None, False),
        ({"type": "date"}, "2026-03-04", "2026-03-04T10:00:00Z", True),
        ({"type": "date"}, "2026-03-04", "March 4, 2026", True),
        ({"type": "date"}, "2026-03-04", "03/04/2026", False),
        ({"type": "date", "format": "%d/%m/%Y"}, "2026-03-04", "04/03/2026", True),
    ],
)
def test_each_type(settings, cell, value, right):
    assert passes(settings, cell, json.dumps({"x": value})) is right


def test_nested_paths():
    reply = '{"payment": {"refund": 5}, "items": [{"sku": "a"}, {"sku": "b"}]}'
    assert passes({"type": "number", "path": "payment.refund"}, "5", reply)
    assert passes({"path": "items[1].sku"}, "b", reply)
    assert passes({"type": "set", "path": "items.*.sku"}, "b, a", reply)
    assert not passes({"path": "items.*.sku"}, "a", reply)


def test_a_reply_without_json_is_wrong_even_where_no_value_is_expected():
    assert not passes(ISSUE, "", "Sorry, I cannot decide.")


def test_only_graded_fields_count_and_each_has_its_bit():
    fields = [field_of(name=name) for name in "abc"]
    answer = read_answer(fields, '{"a": "1", "b": "wrong", "c": "wrong"}')
    assert wrong_fields(fields, {"a": ["1"], "c": ["3"]}, answer) == 0b100


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
        max_leaves=5,
    ),
    st.sampled_from(["text", "number", "set", "boolean", "date"]),
)
def test_any_value_is_graded_and_never_raises(value, kind):
    assert "x" in read_answer([field_of(name="x", type=kind)], json.dumps({"x": value}))


def test_the_schema_nests_and_allows_null_where_optional():
    schema = answer_schema([field_of(name="refund", type="number", path="payment.refund", optional=True)])
    assert schema["required"] == ["payment"]
    assert schema["properties"]["payment"]["properties"]["refund"] == {"anyOf": [{"type": "number"}, {"type": "null"}]}


def test_a_reply_cut_off_while_thinking_holds_no_answer():
    assert read_answer([field_of(name="team")], '<think>Perhaps {"team": "billing"}, but') is None
