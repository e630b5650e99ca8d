"""Exit 2, before any call, with a message that says what, where and how to fix it."""

import subprocess
import sys

import pytest

import memtrial
from support.suites import Project


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("key.csv", "C1,link", "C1,lnik", 'key.csv, row 3, column decision: "lnik" is not one of link, new. Did you'),
        ("key.csv", "C1,link", "C1,", "row 3, column decision: the value is empty"),
        ("key.csv", "C1,link\n", "", "no row for 1 of the cases: C1"),
        ("cases.csv", "C1,", "C0,", '"C0" is also the id in row 2'),
        ("memtrial.toml", "cases.csv", "case.csv", 'Did you mean "cases.csv"'),
        (
            "memtrial.toml",
            "name =",
            "repetition = 3\nname =",
            'repetition: there is no such setting. Did you mean "rep',
        ),
        ("memtrial.toml", "name =", "repetitions = 0\nname =", "repetitions: it should be greater than or equal to 1"),
        ("memtrial.toml", '"python"', '"pyton"', 'agents.triage.type: "pyton" is not one of bedrock, command'),
        (
            "memtrial.toml",
            "target =",
            "timout = 1\ntarget =",
            "agents.triage.timout: there is no such setting. Did you",
        ),
        (
            "memtrial.toml",
            "[fields]",
            '[memory]\ndelivery = "recal"\n[fields]',
            'toml, memory.delivery: "recal" is not',
        ),
        ("memtrial.toml", "[fields]", '[memory]\nquery = ["txt"]\n[fields]', "memory.query: "),
        ("memtrial.toml", '["link", "new"]', "{ pattern = '(' }", "fields.decision: its pattern is not a regular"),
        ("memtrial.toml", '"desk"', "“desk”", "curly quotes"),
        ("memtrial.toml", "name =", "name\u00a0=", "no-break"),
        ("memtrial.toml", "[fields]", "[fields", "is not valid TOML"),
        ("memtrial.toml", ":decide", ":decid", 'has no function "decid". Did you mean "decide"'),
        ("agent.py", "import json", "import no_such_module, json", "ModuleNotFoundError"),
    ],
)
def test_a_mistake_in_a_file_is_named(tmp_path, name, old, new, message):
    project = Project(tmp_path)
    project.edit(name, old, new)
    with pytest.raises(memtrial.InputError) as refusal:
        project.run()
    assert message in str(refusal.value)
    assert project.take_calls() == []


def test_all_mistakes_are_listed_at_once(tmp_path):
    project = Project(tmp_path)
    project.write("key.csv", "id,decision,role\nC0,maybe,\nC1,link,hlep\nC2,link,\nC9,link,\n")
    with pytest.raises(memtrial.InputError, match=r"(?s)3 problems.*maybe.*hlep.*C9"):
        project.run()


@pytest.mark.parametrize(
    "agent",
    [
        'type = "openai"\nmodel = "m"\napi_key = "sk-123456789"',
        'type = "http"\nurl = "http://127.0.0.1:1"\nbody = { auth = { apiKey = "sk-123456789" } }',
        'type = "command"\ncommand = ["cat", "--api-key", "sk-123456789"]',
        'type = "command"\ncommand = ["cat", "--password=sk-123456789"]',
    ],
)
def test_a_literal_key_is_refused_without_being_repeated(tmp_path, agent):
    with pytest.raises(memtrial.InputError, match="env:NAME") as refusal:
        Project(tmp_path, agent=agent).run()
    assert "sk-1" not in str(refusal.value)


def test_an_unknown_option_is_answered_with_the_known_ones(tmp_path):
    with pytest.raises(memtrial.InputError, match='Did you mean "quick"'):
        Project(tmp_path).run(quik=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "--control", "none"], "--treatment"),
        (["run", "--control", "none", "--treatment", "treatmnt.md"], "treatment.md"),
        (["run", "other.toml", *Project.ARMS], "memtrial init"),
        (["run", *Project.ARMS, "--case", "C7"], '"C7" is not one of'),
        (["run", *Project.ARMS, "--split", "holdout"], "nothing to run"),
        (["run", *Project.ARMS, "--json", "key.csv/out.json"], "Cannot write"),
        (["run", *Project.ARMS, "--db", "key.csv"], "not a database"),
        (["report"], "no trial"),
        (["rnu"], 'Did you mean "run"'),
    ],
)
def test_bad_usage_exits_2(tmp_path, arguments, message):
    project = Project(tmp_path)
    done = project.command(*arguments)
    assert (done.returncode, project.take_calls()) == (2, [])
    assert message in done.stderr


def test_a_cases_file_with_only_a_header_exits_2(tmp_path):
    done = Project(tmp_path, cases=0).command("run", *Project.ARMS)
    assert (done.returncode, "no cases" in done.stderr) == (2, True)


def test_help_imports_nothing_heavy():
    script = "import sys, atexit; atexit.register(lambda: print(*sys.modules)); import memtrial.__main__"
    shown = subprocess.run([sys.executable, "-c", script, "--help"], capture_output=True, text=True, check=True).stdout
    assert "Usage:" in shown
    assert not {"pydantic", "rich", "numpy", "aiohttp", "sqlite3", "asyncio"} & set(shown.split())


def test_a_bug_exits_3_with_a_traceback_that_holds_no_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("DESK_KEY", "sk-desk-123456789")
    code = """
import os, memtrial.api, memtrial.cli
memtrial.api.Project.open = lambda *args, **options: {}[os.environ["DESK_KEY"]]
memtrial.cli.main()"""
    done = subprocess.run([sys.executable, "-c", code, "report"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "KeyError: '[secret]'" in done.stderr, "sk-desk" in done.stderr) == (3, True, False)
