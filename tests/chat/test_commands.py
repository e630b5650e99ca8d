"""`memtrial chat` and `memtrial demo incident`."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from chat.rig import citing, scripted
from memtrial.cli import cli
from memtrial_memory import Memory
from support.model_server import ModelServer


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words, input=None: CliRunner().invoke(cli, words, input=input, catch_exceptions=False)


def test_piped_lines_and_a_single_message_share_one_memory(run):
    piped = run("chat", input="I live in Lisbon.\n\nWhere do I live?\n/quit\nI live in Faro.\n")
    assert piped.exit_code == 0 and piped.stdout.count("You live in Lisbon.") == 2 and "Faro" not in piped.stdout
    assert re.search(r"The user lives in Lisbon.\n +taught at .* by: I live in Lisbon.", run("chat", "/why").stdout)
    assert "no reply yet" in run("chat", "/why", "--conversation", "other").stdout


def test_a_user_has_a_chat_of_their_own(run):
    run("chat", "I live in Lisbon.", "--user", "ana")
    assert [
        "Lisbon" in run("chat", "Where do I live?", *who).stdout for who in (["--user", "ana"], ["--user", "bo"], [])
    ] == [True, False, False]
    assert "lives in Lisbon" in run("chat", "/why", "--user", "ana").stdout


def test_a_refused_line_is_named_and_the_rest_are_answered(run):
    done = run("chat", input=b"x" * 50_000 + b"\n/wy\nMy name is \xff\x1b[2JAna\n")
    assert done.exit_code == 2 and "Line 1 was left out" in done.stderr and 'Did you mean "/why"?' in done.stderr
    assert done.stdout.startswith("Noted: Your name is \ufffd\ufffd[2JAna.")


def test_the_model_and_its_price(run, monkeypatch):
    with ModelServer(scripted(citing)) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        unpriced = run("chat", "Hello", "--model", "openai:our-own", "--daily-cap", "0.01")
        assert "price is unknown" in unpriced.stderr and "daily cap" in unpriced.stdout
        free = run("chat", "--model", "openai:our-own", "--price", "0", input="I live in Lisbon.\n/spent\n")
        said = "The user lives in Lisbon.\n\nNoted: You live in Lisbon.\n\n$0.0000 since midnight UTC.\n\n"
        assert (free.stdout, free.stderr) == (said, "")
        run("init")
        with Path("memtrial.toml").open("a") as suite:
            suite.write('\n[model]\ntype = "openai"\nmodel = "our-own"\nprice = { input = 1e6, output = 0 }\n')
        dear = run("chat", "Hello")
        assert "daily cap" in dear.stdout and dear.stderr == ""
    assert "verdicts" in [tool["function"]["name"] for tool in server.requests[-1]["tools"]]
    assert [run("chat", "Hello", "--price", price).exit_code for price in ("3", "-1,2", "nan,1", "a,b")] == [2] * 4


def test_at_a_terminal_it_prompts_until_the_end_of_input(tmp_path):
    keyboard, terminal = os.openpty()
    os.write(keyboard, b"/nonsense\nI live in Lisbon.\n\x04")
    command = [sys.executable, "-m", "memtrial", "chat"]
    done = subprocess.run(command, stdin=terminal, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    os.close(keyboard)
    os.close(terminal)
    assert done.returncode == 0 and "> Noted: You live in Lisbon." in done.stdout and "/nonsense" in done.stderr


def test_the_incident(run):
    story = run("demo", "incident", "--folder", "an incident").stdout
    steps = re.split(r"\n\d\. ", story)[1:]
    assert [re.findall(r"(?m)^  \w.*?  (\w+) ", step) for step in steps] == [
        ["active", "valid", "pending"],
        ["revised", "invalid", "blocked"],
        ["revised", "active", "invalid", "blocked"],
    ]
    why, serve = map(shlex.split, re.findall(r"(?m)^To .*: memtrial (.*)", story))
    assert "blocked by" in run(*why).stdout and serve[:2] == ["serve", "--db"]
    with Memory.open(serve[2], read_only=True) as memory:
        assert [belief.generation for belief in memory.history("latency.cause")] == [1, 2]
