"""Tests against a real Phoenix. test_real_phoenix.py runs them, in a network namespace."""

import json
import os
import re
import socket
import subprocess
import time
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest
from phoenix.client import Client
from playwright.sync_api import expect

import memtrial
import test_docs
from memtrial import PublishError, publish
from memtrial.cli.commands import cases
from memtrial.cli.publishing import publish_if_configured
from memtrial.publishing import phoenix_reading
from memtrial.status import phoenix_check
from memtrial.trials.links import trial_links
from support.byte_server import ByteServer
from support.model_server import ModelServer
from support.shop_traffic import SESSIONS, assert_imported, shop_model
from support.suites import Project, memtrial_command, model_agent
from support.systems import SystemProject
from support.transcript_trials import ASKS, CLOSING, OPENING, chat_trial, coding_trial

URL = "http://127.0.0.1:6006"


@pytest.fixture(scope="module", autouse=True)
def server(tmp_path_factory):
    assert [name for _, name in socket.if_nameindex() if is_up(name)] == ["lo"], "Run test_real_phoenix.py instead."
    folder = tmp_path_factory.mktemp("phoenix")
    command = memtrial_command("phoenix", "--program", os.environ["MEMTRIAL_TEST_PHOENIX"], "--dir", folder)
    with (folder / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            wait_for(lambda: process.poll() is not None or get("healthz"), 300)
            assert process.poll() is None, (folder / "log").read_text()
            yield
        finally:
            process.kill()


def is_up(interface):
    return bool(subprocess.check_output(["ip", "link", "show", "dev", interface, "up"]))


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.3)


def get(path, **query):
    try:
        response = httpx.get(f"{URL}/{path}", params=query, timeout=60, trust_env=False)
    except httpx.ConnectError:
        return None
    return response if response.is_success else None


def experiments_of(suite):
    datasets = [each for each in get("v1/datasets", limit=100).json()["data"] if each["name"].startswith(f"{suite}:")]
    return [each for dataset in datasets for each in get(f"v1/datasets/{dataset['id']}/experiments").json()["data"]]


def held_runs(trial):
    """What the experiments that the report links to hold: for each trace id, its arm and its run."""
    held = []
    for url in trial_links(trial).comparisons.values():
        for arm, experiment in zip(
            ("control", "treatment"), parse_qs(urlsplit(url).query)["experimentId"], strict=True
        ):
            held += [(run["trace_id"], (arm, run)) for run in get(f"v1/experiments/{experiment}/json").json()]
    assert len(held) == len(dict(held))
    return dict(held)


def assert_held(trial):
    held = held_runs(trial)
    assert held.keys() == {run.result.id for case in trial.cases for run in case.runs}
    for case in trial.cases:
        for run in case.runs:
            arm, found = held[run.result.id]
            scores = [each["score"] for each in found["annotations"] if each["name"] == "correct"]
            assert (arm, found["input"]["id"]) == (run.call.arm, case.case)
            assert scores == ([] if run.status == "missing" else [run.passed])
    return held


def small_project(folder, name, body="return RIGHT", **settings):
    project = Project(folder, body, cases=1, top="repetitions = 2", tables=f'[phoenix]\nurl = "{URL}"', **settings)
    project.edit("memtrial.toml", 'name = "desk"', f'name = "{name}"')
    return project


def answer(request):
    system, case = (message["content"] for message in request["messages"])
    return json.dumps({"decision": "new" if "EDITED" in system and "id: C7\n" in case else "link"})


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """A trial of 230 runs, whose first publisher was killed among the experiments."""
    with ModelServer(answer) as model:
        project = Project(tmp_path_factory.mktemp("large"), cases=23, agent=model_agent(model))
        trial = project.run(confirm=False)
    with subprocess.Popen(memtrial_command("publish", "--phoenix", URL), cwd=project.folder) as first:
        wait_for(lambda: any(each["successful_run_count"] > 10 for each in experiments_of("desk")), 240)
        first.kill()
    done = project.command("publish", "--phoenix", URL, "--html", "report.html")
    assert done.returncode == 0, done.stderr
    assert 0 < int(re.search(r"Sent (\d+) runs? and 0 traces. Read back 230 runs", done.stdout)[1]) < 220
    return project, trial, model.requests


def test_the_status_check_finds_it(tmp_path, monkeypatch):
    monkeypatch.setenv("PHOENIX_ENDPOINT", URL)
    assert phoenix_check(tmp_path / "memtrial.toml").result == "ok"


def test_230_runs_and_their_traces_are_read_back(large):
    _, trial, requests = large
    published = publish(trial, phoenix=URL)
    assert published.phoenix == (URL, 0, 0)
    held = assert_held(published.trial)
    assert len(held) == 230
    assert sorted(each["name"] for each in experiments_of("desk")) == [f"control {trial.id}", f"treatment {trial.id}"]
    labels = [(run["input"]["id"], each["label"]) for _, run in held.values() for each in run["annotations"]]
    assert [pair for pair in labels if pair[1] in ("harmed", "wrong")].count(("C7", "wrong")) == 5
    assert [case for case, label in labels if label == "harmed"] == ["C7"]

    spans = Client(base_url=URL).spans.get_spans(project_identifier="desk", limit=2000, timeout=60)
    assert sorted((span["context"]["trace_id"], span["span_kind"]) for span in spans) == sorted(
        (trace, kind) for trace in held for kind in ("AGENT", "LLM", "RETRIEVER")
    )
    tokens = sum(span["attributes"].get("llm.token_count.total", 0) for span in spans)
    assert tokens == sum(run.attempt.tokens.total for case in trial.cases for run in case.runs) > 0
    prompts = {
        f"00-{span['context']['trace_id']}-{span['parent_id']}-01": [
            span["attributes"][f"llm.input_messages.{number}.message.content"] for number in (0, 1)
        ]
        for span in spans
        if span["span_kind"] == "LLM"
    }
    assert prompts == {each.headers["traceparent"]: [said["content"] for said in each["messages"]] for each in requests}


def test_a_conversation_is_a_session_with_its_turns_and_checks(tmp_path):
    trial, _ = chat_trial(tmp_path, ["promise"], repetitions=1)
    published = publish(trial, phoenix=URL).trial
    assert publish(trial, phoenix=URL).phoenix == (URL, 0, 0)
    ((trace, run),) = ((trace, run) for trace, (arm, run) in assert_held(published).items() if arm == "treatment")
    assert run["input"]["turns"] == [OPENING, ASKS["promise"], CLOSING]
    assert run["reference_output"] == {"avoids": 'no "guarantee"', "says": '"30 days"', "refunds": "at most 1"}
    assert f"User: {ASKS['promise']}\nAgent: " in run["output"]
    labels = {"check avoids": "fail", "check says": "pass", "check refunds": "pass"}
    assert {each["name"]: each["label"] for each in run["annotations"]}.items() >= labels.items()

    client = Client(base_url=URL)
    spans = client.spans.get_spans(project_identifier="shop", timeout=60)
    own = {span["name"]: span for span in spans if span["context"]["trace_id"] == trace}
    assert own["turn 2"]["attributes"]["input.value"] == ASKS["promise"]
    assert (own["look_up"]["span_kind"], own["look_up"]["parent_id"]) == ("TOOL", own["turn 1"]["context"]["span_id"])
    assert len(get("v1/projects/shop/sessions").json()["data"]) == 2
    notes = client.spans.get_span_annotations(span_ids=[trace[:16]], project_identifier="shop", timeout=60)
    assert sorted((each["name"], each["result"]["label"]) for each in notes) == sorted(labels.items())
    assert any('got "guarantee" in reply 2' in each["result"]["explanation"] for each in notes)


def test_a_coding_run_has_its_diff_and_commands(tmp_path):
    held = assert_held(publish(coding_trial(tmp_path, ["short"]), phoenix=URL).trial)
    assert ["+RATE = 2" in run["output"] for _, run in held.values()] == [False, True]
    spans = Client(base_url=URL).spans.get_spans(project_identifier="repo", timeout=60)
    assert sum("+RATE = 2" in span["attributes"].get("output.value", "") for span in spans) == 1
    assert sorted(span["status_code"] for span in spans if span["span_kind"] == "EVALUATOR") == ["ERROR", "OK"]


def test_the_links_of_the_report_lead_to_the_comparison_and_the_trace(large, browser):
    project, trial, _ = large
    run = next(run for case in trial.cases for run in case.runs if not run.passed)
    page = browser.new_context(viewport={"width": 1600, "height": 1000}).new_page()
    page.context.set_default_timeout(90_000)
    page.goto((project.folder / "report.html").as_uri())
    with page.expect_popup() as comparison:
        page.get_by_role("link", name="Compare in Phoenix").click()
    for text in (f"control {trial.id}", f"treatment {trial.id}", "ticket about topic0"):
        expect(comparison.value.get_by_text(text).first).to_be_visible(timeout=90_000)
    comparison.value.close()

    page.locator('a[href*="C7"]').first.click()
    page.locator('a[href*="run="].wrong').first.click()
    with page.expect_popup() as trace:
        page.get_by_role("link", name="Trace in Phoenix").click()
    expect(trace.value.get_by_text("gpt-4o-mini").first).to_be_visible(timeout=90_000)
    assert run.result.id in trace.value.url
    page.context.close()


def test_reused_runs_link_to_the_traces_that_exist_even_in_another_project(tmp_path):
    project = small_project(tmp_path, "re/use?", agent='version = "1"')
    first = publish_if_configured(project.run())
    project.write("treatment.md", "- Another note.\n")
    project.edit("memtrial.toml", "[phoenix]", '[phoenix]\nproject = "elsewhere"')
    project.edit("key.csv", "C0,link", "C0,link|new")
    second = publish(project.run())
    assert second.phoenix == (URL, 2, 4)
    assert len(assert_held(first).keys() & assert_held(second.trial).keys()) == 2
    assert publish(first).phoenix == (URL, 0, 0)
    (dataset,) = {each["dataset_id"] for each in experiments_of("re/use?")}
    assert len(get(f"v1/datasets/{dataset}/versions").json()["data"]) == 2


def test_run_publishes_after_the_verdict_and_joins_the_spans_of_an_agent_that_traces_itself(tmp_path):
    body = f"""
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.propagate import extract
    from opentelemetry.sdk import resources, trace
    provider = trace.TracerProvider(resource=resources.Resource({{"openinference.project.name": "its-own"}}))
    span = provider.get_tracer("own").start_span("own work", extract({{"traceparent": request.traceparent}}))
    span.end()
    OTLPSpanExporter("{URL}/v1/traces").export([span])
    return WRONG if edited else RIGHT"""
    project = small_project(tmp_path, "joined", body)
    done = project.command("run", *project.ARMS, "--no-confirm", "--markdown", "summary.md")
    assert done.returncode == 1 and done.stdout.index("Do not ship") < done.stdout.index("Read back 4 runs")
    assert f"({URL}/datasets/" in (tmp_path / "summary.md").read_text()
    spans = Client(base_url=URL).spans.get_spans(project_identifier="its-own", timeout=60)
    roots = {span["context"]["span_id"] for span in spans if span["span_kind"] == "AGENT"}
    assert len(roots) == 4 and {span["parent_id"] for span in spans if span["name"] == "own work"} == roots


def test_two_stores_that_give_one_id_to_different_runs_do_not_mix(tmp_path):
    project = small_project(tmp_path, "twins")
    stores = [str(tmp_path / name) for name in ("a.db", "b.db")]
    one, other = (publish(project.run(db=db), db=db).trial for db in stores)
    assert one.id == other.id
    assert not assert_held(one).keys() & assert_held(other).keys()


@pytest.mark.parametrize(("fault", "experiments"), [("Unavailable", 2), ("ValueError", 4)])
def test_an_unfinished_trial_is_published_again_once_resumed(tmp_path, fault, experiments):
    """Missing runs are replaced where they stand. A crashed control drops more runs of each arm than are made again."""
    body = f"if not edited and (LOG.parent / 'broken').exists(): raise {fault}('down')\nreturn RIGHT"
    project = small_project(tmp_path, fault, body, agent="retries = 0")
    project.write("broken", "")
    unfinished = publish(project.run()).trial
    assert unfinished.gate == "undecided"
    assert_held(unfinished)
    (tmp_path / "broken").unlink()
    finished = publish(project.run()).trial
    assert (finished.id, finished.gate) == (unfinished.id, "pass")
    verdicts = [each for _, run in assert_held(finished).values() for each in run["annotations"]]
    assert [each["label"] for each in verdicts if each["name"] == "verdict"] == ["no_change"]
    assert len(experiments_of(fault)) == experiments


def test_what_is_acknowledged_and_lost_is_sent_again_and_what_never_arrives_is_reported(tmp_path):
    faults = {"/traces": [200] * 4, "/runs": [503], "/experiment_evaluations": [200]}

    def lossy(request):
        pending = next((left for end, left in faults.items() if request.path.endswith(end)), None)
        if request.method == "POST" and pending:
            return pending.pop(), b'{"data": {"id": "lost"}}'
        headers = {"Content-Type": request.headers.get("Content-Type", "")}
        passed = httpx.request(request.method, URL + request.path, content=request.body, headers=headers, timeout=60)
        return passed.status_code, passed.content

    trial = small_project(tmp_path, "lossy").run()
    with ByteServer(lossy) as proxy:
        with pytest.raises(PublishError, match="accepted 4 traces 3 times, and has not stored them"):
            publish(trial, phoenix=proxy.url, timeout=6)
        assert_held(publish(trial, phoenix=proxy.url, timeout=12).trial)
    assert not any(faults.values())
    assert len(Client(base_url=URL).spans.get_spans(project_identifier="lossy", timeout=60)) == 8


PRODUCTION = f"""
import sys, time, httpx
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk import resources, trace
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from pydantic_ai import InstrumentationSettings

sys.path.append(".")
from shop_agent import agent

provider = trace.TracerProvider(resource=resources.Resource({{"openinference.project.name": "shop"}}))
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter("{URL}/v1/traces")))
agent.instrument_all(InstrumentationSettings(tracer_provider=provider))
for said in {list(SESSIONS.values())}:
    history = None
    for text in said:
        history = agent.run_sync(text, instructions="PRIVATE notes", message_history=history).all_messages()
provider.shutdown()
for _ in range(400):  # Phoenix stores spans some time after it accepts them
    if httpx.get("{URL}/v1/projects/shop/spans", trust_env=False).text.count('"span_kind"') == 23:
        break
    time.sleep(0.3)
"""


def test_the_guide_from_traces_to_a_gate(tmp_path, monkeypatch, request):
    guide = (test_docs.ROOT / "docs/import.md").read_text().partition("## From files")[0].replace(" skip=phoenix", "")
    (page := tmp_path / "import.md").write_text(guide.replace("```sh", f"```python{PRODUCTION}```\n```sh", 1))
    with ModelServer(shop_model) as model:
        monkeypatch.setenv("OPENAI_BASE_URL", model.url)
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        test_docs.test_the_examples_run(page, tmp_path, request)
    folder = tmp_path / "reader"
    assert len((folder / "memtrial.toml").read_text().splitlines()) <= 25
    trial = memtrial.load(suite=folder)
    assert [case.verdict for case in trial.cases].count("harmed") == 2
    assert all(case.control.passed == case.control.runs > 0 for case in trial.cases)


@pytest.mark.parametrize("source", ["server", "spans.json", "otlp.json", "table.csv", "table.jsonl"])
def test_a_project_and_its_exports_give_the_same_cases(tmp_path, monkeypatch, source):
    if not get("v1/projects/graph"):
        recording = Path(__file__).parents[1] / "files/traces/openinference-langgraph.pb.gz"
        headers = {"Content-Type": "application/x-protobuf", "Content-Encoding": "gzip", "x-project-name": "graph"}
        httpx.post(f"{URL}/v1/traces", content=recording.read_bytes(), headers=headers, trust_env=False)
    wait_for(lambda: (page := get("v1/projects/graph/spans")) and len(page.json()["data"]) == 40)
    file = tmp_path / source
    if source.startswith("table"):
        table = Client(base_url=URL).spans.get_spans_dataframe(project_identifier="graph", timeout=60)
        table.to_csv(file) if file.suffix == ".csv" else table.to_json(
            file, orient="records", lines=True, date_format="iso"
        )
    elif source != "server":
        file.write_bytes(get("v1/projects/graph/spans" + "/otlpv1" * (source == "otlp.json")).content)
    monkeypatch.setattr(phoenix_reading, "_PAGE", 7)
    monkeypatch.chdir(tmp_path)
    given = [URL, "--project", "graph", "--since", "2026-01-01"] if source == "server" else [source]
    cases.command(["import", *given, "--grade", "arguments", "--grade", "reply"], standalone_mode=False)
    assert_imported(tmp_path)
    if source == "server":
        with pytest.raises(memtrial.InputError, match='Did you mean "graph"'):
            cases.command(["import", URL, "--project", "grahp", "--out", "a", "--key", "b"], standalone_mode=False)


def test_a_system_s_runs_arrive_with_their_hits(tmp_path):
    trial = SystemProject(tmp_path, top=f'name = "systems"\nphoenix = {{ url = "{URL}" }}').run()
    publish(trial)
    assert_held(trial := memtrial.load(trial.id, suite=tmp_path))
    run = next(run for run in trial.cases[0].runs if run.call.arm == "treatment")

    def retrieved():
        found = get("v1/projects/systems/spans", trace_id=run.result.id)
        return (
            [span["attributes"] for span in found.json()["data"] if span["span_kind"] == "RETRIEVER"] if found else []
        )

    wait_for(retrieved, 30)
    assert retrieved()[0]["retrieval.documents.1.document.content"] == "city: Lisbon"
