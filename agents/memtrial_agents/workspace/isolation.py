"""Keeping a run from the instructions of the checkout, the home folder and other runs."""

import os
import shutil
import site
import tempfile
from collections.abc import Sequence
from pathlib import Path

from memtrial_agents.workspace.cleanup import MARK
from memtrial_agents.workspace.source import without_git
from memtrial_agents.workspace.spec import MARKDOWN_INSTRUCTIONS
from memtrial_memory import InputError

_READ_FROM_ABOVE = (".git", ".hg", ".claude", ".cursor", ".agents", ".goosehints", *MARKDOWN_INSTRUCTIONS)
# The run's home has these folders. The variables that name them are set, since the user's own may be too.
_HOME_FOLDERS = {"CLAUDE_CONFIG_DIR": ".claude", "CODEX_HOME": ".codex"}
_UNSET = (
    *("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"),
    *("GEMINI_CLI_HOME", "TAU_HOME", "OLDPWD"),
)
# Compilers and packages are no memory, and would be lost with the home folder.
_TOOLCHAINS = {"RUSTUP_HOME": ".rustup", "CARGO_HOME": ".cargo", "PYENV_ROOT": ".pyenv", "ASDF_DATA_DIR": ".asdf"}


def new_root(source: Path) -> Path:
    """A temporary folder with nothing above it that an agent would read."""
    for place in (Path(name).resolve() for name in (tempfile.gettempdir(), "/var/tmp", "/tmp")):
        is_clean = not any((above / name).exists() for above in (place, *place.parents) for name in _READ_FROM_ABOVE)
        if is_clean and not place.is_relative_to(source) and os.access(place, os.W_OK):
            return Path(tempfile.mkdtemp(prefix="memtrial-", dir=place))
    raise InputError(
        "Every temporary folder is inside a checkout, or under a file such as CLAUDE.md, which a coding agent would "
        "read. Set TMPDIR to a folder that is not."
    )


def require_home_files(names: Sequence[str]) -> None:
    for name in names:
        if not (Path.home() / name).exists():
            raise InputError(f'memory.home_files: there is no "{name}" in {Path.home()}.')


def new_home(run_folder: Path, workspace: Path, home_files: Sequence[str]) -> dict[str, str]:
    """Make the run's own home and temporary folder. Returns the environment for its processes."""
    home, temporary = run_folder / "home", run_folder / "tmp"
    for folder in (temporary, *(home / name for name in _HOME_FOLDERS.values())):
        folder.mkdir(parents=True)
    for name in home_files:
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        if (original := Path.home() / name).is_dir():
            shutil.copytree(original, home / name, dirs_exist_ok=True)
        else:
            shutil.copy(original, home / name)
    toolchains = {name: str(path) for name, folder in _TOOLCHAINS.items() if (path := Path.home() / folder).is_dir()}
    inherited = {name: value for name, value in without_git(os.environ).items() if name not in _UNSET}
    return {
        **toolchains,
        "PYTHONUSERBASE": site.getuserbase(),
        **inherited,
        **{name: str(home / folder) for name, folder in _HOME_FOLDERS.items()},
        **dict.fromkeys(("HOME", "USERPROFILE"), str(home)),
        **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(temporary)),
        "PWD": str(workspace),
        "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
        MARK: str(run_folder),
    }
