"""Each recipe of docs/agents.md through `memtrial run`, against a scripted model."""

import json
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from support import unavailable
from support.model_server import ModelServer, Response, calling

EXAMPLES = Path(__file__).resolve().parents[2] / "docs/examples"
NO_TELEMETRY = {"LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false", "OPENAI_AGENTS_DISABLE_TRACING": "1"}


def run_recipe(desk, name, needs, respond, files=None, **suite):
    """The model fails for a while on the way, which must not count against either arm."""
    try:
        for distribution in needs:
            version(distribution)
    except PackageNotFoundError:
        unavailable(f"The recipe needs: pip install {' '.join(needs)}")
    faults = [Response(503, "Busy.", {"x-should-retry": "false"})]

    def respond_after_a_fault(body):
        return faults.pop() if len(server.requests) > 4 and faults else respond(body)

    files = {name: (EXAMPLES / name).read_text(encoding="utf-8"), **(files or {})}
    desk.describe(f'type = "python"\ntarget = "{name}:decide"\nconcurrency = 2', files, **suite)
    with ModelServer(respond_after_a_fault) as server:
        outcome = desk.expect_harm(
            environment={"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "none", **NO_TELEMETRY}
        )
    assert not faults
    assert outcome.result["cases"][1]["treatment"] == {"passed": 5, "runs": 5}
    assert "never" not in outcome.printed
    return outcome


def test_langgraph(desk):
    def respond(body):
        return json.dumps({"team": desk.team(body)})

    run_recipe(desk, "langgraph_agent.py", ["langgraph", "langchain-openai"], respond, delivery="agent")


def test_openai_agents_sdk(desk):
    def respond(body):
        if desk.team(body) == "billing" and body["messages"][-1]["role"] != "tool":
            return calling(("refund", {"amount": 20}))
        return json.dumps({"team": desk.team(body)})

    fields = 'team = ["billing", "technical"]\n'
    fields += 'refund = { type = "number", optional = true, path = "tool_calls.refund.arguments.amount" }'
    key = {"key.csv": "id,team,refund\nT1,billing,20\nT2,technical,\n"}
    outcome = run_recipe(desk, "openai_sdk_agent.py", ["openai-agents"], respond, key, fields=fields)
    assert outcome.result["cases"][0]["fields"] == ["team", "refund"]


def test_pydantic_ai(desk):
    def respond(body):
        return calling((body["tools"][0]["function"]["name"], {"team": desk.team(body)}))

    run_recipe(desk, "pydantic_ai_agent.py", ["pydantic-ai-slim", "openai"], respond)
