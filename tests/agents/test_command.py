import asyncio
import json

import pytest

from memtrial_agents.callers.adapters.command import CommandConfig
from memtrial_memory import InputError
from support.agents import TRACEPARENT, VERSION, attempt, eventually, is_running, opened, request, spec, write

WITH_A_CHILD = "sleep 300 & echo $$ $! > pids.new; mv pids.new pids; "


def script(folder, text, timeout=30, **settings):
    write(folder, {"agent.sh": text})
    return spec(CommandConfig(command=["sh", "agent.sh"], **settings), folder, timeout=timeout)


def all_ended(folder):
    return eventually(lambda: not any(map(is_running, (folder / "pids").read_text().split())))


def test_the_request_arrives_on_standard_input(tmp_path):
    given = json.loads(attempt(script(tmp_path, "cat"), "naïve $(touch ran) 中文").text)
    assert (given["case"]["text"], given["memory"]) == ("naïve $(touch ran) 中文", VERSION.text)
    assert not (tmp_path / "ran").exists()


def test_the_environment_has_the_traceparent_and_the_settings(tmp_path):
    agent = script(tmp_path, 'echo "$TRACEPARENT $MODE"; echo noise >&2', env={"MODE": "test"})
    assert attempt(agent).text == f"{TRACEPARENT} test\n"


def test_no_shell_reads_the_arguments(tmp_path):
    assert attempt(spec(CommandConfig(command=["echo", "$HOME; *"]), tmp_path)).text == "$HOME; *\n"


@pytest.mark.parametrize(
    ("text", "status", "says"),
    [
        ("echo '{}'; echo broken >&2; exit 3", "crashed", "Exit code 3.\nbroken"),
        ("kill -9 $$", "crashed", "signal 9"),
        ("exit 75", "unavailable", "Exit code 75"),
        ("yes", "crashed", "over the limit"),
        ("head -c 1000001 /dev/zero; sleep 300", "crashed", "over the limit"),
        ("yes noise | head -c 5000000 >&2; echo the cause >&2; exit 1", "crashed", "the cause"),
        (r"printf 'a\377\000b'", "answered", "a\ufffd\ufffdb"),
    ],
)
def test_each_ending(tmp_path, text, status, says):
    done = attempt(script(tmp_path, text))
    assert (done.status, says in done.text, len(done.text) < 2100) == (status, True, True)


def test_input_that_is_never_read_does_no_harm(tmp_path):
    assert attempt(script(tmp_path, "echo done"), "x" * 3_000_000).text == "done\n"
    assert "timeout" in attempt(script(tmp_path, "sleep 300", timeout=0.3), "x" * 3_000_000).text


def test_no_child_outlives_a_timeout(tmp_path):
    assert "timeout" in attempt(script(tmp_path, WITH_A_CHILD + "wait", timeout=1)).text
    assert all_ended(tmp_path)


def test_a_child_that_holds_the_output_open_does_not_hold_up_the_answer(tmp_path):
    assert attempt(script(tmp_path, WITH_A_CHILD + "echo done")).text == "done\n"
    assert all_ended(tmp_path)


def test_no_child_outlives_a_stopped_trial(tmp_path):
    async def stop_midway():
        async with opened(script(tmp_path, WITH_A_CHILD + "wait")) as caller:
            call = asyncio.create_task(caller.attempt(request(), VERSION))
            await asyncio.to_thread(eventually, (tmp_path / "pids").exists)
            call.cancel()
            await call

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(stop_midway())
    assert all_ended(tmp_path)


@pytest.mark.parametrize(
    ("program", "says"), [("nonesuch", "neither on PATH"), ("node agent.js", "no shell"), ("./agent.sh", "chmod")]
)
def test_a_program_that_cannot_start_is_found_before_any_call(tmp_path, program, says):
    write(tmp_path, {"agent.sh": "echo"})
    with pytest.raises(InputError, match=says):
        attempt(spec(CommandConfig(command=[program]), tmp_path))


def test_a_script_saved_with_windows_line_ends_stops_the_trial(tmp_path):
    (tmp_path / "agent.sh").write_bytes(b"#!/bin/sh\r\necho\r\n")
    (tmp_path / "agent.sh").chmod(0o755)
    done = attempt(spec(CommandConfig(command=["./agent.sh"]), tmp_path))
    assert (done.status, "line ends" in done.text) == ("refused", True)
