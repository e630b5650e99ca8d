"""What models, payment providers, proxies and trace collectors really answer, behind the real clients."""

import asyncio
import base64
import json
import pickle
from dataclasses import replace

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from memtrial import PublishError, publish
from memtrial.publishing.destinations import configured, phoenix_address
from memtrial_agents import HttpHandler, ModelJudge, OpenAIModelConfig, Price
from memtrial_agents.callers.adapters.http import HttpConfig
from memtrial_agents.callers.adapters.model import BedrockConfig, OpenAIConfig
from memtrial_agents.core import http
from memtrial_agents.core.attempt import Tokens
from memtrial_agents.core.prices import cost_at, token_cost
from memtrial_agents.core.secrets import redactor
from memtrial_agents.models.base import Tool
from memtrial_memory import InputError, Memory
from memtrial_memory.effects import Declined
from support.agents import PROMPT, attempt, attempts, spec
from support.bedrock_server import converse, environment, tool_use
from support.byte_server import ByteServer
from support.model_server import JsonServer, ModelServer, Response, calling
from support.suites import Project, model_agent

ANSWER = '{"team": "billing"}'
WITH_TOOLS = replace(PROMPT, tools=(Tool("refund", "Pay back.", {"type": "object"}),))


def openai(server, prompt=PROMPT, **settings):
    return spec(OpenAIConfig(model="small", base_url=server.url, **settings), prompt=prompt)


def bedrock(server, monkeypatch, **settings):
    for name, value in environment(server).items():
        monkeypatch.setenv(name, value)
    return spec(BedrockConfig(model="large", **settings), timeout=2)


def test_a_spend_cap_reached_during_a_trial_stops_it_and_grades_nothing(tmp_path):
    capped = Response(400, "You have reached your specified API usage limits. You will regain access on 2027-01-01.")
    with ModelServer(lambda body: capped if len(server.requests) > 4 else '{"decision": "link"}') as server:
        trial = Project(tmp_path, agent=model_agent(server)).run(concurrency=1)
    assert trial.gate == "undecided" and "The quota is spent" in trial.conclusion.stopped
    assert {run.label for case in trial.cases for run in case.runs} == {"right", "missing"}


@pytest.mark.parametrize(("structured", "calls_the_tool"), [("auto", True), ("schema", False)])
def test_no_schema_goes_beside_tools_unless_it_is_asked_for(structured, calls_the_tool):
    with ModelServer(lambda body: ANSWER if "response_format" in body else calling(("refund", {}))) as server:
        assert ("refund" in attempt(openai(server, WITH_TOOLS, structured=structured)).tool_calls) is calls_the_tool


@pytest.mark.parametrize("prompt", [PROMPT, WITH_TOOLS])
def test_a_server_that_refuses_the_json_mime_type_is_asked_without_it(prompt):
    refusal = Response(400, "Function calling with a response mime type: 'application/json' is unsupported")
    with ModelServer(lambda body: refusal if "response_format" in body else ANSWER) as server:
        assert attempt(openai(server, prompt)).text == ANSWER


def test_a_reference_in_extra_is_resolved(monkeypatch):
    monkeypatch.setenv("EFFORT", "high")
    with ModelServer(lambda body: ANSWER) as server:
        attempt(openai(server, extra={"reasoning": {"effort": "env:EFFORT"}}))
    assert server.requests[0]["reasoning"] == {"effort": "high"}


@pytest.mark.parametrize(("status", "why"), [(402, "Your card was declined."), (400, "Insufficient balance.")])
def test_a_payment_that_fails_is_declined_at_once_in_the_providers_words(status, why):
    with JsonServer(lambda body: Response(status, {"error": {"message": why}})) as server:
        with pytest.raises(Declined) as declined:
            asyncio.run(HttpHandler(server.url).send({"url": server.url, "headers": {}, "body": {}}, "key-1"))
        assert str(declined.value) == f"HTTP {status}: {why}"
        assert attempt(spec(HttpConfig(url=server.url))).status == "refused"  # for an agent, it is still the account


def test_a_bedrock_timeout_is_a_fault_in_transport_until_the_schema_has_had_an_answer(monkeypatch):
    with JsonServer(lambda body: converse(ANSWER, delay=60 if "slow" in str(body) else 0)) as server:
        done = attempts(bedrock(server, monkeypatch), "slow", "quick", "slow")
    assert [each.status for each in done] == ["unavailable", "answered", "crashed"]
    assert "compiling" in done[0].text


def test_a_second_call_of_bedrocks_answer_tool_is_kept(monkeypatch):
    both = converse(tool_use("answer", {"team": "billing"}), tool_use("answer", {"team": "sales"}))
    with JsonServer(lambda body: both) as server:
        assert attempt(bedrock(server, monkeypatch, structured="tool")).text == ANSWER + '{"team": "sales"}'


@pytest.fixture
def set_proxy(monkeypatch):
    """Sends even this test's loopback addresses through a proxy."""
    monkeypatch.setattr(http, "is_loopback", lambda url: False)
    for name in ("no_proxy", "http_proxy", "https_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    return lambda value: [monkeypatch.setenv(name, value) for name in ("HTTP_PROXY", "HTTPS_PROXY")]


def test_a_proxy_without_a_scheme_is_used(set_proxy):
    with JsonServer(lambda body: ANSWER) as proxy, JsonServer(lambda body: "direct") as service:
        set_proxy(proxy.url.replace("http://", "ana:open-sesame@"))
        assert attempt(spec(HttpConfig(url=f"{service.url}/decide"))).text == ANSWER
    assert proxy.requests[0].path == f"{service.url}/decide"
    assert proxy.requests[0].headers["Proxy-Authorization"] == f"Basic {base64.b64encode(b'ana:open-sesame').decode()}"


@pytest.mark.parametrize("form", ["socks5://ana:open-sesame@{}", "ana:open-sesame@{}x", "ana:1/open-sesame@{}"])
def test_an_unusable_proxy_is_refused_before_any_call_without_its_password(set_proxy, form):
    with JsonServer(lambda body: ANSWER) as server, pytest.raises(InputError, match="HTTP_PROXY is not") as refusal:
        set_proxy(form.format(server.url.removeprefix("http://")))
        attempt(spec(HttpConfig(url=server.url)))
    assert "sesame" not in str(refusal.value) and not server.requests


@pytest.mark.parametrize("scheme", ["", "http://"])
@pytest.mark.parametrize("password", ["open-sesame", "open@sesame", "sesame"])
def test_a_proxys_password_is_blanked(set_proxy, scheme, password):
    set_proxy(proxy := f"{scheme}robot:{password}@127.0.0.1:3128")
    assert "sesame" not in redactor()(f"Cannot use {proxy}")


@pytest.mark.parametrize(("status", "outcome"), [(407, "refused"), (403, "refused"), (503, "unavailable")])
def test_a_proxy_that_refuses_the_tunnel_is_named(set_proxy, status, outcome):
    with ByteServer(lambda request: (status, b"")) as proxy, ByteServer() as service:
        set_proxy(proxy.url)
        done = attempt(spec(HttpConfig(url=service.url.replace("http:", "https:"))))
    assert [request.method for request in proxy.requests] == ["CONNECT"]
    assert done.status == outcome and f"The proxy answered HTTP {status}" in done.text


def test_openais_cache_writes_are_counted_and_priced():
    usage = {"prompt_tokens": 1000, "completion_tokens": 0, "prompt_tokens_details": {"cache_write_tokens": 1000}}
    with ModelServer(lambda body: {"choices": [{"message": {"content": ANSWER}}], "usage": usage}) as server:
        tokens = attempt(openai(server)).tokens
    assert token_cost(tokens, None, "gpt-5.6") == pytest.approx(1.25 * token_cost(Tokens(1000, 0), None, "gpt-5.6"))


def test_a_suites_price_can_give_a_rate_for_cache_writes():
    tokens = Tokens(3_000_000, 0, cached=1_000_000, cache_write=1_000_000)
    assert cost_at(Price(input=4, output=9, cached=1, cache_write=5), tokens) == 4 + 1 + 5
    older = Price(input=4, output=9, cached=1)
    del older.__dict__["cache_write"]
    assert cost_at(pickle.loads(pickle.dumps(older)), tokens) == 4 + 1 + 4


def observed(reply, tmp_path):
    with (
        ModelServer(lambda body: reply) as server,
        ModelJudge(OpenAIModelConfig(model="m", base_url=server.url)) as judge,
        Memory.open(tmp_path / "a.db", judge=judge) as memory,
    ):
        memory.believe("cause", "Deployment 742 did it.")
        return memory.observe("Locks did it, not deployment 742.")


def assessment(*claims):
    claims = [{"key": key, "text": text, "confidence": confidence} for key, text, confidence in claims]
    return json.dumps({"findings": [{"belief": 1, "finding": "contradicted"}], "claims": claims})


@pytest.mark.parametrize("around", ["For {belief 1}: ANSWER", "ANSWER I hope that helps :}", "<think>{}</think>ANSWER"])
def test_the_judges_answer_is_found_whole(tmp_path, around):
    seen = observed(around.replace("ANSWER", assessment(("tag", "Replies end in </think>.", 0.7))), tmp_path)
    assert [belief.text for belief in seen.learned] == ["Replies end in </think>."]


def test_a_judge_that_gives_two_answers_has_given_none(tmp_path):
    assert observed(assessment() + assessment(("a", "Locks.", 0.7)), tmp_path).pending


@pytest.mark.parametrize("bad", [("b", "Sure.", 80), ("b", "...", 0.5), ("", "No key.", 0.5)])
def test_a_bad_claim_is_dropped_aloud_and_the_rest_is_kept(tmp_path, caplog, bad):
    seen = observed(assessment(bad, ("locks", "Locks did it.", 0.7)), tmp_path)
    assert (len(seen.contradicted), [belief.text for belief in seen.learned]) == (1, ["Locks did it."])
    assert "dropped" in caplog.text and bad[1] in caplog.text


@pytest.fixture
def trial(tmp_path):
    return Project(tmp_path, cases=1).run(repetitions=1)


@pytest.mark.parametrize("login", [(302, b""), (200, b"<p>Sign in", {"Content-Type": "text/html"})])
def test_traces_that_met_a_login_gateway_are_not_recorded_as_sent(trial, login):
    with ByteServer(lambda request: login) as collector:
        with pytest.raises(PublishError, match="Give the final address"):
            publish(trial, collector=collector.url)
        collector.respond = lambda request: (200, b"OK")
        assert publish(trial, collector=collector.url).collector.traces == 2


PARTIAL = {"rejected_spans": 3, "error_message": "too old"}


@pytest.mark.parametrize(
    "answer",
    [
        (200, ExportTraceServiceResponse(partial_success=PARTIAL).SerializeToString()),
        (200, json.dumps({"partialSuccess": PARTIAL}).encode(), {"Content-Type": "application/json"}),
    ],
)
def test_rejected_spans_are_reported_and_not_sent_again_unasked(trial, answer):
    with ByteServer(lambda request: answer) as collector:
        with pytest.raises(PublishError, match="rejected 3 spans: too old"):
            publish(trial, collector=collector.url)
        assert publish(trial, collector=collector.url).collector.traces == 0
    assert len(collector.requests) == 1


def test_phoenix_is_found_by_its_collector_variable(tmp_path, monkeypatch):
    monkeypatch.setenv("PHOENIX_COLLECTOR_ENDPOINT", "http://127.0.0.1:6006/v1/traces")
    assert phoenix_address(configured(tmp_path / "none.toml").phoenix) == "http://127.0.0.1:6006"
    monkeypatch.setenv("PHOENIX_ENDPOINT", "http://127.0.0.1:7007")
    assert phoenix_address(configured(tmp_path / "none.toml").phoenix) == "http://127.0.0.1:7007"
