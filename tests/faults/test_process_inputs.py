"""Repeated flags, text in logs, secrets that are not needed, merge queues and working folders."""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import click
import pytest
import yaml

import memtrial
from memtrial.cli import _exit_code, cli
from memtrial.cli.output import defuse
from support.suites import Project

HARM = "return WRONG if edited and case == 'C1' else RIGHT"
COMMANDS = "x\\n::error::a ##[error]b"
PYTEST_ARMS = ("--memtrial-control=control.md", "--memtrial-treatment=treatment.md")


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["memtrial", *arguments])
        return _exit_code(), "".join(capfd.readouterr())

    return run


def run_pytest(folder, *arguments):
    words = [sys.executable, "-m", "pytest", "-p", "memtrial.pytest_plugin", "memtrial.toml", "-rA", *arguments]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True, timeout=120)
    return done.returncode, done.stdout + done.stderr


def is_defused(log):
    return "## [error]b" in log and "##[" not in log and not any(x.strip().startswith("::") for x in log.splitlines())


def single_options(group, path=()):
    context = click.Context(group)
    for name in group.list_commands(context):
        found = group.get_command(context, name)
        if isinstance(found, click.Group):
            yield from single_options(found, (*path, name))
        options = (one for one in found.params if isinstance(one, click.Option))
        yield from (((*path, name), one.opts[0]) for one in options if not one.multiple and not one.is_flag)


def test_no_command_drops_a_repeated_option(command, tmp_path):
    options = list(single_options(cli))
    assert {(("run",), "--control"), (("init",), "--memory")} < set(options)
    for path, flag in options:
        code, said = command(*path, flag, "a", flag, "b")
        assert code == 2 and f"{flag} takes one value, and was given 2" in said, path
    assert not list(tmp_path.iterdir())


def test_a_repeat_that_drops_nothing_is_allowed(command, tmp_path):
    Project(tmp_path)
    assert command("run", *Project.ARMS, *Project.ARMS, "--quick", "--quick", "--case", "C0", "--case", "C1")[0] == 0


@pytest.mark.parametrize(
    ("more", "words"),
    [
        (["--memtrial-treatment=control.md"], "takes one value"),
        (["--memtrial-option=cases=C1", "--memtrial-option=cases=C2"], "Give it once"),
    ],
)
def test_pytest_drops_no_repeated_option(tmp_path, more, words):
    Project(tmp_path, HARM)
    code, said = run_pytest(tmp_path, *PYTEST_ARMS, *more)
    assert code > 1 and words in said


def test_pytest_does_not_pass_when_an_agent_ends_it(tmp_path):
    Project(tmp_path, "os._exit(0)")
    code, said = run_pytest(tmp_path, *PYTEST_ARMS)
    assert code == 3 and "called os._exit" in said


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("a\n \t::error::x", "a\n \t: :error::x"),
        ("a\r::stop-commands::x", "a\r: :stop-commands::x"),
        ("x ###[error]y ##vso[task.complete]", "x ### [error]y ## vso[task.complete]"),
        ("std::vector\n::: note\n## [Title]", "std::vector\n::: note\n## [Title]"),
    ],
)
def test_only_a_runners_commands_are_changed(text, shown):
    assert defuse(text) == defuse(shown) == shown


def test_no_text_becomes_a_command_in_a_log(command, tmp_path):
    project = Project(tmp_path, "return {'decision': 'x ##[error]b'} if edited and case == 'C1' else RIGHT")
    project.write("treatment.md", "- A plain note.\n\n```\nEDITED\n::error::a ##[error]b\n```\n")
    for arguments in (
        ("run", *Project.ARMS, "--blame", "--markdown", "/dev/stdout"),
        ("memory", "show", "treatment.md"),
        ("run", *Project.ARMS, "--split", "x\n::error::a ##[error]b"),
    ):
        assert is_defused(command(*arguments)[1]), arguments
    command("blame", "--json", "blame.json")
    assert "##[" not in (written := (tmp_path / "blame.json").read_text()) and "##[error]b" in str(json.loads(written))
    said = command("memory", "show", "treatment.md", "--json")[1]
    assert "##[" not in said and "##[error]b" in str(json.loads(said))


def test_nor_does_a_refusal_or_a_logged_warning(tmp_path):
    project = Project(tmp_path, f"import memtrial; raise memtrial.Refused('{COMMANDS}')")
    project.edit("memtrial.toml", "[agents", '[memory]\ndelivery = "agent"\n[agents')
    hooks = f"def setup(version): return version.id\ndef teardown(_): raise OSError('{COMMANDS}')\n"
    project.edit("agent.py", "def decide", f"{hooks}def decide")
    done = project.command("run", *Project.ARMS)
    for log in (done.stdout + done.stderr, run_pytest(tmp_path, *PYTEST_ARMS)[1]):
        assert is_defused(log) and "teardown hook failed" in log


def test_a_secret_is_needed_only_when_a_call_is_due(tmp_path, monkeypatch):
    monkeypatch.setenv("MODEL_KEY", "")  # as GitHub gives it to a fork
    model = '[agents.model]\ntype = "openai"\nmodel = "m"\napi_key = "env:MODEL_KEY"\nanswer_key = "key.csv"'
    project = Project(tmp_path, tables=model)
    assert project.run(treatment="control.md").gate == "pass"
    with pytest.raises(memtrial.InputError, match="MODEL_KEY"):
        project.run()
    assert (project.take_calls(), memtrial.load(suite=tmp_path).gate) == ([], "pass")


def test_stored_runs_need_no_agent(tmp_path, monkeypatch):
    project = Project(tmp_path, HARM, agent='version = "1"')
    project.edit("agent.py", "def decide", "os.environ['DESK_KEY']\ndef decide")
    monkeypatch.setenv("DESK_KEY", "a-long-secret")
    first = project.run()
    monkeypatch.delenv("DESK_KEY")
    project.edit("key.csv", "C2,link", "C2,link|new")
    regraded = project.run()
    assert regraded.id != first.id and (regraded.gate, regraded.calls.made) == ("fail", 0)


def test_a_merge_queue_compares_with_its_own_base(command, tmp_path):
    def git(*arguments, folder=tmp_path / "origin"):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.test", "-c", "commit.gpgsign=false"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=folder, text=True).strip()

    project = Project(tmp_path / "origin", HARM)
    git("init", "-q")
    command("init", "origin", "--github", "--memory", "origin/control.md", "--install", "git+https://git.test/m@1")
    for memory in ("- A note.\n", "- EDITED.\n", "- EDITED.\n- More.\n", "- EDITED.\n- Yet more.\n"):
        project.write("control.md", memory)
        git("add", "--all")
        git("commit", "-q", "-m", "A change")
    git("clone", "-q", "--depth=2", project.folder.as_uri(), "checkout", folder=tmp_path)
    workflow = yaml.safe_load((project.folder / ".github/workflows/memtrial.yml").read_text())
    job = workflow["jobs"]["trial"]
    assert "merge_group" in workflow[True] and "merge_group.head_ref" in workflow["concurrency"]["group"]
    assert job["env"]["QUEUE_BASE"] == "${{ github.event.merge_group.base_sha }}"
    runner = {
        "GITHUB_EVENT_NAME": "merge_group",
        "QUEUE_BASE": git("rev-parse", "HEAD~3"),
        "RUNNER_TEMP": tmp_path,
        "GITHUB_STEP_SUMMARY": tmp_path / "summary",
        "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"],
    }
    (script,) = (step["run"] for step in job["steps"] if step.get("name") == "Run the trial")
    done = subprocess.run(["bash", "-e", "-c", script], cwd="checkout", env={**os.environ, **job["env"], **runner})
    assert done.returncode == 1 and "Do not ship" in (tmp_path / "summary").read_text()


@pytest.mark.parametrize(
    ("file", "top"),
    [
        ("suite/rules.txt", ""),
        ("suite/rules.txt", "open('rules.txt').close()"),
        ("suite/data/rules.txt", "os.chdir(LOG.parent / 'data')"),
        ("rules.txt", ""),
        ("rules.txt", "open('rules.txt').close()"),
    ],
)
def test_an_agent_finds_its_files_and_paths_keep_their_meaning(command, tmp_path, file, top):
    project = Project(tmp_path / "suite", f"assert Path('rules.txt').read_text() == 'mine'\n{HARM}")
    project.edit("agent.py", "def decide", f"{top}\ndef decide")
    project.write(f"../{file}", "mine")
    arms = ("--control", "suite/control.md", "--treatment", "suite/treatment.md")
    assert command("run", "suite", *arms, "--db", "my.db", "--json", "out.json", "--blame")[0] == 1
    assert json.loads((tmp_path / "out.json").read_text())["gate"] == "fail"
    trial = memtrial.run("suite", "suite/control.md", "suite/treatment.md", db="my.db")
    assert (trial.gate, Path.cwd(), list(tmp_path.rglob("my.db"))) == ("fail", tmp_path, [tmp_path / "my.db"])
    assert not any(run.status == "crashed" for case in trial.cases for run in case.runs)
