"""Faults in transport, against a model on loopback. Times are lower bounds that the runner must respect."""

import itertools
import threading
import time

import pytest

from support import free_port
from support.model_server import ModelServer, Response
from support.suites import Project, model_agent, verdicts

RIGHT = '{"decision": "link"}'


def test_a_case_that_gets_500s_is_undecided_and_only_its_runs_are_tried_again(tmp_path):
    def respond(request):
        return Response(500, "outage") if broken and "C1" in request["messages"][1]["content"] else RIGHT

    with ModelServer(respond) as server:
        project, broken = Project(tmp_path, agent=model_agent(server, "retries = 1")), True
        done, report = project.run_json()
        assert (done.returncode, report["calls"]) == (3, {"made": 30, "reused": 0, "errors": 10})
        assert [case["reason"] for case in report["cases"]] == ["stable", "errors", "stable"]
        assert len(server.requests) == 40
        broken = False
        done, report = project.run_json()
        assert (done.returncode, report["calls"]) == (0, {"made": 10, "reused": 20, "errors": 0})


def test_a_server_that_is_down_stops_the_trial_early(tmp_path):
    agent = f'type = "openai"\nmodel = "m"\nbase_url = "http://127.0.0.1:{free_port()}/v1"\nretries = 0'
    done, report = Project(tmp_path, cases=200, agent=agent).run_json()
    assert (done.returncode, {case["reason"] for case in report["cases"]}) == (3, {"errors"})
    assert report["calls"]["made"] < 40


def test_a_python_agent_is_retried_when_unavailable(tmp_path):
    body = "if len(LOG.read_text().splitlines()) == 1: raise Unavailable(retry_after=0.01)\nreturn RIGHT"
    project = Project(tmp_path, body, cases=1)
    assert (project.run(concurrency=1).calls, len(project.take_calls())) == ((10, 0, 0), 11)


def test_retry_after_is_honoured(tmp_path):
    arrivals = []

    def respond(request):
        arrivals.append(time.monotonic())
        return Response(429, "slow down", {"Retry-After": "1"}) if len(arrivals) == 1 else RIGHT

    with ModelServer(respond) as server:
        trial = Project(tmp_path, cases=1, agent=model_agent(server)).run(concurrency=1)
    assert (trial.gate, trial.calls) == ("pass", (10, 0, 0))
    assert arrivals[1] - arrivals[0] >= 1


@pytest.mark.parametrize(
    ("response", "why"),
    [
        (Response(429, {"error": {"message": "No more", "code": "insufficient_quota"}}), "quota is spent"),
        (Response(401, "Incorrect API key"), "Check the key"),
        (Response(404, "The model does not exist"), "model's name"),
        (Response(400, "invalid model ID"), "invalid model ID"),
        (Response(429, "tomorrow", {"Retry-After": "86400"}), "asked to wait"),
    ],
)
def test_a_hopeless_trial_stops_within_a_few_calls_and_says_why(tmp_path, response, why):
    with ModelServer(lambda request: response) as server:
        trial = Project(tmp_path, cases=50, agent=model_agent(server)).run(concurrency=64)
    assert len(server.requests) <= 3
    assert (trial.gate, set(verdicts(trial).values())) == ("undecided", {("inconclusive", "errors")})
    assert why in trial.warnings[0]


def test_requests_a_minute_spaces_the_calls(tmp_path):
    (case,) = Project(tmp_path, cases=1, agent="requests_per_minute = 1200").run().cases
    starts = sorted(run.result.started_at for run in case.runs)
    assert starts[-1] - starts[0] >= 8.5 * 50_000


def test_concurrency_backs_off_under_429s_and_recovers(tmp_path):
    lock, answered, in_flight, seen = threading.Lock(), itertools.count(), set(), []

    def respond(request):
        with lock:
            limited = len(seen) < 60
            if limited and len(in_flight) >= 3:
                return Response(429, "too many", {"Retry-After": "0.05"})
            in_flight.add(mine := next(answered))
            seen.append(len(in_flight))
        time.sleep(0.05)
        in_flight.remove(mine)
        return RIGHT

    with ModelServer(respond) as server:
        trial = Project(tmp_path, cases=30, agent=model_agent(server)).run(concurrency=16)
    assert (trial.gate, trial.calls) == ("pass", (300, 0, 0))
    assert len(server.requests) - 300 < 45
    assert 8 < max(seen) <= 16


def test_concurrency_is_shared_by_all_agents_and_capped_for_each(tmp_path):
    body = """
        mine = LOG.with_name(f"busy-{request.seed}")
        mine.touch()
        time.sleep(0.03)
        busy = len(list(LOG.parent.glob("busy-*")))
        mine.unlink()
        return {**RIGHT, "busy": busy}
    """
    tables = '[agents.support]\ntype = "python"\ntarget = "agent.py:decide"\nanswer_key = "key.csv"'
    project = Project(tmp_path, body, agent="concurrency = 2", tables=tables)

    def most_at_once(**options):
        return max(int(run.attempt.text[-3:-1]) for case in project.run(**options).cases for run in case.runs)

    assert most_at_once(concurrency=3) == 3
    assert most_at_once(concurrency=9, agents=["triage"]) == 2
