"""Publishing to a loopback collector, and to servers that fail."""

import json
import re
import socket
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import memtrial
from memtrial import PublishError, publish
from memtrial.cli.publishing import publish_if_configured
from memtrial.location import open_memory
from memtrial.publishing.connection import Connection
from memtrial.publishing.destinations import collector_address, configured, phoenix_address
from memtrial.publishing.phoenix_experiments import ExperimentPublisher, _Gap
from memtrial.publishing.spans import MOST_CHARACTERS, MOST_DOCUMENTS
from memtrial.suite.config import PhoenixSettings
from memtrial.trials.links import trial_links
from memtrial.verdicts.words import ARMS
from memtrial.wording import public
from support import free_port
from support.byte_server import ByteServer
from support.experiments import Shop, arms, invoke
from support.model_server import ModelServer, calling
from support.suites import Project, model_agent
from support.transcript_trials import ASKS, OPENING, chat_trial, coding_trial


@pytest.fixture
def collector():
    with ByteServer() as server:
        yield server


def spans_of(requests):
    sent = [ExportTraceServiceRequest.FromString(request.body) for request in requests]
    return [span for each in sent for part in each.resource_spans for span in part.scope_spans[0].spans]


def attributes(span):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in span.attributes}


def of_kind(spans, kind):
    return [span for span in spans if attributes(span)["openinference.span.kind"] == kind]


def test_a_trace_is_the_run_as_it_happened(tmp_path, collector, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "always_off")
    monkeypatch.setenv("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "2")
    with ModelServer(lambda request: calling(("look_up", {"order": 7}), content='{"decision": "link"}')) as model:
        recall = '[memory]\ndelivery = "recall"\ntop_k = 1'
        project = Project(tmp_path, cases=1, agent=model_agent(model), tables=recall)
        project.write("treatment.md", "- A plain note.\n- EDITED topic0.\n")
        trial = project.run(repetitions=1)
    assert publish(trial, collector=collector.url).collector.traces == 2

    run = next(run for run in trial.cases[0].runs if run.call.arm == "treatment")
    spans = [span for span in spans_of(collector.requests) if span.trace_id.hex() == run.result.id]
    (root,), (retrieval,), (call,) = (of_kind(spans, kind) for kind in ("AGENT", "RETRIEVER", "LLM"))
    (asked,) = (each for each in model.requests if run.result.id in each.headers["traceparent"])
    assert asked.headers["traceparent"] == f"00-{root.trace_id.hex()}-{root.span_id.hex()}-01"
    assert (root.parent_span_id, retrieval.parent_span_id, call.parent_span_id) == (b"", root.span_id, root.span_id)
    assert root.start_time_unix_nano == run.result.started_at * 1000 < root.end_time_unix_nano
    assert json.loads(attributes(root)["metadata"]).items() >= {"case": "C0", "arm": "treatment"}.items()
    assert attributes(retrieval)["retrieval.documents.0.document.content"] == "EDITED topic0."
    said = attributes(call)
    assert [said[f"llm.input_messages.{n}.message.content"] for n in (0, 1)] == [
        m["content"] for m in asked["messages"]
    ]
    assert said["llm.token_count.prompt"] == run.attempt.tokens.input > 0
    assert said["llm.token_count.total"] == run.attempt.tokens.input + said["llm.token_count.completion"]
    assert said["llm.output_messages.0.message.tool_calls.0.tool_call.function.arguments"] == '{"order": 7}'


def test_a_placebo_run_has_a_trace_with_the_memory_that_it_got_and_is_in_no_experiment(tmp_path, collector):
    def answer(request):
        system, case = (message["content"] for message in request["messages"])
        return json.dumps({"decision": "new" if "EDITED" in system and "id: C7\n" in case else "link"})

    with ModelServer(answer) as model:
        trial = Project(tmp_path, cases=20, agent=model_agent(model)).run(repetitions=1)
    assert publish(trial, collector=collector.url).collector.traces == len(model.requests)
    run = trial.cases[7].placebo_runs[0]
    spans = [span for span in spans_of(collector.requests) if span.trace_id.hex() == run.result.id]
    root, retrieval, call = (attributes(*of_kind(spans, kind)) for kind in ("AGENT", "RETRIEVER", "LLM"))
    (asked,) = (each for each in model.requests if run.result.id in each.headers["traceparent"])
    filler = json.loads(root["metadata"])["fillers"][0]
    assert filler in call["llm.input_messages.0.message.content"] == asked["messages"][0]["content"]
    assert filler in retrieval.values()

    publisher = ExperimentPublisher(None, trial, "triage", lambda runs: None)
    nodes = {case.case: case.case for case in trial.cases}
    gaps = [gap for arm in ARMS for gap in publisher._gaps(arm, nodes, {})]
    assert len(gaps) == len(model.requests) - len(trial.cases[7].placebo_runs)
    assert any("did not explain it" in each.explanation for gap in gaps for each in gap.evaluations)


def by_name(spans, run):
    return {span.name: span for span in spans if span.trace_id.hex() == run.result.id}


def messages_in(span):
    """As (role, content, the tools called)."""
    held = attributes(span)
    prefixes = [name.removesuffix(".role") for name in held if re.fullmatch(r"llm\.input_messages.*\.role", name)]
    tools = {name: value for name, value in held.items() if name.endswith(".function.name")}
    return [
        (held[f"{at}.role"], held[f"{at}.content"], [tool for name, tool in tools.items() if name.startswith(at)])
        for at in prefixes
    ]


@pytest.mark.parametrize("scripted", [True, False])
def test_a_conversations_trace_has_the_messages_that_were_sent_however_it_ended(tmp_path, collector, scripted):
    trial, requests = chat_trial(tmp_path, scripted=scripted, repetitions=1)
    publish(trial, collector=collector.url)
    spans, last = spans_of(collector.requests), {each.headers["traceparent"][3:35]: each for each in requests}
    assert len(last) == 2 * len(ASKS)
    assert {span.trace_id.hex(): messages_in(span) for span in of_kind(spans, "LLM")} == {
        trace: [
            (said["role"], said["content"] or "", [call["function"]["name"] for call in said.get("tool_calls", ())])
            for said in request["messages"]
        ]
        for trace, request in last.items()
    }
    sessions = {(span.trace_id, attributes(span)["session.id"]) for span in spans}
    assert len(sessions) == len({session for _, session in sessions}) == len(last)


def test_each_turn_has_a_span_with_its_tools_and_no_secret(tmp_path, collector, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "tok-0123456789")
    monkeypatch.setenv("OTHER_TOKEN", "Anything else")
    trial, _ = chat_trial(tmp_path, ["twice", "crash"], order="tok-0123456789", repetitions=1)
    publish(trial, collector=collector.url)
    assert not any(re.search(b"tok-0123456789|Anything else", request.body) for request in collector.requests)
    spans = spans_of(collector.requests)
    twice, crash = (by_name(spans, case.runs[1]) for case in trial.cases)
    said = [[attributes(twice[f"turn {n}"])[f"{side}.value"] for side in ("input", "output")] for n in (1, 2)]
    assert said == [
        [OPENING, "Let me look.\n\nI am sorry about that."],
        [ASKS["twice"], "A colleague will look into it."],
    ]
    refunds = [attributes(span) for span in spans if span.parent_span_id == twice["turn 2"].span_id]
    assert [(each["tool.name"], each["output.value"]) for each in refunds] == [
        ("refund", "Refunded."),
        ("refund", "Refunded again."),
    ]
    assert json.loads(attributes(twice["bot"])["metadata"])["checks"] == {
        "avoids": "pass",
        "says": "pass",
        "refunds": "fail",
    }
    assert {name: span.status.code for name, span in crash.items() if "turn" in name} == {"turn 1": 1, "turn 2": 2}


def test_a_coding_runs_trace_has_its_files_diff_and_commands(tmp_path, collector):
    trial = coding_trial(tmp_path, ["long"])
    publish(trial, collector=collector.url)
    spans = by_name(spans_of(collector.requests), trial.cases[0].runs[1])
    changes = attributes(spans["changed files"])
    facts = {"changed_files": ["gen/table.py", "new notes.txt"], "changed": 2, "diff_is_whole": False}
    assert json.loads(changes["metadata"]) == facts
    assert "-RATE = 1\n+RATE = 2" in changes["output.value"] and "characters left out" in changes["output.value"]
    assert spans["tests"].status.message == "exit code 3" and "FAILED" in attributes(spans["tests"])["output.value"]


def test_a_long_conversation_still_fits_into_one_request(tmp_path, collector):
    project = Project(tmp_path, 'return "word " * 190 + json.dumps(RIGHT)', agent='turns_column = "text"')
    project.write("cases.csv", 'id,text\nC0,"[{}]"\n'.format(",".join([f'""{"长" * 20_000}""'] * 100)))
    project.write("key.csv", "id,decision\nC0,link\n")
    publish(project.run(repetitions=1), collector=collector.url)
    assert len(of_kind(spans_of(collector.requests), "CHAIN")) == 200
    assert max(len(request.body) for request in collector.requests) < 4_000_000


def test_a_crash_is_an_error_and_no_model_is_invented(tmp_path, collector):
    trial = Project(tmp_path, "raise ValueError('boom')", cases=1).run(repetitions=1)
    publish(trial, collector=collector.url)
    spans = spans_of(collector.requests)
    assert [(span.status.code, "boom" in span.status.message) for span in of_kind(spans, "AGENT")] == [(2, True)] * 2
    assert not of_kind(spans, "LLM")


def test_a_large_memory_is_cut_and_secrets_stay_out(tmp_path, collector, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "tok-0123456789")
    project = Project(tmp_path, "return RIGHT", cases=4)
    project.write("control.md", "".join(f"- Note {number}.\n" for number in range(300)))
    project.write("treatment.md", "- tok-0123456789 " + "long " * 30_000)
    project.edit("cases.csv", "topic0", "tok-0123456789")
    publish(project.run(repetitions=1), collector=collector.url)
    assert not any(b"tok-0123456789" in request.body for request in collector.requests)
    found = [attributes(span) for span in of_kind(spans_of(collector.requests), "RETRIEVER")]
    assert max(len(str(value)) for each in found for value in each.values()) < MOST_CHARACTERS + 100
    counts = {(facts["entries"], facts["shown"]) for facts in (json.loads(each["metadata"]) for each in found)}
    assert counts == {(300, MOST_DOCUMENTS), (1, 1)}


def test_a_collector_gets_each_trace_once_across_failures_and_trials(tmp_path, db_url, collector):
    project = Project(tmp_path, cases=12, agent='version = "1"', tables=f'[collector]\nurl = "{collector.url}"')
    first = project.run(db=db_url)
    collector.respond = lambda request: (400 if len(collector.requests) == 2 else 200, b"")
    with pytest.raises(PublishError, match=r"did not take the traces: .*400"):
        publish(first, db=db_url)
    assert [publish(first, db=db_url).collector.traces for _ in range(2)] == [20, 0]
    project.write("treatment.md", "- Another note.\n")
    assert publish(project.run(db=db_url), db=db_url).collector.traces == 60  # the control's 60 are reused
    del collector.requests[1]
    ids = [span.trace_id for span in of_kind(spans_of(collector.requests), "AGENT")]
    assert len(ids) == len(set(ids)) == 180
    assert publish(first, db=db_url, again=True).collector.traces == 120


def test_an_experiment_sends_a_trace_for_each_call_and_the_shared_control_once(tmp_path, collector):
    shop = Shop(tmp_path, cases=3, tables=f'[collector]\nurl = "{collector.url}"')
    invoke(tmp_path, "run", *arms("same.md", "alike.md"), "--no-publish")
    assert not collector.requests
    assert invoke(tmp_path, "publish").exit_code == 0
    assert len(of_kind(spans_of(collector.requests), "AGENT")) == len(shop.take_calls()) == 45
    invoke(tmp_path, "run", *arms("same.md", "alike.md"), "--fresh")
    ids = [span.trace_id for span in of_kind(spans_of(collector.requests), "AGENT")]
    assert len(ids) == len(set(ids)) == 90


def test_each_destination_gets_its_own_secrets_alone(tmp_path, collector, monkeypatch, capsys):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=for-the-collector")
    monkeypatch.setenv("MY_PHOENIX", "for-phoenix-only")
    with ByteServer(lambda request: (401, b"for-phoenix-only")) as phoenix:
        table = f'[phoenix]\nurl = "{phoenix.url}"\napi_key = "env:MY_PHOENIX"'
        trial = Project(tmp_path, cases=1, tables=table).run(repetitions=1)
        assert publish_if_configured(trial) is None
        with pytest.raises(PublishError):
            publish(trial, phoenix=collector.url)
    (greeting,), (traces, elsewhere) = phoenix.requests, collector.requests
    assert (greeting.headers["Authorization"], greeting.headers["x-team"]) == ("Bearer for-phoenix-only", None)
    assert (traces.path, traces.headers["x-team"]) == ("/v1/traces", "for-the-collector")
    assert traces.headers["Authorization"] is elsewhere.headers["Authorization"] is None
    out, err = capsys.readouterr()
    assert "Sent 2 traces" in out and "HTTP 401. Check api_key" in err and "for-phoenix-only" not in out + err


@pytest.mark.parametrize(
    ("respond", "why"),
    [
        (lambda request: None, "no answer in time"),
        (lambda request: (200, b"20.26.1") if "version" in request.path else None, "no answer in time"),
        (lambda request: (200, b"<html>Welcome</html>"), "is not Phoenix"),
        (lambda request: (302, b""), "It redirects"),
        (lambda request: (200, b"20.26.1" if "version" in request.path else b"<html>"), "with JSON"),
        (lambda request: (200, b"8.1.0"), "Upgrade it"),
    ],
)
def test_a_failing_phoenix_changes_nothing_and_says_how_to_go_on(tmp_path, monkeypatch, capsys, respond, why):
    monkeypatch.setattr("memtrial.cli.publishing._TIMEOUT_AFTER_A_RUN", 2)
    trial = Project(tmp_path, cases=1).run(repetitions=1)
    with ByteServer(respond) as server:
        monkeypatch.setenv("PHOENIX_ENDPOINT", server.url)
        assert publish_if_configured(trial) is None
    said = capsys.readouterr().err
    assert why in said and f"`memtrial publish {trial.id}`" in said
    assert trial_links(memtrial.load(suite=tmp_path)) is None


@pytest.mark.parametrize(
    ("statuses", "once", "outcome", "pauses"),
    [
        ([503, 429, 200], False, "stored", [0.2, 1]),
        ([503] * 4, False, "answered HTTP 503", [0.2, 1, 3]),
        ([503], True, "answered HTTP 503", []),
        ([404], False, "answered HTTP 404", []),
    ],
)
def test_a_busy_phoenix_is_tried_again_unless_once_is_asked_for(monkeypatch, statuses, once, outcome, pauses):
    slept, answers = [], iter(statuses)
    monkeypatch.setattr("time.sleep", slept.append)
    with (
        ByteServer(lambda request: (next(answers), b"stored")) as server,
        closing(Connection(PhoenixSettings(url=server.url), 5)) as phoenix,
    ):
        try:
            said = phoenix.request("POST", "v1/traces", once=once, content=b"spans").text
        except PublishError as error:
            said = str(error)
    assert outcome in said
    assert (len(server.requests), slept) == (len(statuses), pauses)


def test_a_phoenix_that_is_down_is_tried_four_times(monkeypatch):
    slept = []
    monkeypatch.setattr("time.sleep", slept.append)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        settings = PhoenixSettings(url=f"http://127.0.0.1:{deaf.getsockname()[1]}")
        with closing(Connection(settings, 5)) as phoenix, pytest.raises(PublishError, match="cannot be reached"):
            phoenix.get("v1/projects")
    assert slept == [0.2, 1, 3]


def test_ctrl_c_while_publishing_leaves_the_exit_code_alone(tmp_path, monkeypatch, capsys):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("memtrial.publishing.publisher.send", interrupt)
    trial = Project(tmp_path, cases=1, tables='[phoenix]\nurl = "env:UNUSED"').run(repetitions=1)
    assert publish_if_configured(trial) is None
    assert "interrupted" in capsys.readouterr().err


def test_with_no_destination_nothing_is_imported_or_said(tmp_path):
    Project(tmp_path, cases=1).run(repetitions=1)
    code = """
import sys, memtrial, memtrial.cli.publishing
assert memtrial.cli.publishing.publish_if_configured(memtrial.load()) is None
assert not {"opentelemetry", "phoenix", "httpx"} & sys.modules.keys()"""
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_the_command_tells_bad_input_from_a_failed_server(tmp_path, collector):
    project = Project(tmp_path, "return WRONG if edited else RIGHT", cases=1)
    project.run()
    for arguments, code, words in [
        ([], 2, "nowhere to publish to"),
        (["--phoenix", "localhost"], 2, "must look like http://"),
        (["--phoenix", f"http://me:hunter2@127.0.0.1:{free_port()}"], 3, "The same command resumes"),
        (["--collector", collector.url], 0, "Collector: Sent"),
    ]:
        done = project.command("publish", *arguments)
        assert (done.returncode, words in done.stdout + done.stderr, "hunter2" in done.stderr) == (code, True, False)


def test_a_trial_that_lost_text_to_erasure_is_not_published(tmp_path, collector):
    trial = Project(tmp_path, cases=1).run(repetitions=1)
    with open_memory(beside=tmp_path) as memory:
        memory.erase(containing="EDITED")
    with pytest.raises(memtrial.InputError, match="erased"):
        publish(trial, collector=collector.url)
    assert not collector.requests


@pytest.mark.parametrize(
    ("variables", "phoenix", "collector"),
    [
        ({"PHOENIX_ENDPOINT": " "}, None, None),
        ({"PHOENIX_ENDPOINT": "https://me:pw@px.test/s/team/v1/traces/"}, "https://px.test/s/team", None),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "http://c.test:4318/"}, None, "http://c.test:4318/v1/traces"),
        ({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "http://c.test/in"}, None, "http://c.test/in"),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "http://c.test", "OTEL_SDK_DISABLED": "true"}, None, None),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "http://c.test", "OTEL_TRACES_EXPORTER": "none"}, None, None),
    ],
)
def test_addresses_from_the_environment(tmp_path, monkeypatch, variables, phoenix, collector):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    found = configured(tmp_path / "memtrial.toml")
    assert (found.phoenix and public(phoenix_address(found.phoenix))) == phoenix
    assert (found.collector and collector_address(found.collector)) == collector


def test_the_phoenix_command_starts_a_quiet_server_on_loopback_or_says_why_not(tmp_path, collector):
    project = Project(tmp_path)
    project.write("server", '#!/bin/sh\necho "$1 $PHOENIX_HOST:$PHOENIX_PORT $PHOENIX_TELEMETRY_ENABLED"\n')
    (tmp_path / "server").chmod(0o755)
    start, port = ("phoenix", "--dir", "data", "--program"), free_port()
    assert f"serve 127.0.0.1:{port} false" in project.command(*start, "./server", "--port", port).stdout
    taken = project.command(*start, "./server", "--port", collector.url.rpartition(":")[2])
    assert taken.returncode == 2 and "may be running already" in taken.stderr
    assert "not a program" in project.command(*start, "./absent").stderr


def test_an_experiment_says_that_a_run_is_missing_or_crashed(tmp_path):
    trial = Project(tmp_path, 'raise Unavailable("down") if edited else ValueError("bad")', 1, "retries = 0").run()
    posted = []
    phoenix = SimpleNamespace(post=lambda path, body: posted.append(body) or {"id": "run"})
    publisher = ExperimentPublisher(phoenix, trial, "triage", lambda runs: None)
    for run in trial.cases[0].runs:
        publisher._send("experiment", _Gap(trial.cases[0], run, "example", 1, None, []))
    assert {body["error"].partition(":")[0] for body in posted} == {"Missing", "Crashed"}
