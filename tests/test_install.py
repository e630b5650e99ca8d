"""The wheel holds all that `demo` and `init` need, away from the checkout."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from click.testing import CliRunner

from memtrial.cli import cli

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Runs memtrial from an unpacked wheel, built through the source distribution, with this Python's libraries."""
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "-o", folder, ROOT], check=True, capture_output=True
    )
    zipfile.ZipFile(next(folder.glob("*.whl"))).extractall(folder / "site")

    def run(cwd, *arguments):
        environment = {**os.environ, "PYTHONPATH": str(folder / "site")}
        return subprocess.run([sys.executable, *arguments], cwd=cwd, env=environment, capture_output=True, text=True)

    assert run(folder, "-c", "import memtrial; print(memtrial.__file__)").stdout.startswith(str(folder))
    return run


def test_the_demo_tells_the_whole_story_and_its_last_command_works(installed, tmp_path):
    done = installed(tmp_path, "-m", "memtrial", "demo")
    assert done.returncode == 0, done.stderr
    story = [
        "Ship:",
        "Do not ship:",
        "added: Anything that says charged twice",
        "drop the sentence",
        "held out",
        "Stored but stale: 2 cases",
        "The treatment retrieved “Delivery address: 8 Mill Lane, York”",
        'edited: options.duplicates = "skip"',
        "promote",
    ]
    rest = done.stdout
    for part in story:
        assert part in rest
        rest = rest.partition(part)[2]
    folder = tmp_path / "memtrial-demo/support"
    assert {path.name for path in (folder / "reports").glob("*.html")} == {
        "symptom.html",
        "shortcut.html",
        "proposal.html",
        "address.html",
    }
    assert installed(folder, "-m", "memtrial", "promote", rest.split()[0]).returncode == 0


def test_a_demo_says_how_to_reach_a_memtrial_that_is_not_on_the_path(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/activate").touch()
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.chdir(tmp_path)
    assert f"run: . {tmp_path}/bin/activate" in CliRunner().invoke(cli, ["demo", "incident"]).output
    (tmp_path / "bin/memtrial").touch(0o755)
    assert "activate" not in CliRunner().invoke(cli, ["demo", "incident"]).output


def test_init_writes_a_suite_that_runs_as_it_is(installed, tmp_path):
    assert installed(tmp_path, "-m", "memtrial", "init").returncode == 0
    arms = ["--control", "memory.md", "--treatment", "memory-edited.md"]
    assert installed(tmp_path, "-m", "memtrial", "run", *arms, "--json", "out.json").returncode == 0
    assert "helped" in {case["verdict"] for case in json.loads((tmp_path / "out.json").read_text())["cases"]}
