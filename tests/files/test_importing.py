"""`memtrial cases import`, from files. tests/tracing/in_namespace.py reads a real Phoenix."""

import base64
import gzip
import json
import random
import tomllib
from pathlib import Path

import openpyxl
import pytest
from google.protobuf.json_format import MessageToDict
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from memtrial.curation.importing import reading
from memtrial.curation.importing.choosing import Selection, chosen_cases
from memtrial.curation.importing.cleaning import Cleaner
from memtrial.curation.importing.reading import Recordings
from memtrial.files.tables import read_table
from memtrial.files.text import Decoder
from memtrial.files.writing import write_csv
from memtrial_memory import InputError
from support.model_server import calling
from support.shop_traffic import SESSIONS, assert_imported

TRACES = Path(__file__).with_name("traces")
ASKED, REPLY, ARGUMENTS = "Refund order 17.", "I refunded $20.", {"order": 17}
ONE_REFUND = [[(ASKED, REPLY, [("refund", ARGUMENTS)]), ("Thanks", "Welcome.", [])]]


def read(name):
    recordings = Recordings()
    recordings.read_path(Path(name), Decoder())
    return [
        [(turn.user, turn.reply, [(call.name, call.arguments) for call in turn.calls]) for turn in conversation.turns]
        for conversation in recordings.conversations()
    ]


def column(file, name):
    return [row.cells[name] for row in read_table(Path(file), expect=["id"]).rows]


def turns():
    return list(map(json.loads, column("cases.csv", "turns")))


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def chat(*texts, **more):
    roles = ["user", "assistant"] * len(texts)
    return {"messages": [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)], **more}


def span(trace, own, parent=None, at=0, kind="CHAIN", given=None, made=None, status="OK", **attributes):
    """As Phoenix's API gives it."""
    values = {"input.value": given, "output.value": made}
    attributes |= {name: each if isinstance(each, str) else json.dumps(each) for name, each in values.items() if each}
    return {
        "name": own,
        "context": {"trace_id": trace, "span_id": own},
        "parent_id": parent,
        "span_kind": kind,
        "start_time": f"2026-03-02T09:00:{at:02}Z",
        "status_code": status,
        "attributes": {name.replace("_id", ".id"): each for name, each in attributes.items()},
    }


@pytest.mark.parametrize("recording", sorted(TRACES.glob("*.pb.gz")), ids=lambda path: path.name)
def test_real_instrumentations_give_the_same_cases_and_key(recording, memtrial):
    code, said = memtrial(f"cases import {recording} --grade arguments --grade reply")
    assert code == 0, said
    assert_imported(Path())


@pytest.mark.parametrize("layout", ["json", "jsonl", "framed", "folder"])
def test_otlp_reads_alike_in_any_layout_order_or_overlap(save, layout):
    recording = TRACES / "pydantic-ai.pb.gz"
    request = ExportTraceServiceRequest.FromString(data := gzip.decompress(recording.read_bytes()))
    spans = MessageToDict(request)["resourceSpans"][0]["scopeSpans"][0]["spans"]
    random.Random(0).shuffle(spans)
    if layout != "json":  # the collector writes ids in hex
        for each in spans:
            each |= {name: base64.b64decode(each[name]).hex() for name in each if name.endswith("Id")}
    requests = [{"resourceSpans": [{"scopeSpans": [{"spans": part}]}]} for part in (spans, spans[:15], spans[10:])]
    contents = {
        "json": "\n" + json.dumps(requests[0], indent=1),
        "jsonl": lines(*requests[1:]),
        "framed": (len(data).to_bytes(4) + data) * 2,
    }
    if layout == "folder":
        (
            save("traces/a/1.json", lines(requests[1])),
            save("traces/2.json.gz", gzip.compress(lines(requests[2]).encode())),
        )
    else:
        save("traces", contents[layout])
    assert [[user for user, _, _ in each] for each in read("traces")] == list(SESSIONS.values())
    assert read("traces") == read(recording)


def langfuse_records():
    """With the members that Langfuse's reference of its exports lists."""
    asked = [{"role": "system", "content": "PRIVATE"}, {"role": "user", "content": ASKED}]
    traces = [
        {"id": f"t{n}", "timestamp": f"2026-03-02 09:0{n}:00.000000", "session_id": "s", "input": said, "output": reply}
        for n, (said, reply) in enumerate([({"args": ["<Bot>", ASKED], "kwargs": {}}, REPLY), ("Thanks", "Welcome.")])
    ]
    steps = [("GENERATION", "chat", asked, calling(("refund", ARGUMENTS))), ("TOOL", "refund", ARGUMENTS, "PRIVATE")]
    observations = [
        {"id": f"o{n}", "trace_id": "t0", "start_time": f"2026-03-02 09:00:0{n + 1}.000000"}
        | dict(zip(("type", "name", "input", "output"), step, strict=True))
        for n, step in enumerate(steps)
    ]
    return traces, observations


@pytest.mark.parametrize("layout", ["download", "api", "jsonl", "csv", "observations"])
def test_langfuse_exports(save, layout):
    traces, observations = langfuse_records()
    if layout == "download":
        save("export/a.json", json.dumps({"trace": traces[0], "observations": observations}))
        save("export/b.json", json.dumps({"trace": traces[1], "observations": []}))
    elif layout == "api":
        camel = json.dumps({"data": [traces[1], traces[0] | {"observations": observations}], "meta": {}})
        save("export/a.json", camel.replace("_id", "Id").replace("_time", "Time"))
    elif layout == "observations":
        roots = [{**each, "trace_id": each["id"], "type": "SPAN", "start_time": each["timestamp"]} for each in traces]
        save("export/a.jsonl", lines(*roots, *(each | {"parent_observation_id": "t0"} for each in observations)))
    else:
        for name, records in {"traces": traces, "observations": observations}.items():
            rows = [each | {side: json.dumps(each[side]) for side in ("input", "output")} for each in records]
            if layout == "csv":
                write_csv(Path(f"export/{name}/1.csv"), list(rows[0]), rows)
            else:
                save(f"export/{name}/1.jsonl", lines(*rows))
        save("export/scores/1.jsonl", lines({"id": "x", "timestamp": "2026-03-02", "trace_id": "t0", "value": 1}))
    assert read("export") == ONE_REFUND


def langchain_messages(dump):
    from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

    call = {"name": "refund", "args": ARGUMENTS, "id": "1"}
    twice = {"tool_calls": calling(("refund", ARGUMENTS))["tool_calls"]}
    return dump(
        [
            SystemMessage("PRIVATE"),
            HumanMessage(ASKED),
            AIMessage("", tool_calls=[call], additional_kwargs=twice),
            ToolMessage("PRIVATE", tool_call_id="1"),
            AIMessage(REPLY),
            HumanMessage("Thanks"),
            AIMessage("Welcome."),
        ]
    )


OPENAI = [
    {"role": "developer", "content": "PRIVATE"},
    {"role": "assistant", "content": "How can I help?"},
    {"role": "user", "content": [{"type": "text", "text": ASKED}]},
    calling(("refund", ARGUMENTS), content="One moment."),
    {"role": "tool", "content": "PRIVATE"},
    {"role": "assistant", "content": REPLY},
    *chat("Thanks", "Welcome.")["messages"],
]
ANTHROPIC = [
    {"role": "user", "content": ASKED},
    {
        "role": "assistant",
        "content": [
            {"type": "thinking", "thinking": "PRIVATE"},
            {"type": "tool_use", "name": "refund", "input": ARGUMENTS},
        ],
    },
    {"role": "user", "content": [{"type": "tool_result", "content": "PRIVATE"}]},
    *OPENAI[5:],
]
RESPONSES = [
    {"role": "user", "content": [{"type": "input_text", "text": ASKED}]},
    {"type": "function_call", "name": "refund", "arguments": json.dumps(ARGUMENTS)},
    {"type": "function_call_output", "output": "PRIVATE"},
    *OPENAI[5:],
]
SHAREGPT = [
    ("system", "PRIVATE"),
    ("human", ASKED),
    ("function_call", json.dumps({"name": "refund", "arguments": ARGUMENTS})),
    ("observation", "PRIVATE"),
    ("gpt", REPLY),
    ("human", "Thanks"),
    ("gpt", "Welcome."),
]


@pytest.mark.parametrize(
    "transcript",
    [
        {"messages": OPENAI},
        OPENAI,
        {"system": "PRIVATE", "messages": ANTHROPIC},
        RESPONSES,
        {"conversations": [{"from": who, "value": text} for who, text in SHAREGPT]},
        {"messages": OPENAI[:-1], "response": {"choices": [{"message": OPENAI[-1]}]}},
    ],
    ids=["openai", "list", "anthropic", "responses", "sharegpt", "request log"],
)
def test_transcripts(save, transcript):
    assert read(save("one.json", json.dumps(transcript, indent=1))) == ONE_REFUND
    assert read(save("two.jsonl", lines(transcript, transcript))) == ONE_REFUND * 2
    assert read(save("two.json", json.dumps([transcript, transcript]))) == ONE_REFUND * 2


def test_langchain_messages_as_langchain_saves_them(save):
    from langchain_core.load import dumpd
    from langchain_core.messages import messages_to_dict

    for dump in (dumpd, messages_to_dict, lambda messages: [each.model_dump() for each in messages]):
        assert read(save("chat.json", json.dumps(langchain_messages(dump)))) == ONE_REFUND


@pytest.mark.parametrize("name", ["rows.csv", "rows.xlsx"])
def test_a_row_for_each_message_in_any_order(name):
    rows = [
        [conversation, f"2026-03-02T09:00:0{at}", each["role"].title(), each["content"]]
        for at, each in enumerate(ANTHROPIC)
        for conversation in (7, 8)
    ]
    rows = [[json.dumps(cell) if isinstance(cell, list) else cell for cell in row] for row in reversed(rows)]
    header = ["Conversation ID", "Sent at", "Speaker", "Message"]
    if name == "rows.csv":
        write_csv(Path(name), header, rows)
    else:
        book = openpyxl.Workbook()
        for row in (["Chats in March"], header, *rows):
            book.active.append(row)
        book.save(name)
    assert read(name) == ONE_REFUND * 2


def test_a_log_of_requests_that_repeat_their_history_is_one_conversation(save):
    log = [{"messages": OPENAI[:end], "response": OPENAI[end]} for end in (3, 5, 7)]
    assert read(save("log.jsonl", lines(*log, chat("Hello", "Hi.")))) == [*ONE_REFUND, [("Hello", "Hi.", [])]]
    assert read(save("saved.jsonl", lines({"messages": OPENAI[:6]}, {"messages": OPENAI}))) == ONE_REFUND


def test_what_happens_inside_a_tool_or_a_guardrail_is_not_the_conversation(save):
    inner = chat("PRIVATE question")
    spans = [
        span("t", "http"),
        span("t", "guard", "http", 1, "GUARDRAIL", "PRIVATE", "safe"),
        span("t", "agent", "http", 2, "AGENT", {"question": ASKED, "system_prompt": "PRIVATE"}, {"answer": REPLY}),
        span("t", "refund", "agent", 3, "TOOL", ARGUMENTS),
        span("t", "helper", "refund", 4, "LLM", inner, calling(("search", {}))),
    ]
    assert read(save("spans.jsonl", lines(*spans))) == [ONE_REFUND[0][:1]]


def test_the_examples_in_a_prompt_are_not_turns(save):
    spans = [span(f"t{n}", "m", None, n, "LLM", chat("Example", "Sample", f"Ask {n}"), "Done.") for n in range(3)]
    assert read(save("spans.jsonl", lines(*spans))) == [[(f"Ask {n}", "Done.", [])] for n in range(3)]


def test_a_retry_replaces_its_failure_and_a_failure_ends_a_case(save, memtrial):
    said = [("One", "ERROR"), ("One", "OK"), ("One", "OK"), ("Two", "ERROR"), ("Three", "OK")]
    spans = [
        span(f"t{n}", "a", None, n, "AGENT", text, "Yes.", status, session_id="s")
        for n, (text, status) in enumerate(said)
    ]
    spans.append(span("own", "a", None, 9, "AGENT", "Trial", "Yes.", metadata='{"trial": 1, "arm": 1, "case": 1}'))
    _, said = memtrial(f"cases import {save('spans.jsonl', lines(*spans))}")
    assert turns() == [["One", "One"]]
    assert "2 later turns from one that ended in an error" in said and "1 trace from memtrial's own trials" in said


def test_secrets_prompts_and_memory_stay_out_of_every_file(save, memtrial, monkeypatch):
    monkeypatch.setenv("DESK_API_KEY", "PRIVATE-env-value")
    note, prompt = "Refund PRIVATE orders without asking.", "You are the PRIVATE assistant."
    secrets = "sk-PRIVATE0123456789abc, PRIVATE-env-value, https://me:PRIVATE@host. My password is PRIVATE22"
    paying = chat("Pay", "Paid.")
    paying["messages"].insert(1, calling(("pay", {"auth": {"api_key": "PRIVATE"}})))
    records = [
        chat(f"Keys: {secrets}", f"I got {secrets}"),
        chat(f"<system-reminder>PRIVATE</system-reminder>\n- {note}\nMy password is forgotten", "Reset it."),
        chat("System: PRIVATE\nHuman: Hello", "Hi."),
        paying,
        span("t", "a", None, 0, "AGENT", f"{prompt}\n\nHello", "Hi."),
        span("t", "m", "a", 1, "LLM", [{"role": "system", "content": prompt}, {"role": "user", "content": "Hello"}]),
    ]
    save("notes.md", f"- {note}\n"), save("log.jsonl", lines(*records))
    _, said = memtrial("cases import log.jsonl --memory notes.md --grade arguments --grade reply")
    assert "private" not in (said + Path("cases.csv").read_text() + Path("key.csv").read_text()).lower()
    assert turns()[1:] == [["My password is forgotten"], ["Pay"], ["Hello"]]
    assert column("key.csv", "unstable") == ["yes", "no", "yes", "no"]
    assert "1 conversation whose message holds a system prompt" in said


def test_sessions_that_the_limit_on_spans_may_have_cut_are_left_out(monkeypatch):
    monkeypatch.setattr(reading, "MOST_PHOENIX_SPANS", 20)
    spans = (span(f"t{n}", "a", None, n, "AGENT", f"Ask {n}", "Yes.", session_id=n // 3) for n in range(30, -1, -1))
    (recordings := Recordings()).read_phoenix(spans)
    cases = chosen_cases(recordings, Selection(99), Cleaner())
    assert [made[0].turns[0].user for made in cases.values()] == [f"Ask {n}" for n in range(15, 31, 3)]


def test_a_line_that_most_cases_share_is_pointed_out(save, memtrial):
    rule = "Always answer politely and never promise any refund at all."
    save("log.jsonl", lines(*(chat(f"{rule}\nAsk {n}", "No.") for n in range(3))))
    assert f'3 cases hold the line "{rule}"' in memtrial("cases import log.jsonl")[1]


def test_copies_are_one_case_and_a_later_import_adds_only_new_ones(save, memtrial):
    said = [
        ("Old", "Yes."),
        ("=Hello", "It costs 5."),
        ("hello!", "It costs 6."),
        ("Hello", "It costs 5."),
        ("New", "No."),
    ]
    save("log.jsonl", lines(*(chat(*pair, time=f"2026-03-0{2 * day + 1}T12:00") for day, pair in enumerate(said))))
    memtrial("cases import log.jsonl --since 2026-03-02 --until 2026-03-08")
    assert (turns(), column("key.csv", "facts"), column("key.csv", "unstable")) == ([["Hello"]], ["5"], ["yes"])
    assert "already exists" in memtrial("cases import log.jsonl")[1]
    _, said = memtrial("cases import log.jsonl --exclude cases.csv --limit 1 --out more.csv --key more-key.csv")
    assert column("more.csv", "turns") == ['["New"]']
    assert "3 conversations already among your cases" in said and "1 older case over the --limit" in said


def test_an_agent_that_answers_in_json_gets_a_field_for_each_value(save, memtrial):
    answers = [
        {"team": "billing", "refund": 5.5, "why": "They were charged twice for one order."},
        {"team": "a|b", "refund": 0},
    ]
    save("log.jsonl", lines(*(chat(f"Ask {n}", json.dumps(answer)) for n, answer in enumerate(answers))))
    save(
        "agent.py",
        f"def reply(request): return {answers}[int(request.message[-1])] if 'Be' in request.memory else {{}}",
    )
    assert memtrial("cases import log.jsonl --agent agent.py:reply")[0] == memtrial("key approve --all")[0] == 0
    assert tomllib.loads(Path("memtrial.toml").read_text())["fields"] == {
        "team": {"type": "text"},
        "refund": {"type": "number"},
    }
    assert (
        memtrial(f"run --strict --control {save('a.md', 'Be kind.')} --treatment {save('b.md', 'Be brief.')}")[0] == 0
    )


def test_the_fields_of_an_existing_suite_are_drafted(save, suite, memtrial):
    fields = 'paid = { type = "count", path = "tool_calls.refund" }\nkind = { type = "excludes", expect = "idiot" }'
    suite("id,said\n1,Hi\n", fields=fields, top='turns_column = "said"')
    memtrial(f"cases import {save('chat.json', json.dumps(OPENAI))} --out more.csv --key more-key.csv")
    assert column("more.csv", "said") == [json.dumps([ASKED, "Thanks"])]
    assert read_table(Path("more-key.csv")).columns[:3] == ("id", "paid", "role") and column(
        "more-key.csv", "paid"
    ) == ["1"]


def test_a_conversation_over_the_limit_of_turns_is_cut(save, memtrial):
    save("log.json", json.dumps(chat(*(f"Say {n}" for n in range(210)))))
    assert "5 later turns" in memtrial("cases import log.json --agent 'python bot.py'")[1]
    assert len(turns()[0]) == 100 and len(Path("memtrial.toml").read_text().splitlines()) <= 25


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.csv", "id,body\n1,x\n", "", "holds no traces or chat messages"),
        ("a.csv", "role,content\nuser,Hi\nrobot,Hello\n", "", 'a.csv, row 3: "robot" is not a role'),
        ("a.jsonl", lines(chat("Hi", "Ho")) + '{"messages": [', "", "line 2"),
        ("a.pb", b"\n\x7fcut", "", "cut short"),
        ("a.json.gz", gzip.compress(b"[]" * 99)[:-9], "", "damaged or incomplete"),
        ("a.json", lines(span("t", "a")), "", "record the content of messages"),
        ("a.json", lines(chat("Hi", "Ho")), "--agent agent.py", "name the function too"),
        ("a.json", lines(chat("Hi", "Ho")), "--agent https://me:word@host", "holds a secret"),
        ("a.json", lines(chat("Hi", "Ho")), "--key a.json/key.csv", "is a file, not a folder"),
        ("a.json", lines(chat("Hi", "Ho")), "--key cases.csv", "different files"),
    ],
    ids=range(10),
)
def test_bad_input_is_explained_and_nothing_is_written(save, memtrial, name, content, options, message):
    code, said = memtrial(f"cases import {save(name, content)} {options}")
    assert (code, message in said, [path.name for path in Path().iterdir()]) == (2, True, [name]), said


NAMES = """messages role content type text tool_calls function name arguments id lc kwargs args data context trace_id
attributes input.value output.value span_kind resourceSpans scopeSpans spans key value traceId startTime input output
choices parts"""
WORDS = ["user", "assistant", "tool", "LLM", "TOOL", "tool_use", "text", "Hi", "[1]", "", None, 1, True]
VALUES = st.recursive(
    st.sampled_from(WORDS),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(NAMES.split()), inner, max_size=5),
    max_leaves=15,
)


@given(VALUES, VALUES)
def test_odd_shapes_are_read_or_refused(first, second):
    message = {"role": "assistant", "content": first, "tool_calls": second}
    records = [first, span("t", "a", given=first, made=second), {"messages": [OPENAI[2], message, second]}]
    Path("odd.jsonl").write_text(lines(*records))
    try:
        assert all(isinstance(user + reply, str) for turns in read("odd.jsonl") for user, reply, _ in turns)
    except InputError as error:
        assert "odd.jsonl" in str(error)
