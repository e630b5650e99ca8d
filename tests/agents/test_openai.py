import json
from dataclasses import replace

import pytest

from memtrial_agents.callers.adapters.model import OpenAIConfig
from memtrial_agents.callers.caller import LocalCaller
from memtrial_agents.core.attempt import Tokens
from memtrial_agents.models.base import Tool
from memtrial_memory import InputError
from support.agents import PROMPT, SCHEMA, TRACEPARENT, attempt, attempts, spec
from support.model_server import ModelServer, Response, calling

ANSWER = '{"team": "billing"}'


def agent(server, **settings):
    return spec(OpenAIConfig(model="small", base_url=server.url, **settings))


def test_the_request_has_the_memory_the_schema_and_no_sampling_setting():
    with ModelServer(lambda body: ANSWER) as server:
        done = attempt(agent(server))
    (body,) = server.requests
    assert (done.text, done.model) == (ANSWER, "small")
    assert (body.path, body.headers["traceparent"]) == ("/v1/chat/completions", TRACEPARENT)
    assert body.keys() == {"model", "messages", "seed", "response_format"}
    assert "<memory>\n- Refunds go to billing.\n</memory>" in body["messages"][0]["content"]
    assert body["response_format"]["json_schema"]["schema"] == SCHEMA


def test_given_settings_are_sent(monkeypatch):
    monkeypatch.setenv("GATEWAY", "gateway-key-1234")
    with ModelServer(lambda body: ANSWER) as server:
        attempt(agent(server, temperature=0, max_tokens=9, api_key="env:GATEWAY", extra={"reasoning_effort": "low"}))
    (body,) = server.requests
    assert (body["temperature"], body["max_tokens"], body["reasoning_effort"]) == (0, 9, "low")
    assert body.headers["Authorization"] == "Bearer gateway-key-1234"


@pytest.mark.parametrize(
    ("field", "complaint"),
    [
        ("response_format", "response_format is not supported"),
        ("seed", "Unknown field: seed"),
        ("max_tokens", "Use 'max_completion_tokens' instead."),
    ],
)
def test_what_the_server_lacks_is_left_out_even_when_its_complaint_comes_after_an_answer(field, complaint):
    def respond(body):
        is_slow = "slow" in body["messages"][1]["content"]
        return Response(400, complaint, delay=0.3 * is_slow) if field in body else ANSWER

    with ModelServer(respond) as server:
        assert [done.text for done in attempts(agent(server, max_tokens=9), "a", "slow", together=True)] == [ANSWER] * 2


def test_a_schema_that_the_user_insists_on_is_never_left_out():
    with ModelServer(lambda body: Response(400, "response_format is not supported")) as server:
        assert attempt(agent(server, structured="schema")).status == "refused"
    assert len(server.requests) == 1


def test_a_memory_that_overflows_the_context_is_a_crash_and_not_a_wrong_setting():
    with ModelServer(lambda body: Response(400, "The maximum context length is 8192 tokens.")) as server:
        assert attempt(agent(server)).status == "crashed"


def test_reasoning_and_cached_tokens():
    usage = {
        "prompt_tokens": 100,
        "completion_tokens": 10,
        "total_tokens": 150,
        "prompt_tokens_details": {"cached_tokens": 64},
        "completion_tokens_details": {"reasoning_tokens": 40},
    }
    completion = {"choices": [{"message": {"content": ANSWER, "reasoning_content": "Hm."}}], "usage": usage}
    with ModelServer(lambda body: Response(200, completion)) as server:
        done = attempt(agent(server))
    assert (done.tokens, done.reasoning) == (Tokens(100, 50, 40, 64), "Hm.")


def test_tool_calls_are_kept_even_with_broken_arguments():
    message = calling(("refund", {"amount": 5}), ("close", {}))
    message["tool_calls"][1]["function"]["arguments"] = '{"oops'
    with ModelServer(lambda body: message) as server:
        done = attempt(replace(agent(server), prompt=replace(PROMPT, tools=(Tool("refund", "Pay back.", {}),))))
    assert server.requests[0]["tools"][0]["function"]["name"] == "refund"
    assert [call["arguments"] for call in json.loads(done.tool_calls)] == [{"amount": 5}, {"unparsed": '{"oops'}]


def test_a_page_that_is_no_completion_is_never_a_wrong_answer():
    with ModelServer(lambda body: ANSWER if "good" in str(body) else Response(200, b"<html>")) as server:
        statuses = [done.status for done in attempts(agent(server), "bad", "good", "bad")]
    assert statuses == ["refused", "answered", "unavailable"]


def test_openai_without_a_key_is_found_before_any_call():
    with pytest.raises(InputError, match="OPENAI_API_KEY"):
        LocalCaller(spec(OpenAIConfig(model="small")))
