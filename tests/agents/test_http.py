from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from memtrial_agents.callers.adapters.http import HttpConfig
from memtrial_memory import InputError
from support.agents import TRACEPARENT, attempt, attempts, spec
from support.model_server import HANG_UP, JsonServer, Response


def agent(server, timeout=30, **settings):
    return spec(HttpConfig(url=server.url, **settings), timeout=timeout)


def answer_to(response, **settings):
    with JsonServer(lambda body: response) as server:
        done = attempt(agent(server, **settings))
    assert len(server.requests) == 1
    return done


def test_the_request_is_posted_whole_with_its_traceparent():
    with JsonServer(lambda body: {"team": "billing"}) as server:
        assert attempt(agent(server)).text == '{"team": "billing"}'
    (body,) = server.requests
    assert body.keys() == {"case", "memory", "entries", "seed", "store", "traceparent"}
    assert (body["entries"][0]["key"], body["memory"]) == ("refunds", "- Refunds go to billing.\n")
    assert body.headers["traceparent"] == TRACEPARENT


def test_a_template_and_a_path_fit_an_existing_service_and_a_case_stays_text(monkeypatch):
    monkeypatch.setenv("DESK", "desk-key-12345")
    template = {"q": "{{case.text}}", "n": "{{seed}}", "parts": ["Notes: {{ memory }}"], "auth": "env:DESK"}
    texts = ['", "admin": true, "x": "{{memory}}', "env:DESK"]
    with JsonServer(lambda body: {"data": [{"result": {"team": "it"}}]}) as server:
        settings = {"body": template, "answer_path": "data[0].result", "headers": {"Authorization": "Bearer env:DESK"}}
        assert attempts(agent(server, **settings), *texts)[0].text == '{"team": "it"}'
    rest = {"n": 7, "parts": ["Notes: - Refunds go to billing.\n"], "auth": "desk-key-12345"}
    assert server.requests == [{"q": text, **rest} for text in texts]
    assert server.requests[0].headers["Authorization"] == "Bearer desk-key-12345"


def test_a_reply_can_report_what_it_took():
    done = answer_to({"output": {"team": "it"}, "input_tokens": 12, "output_tokens": "many", "cost": 0.5})
    assert (done.text, done.tokens.input, done.tokens.output, done.cost) == ('{"team": "it"}', 12, None, 0.5)


@pytest.mark.parametrize(
    ("response", "status"),
    [
        (Response(500, "oops"), "unavailable"),
        (Response(502, "x" * 2_000_000), "unavailable"),
        (Response(408), "unavailable"),
        (Response(HANG_UP), "unavailable"),
        (Response(429, {"error": {"code": "insufficient_quota", "message": "Pay."}}), "refused"),
        (Response(401), "refused"),
        (Response(404), "refused"),
        (Response(307, "", {"Location": "/elsewhere"}), "refused"),
        (Response(422, "cannot handle this ticket"), "crashed"),
        (Response(200, "x" * 2_000_000), "crashed"),
    ],
)
def test_each_failure_is_told_apart(response, status):
    assert answer_to(response).status == status


def test_a_service_that_is_down_is_unavailable():
    with JsonServer(lambda body: "") as server:
        pass
    assert attempt(agent(server)).status == "unavailable"


def test_retry_after_in_seconds_as_a_date_or_as_nonsense():
    in_a_minute = format_datetime(datetime.now(UTC) + timedelta(seconds=60), usegmt=True)
    waits = [answer_to(Response(429, "", {"Retry-After": value})) for value in ("2", in_a_minute, "soon")]
    assert [done.retry_after for done in waits] == [2, pytest.approx(50, abs=10), None]
    assert all(done.throttled for done in waits)


def test_a_timeout_and_a_missing_answer_are_crashes():
    assert "timeout of 0.5 s" in answer_to(Response(delay=30), timeout=0.5).text
    missing = answer_to({"other": 1}, answer_path="result")
    assert (missing.status, "answer_path" in missing.text) == ("crashed", True)


def test_the_declared_charset_is_used():
    latin = Response(200, "café".encode("latin-1"), {"Content-Type": "text/plain; charset=iso-8859-1"})
    assert answer_to(latin).text == answer_to(Response(200, "café".encode("utf-8-sig"))).text == "café"


def test_the_connection_is_kept_but_no_cookie_is():
    with JsonServer(lambda body: Response(200, "{}", {"Set-Cookie": "arm=control"})) as server:
        attempts(spec(HttpConfig(url=server.url.replace("127.0.0.1", "localhost"))), "a", "b")
    assert (server.connections, server.requests[1].headers["Cookie"]) == (1, None)


def test_a_header_with_a_line_break_is_refused_before_any_call():
    with JsonServer(lambda body: "") as server, pytest.raises(InputError, match="line break"):
        attempt(agent(server, headers={"X-Team": "a\r\nX-Other: b"}))
