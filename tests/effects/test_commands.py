"""`memtrial worker`, `memtrial actions` and the demo, as a user runs them."""

import json
import os
import shlex
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import click
import pytest
from click.testing import CliRunner
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from effects.rig import PATIENCE
from memtrial.cli import cli
from memtrial.cli.commands.demo.refund import run_demo
from memtrial.cli.worker_process import export_telemetry
from memtrial_memory import InputError, Memory
from memtrial_memory.effects import Actions

HANDLERS = """
from memtrial_agents.http_handler import HttpHandler

def handlers(memory):
    return {"refund": HttpHandler("URL/refunds", amounts={"cents": "cents"})}
"""


def start_worker(rig, folder, *options, **environment):
    (folder / "handlers.py").write_text(HANDLERS.replace("URL", rig.provider.url))
    command = [sys.executable, "-m", "memtrial", "worker", "--db", rig.url, *options]
    return subprocess.Popen(command, cwd=folder, env=os.environ | environment, stdout=subprocess.PIPE, text=True)


def invoke(rig, *words):
    return CliRunner().invoke(cli, [*words, "--db", rig.url], catch_exceptions=False, standalone_mode=False).output


@contextmanager
def collector():
    posts = {}

    class Collect(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.setdefault(self.path, []).append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Collect) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", posts
        server.shutdown()


def test_a_sweep_exports_spans_and_metrics_where_otel_variables_say(local, tmp_path):
    local.plan("1", memo="private words")
    local.crash("answered")
    local.plan("2"), local.plan("3", 60_000)
    local.memory.plan(local.actions.latest()[0].decision.id, "unhandled")
    with collector() as (url, posts):
        worker = start_worker(local, tmp_path, "--once", "--stuck-after", "0.01", OTEL_EXPORTER_OTLP_ENDPOINT=url)
        output, _ = worker.communicate(timeout=PATIENCE)
    assert worker.returncode == 0
    assert (
        '2 done, 1 held.\nThis worker has no handler for "unhandled". Outstanding: 1.\nWaiting for a person: 1.'
        in output
    )

    batches = [ExportTraceServiceRequest.FromString(post).resource_spans[0] for post in posts["/v1/traces"]]
    spans = [span for batch in batches for span in batch.scope_spans[0].spans]
    assert {span.name for span in spans} == {
        f"memtrial.{n}" for n in ("action", "prepare", "dispatch", "settle", "recover")
    }
    dispatches = {span.span_id.hex() for span in spans if span.name == "memtrial.dispatch"}
    assert local.provider.received[-1].headers["traceparent"].split("-")[2] in dispatches
    figures = {
        (
            metric.name,
            *(a.value.string_value for a in point.attributes if a.key == "memtrial.action.name"),
        ): point.as_int
        for metric in ExportMetricsServiceRequest.FromString(posts["/v1/metrics"][-1])
        .resource_metrics[0]
        .scope_metrics[0]
        .metrics
        for point in (*metric.gauge.data_points, *metric.sum.data_points)
    }
    assert (
        figures["memtrial.actions.escalated", "refund"] == figures["memtrial.actions.awaiting_approval", "refund"] == 1
    )
    assert (figures["memtrial.actions.stuck", "refund"], figures["memtrial.actions.stuck", "unhandled"]) == (0, 1)
    assert not any(b"private words" in post for path in posts for post in posts[path])


@pytest.mark.parametrize(
    "environment",
    [
        {},
        {"OTEL_SERVICE_NAME": "payments"},
        {"OTEL_TRACES_EXPORTER": "console", "OTEL_SDK_DISABLED": "true"},
        {"OTEL_EXPORTER_OTLP_ENDPOINT": "unused", "OTEL_TRACES_EXPORTER": "none", "OTEL_METRICS_EXPORTER": "none"},
    ],
)
def test_otherwise_nothing_is_exported(monkeypatch, environment):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    for setter in ("opentelemetry.trace.set_tracer_provider", "opentelemetry.metrics.set_meter_provider"):
        monkeypatch.setattr(setter, lambda provider: pytest.fail("an exporter was set up"))
    with export_telemetry():
        pass


def test_sigterm_lets_the_action_in_hand_finish(local, tmp_path):
    first, second = local.plan("1"), local.plan("2")
    worker = start_worker(local, tmp_path)
    local.provider.before_acting = lambda request: worker.send_signal(signal.SIGTERM)
    worker.communicate(timeout=PATIENCE)
    assert (worker.returncode, local.status(first), local.status(second)) == (0, "done", "pending")


@pytest.mark.parametrize(
    ("code", "complaint"),
    [
        (None, "handlers.py does not exist"),
        ("def handler(memory): ...", 'no function "handlers"'),
        ("def handlers(memory): return {}", "needs a handler"),
        ("def handlers(memory): return {'refund': print}", "prepare"),
        ("def handlers(memory): return 1 / 0", "ZeroDivisionError"),
    ],
)
def test_bad_handlers_are_explained(local, tmp_path, monkeypatch, code, complaint):
    monkeypatch.chdir(tmp_path)
    if code:
        (tmp_path / "handlers.py").write_text(code)
    with pytest.raises(InputError, match=complaint):
        invoke(local, "worker", "--once")


def test_an_action_is_shown_with_the_words_of_its_warnings(local):
    id = local.plan()
    local.crash("answered")
    warning = local.actions.warn("refund", "dispatched", "It was paid twice.\x1b[2J")
    local.sweep_here()
    shown = invoke(local, "actions", "show", id)
    assert f"{warning.id[:12]}: It was paid twice." in shown and "\x1b" not in shown
    assert json.loads(invoke(local, "actions", "show", id, "--json"))["warnings"][0]["text"] == warning.text
    local.memory.quarantine(warning.id)
    assert "(now quarantined): It was paid twice." in invoke(local, "actions", "show", id)


def test_a_person_works_through_what_waits(local):
    def actions(*words):
        return invoke(local, "actions", *words)

    changed = actions("policy", "refund", "--once-per", "order", "--key-lifetime", "0")
    assert "up to 50,000 cents, once per order, keys last 0 h" in changed
    crashed = local.plan("1")
    local.crash("answered")
    large, unwanted = local.plan("2", 60_000, memo="[red]\x1b[2J\x9b"), local.plan("3", 70_000)
    local.sweep_here()

    listed = actions("list", "--waiting")
    assert "waits for reconciliation" in listed and "60,000 cents is over" in listed
    assert not {"\x1b", "\x9b"} & set(listed + actions("show", large))
    shown = json.loads(actions("show", crashed[:8], "--json"))
    assert (shown["waiting_for"], shown["steps"][-1]["window"]) == ("reconciliation", "W8")
    assert shown["receipt"]["idempotency_key"] in actions("show", crashed)
    assert json.loads(actions("status", "--json"))["refund"] == vars(local.actions.counts()["refund"])

    assert "pending" in actions("approve", large[:12])
    assert "cancelled" in actions("reject", unwanted, "--note", "Fraud.")
    assert "done" in actions("reconcile", crashed, "done")
    assert actions("list", "--waiting") == "There are no such actions.\n"
    assert "recovery.refund.dispatched" in actions("warn", "refund", "dispatched", "Paid twice.", "--argument", "a=b")
    assert [version["version"] for version in json.loads(actions("policies", "--json"))] == [1, 2]
    for words in (["mailing"], ["refund", "--limit", "cents=5.00"], ["refund", "--key-lifetime", "soon"]):
        with pytest.raises(click.UsageError):
            actions("policy", *words)


def test_the_demo(tmp_path, capsys):
    run_demo(tmp_path)
    story = capsys.readouterr().out
    assert "Requests that the provider got: 2. Keys among them: 1." in story
    assert "40,000 recipients is over the limit of 5,000." in story
    assert story.count("refunds 1 ($300.00), mailings 0.") == 4
    listing = story.partition("that wait: memtrial ")[2].splitlines()[0]
    assert CliRunner().invoke(cli, shlex.split(listing)).output.count("approval") == 2

    with Memory.open(tmp_path / "store.db") as memory:
        actions = Actions(memory)
        approved = [actions.approve(each.action.id).action.id for each in actions.waiting()]
        worker = shlex.split(story.partition("that you approve: memtrial ")[2].splitlines()[0])
        subprocess.run([sys.executable, "-m", "memtrial", *worker], check=True, capture_output=True)
        assert [actions.get(id).action.status for id in approved] == ["done", "done"]
        keys = [each.receipt.idempotency_key for each in actions.latest()]
    ledger = [json.loads(line)["key"] for line in (tmp_path / "ledger.jsonl").read_text().splitlines()]
    assert sorted(ledger) == sorted(keys)


def test_importing_the_engine_loads_no_action_layer():
    check = "import sys, memtrial_memory; print([m for m in sys.modules if 'effects' in m or 'opentelemetry' in m])"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "[]\n"
