"""A copy is a new git repository with one commit. The project's history would hold the other memory, and the keys."""

import os
import shutil
import subprocess
from collections.abc import Collection
from pathlib import Path

from memtrial_agents.workspace.source import without_git

_SETTINGS = """
[user]
name = memtrial
email = memtrial@localhost
[core]
# A copy's files have other inodes, and git would read them all again.
checkStat = minimal
trustctime = false
[gc]
auto = 0
[maintenance]
auto = false
"""


def stage_all(folder: Path) -> None:
    """Without git, a copy is a plain folder."""
    if shutil.which("git"):
        _git(folder, "-c", "init.defaultBranch=main", "init", "--template=")
        with (folder / ".git/config").open("a", encoding="utf-8") as config:
            config.write(_SETTINGS)
        _git(folder, "-c", "core.bigFileThreshold=1", "-c", "pack.compression=1", "add", "-Af")  # into one pack
        _git(folder, "write-tree")  # so that each copy writes only the trees that its memory changes


def commit_with(folder: Path, names: Collection[str]) -> None:
    if (folder / ".git").exists():
        _git(folder, "update-index", "--add", "--replace", "-z", "--stdin", names=names)
        commit = _git(folder, "commit-tree", "-m", "Start", _git(folder, "write-tree").strip())
        (folder / ".git/HEAD").write_text("ref: refs/heads/main\n", encoding="utf-8")
        (folder / ".git/refs/heads/main").write_text(commit, encoding="utf-8")


def ignored(folder: Path, names: Collection[str]) -> set[str]:
    """Those that the folder's .gitignore files name."""
    if not (names and (folder / ".git").exists()):
        return set()
    listed = _git(
        folder, "check-ignore", "--no-index", "-z", "--stdin", names=[f"./{name}" for name in names], check=False
    )
    return {name.removeprefix("./") for name in listed.split("\0")}


def _git(folder: Path, *arguments: str, names: Collection[str] = (), check: bool = True) -> str:
    own = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "XDG_CONFIG_HOME": os.devnull}
    listed = os.fsencode("".join(f"{name}\0" for name in names))
    command, variables = ["git", *arguments], without_git(os.environ) | own
    return os.fsdecode(
        subprocess.run(command, input=listed, cwd=folder, env=variables, capture_output=True, check=check).stdout
    )
