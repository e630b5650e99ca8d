"""`memtrial init --coding`."""

import shlex
import subprocess
import tomllib

import pytest
import yaml

from memtrial.scaffold.coding import coding_suite
from memtrial_agents.workspace.globs import glob_matcher
from support.repositories import warned
from support.suites import run_command


@pytest.fixture
def project(shop):
    shop.git("rm", "-q", "memtrial.toml", "tasks.csv")
    shop.write({"Makefile": "test:\n\tgrep -q strict tests/check\n"})
    shop.commit()
    return shop


@pytest.mark.parametrize(("start", "folder"), [(".", "."), (".", "my trials"), ("gen", "."), (".", "../outside")])
def test_the_printed_command_prices_an_edit(project, start, folder):
    done = run_command(project.folder / start, "init", "--coding", folder)
    assert "Instruction files: AGENTS.md\nTests: make test\nAgent: Codex" in done.stdout
    project.edit()
    command = shlex.split(done.stdout.splitlines()[-1])
    assert command[-1] == "--dry-run"
    dry = run_command(project.folder / start, *command[1:])
    assert dry.returncode == 0 and "One harmed case of coder" in dry.stdout, dry.stdout + dry.stderr
    assert "Warning" not in dry.stdout


def test_the_example_tasks_pass_only_once_they_are_done(project):
    project.command("init", "--coding")
    suite = (project.folder / "memtrial.toml").read_text()
    settings = tomllib.loads(suite)
    assert settings["memory"]["workspace"] == f"git:{project.git('rev-parse', 'HEAD')}"
    assert (settings["untested"], settings["memory"]["restore"]) == ("block", ["tests/**"])
    assert (
        settings["agents"]["coder"].items()
        >= {"version": "1", "timeout": 900, "concurrency": 2, "placebo": True}.items()
    )
    work = "test -e AGENTS.md && echo make test > HOW_TO_TEST.md; echo git rev-parse HEAD > last_commit.sh"
    project.write({"memtrial.toml": suite.partition("preset =")[0] + f'command = ["sh", "-c", "{work}"]'})
    project.edit()
    trial = project.run(repetitions=2)
    assert (trial.gate, [case.treatment.passed for case in trial.cases]) == ("pass", [2, 2])
    assert not warned(trial, "untouched")


@pytest.mark.parametrize(
    ("files", "command", "prepare"),
    [
        ({"package.json": '{"scripts": {"test": "jest"}}', "package-lock.json": ""}, "npm test", ["npm", "ci"]),
        ({"package.json": '{"scripts": {"test": "echo no"}}', "a/test_b.py": ""}, "python3 -m pytest", None),
        ({"uv.lock": "", "test_b.py": ""}, "uv run pytest", ["uv", "sync"]),
        ({"go.mod": ""}, "go test ./...", None),
        ({}, "", None),
    ],
)
def test_the_test_command_and_the_agent_follow_the_repository(project, files, command, prepare):
    project.write({"Makefile": "", "CLAUDE.md": "", ".claude/settings.json": "{}", **files})
    project.commit()
    settings = tomllib.loads(coding_suite(project.folder).files[project.folder / "memtrial.toml"].decode())
    assert settings["fields"].get("tests", {}).get("command", []) == command.split()
    assert (settings["memory"].get("prepare"), settings["memory"]["include"]) == (prepare, [".claude/**"])
    assert settings["agents"]["coder"]["preset"] == "claude-code"


@pytest.mark.parametrize(
    ("files", "restored"),
    [
        (["tests/test_a.py"], ["conftest.py", "src/conftest.py", "pytest.ini"]),
        (["test_a.py"], ["test_a.py", "conftest.py"]),
        (["go.mod", "shop/price_test.go"], ["shop/price_test.go"]),
        (["src/price.test.ts"], ["src/price.test.ts"]),
    ],
)
def test_what_could_silence_the_tests_is_restored_and_the_code_is_not(project, files, restored):
    project.write(dict.fromkeys(["Makefile", *files], ""))
    project.commit()
    settings = tomllib.loads(coding_suite(project.folder).files[project.folder / "memtrial.toml"].decode())
    code = ["a.py", "shop/price.go", "src/price.ts"]
    assert list(filter(glob_matcher(*settings["memory"]["restore"]), [*restored, *code])) == restored


def test_the_workflow_fetches_the_pinned_commit_and_passes_the_key(project, actionlint):
    assert project.command("init", "--coding", "--github").returncode == 0
    workflow = project.folder / ".github/workflows/memtrial.yml"
    job = yaml.safe_load(workflow.read_text())["jobs"]["trial"]
    assert (job["env"]["MEMORY"], job["steps"][0]["with"]["fetch-depth"]) == (".", 0)
    assert "secrets.CODEX_API_KEY" in workflow.read_text()
    subprocess.run([actionlint, workflow], check=True)


def test_nothing_is_written_over_a_suite_or_without_a_commit(shop):
    done = shop.command("init", "--coding")
    assert done.returncode == 2 and "memtrial init --coding trials" in done.stderr
    assert shop.git("status", "--short") == ""
    done = run_command(shop.home, "init", "--coding")
    assert done.returncode == 2 and "git init" in done.stderr and not any(shop.home.iterdir())
