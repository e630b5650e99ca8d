import json
import subprocess

import pytest

from memtrial_agents.callers.adapters.python import PythonConfig
from support.agents import TRACEPARENT, attempt, attempts, eventually, is_running, spec, write

IMPORTS = """import asyncio, copy, dataclasses, enum, json, pathlib, subprocess, sys, threading, time, types
import pydantic
from memtrial_agents import Refused, Reply, ToolCall, Unavailable
HERE = pathlib.Path(__file__).parent
"""
both_kinds = pytest.mark.parametrize("kind", ["def", "async def"])


def agent(folder, source, timeout=30):
    write(folder, {"agent.py": source})
    (folder / "agent.py").write_text(IMPORTS + (folder / "agent.py").read_text())
    return spec(PythonConfig(target="agent.py:decide"), folder, timeout=timeout)


@both_kinds
def test_the_request_and_the_answer(tmp_path, kind):
    done = attempt(agent(tmp_path, f"{kind} decide(r): return [r.case['id'], r.entries[0].key, r.seed, r.traceparent]"))
    assert json.loads(done.text) == ["T1", "refunds", 7, TRACEPARENT]


@pytest.mark.parametrize(
    "answer",
    [
        "{'team': 'it'}",
        """'{"team": "it"}'""",
        "Reply({'team': enum.Enum('Team', {'IT': 'it'}).IT})",
        "dataclasses.make_dataclass('Answer', ['team'])('it')",
        "pydantic.create_model('Answer', team=str)(team='it')",
        "asyncio.sleep(0, {'team': 'it'})",
    ],
)
def test_each_kind_of_answer(tmp_path, answer):
    assert attempt(agent(tmp_path, f"def decide(r): return {answer}")).text == '{"team": "it"}'


@pytest.mark.parametrize(
    "call",
    [
        "ToolCall('refund', {'amount': 5})",
        "{'name': 'refund', 'args': {'amount': 5}}",
        """{'function': {'name': 'refund', 'arguments': '{"amount": 5}'}}""",
        "types.SimpleNamespace(tool_name='refund', args={'amount': 5})",
    ],
)
def test_each_way_to_write_a_tool_call(tmp_path, call):
    done = attempt(agent(tmp_path, f"def decide(r): return Reply(tool_calls=[{call}])"))
    assert json.loads(done.tool_calls) == [{"name": "refund", "arguments": {"amount": 5}}]


@both_kinds
@pytest.mark.parametrize(
    ("body", "status", "says"),
    [
        ("r.case['nope']", "crashed", "KeyError: 'nope'\n  agent.py, line 5, in decide"),
        ("sys.exit(0)", "crashed", "SystemExit"),
        ("raise KeyboardInterrupt", "crashed", "KeyboardInterrupt"),
        ("raise asyncio.CancelledError", "crashed", "CancelledError"),
        ("raise TimeoutError('its own')", "crashed", "its own"),
        ("next(iter(()))", "crashed", "StopIteration"),
        ("return 'é' * 600_000", "crashed", "over the limit"),
        ("raise Unavailable('busy')", "unavailable", "busy"),
        ("raise Refused('wrong key')", "refused", "wrong key"),
        ("raise ExceptionGroup('', [ValueError(), Unavailable('busy')])", "unavailable", "busy"),
    ],
)
def test_each_failure_and_the_run_after_it(tmp_path, kind, body, status, says):
    for done in attempts(agent(tmp_path, f"{kind} decide(r): {body}"), "a", "b"):
        assert (done.status, says in done.text) == (status, True)


@pytest.mark.parametrize(
    ("answer", "read"),
    [
        ("r.case", False),
        ("r.memory", True),
        ("len(r.entries)", True),
        ("dataclasses.asdict(r)", True),
        ("list(vars(r))", True),
        ("copy.deepcopy(r).memory", True),
    ],
)
def test_whether_the_agent_read_its_memory(tmp_path, answer, read):
    assert attempt(agent(tmp_path, f"def decide(r): return {answer}")).read_memory is read


@pytest.mark.parametrize(
    "source",
    [
        "def decide(r): return work(r)",
        "async def decide(r): return await asyncio.to_thread(work, r)",
        "async def decide(r): return await asyncio.sleep(300 if r.case['text'] == 'stuck' else 0, 'fine')",
    ],
)
def test_runs_that_do_not_return_leave_room_for_the_next(tmp_path, source):
    work = "def work(r): return time.sleep(3) if r.case['text'] == 'stuck' else 'fine'\n"
    *stuck, last = attempts(agent(tmp_path, work + source, timeout=1), *["stuck"] * 40, "quick", together=True)
    assert {done.text for done in stuck} == {"No reply within the timeout of 1 s."}
    assert last.text == "fine"


@both_kinds
def test_a_busy_loop_is_ended(tmp_path, kind):
    source = f"""
        def spin(r):  # apart, since Python 3.13 can skip a `finally` around a bare loop that is interrupted
            while r.case["text"] == "spin":
                pass

        {kind} decide(r):
            try:
                spin(r)
            finally:
                (HERE / r.case["text"]).touch()
            return str(id(asyncio._get_running_loop()))
    """
    before, spun, after = attempts(agent(tmp_path, source, timeout=0.5), "a", "spin", "b")
    assert spun.status == "crashed"
    assert eventually((tmp_path / "spin").exists)
    assert (after.status, after.text) == ("answered", before.text)  # the same loop, so its clients still work


def test_a_run_that_blocks_the_loop_is_the_only_one_to_crash(tmp_path):
    source = """
        async def block():
            threading.Event().wait()

        async def decide(r):
            if r.case["text"] == "block":
                await asyncio.create_task(block())
            await asyncio.sleep(0.05)
            return "fine"
    """
    runs = attempts(agent(tmp_path, source, timeout=0.5), "a", "block", "b", together=True)
    assert [done.status for done in runs] == ["unavailable", "crashed", "unavailable"]


def test_a_blocked_loop_is_replaced(tmp_path):
    source = "async def decide(r): return threading.Event().wait() if r.case['text'] == 'block' else 'fine'"
    runs = attempts(agent(tmp_path, source, timeout=0.3), "block", "a")
    assert [done.status for done in runs] == ["crashed", "answered"]


def test_runs_that_are_late_only_because_others_block_are_not_wrong(tmp_path):
    runs = attempts(agent(tmp_path, "async def decide(r): time.sleep(0.4)", timeout=1), *"abcde", together=True)
    assert {done.status for done in runs} == {"answered", "unavailable"}


@pytest.mark.parametrize(
    "source",
    [
        "def decide(r): subprocess.run(COMMAND, shell=True, cwd=HERE, capture_output=True)",
        "async def decide(r): await (await asyncio.create_subprocess_shell(COMMAND, cwd=HERE)).communicate()",
    ],
)
def test_the_process_that_a_timed_out_run_waits_for_is_ended_and_no_other(tmp_path, source):
    agent_source = f"""
        COMMAND = "sleep 300 & echo $$ $! > pids; wait"
        {source}
    """
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        assert attempt(agent(tmp_path, agent_source, timeout=1)).status == "crashed"
        assert eventually(lambda: not any(map(is_running, (tmp_path / "pids").read_text().split())))
        assert other.poll() is None
