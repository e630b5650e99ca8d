"""What this repository's own test run says when a program is missing."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
TESTS = """
import pytest

@pytest.mark.parametrize("number", range(3))
def test_needs_a_program(actionlint, number): ...

def test_needs_data(public_data): ...
"""


def run_pytest(folder, *arguments, **variables):
    (folder / "conftest.py").write_bytes((ROOT / "tests/conftest.py").read_bytes())
    (folder / "test_sample.py").write_text(TESTS)
    missing = {"MEMTRIAL_TEST_ACTIONLINT": str(folder / "missing"), "MEMTRIAL_DATA": ""}
    command = [
        sys.executable,
        "-m",
        "pytest",
        "--disable-plugin-autoload",
        "-p",
        "xdist",
        "-c",
        ROOT / "pyproject.toml",
    ]
    command += ["-p", "no:cacheprovider", "--rootdir", folder, folder, *arguments]
    return subprocess.run(command, env=os.environ | missing | variables, capture_output=True, text=True)


def test_the_workers_skips_are_summed_up_by_cause(tmp_path):
    done = run_pytest(tmp_path, "-n", "2", CI="")
    lines = done.stdout.partition("by cause")[2].splitlines()[1:-1]
    assert [line.split()[:2] for line in lines] == [["3", "actionlint"], ["1", "The"], ["`make", "test-all`"]]
    assert done.returncode == 0 and done.stdout.count("actionlint was not found") == 1


def test_in_ci_only_the_data_may_be_missing(tmp_path):
    done = run_pytest(tmp_path, CI="true")
    assert done.returncode == 1 and "1 skipped, 3 errors" in done.stdout
