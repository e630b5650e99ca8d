"""The suite that `memtrial init --coding` writes, from what a repository holds."""

import json
import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from memtrial.files.text import display_name
from memtrial.location import SUITE_FILE
from memtrial.scaffold import filled
from memtrial.scaffold.project_tests import TestCommand, find_test_command
from memtrial.wording import listed
from memtrial_agents.callers.adapters.presets import PRESETS
from memtrial_agents.core.git import run_git
from memtrial_agents.workspace.globs import glob_matcher
from memtrial_agents.workspace.source import Source, list_folder
from memtrial_agents.workspace.spec import is_instruction_file
from memtrial_memory import InputError
from memtrial_memory.internal import storable

_HERE = Path(__file__).parent
_AGENT_FOLDERS = {"claude-code": (".claude",), "codex": (".codex", ".agents")}
_LOGINS = {"claude-code": ".claude/.credentials.json", "codex": ".codex/auth.json"}
_NAMES = {"claude-code": "Claude Code", "codex": "Codex"}
_TEST_FOLDERS = ("tests", "test", "spec", "__tests__", "src/test")
_TESTS_BESIDE_CODE = ("**/test_*.py", "**/*_test.py", "**/*_test.go", "**/*.test.*", "**/*.spec.*")
_PYTEST_SETTINGS = ("**/conftest.py", "**/pytest.ini")  # a new one can skip every test


class CodingSuite(NamedTuple):
    files: dict[Path, bytes]
    steps: list[str]
    """What is left for the user to do."""
    memory: Path


def coding_suite(folder: Path) -> CodingSuite:
    top, commit = _repository()
    source, present = Source(top, ".", commit), list_folder(top)
    instructions = sorted(filter(is_instruction_file, present))
    uses_claude = any(Path(name).name == "CLAUDE.md" or name.startswith(".claude/") for name in present)
    preset, tests = "claude-code" if uses_claude else "codex", find_test_command(source)
    place = "" if folder.resolve().is_relative_to(top) else f":{os.path.relpath(top, folder.resolve())}"
    suite = [] if folder.resolve() == Path.cwd() else [display_name(folder)]
    memory = os.path.relpath(top)
    run = shlex.join(["memtrial", "run", *suite, "--control", f"git:HEAD:{memory}", "--treatment", memory, "--quick"])
    values = {
        "run": " ".join(run.splitlines()),
        "name": _toml(top.name or "coding"),
        "tests": "# " * (not tests)
        + f'tests = {{ type = "command", command = {_toml(tests.words if tests else ["make", "test"])} }}',
        "workspace": _toml(f"git:{commit}{place}"),
        "include": _setting("include", _folders(_AGENT_FOLDERS[preset], list(present)), ["docs/agents/**"]),
        "prepare": _setting("prepare", tests.prepare if tests else (), ["make", "deps"]),
        "restore": _setting("restore", _test_files(list(source.files), tests), ["tests/**"]),
        "key": PRESETS[preset].key_variable,
        "login": _toml(_LOGINS[preset]),
        "agent": _agent(preset, tests),
    }
    text = filled(_HERE / "coding_suite.toml.txt", values)
    files = {
        folder / SUITE_FILE: storable(text).encode(),
        folder / "tasks.csv": (_HERE / "coding_tasks.csv").read_bytes(),
    }
    found = [
        f"Instruction files: {listed(instructions) if instructions else 'none yet. Write an AGENTS.md or a CLAUDE.md'}",
        f"Tests: {shlex.join(tests.words) if tests else f'no command was found. Name yours in {SUITE_FILE}'}",
        f"Agent: {_NAMES[preset]}, on commit {commit[:12]}",
    ]
    steps = [
        f"1. Replace the examples in {display_name(folder / 'tasks.csv')} with tasks that need your instructions.",
        f"2. Set {PRESETS[preset].key_variable}. A run has an empty home folder, so it does not have your login.",
        f"3. Edit an instruction file, and see what its trial would take:\n\n  {run} --dry-run",
    ]
    return CodingSuite(files, ["\n".join(found), "\n".join(["Next:", *steps])], top)


def _repository() -> tuple[Path, str]:
    """The top folder and the latest commit of the one that the working folder is in."""
    found = run_git(Path.cwd(), "rev-parse", "--show-cdup", "--verify", "--quiet", "HEAD^{commit}")
    if found.returncode:
        raise InputError(
            "--coding writes a suite for the git repository that it is run in, and this folder is in none that has a "
            "commit. Go to your project, or run `git init` and commit its files."
        )
    *up, commit = found.stdout.decode().split()
    return Path.cwd().joinpath(*up).resolve(), commit


def _agent(preset: str, tests: TestCommand | None) -> str:
    if preset == "codex":
        note = "Add --model, so that the model stays the same and its tokens can be priced."
        lines = [["codex", "exec", "--json", "--sandbox", "workspace-write", "{{case.task}}"]]
    else:
        note = "It may edit files and run the tests. Add the other commands that it needs to --allowedTools."
        allowed = f"Bash({shlex.join(tests.words)}:*)" if tests else "Read"
        lines = [
            ["claude", "-p", "{{case.task}}", "--output-format", "stream-json", "--verbose", "--strict-mcp-config"],
            ["--permission-mode", "acceptEdits", "--allowedTools", allowed],
        ]
    command = "".join(f"    {_toml(line)[1:-1]},\n" for line in lines)
    return f'preset = "{preset}"\n\n# {note}\ncommand = [\n{command}]'


def _test_files(files: Sequence[str], tests: TestCommand | None) -> list[str]:
    folders = _folders(_TEST_FOLDERS, files)
    others = [name for name in files if not glob_matcher(*folders)(name)]
    beside_code = [glob for glob in _TESTS_BESIDE_CODE if any(map(glob_matcher(glob), others))]
    return [*folders, *beside_code, *(_PYTEST_SETTINGS if tests and "pytest" in tests.words else ())]


def _folders(usual: Sequence[str], files: Sequence[str]) -> list[str]:
    return [f"{folder}/**" for folder in usual if any(name.startswith(f"{folder}/") for name in files)]


def _setting(name: str, found: Sequence[str], example: Sequence[str]) -> str:
    return f"{name} = {_toml(found)}" if found else f"# {name} = {_toml(example)}"


def _toml(value: str | Sequence[str]) -> str:
    return json.dumps(value, ensure_ascii=False)
