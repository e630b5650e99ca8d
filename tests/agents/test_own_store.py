"""Agents that retrieve for themselves."""

import asyncio
import json

import pytest

from memtrial_agents.callers.adapters.command import CommandConfig
from memtrial_agents.callers.adapters.python import PythonConfig
from memtrial_agents.callers.caller import LocalCaller
from memtrial_memory import Entry, InputError, Version
from support.agents import VERSION, attempt, attempts, opened, request, spec, write

OTHER = Version.of([Entry("refunds", "Refunds go to sales.")])


def agent(folder, source, config=None):
    write(folder, {"agent.py": source})
    return spec(config or PythonConfig(target="agent.py:decide"), folder, retrieves_for_itself=True)


def on_both_versions(agent):
    async def trial():
        async with opened(agent) as caller:
            return await asyncio.gather(*(caller.attempt(request(), version) for version in [VERSION, OTHER] * 3))

    return asyncio.run(trial())


def test_each_version_is_set_up_once_and_torn_down(tmp_path, capsys):
    source = """
        async def setup(version):
            print("up")
            return [version.entries[0].text]

        def teardown(store):
            print("down", store[0])

        def decide(request):
            return request.store[0]
    """
    runs = on_both_versions(agent(tmp_path, source))
    assert [done.text for done in runs] == ["Refunds go to billing.", "Refunds go to sales."] * 3
    assert all(done.read_memory for done in runs)
    lines = sorted(capsys.readouterr().out.splitlines())
    assert lines == ["down Refunds go to billing.", "down Refunds go to sales.", "up", "up"]


def test_no_setup_hook_is_found_before_any_call(tmp_path):
    with pytest.raises(InputError, match="would pass every"):
        LocalCaller(agent(tmp_path, "def decide(r): pass"))


def test_a_failed_setup_stops_the_trial_and_is_no_wrong_answer(tmp_path):
    runs = on_both_versions(agent(tmp_path, "def setup(v): 1 / 0\ndef decide(r): pass"))
    assert {(done.status, "ZeroDivisionError" in done.text) for done in runs} == {("refused", True)}


def test_a_setup_that_is_unavailable_is_tried_again(tmp_path):
    source = """
        from memtrial_agents import Unavailable
        faults = [Unavailable()]

        def setup(version):
            if faults:
                raise faults.pop()
            return "ready"

        def decide(request):
            return request.store
    """
    assert [done.status for done in attempts(agent(tmp_path, source), "a", "b")] == ["unavailable", "answered"]


def test_a_failed_teardown_spoils_nothing(tmp_path, caplog):
    assert (
        attempt(agent(tmp_path, "def setup(v): return 1\ndef teardown(s): 1 / 0\ndef decide(r): return 2")).text == "2"
    )
    assert "teardown hook failed" in caplog.text


@pytest.mark.parametrize(("handle", "answer"), [("v.id", "r.case"), ("None", "r.store")])
def test_a_store_that_is_not_read_or_not_there_is_noted(tmp_path, handle, answer):
    source = f"def setup(v): return {handle}\ndef decide(r): return {answer}"
    assert attempt(agent(tmp_path, source)).read_memory is False


def test_one_store_for_both_versions_is_warned_of(tmp_path, caplog):
    on_both_versions(agent(tmp_path, "STORE = {}\ndef setup(v): return STORE\ndef decide(r): return r.store"))
    assert "same handle for two versions" in caplog.text


def test_a_command_gets_its_handle_as_json(tmp_path):
    config = CommandConfig(command=["cat"], setup="agent.py:setup")
    done = attempt(agent(tmp_path, "import pathlib\ndef setup(v): return {'index': pathlib.Path(v.id)}", config))
    assert json.loads(done.text)["store"] == {"index": VERSION.id}
    assert attempt(agent(tmp_path, "def setup(v): return object()", config)).status == "refused"
