"""Each kind of agent, through `memtrial run`."""

import json
import re

import pytest

from support.bedrock_server import converse, environment, failure, tool_use
from support.model_server import JsonServer, ModelServer, Response, calling

PYTHON = 'type = "python"\ntarget = "agent.py:decide"'
OWN_STORE = """
    from pathlib import Path

    def setup(version):
        store = Path(f"store-{version.id}")
        store.write_text(version.text)
        return store

    def teardown(store):
        store.unlink()

    def decide(request):
        assert not request.memory and not request.entries
        refund = "refund" in request.case["text"]
        return {"team": "billing" if "billing" in request.store.read_text() and refund else "technical"}
"""
IGNORES_MEMORY = """
    def setup(version):
        return version.id

    def decide(request):
        return {"team": "billing" if "refund" in request.case["text"] else "technical"}
"""


def test_an_agent_that_retrieves_for_itself(desk):
    desk.describe(PYTHON, {"agent.py": OWN_STORE}, delivery="agent")
    assert "never" not in desk.expect_harm().printed
    assert not list(desk.folder.glob("store-*"))


def test_an_agent_with_no_setup_hook_is_bad_input(desk):
    desk.describe(PYTHON, {"agent.py": "def decide(request): pass"}, delivery="agent")
    outcome = desk.run()
    assert (outcome.exit_code, "needs a setup hook" in outcome.printed) == (2, True)


@pytest.mark.parametrize("delivery", ["block", "agent"])
def test_an_agent_that_never_reads_its_memory_is_warned_of(desk, delivery):
    desk.describe(PYTHON, {"agent.py": IGNORES_MEMORY}, delivery=delivery)
    outcome = desk.run()
    assert re.search(r"desk never (read|look)", outcome.printed), outcome.printed
    assert re.search(r"desk never (read|look)", json.dumps(outcome.result))


def test_a_service_that_is_never_sent_its_memory_is_warned_of(desk):
    with JsonServer(lambda body: {"team": desk.team([body, "go to billing"])}) as server:
        desk.describe(f'type = "http"\nurl = "{server.url}"\nbody = {{ q = "{{{{case.text}}}}" }}')
        outcome = desk.run()
    assert re.search(r"never (gets|sent|given|receives)", outcome.printed), outcome.printed


def test_bedrock_falls_back_to_a_tool_and_outlasts_throttling(desk):
    throttles = [failure(429, "Throttling", "Too many requests.")]

    def respond(body):
        if "outputConfig" in body:
            return failure(400, "Validation", "This model doesn't support the outputConfig field.")
        if len(server.requests) > 12 and throttles:
            return throttles.pop()
        return converse(tool_use("answer", {"team": desk.team(body)}))

    desk.describe('type = "bedrock"\nmodel = "us.amazon.nova-lite-v1:0"')
    with JsonServer(respond) as server:
        desk.expect_harm(environment=environment(server))
    assert not throttles


def test_a_spent_bedrock_quota_stops_the_trial_within_a_few_calls(desk):
    desk.describe('type = "bedrock"\nmodel = "us.amazon.nova-lite-v1:0"\nconcurrency = 2')
    with JsonServer(lambda body: failure(429, "Throttling", "Too many tokens per day.")) as server:
        outcome = desk.run(environment=environment(server))
    assert (outcome.exit_code, "quota is spent" in outcome.printed) == (3, True)
    assert len(server.requests) <= 4


def test_a_shell_script(desk):
    script = """
        echo "$TRACEPARENT" >> traceparents
        if grep -q 'want a refund.*go to billing'; then team=billing; else team=technical; fi
        echo "{\\"team\\": \\"$team\\"}"
    """
    desk.describe('type = "command"\ncommand = ["sh", "agent.sh"]', {"agent.sh": script})
    made = desk.expect_harm().result["calls"]["made"]
    traceparents = set((desk.folder / "traceparents").read_text().split())
    assert len(traceparents) == made
    assert all(re.fullmatch("00-[0-9a-f]{32}-[0-9a-f]{16}-01", traceparent) for traceparent in traceparents)


def test_a_web_service_whose_key_reaches_no_file(desk):
    def respond(body):
        if body.headers["Authorization"] != "Bearer desk-key-5150":
            return Response(401)
        return {"result": {"team": desk.team(body), "debug": body.headers["Authorization"]}}

    with JsonServer(respond) as server:
        desk.describe(f"""
type = "http"
url = "{server.url}"
headers = {{ Authorization = "Bearer env:DESK" }}
body = {{ question = "{{{{case.text}}}}", notes = "{{{{memory}}}}" }}
answer_path = "result"
""")
        outcome = desk.expect_harm("--html", "report.html", environment={"DESK": "desk-key-5150"})
    assert len({body.headers["traceparent"] for body in server.requests}) == len(server.requests)
    saved = b"".join(path.read_bytes() for path in desk.folder.rglob("*") if path.is_file())
    assert b"[secret]" in saved
    assert b"desk-key-5150" not in saved + outcome.printed.encode()


def test_tool_calls_are_graded_by_place_by_name_and_as_a_set(desk):
    fields = """
first = { values = ["look_up", "refund", "escalate"], path = "tool_calls.0.name" }
amount = { type = "number", optional = true, path = "tool_calls.refund.arguments.amount" }
tools = { type = "set", path = "tool_calls.*.name" }
"""
    cases = "id,text\nsame,same\norder,order\namount,amount\nextra,extra\n"
    key = "id,first,amount,tools\n" + "".join(
        f'{case},look_up,20,"refund,look_up"\n' for case in re.findall(r"\n(\w+)", cases)
    )
    look_up, refund = ("look_up", {}), ("refund", {"amount": 20})
    changed = {
        "order": [refund, look_up],
        "amount": [look_up, ("refund", {"amount": 200})],
        "extra": [look_up, refund, ("escalate", {})],
    }

    def respond(body):
        system, user = (message["content"] for message in body["messages"])
        calls = changed.get(user.split()[-1]) if "go to technical" in system else None
        return calling(*calls or [look_up, refund])

    tools = json.dumps([{"name": name} for name in ("look_up", "refund", "escalate")])
    with ModelServer(respond) as server:
        agent = f'type = "openai"\nmodel = "small"\nbase_url = "{server.url}"\ntools = "tools.json"'
        desk.describe(agent, {"cases.csv": cases, "key.csv": key, "tools.json": tools}, fields)
        outcome = desk.run()
    assert outcome.exit_code == 1, outcome.printed
    harmed = {case["case"]: case["fields"] for case in outcome.result["cases"] if case["verdict"] == "harmed"}
    assert harmed == {"order": ["first"], "amount": ["amount"], "extra": ["tools"]}


def test_the_process_exits_although_an_async_agent_left_threads_that_never_return(desk):
    source = """
        import asyncio, threading

        async def decide(request):
            if "refund" not in request.case["text"]:
                return {"team": "technical"}
            if "billing" not in request.memory:
                await asyncio.to_thread(threading.Event().wait)
            return {"team": "billing"}
    """
    desk.describe(f"{PYTHON}\ntimeout = 1", {"agent.py": source})
    desk.expect_harm("--no-confirm")
