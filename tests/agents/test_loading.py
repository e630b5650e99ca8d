"""Which of the user's code runs."""

import asyncio
import sys

import pytest

from memtrial_agents.callers.adapters.python import PythonConfig
from memtrial_agents.callers.caller import LocalCaller
from memtrial_memory import InputError
from support.agents import VERSION, attempt, opened, request, spec, write


def agent(folder, target="agent.py:decide"):
    return spec(PythonConfig(target=target), folder)


async def say(caller):
    return (await caller.attempt(request(), VERSION)).text


@pytest.mark.parametrize(
    ("source", "target", "says"),
    [
        ("", "other.py:decide", "does not exist"),
        ("def decide(r): pass", "agent.py:decied", 'Did you mean "decide"'),
        ("def decide(): pass", "agent.py:decide", "takes one argument"),
        ("def decide(r:", "agent.py:decide", "SyntaxError"),
        ("import nonesuch", "agent.py:decide", "No module named 'nonesuch'"),
        ("raise SystemExit(0)", "agent.py:decide", "SystemExit"),
        ("from . import notes", "agent.py:decide", "package.module:function"),
        ("", "nonesuch.agent:decide", "No module named"),
    ],
)
def test_a_mistake_is_found_before_any_call_and_leaves_nothing_behind(tmp_path, source, target, says):
    write(tmp_path, {"agent.py": source})
    path = list(sys.path)
    with pytest.raises(InputError, match=says):
        LocalCaller(agent(tmp_path, target))
    assert sys.path == path


@pytest.mark.parametrize(
    ("helper", "statement"),
    [("desk_notes.py", "import desk_notes"), ("desk/desk_notes.py", "from desk import desk_notes")],
)
@pytest.mark.parametrize("target", ["agent.py:decide", "agent:decide"])
def test_an_edit_between_trials_is_seen_even_within_the_second(tmp_path, monkeypatch, helper, statement, target):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    for word in ("one", "two"):
        source = f"{statement}\ndef decide(r): return '{word} ' + desk_notes.WORD"
        write(tmp_path, {"agent.py": source, helper: f"WORD = '{word}'"})
        assert attempt(agent(tmp_path, target)).text == f"{word} {word}"


def test_two_agents_share_a_module_until_both_are_closed(tmp_path):
    source = "import tally\ndef decide(r):\n    import tally\n    return next(tally.CALLS)"
    write(tmp_path, {"a.py": source, "b.py": source, "tally.py": "CALLS = iter(range(9))"})

    async def trial():
        first = LocalCaller(agent(tmp_path, "a.py:decide"))
        async with opened(agent(tmp_path, "b.py:decide")) as second:
            said = [await say(first), await say(second)]
            await first.close()
            return [*said, await say(second)]

    assert asyncio.run(trial()) == asyncio.run(trial()) == ["0", "1", "2"]


def test_two_agents_each_get_their_own_module_of_one_name(tmp_path):
    source = "import wording\ndef decide(r): return wording.WORD"
    for name in "ab":
        write(tmp_path / name, {"agent.py": source, "wording.py": f"WORD = '{name}'"})

    async def trial():
        async with opened(agent(tmp_path, "a/agent.py:decide")) as a, opened(agent(tmp_path, "b/agent.py:decide")) as b:
            return await say(a), await say(b)

    assert asyncio.run(trial()) == ("a", "b")


def test_an_edit_is_seen_while_an_earlier_trial_is_still_open(tmp_path):
    write(tmp_path, {"agent.py": "import wording\ndef decide(r): return wording.WORD", "wording.py": "WORD = 'old'"})

    async def trials():
        async with opened(agent(tmp_path)) as earlier:
            write(tmp_path, {"wording.py": "WORD = 'new'"})
            async with opened(agent(tmp_path)) as later:
                return await say(earlier), await say(later)

    assert asyncio.run(trials()) == ("old", "new")


def test_an_agent_that_changes_its_case_does_not_change_the_next_runs(tmp_path):
    write(tmp_path, {"agent.py": "def decide(r): return r.case.pop('id')"})
    shared = request()

    async def twice():
        async with opened(agent(tmp_path)) as caller:
            return [(await caller.attempt(shared, VERSION)).text for _ in range(2)]

    assert asyncio.run(twice()) == ["T1", "T1"]
