"""Real boto3 against a loopback server."""

import json
import threading
from contextlib import ExitStack
from dataclasses import replace

import pytest

from memtrial_agents.callers.adapters.model import BedrockConfig
from memtrial_agents.core.attempt import Tokens
from memtrial_agents.models.base import Tool
from memtrial_memory import InputError
from support.agents import PROMPT, SCHEMA, attempt, attempts, spec
from support.bedrock_server import converse, environment, failure, tool_use
from support.model_server import HANG_UP, JsonServer, Response

ANSWER = '{"team": "billing"}'
MODEL = "us.anthropic.claude-haiku-4-5-20251001-v1:0"


@pytest.fixture
def bedrock(monkeypatch):
    with ExitStack() as servers:

        def start(respond):
            server = servers.enter_context(JsonServer(respond))
            for name, value in environment(server).items():
                monkeypatch.setenv(name, value)
            return server

        yield start


def agent(**settings):
    return spec(BedrockConfig(model=MODEL, **settings))


def way(body):
    return "schema" if "outputConfig" in body else "tool" if "toolChoice" in body.get("toolConfig", {}) else "none"


def model_with(*ways):
    def respond(body):
        if way(body) not in ways:
            field = "outputConfig" if way(body) == "schema" else "toolConfig.toolChoice.tool"
            return failure(400, "Validation", f"This model doesn't support the {field} field.")
        return converse(tool_use("answer", {"team": "billing"}) if way(body) == "tool" else ANSWER)

    return respond


def test_the_request_has_the_memory_a_limit_and_no_sampling_setting(bedrock):
    server = bedrock(model_with("schema"))
    assert attempt(agent()).text == ANSWER
    (body,) = server.requests
    assert body.path == f"/model/{MODEL.replace(':', '%3A')}/converse"
    assert "Refunds go to billing." in body["system"][0]["text"]
    assert "I want my money back" in body["messages"][0]["content"][0]["text"]
    assert body["inferenceConfig"] == {"maxTokens": 4096}
    assert json.loads(body["outputConfig"]["textFormat"]["structure"]["jsonSchema"]["schema"]) == SCHEMA


def test_given_settings_are_sent_even_when_zero(bedrock):
    server = bedrock(model_with("schema"))
    attempt(agent(temperature=0, max_tokens=50, extra={"top_k": 3}))
    assert server.requests[0]["inferenceConfig"] == {"maxTokens": 50, "temperature": 0}
    assert server.requests[0]["additionalModelRequestFields"] == {"top_k": 3}


@pytest.mark.parametrize("tried", [["schema"], ["schema", "tool"], ["schema", "tool", "none"]])
def test_auto_finds_the_way_that_the_model_supports_and_keeps_to_it(bedrock, tried):
    server = bedrock(model_with(tried[-1]))
    assert [(done.text, done.tool_calls) for done in attempts(agent(), "a", "b")] == [(ANSWER, "")] * 2
    assert [way(body) for body in server.requests] == [*tried, tried[-1]]


def test_runs_in_flight_together_all_fall_back_without_skipping_a_way(bedrock):
    server = bedrock(model_with("tool", "none"))
    assert {done.text for done in attempts(agent(), *"abcdefgh", together=True)} == {ANSWER}
    assert "none" not in map(way, server.requests)


@pytest.mark.parametrize("named", ["schema", "tool", "none"])
def test_a_named_way_is_the_only_one_tried(bedrock, named):
    server = bedrock(model_with("none"))
    assert attempt(agent(structured=named)).status == ("answered" if named == "none" else "refused")
    assert [way(body) for body in server.requests] == [named]


def test_reasoning_is_not_the_answer_and_cached_tokens_count_as_input(bedrock):
    thought = {"reasoningContent": {"reasoningText": {"text": 'Maybe {"team": "it"}?', "signature": "s"}}}
    hidden = {"reasoningContent": {"redactedContent": "AAEC"}}
    bedrock(lambda body: converse(hidden, thought, ANSWER, cacheReadInputTokens=1000, cacheWriteInputTokens=200))
    done = attempt(agent())
    assert (done.text, done.reasoning, done.model) == (ANSWER, 'Maybe {"team": "it"}?', MODEL)
    assert done.tokens == Tokens(input=1230, output=5, cached=1000, cache_write=200)


def test_the_users_tools_are_offered_and_never_forced(bedrock):
    server = bedrock(lambda body: converse(ANSWER, tool_use("answer", {"amount": 5})))
    prompt = replace(PROMPT, tools=(Tool("answer", "", {"type": "object"}),))
    done = attempt(replace(agent(structured="tool"), prompt=prompt))
    assert (done.text, json.loads(done.tool_calls)) == (ANSWER, [{"name": "answer", "arguments": {"amount": 5}}])
    assert way(server.requests[0]) == "none"


@pytest.mark.parametrize(
    ("response", "status", "throttled"),
    [
        (failure(429, "Throttling", "Too many requests, please wait."), "unavailable", True),
        (failure(429, "Throttling", "Too many tokens per day, please wait."), "refused", False),
        (failure(400, "ServiceQuotaExceeded", "Over the quota."), "refused", False),
        (failure(500, "InternalServer", "Oops."), "unavailable", False),
        (failure(503, "ServiceUnavailable", "Busy."), "unavailable", False),
        (failure(408, "ModelTimeout", "Slow."), "unavailable", False),
        (failure(424, "ModelError", "Failed."), "unavailable", False),
        (Response(HANG_UP), "unavailable", False),
        (failure(403, "AccessDenied", "No access."), "refused", False),
        (failure(404, "ResourceNotFound", "No such model."), "refused", False),
        (failure(400, "Validation", "On-demand throughput isn't supported."), "refused", False),
        (failure(400, "Validation", "Input is too long for requested model."), "crashed", False),
    ],
)
def test_each_failure_is_told_apart_and_sent_once(bedrock, response, status, throttled):
    server = bedrock(lambda body: response)
    done = attempt(agent())
    assert (done.status, done.throttled, len(server.requests)) == (status, throttled, 1)
    assert not response.body or response.body["message"] in done.text


def test_a_timeout_is_a_crash_and_the_request_is_not_sent_again(bedrock):
    server = bedrock(lambda body: converse(ANSWER, delay=30))
    assert attempt(replace(agent(structured="tool"), timeout=0.5)).status == "crashed"
    assert len(server.requests) == 1


def test_the_pool_is_as_large_as_the_concurrency(bedrock, caplog):
    everyone = threading.Barrier(24, timeout=20)

    def respond(body):
        everyone.wait()
        return converse(ANSWER)

    bedrock(respond)
    assert {done.text for done in attempts(replace(agent(), concurrency=24), *"x" * 24, together=True)} == {ANSWER}
    assert "pool is full" not in caplog.text


def test_a_missing_region_or_profile_is_found_before_any_call(bedrock, monkeypatch):
    bedrock(model_with("schema"))
    with pytest.raises(InputError, match="nobody"):
        attempt(agent(profile="nobody"))
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    with pytest.raises(InputError, match="needs a region"):
        attempt(agent())
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    assert attempt(agent()).text == ANSWER
