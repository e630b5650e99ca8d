"""Where the store is."""

import os
from pathlib import Path

from memtrial_agents.titan import embedder_named
from memtrial_memory import InputError, Memory, StoreError

SUITE_FILE = "memtrial.toml"
_DEFAULT_STORE = Path(".memtrial", "memtrial.db")


def open_memory(
    db: str | None = None, namespace: str | None = None, beside: Path | None = None, *, read_only: bool = False
) -> Memory:
    """Open `db`, else MEMTRIAL_DB, else the SQLite file in the suite's folder, which `beside` names."""
    url = db or os.environ.get("MEMTRIAL_DB")
    try:
        return Memory.open(
            url or _default_store(beside or _nearest_suite_folder(), read_only),
            namespace=namespace or os.environ.get("MEMTRIAL_NAMESPACE") or "default",
            find_embedder=embedder_named,
            read_only=read_only,
        )
    except StoreError as error:
        raise InputError(str(error)) from error  # nothing has run yet, so it is the set-up that is wrong


def suite_file(given: str | os.PathLike[str] | None = None) -> Path:
    """The file that was named, or the one in the folder that was, or else the nearest. It may not exist."""
    path = Path(given).absolute() if given else _nearest_suite_folder()
    return path / SUITE_FILE if path.is_dir() else path


def _nearest_suite_folder() -> Path:
    here = Path.cwd()
    holders = (folder for folder in (here, *here.parents) if (folder / SUITE_FILE).exists())
    return here if (here / _DEFAULT_STORE).exists() else next(holders, here)


def _default_store(folder: Path, read_only: bool) -> Path:
    path = folder / _DEFAULT_STORE
    if not read_only and not path.parent.exists():
        try:
            path.parent.mkdir(exist_ok=True)
            (path.parent / ".gitignore").write_text("*\n")
        except OSError as error:
            raise InputError(f"Cannot make {path.parent}: {error.strerror}. Name another store with --db.") from error
    return path
