"""Neither Claude Code nor Codex runs here. A script prints events that were written from their documentation."""

import json

import pytest

from memtrial_agents.callers.adapters.presets import PRESETS
from memtrial_agents.protocol import Crash, Refused, Unavailable
from support.repositories import FIELDS, OBEY

USED = {"inputTokens": 10, "outputTokens": 50, "cacheReadInputTokens": 900, "cacheCreationInputTokens": 90}
RESULT = {"type": "result", "subtype": "success", "is_error": False, "result": "Déjà done.", "total_cost_usd": 0.25}
CLAUDE = [
    {"type": "system", "subtype": "init", "session_id": "s1"},
    {"type": "assistant", "message": {"content": [{"type": "text", "text": "Looking."}]}},
    {
        "type": "assistant",
        "message": {"content": [{"type": "tool_use", "id": "a", "name": "Bash", "input": {"command": "ls"}}]},
    },
    {"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": "a", "content": "app.txt"}]}},
    {"type": "assistant", "message": {"content": [{"type": "tool_use", "id": "b", "name": "Edit", "input": {}}]}},
    RESULT
    | {"usage": {"input_tokens": 1}, "modelUsage": {"large": USED, "subagent": {"inputTokens": 5, "outputTokens": 1}}},
]
COMMAND = {"id": "1", "type": "command_execution", "command": "ls", "exit_code": 0}
CODEX = [
    {"type": "thread.started", "thread_id": "s1"},
    {"type": "item.started", "item": COMMAND},
    {"type": "item.completed", "item": COMMAND},
    {"type": "item.completed", "item": {"id": "2", "type": "error", "message": "A notice."}},
    {
        "type": "item.completed",
        "item": {"id": "3", "type": "mcp_tool_call", "server": "s", "tool": "find", "arguments": {}},
    },
    {"type": "item.completed", "item": {"id": "4", "type": "agent_message", "text": "Déjà done."}},
    {"type": "turn.completed", "usage": {"input_tokens": 1005, "cached_input_tokens": 900, "output_tokens": 51}},
]


def printed(events):
    return "A notice that is not JSON\r\n" + "\n".join(json.dumps(event, ensure_ascii=False) for event in events)


def read(preset, events, exit_message=""):
    stream = PRESETS[preset]()
    for byte in printed(events).encode():
        stream.add(bytes([byte]))
    return stream.reply(exit_message, None)


@pytest.mark.parametrize(
    ("preset", "events", "tools", "cost"),
    [("claude-code", CLAUDE, ["Bash", "Edit"], 0.25), ("codex", CODEX, ["command_execution", "find"], 0.001107)],
)
def test_a_trial_reads_the_reply_tool_calls_tokens_and_cost(shop, preset, events, tools, cost):
    (shop.notes / "events").write_text(printed(events), encoding="utf-8")
    fields = FIELDS + f'looks = {{ type = "count", path = "tool_calls.{tools[0]}", expect = 1 }}'
    settings = f'preset = "{preset}"\nprice = {{ input = 1, output = 2 }}'
    shop.describe(OBEY + 'cat - "$NOTES/events"', fields, agent=settings)
    shop.edit()
    (case,) = shop.run().cases
    attempt = case.runs[0].attempt
    assert (case.treatment.passed, attempt.text) == (2, "Déjà done.")
    assert [call["name"] for call in json.loads(attempt.tool_calls)] == tools
    assert (attempt.tokens.input, attempt.tokens.cached, attempt.tokens.output) == (1005, 900, 51)
    assert attempt.cost == pytest.approx(cost)


def failed(text, **more):
    return [*CLAUDE[:-1], RESULT | {"is_error": True, "result": text, **more}]


@pytest.mark.parametrize(
    ("preset", "events", "exit_message", "kind"),
    [
        ("claude-code", failed("Invalid API key · Please run /login"), "Exit code 1.", Refused),
        ("claude-code", failed("API Error: 529 Overloaded"), "", Unavailable),
        ("claude-code", failed("", subtype="error_max_turns"), "Exit code 1.", Crash),
        ("claude-code", CLAUDE[:-1], "", Unavailable),
        ("claude-code", CODEX, "", Refused),
        ("claude-code", [{"type": "assistant", "message": 3}], "", Refused),
        (
            "codex",
            [*CODEX[:-1], {"type": "turn.failed", "error": {"message": "429 Too Many Requests"}}],
            "",
            Unavailable,
        ),
        ("codex", [CODEX[0], {"type": "error", "message": "401 Unauthorized"}], "Exit code 1.", Refused),
        ("codex", [*CODEX[:-1], {"type": "turn.failed", "error": {"message": "Out of context."}}], "", Crash),
        ("codex", CODEX[:-1], "Ended by signal 9.", Crash),
        ("codex", [], "Exit code 2.", Refused),
    ],
)
def test_the_provider_s_trouble_is_told_from_the_agent_s(preset, events, exit_message, kind):
    with pytest.raises(kind) as raised:
        read(preset, events, exit_message)
    assert type(raised.value) is kind


def test_codex_may_reconnect():
    assert read("codex", [{"type": "error", "message": "Reconnecting... 1/5"}, *CODEX]).output == "Déjà done."


def test_a_run_that_failed_keeps_its_cost(shop):
    (shop.notes / "events").write_text(printed(failed("", subtype="error_max_turns")), encoding="utf-8")
    shop.describe('cat "$NOTES/events"; exit 1', agent='preset = "claude-code"')
    shop.edit()
    trial = shop.run(max_cost=0.6)
    assert [(run.attempt.status, run.attempt.cost) for run in trial.cases[0].runs] == [("crashed", 0.25)] * 2
