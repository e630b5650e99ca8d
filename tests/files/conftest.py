import shlex
import sys
from pathlib import Path

import pytest

from memtrial.cli import _exit_code


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Each test works in an empty folder of its own."""
    project = tmp_path / "project"
    project.mkdir()
    monkeypatch.chdir(project)
    return project


@pytest.fixture
def save():
    def write(name, content):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def memtrial(monkeypatch, capsys):
    """Runs the real command in this process, and gives its exit code and all that it printed."""

    def run(line, *more):
        monkeypatch.setattr(sys, "argv", ["memtrial", *shlex.split(line), *more])
        code = _exit_code()
        return code, "".join(capsys.readouterr())

    return run


@pytest.fixture
def suite(save):
    """Writes a suite with one Python agent, whose `decide` has this body."""

    def write(cases, key=None, fields='decision = ["link", "new"]', top="", decide="return {}", key_file="key.csv"):
        save("cases.csv", cases)
        if key:
            save("key.csv", key)
        save("agent.py", f"def decide(request):\n    memory, case = request.memory, request.case\n    {decide}\n")
        agent = f'[agents.desk]\ntype = "python"\ntarget = "agent.py:decide"\nanswer_key = "{key_file}"\n'
        return save("memtrial.toml", f'cases = "cases.csv"\n{top}\n[fields]\n{fields}\n{agent}')

    return write
