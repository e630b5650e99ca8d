"""Histories as chat tools export them, and what `lint` says of them."""

import json

import pytest

from memtrial.files import limits
from memtrial.files.text import Decoder
from memtrial.lint.checkup import check_up
from memtrial.sources import read_source
from memtrial.suite.history import History
from memtrial_memory import InputError
from support.agents import write
from support.systems import HISTORY, SystemProject, conversation

SCOPE, TIME, SECONDS = (("user_id", "7"),), "2026-01-03T09:00:00+00:00", 1767430800
SAID = [("user", "I live in Évora."), ("assistant", "Noted.")]
MESSAGES = [{"role": role, "content": text} for role, text in SAID]
PLAIN = {"user_id": "7", "time": TIME, "messages": MESSAGES}
OTHER = PLAIN | {"user_id": "8"}


def lines(*records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def sessions(folder, content, warn=pytest.fail):
    (folder / "h.jsonl").write_bytes(content if isinstance(content, bytes) else content.encode())
    history = History(folder / "h.jsonl", Decoder(None, warn), [SCOPE])
    return [history.session(SCOPE, index) for index in range(history.count(SCOPE))]


def with_messages(shape):
    return lines(PLAIN | {"messages": [shape(role, text) for role, text in SAID]})


def node(parent, role, text):
    return {
        "parent": parent,
        "message": {"author": {"role": role}, "content": {"content_type": "text", "parts": [text]}},
    }


NAMES = {"user": "human", "assistant": "ai"}
TREE = {"root": {"message": None}, "a": node("root", *SAID[0]), "retried": node("a", "assistant", "Eh?")}
FORMS = {
    "after another user": lines(OTHER, PLAIN),
    "an array": json.dumps([OTHER, PLAIN]),
    "an indented array": json.dumps([OTHER, PLAIN], indent=2),
    "a wrapped array": json.dumps({"exported": "today", "data": [OTHER, PLAIN]}),
    "a user's own file": json.dumps({"user_id": 7, "conversations": [{"time": TIME, "messages": MESSAGES}]}),
    "lines and then indented": lines(OTHER) + json.dumps(PLAIN, indent=1),
    "UTF-16": lines(OTHER, PLAIN).replace("\n", "\r\n").encode("utf-16"),
    "a float id": lines(PLAIN | {"user_id": 7.0}),
    "other names": lines({"userId": 7, "createdAt": TIME, "Messages": MESSAGES}),
    "a user in metadata": lines({"metadata": {"user_id": 7}, "timestamp": TIME, "messages": json.dumps(MESSAGES)}),
    "times on messages": lines(
        {"user": {"id": 7}, "messages": [MESSAGES[0] | {"time": SECONDS - 9}, MESSAGES[1] | {"time": TIME}]}
    ),
    "parts": with_messages(
        lambda role, text: {"role": role, "content": [{"type": "image_url"}, {"type": "text", "text": text}]}
    ),
    "Gemini": with_messages(
        lambda role, text: {
            "role": role.replace("assistant", "model"),
            "parts": [{"text": "Hm", "thought": True}, {"text": text}],
        }
    ),
    "LangChain": with_messages(lambda role, text: {"type": NAMES[role], "data": {"content": text, "id": None}}),
    "ShareGPT": with_messages(lambda role, text: {"from": NAMES[role], "value": text}),
    "ChatGPT": json.dumps(
        [
            {
                "user_id": 7,
                "create_time": SECONDS + 0.0,
                "current_node": "b",
                "mapping": TREE | {"b": node("a", *SAID[1])},
            }
        ]
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_reads_like_the_plain_one(tmp_path, form):
    assert sessions(tmp_path, FORMS[form]) == [(TIME, [["c1m1", *SAID[0], ""], ["c1m2", *SAID[1], ""]])]


@pytest.mark.parametrize(
    "time",
    [
        *(SECONDS, SECONDS + 0.0, str(SECONDS), SECONDS * 10**3, SECONDS * 10**6, SECONDS * 10**9),
        *("2026-01-03T09:00:00.000Z", "2026-01-03 09:00:00 UTC", "2026-01-03 09:00", "2026/01/03 9:00 AM"),
        *("Sat, 03 Jan 2026 09:00:00 GMT", "Sat, 03 Jan 2026 09:00:00 +0000", "January 3, 2026, 9:00 am"),
    ],
)
def test_times(tmp_path, time):
    assert sessions(tmp_path, lines(PLAIN | {"time": time}))[0][0] == TIME


def test_tools_speak_as_tools_and_their_calls_are_left_out(tmp_path):
    messages = [
        {"role": "assistant", "tool_calls": [{"function": {"name": "find"}}]},
        {"role": "tool", "name": "find", "id": 17, "content": {"city": "Faro"}},
        {"role": "assistant", "content": [{"type": "thinking", "text": "Hm"}, {"type": "tool_use", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "content": [{"type": "text", "text": "Porto"}]}]},
        {"type": "function_call", "name": "find"},
        {"type": "function_call_output", "output": "Braga"},
    ]
    assert sessions(tmp_path, lines(PLAIN | {"messages": messages}))[0][1] == [
        ["17", "tool", '{"city": "Faro"}', "find"],
        ["c1m4", "tool", "Porto", ""],
        ["c1m6", "tool", "Braga", ""],
    ]


def test_conversations_come_in_time_order_and_a_repeated_one_once(tmp_path):
    earlier, warnings = PLAIN | {"time": "2026-01-03T10:00:00+02:00"}, []
    found = sessions(tmp_path, lines(PLAIN, earlier, PLAIN), warnings.append)
    assert [(time, said[0][0]) for time, said in found] == [(earlier["time"], "c1m1"), (TIME, "c2m1")]
    assert "repeats 1 conversation" in warnings[0]
    assert len(sessions(tmp_path, lines(*[PLAIN | {"time": "2026-01-03"}] * 2))) == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lines(PLAIN, PLAIN | {"time": 202601030900}), "line 2: .* is not a time"),
        (lines(PLAIN | {"time": "3 Jan 2026 09:00 IST"}), "line 1: .* is not a time"),
        (lines(PLAIN, PLAIN | {"time": None}), 'line 2: it has no "time"'),
        (lines(PLAIN | {"messages": [MESSAGES[0], "Hi"]}), 'line 1: message 2 needs a "role"'),
        (json.dumps([PLAIN, {"messages": []}], indent=2), 'conversation 2: it has no "user_id"'),
        (lines(PLAIN) + '{"user_id": 7, "user_id": 8}', 'line 2: an object has "user_id" twice'),
        (lines(PLAIN) + '{"user_id": "7\n' + lines(PLAIN), "line 2: the JSON on this line stops short"),
        (lines(PLAIN) + '{"user_id": 7\r\n\r\n' + lines(PLAIN), "line 2: the JSON on this line stops short"),
        ('{"data": [\n{"user_id": 7},\n{"user_id": ?}]}', "line 3, character 13"),
        (lines(7, PLAIN) + "{'user_id': 7}", "(?s)line 1: it has no list.*line 3, character 2: this is not JSON"),
        (lines({"user_id": 7, "mapping": TREE}), 'line 1: it has a "mapping", but no "current_node"'),
    ],
)
def test_a_bad_line_is_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        sessions(tmp_path, content)


def test_lines_may_pass_the_limit_on_a_file_and_a_bad_one_is_still_named(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 500)
    assert len(sessions(tmp_path, lines(*[OTHER] * 9, PLAIN))) == 1
    with pytest.raises(InputError, match="line 10: this is not one JSON value"):
        sessions(tmp_path, lines(*[OTHER] * 9) + '{"user_id": ')


def lint(folder, treatment="none"):
    return check_up(folder, "none", treatment, None, lambda spec, encoding, files: read_source(spec, encoding, files))


def test_lint_checks_the_history_its_scope_and_the_evidence(tmp_path):
    cases = """id,customer,asked,question,city,evidence
        A,ana,13/01/2026 9:00,Where?,Porto,ana-20-0
        B,bo,01/02/2026 9:00,Where now?,Oslo,"bo-5-0,ana-3-0"
        C,dee,01/02/2026,Where then?,Rome,
        D,cy,02/01/2026,Where else?,Rome,
    """.replace("        ", "")
    project = SystemProject(tmp_path, [*HISTORY, conversation("bo", 5, "pet is dog")], cases, 'date_column = "asked"')
    found = lint(tmp_path)
    assert not found.errors and [each.rpartition("history.jsonl ")[2] for each in found.warnings[:5]] == [
        "has no conversation for the users of C.",
        "These cases come before their users' first conversations: D.",
        "A case's evidence names an id that its user's history lacks: ana-3-0 (case B).",
        "A case's evidence names an id from after the case's date, which it never sees: ana-20-0 (case A).",
        "A case's evidence names an id that several of its user's messages have: bo-5-0 (case B).",
    ]
    project.set_history([{"messages": []}, 7])
    assert [error.split(", ")[1].partition(":")[0] for error in lint(tmp_path).errors] == ["line 1", "line 2"]
    write(tmp_path, {"memtrial.toml": (tmp_path / "memtrial.toml").read_text().replace("history =", "# ")})
    assert not lint(tmp_path).errors
    assert "built from conversations" in lint(tmp_path, str(tmp_path / "new.system.toml")).errors[0]
