"""Running git."""

import os
import subprocess
from pathlib import Path

from memtrial_memory import InputError


def run_git(folder: Path, *arguments: str) -> subprocess.CompletedProcess[bytes]:
    command = ["git", "-C", str(folder), *arguments]
    try:
        return subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, env=git_environment())
    except FileNotFoundError:
        raise InputError("Reading a git revision needs git, which is not installed or not on PATH.") from None


def git_environment() -> dict[str, str]:
    """In a hook, git sets GIT_DIR alone, and would then take any folder for the top of the working tree."""
    return {name: value for name, value in os.environ.items() if name != "GIT_DIR" or "GIT_WORK_TREE" in os.environ}
