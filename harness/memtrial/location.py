"""Where the store is."""

import os
from pathlib import Path

from memtrial_agents.core.secrets import is_reference, resolve_secret
from memtrial_agents.models.titan import find_embedder
from memtrial_memory import InputError, Memory, NotFoundError, StoreError

SUITE_FILE = "memtrial.toml"
_DEFAULT_STORE = Path(".memtrial", "memtrial.db")


def open_memory(
    db: str | None = None,
    namespace: str | None = None,
    beside: Path | None = None,
    *,
    create: bool = True,
    read_only: bool = False,
) -> Memory:
    """Open `db`, else MEMTRIAL_DB, else the SQLite file in the suite's folder, which `beside` names."""
    try:
        return Memory.open(
            named_store(db) or _default_store(beside or _nearest_suite_folder(), create and not read_only),
            namespace=namespace or os.environ.get("MEMTRIAL_NAMESPACE") or "default",
            find_embedder=find_embedder,
            create=create,
            read_only=read_only,
        )
    except StoreError as error:
        raise InputError(str(error)) from error  # nothing has run yet, so it is the set-up that is wrong


def named_store(db: str | None) -> str | None:
    """The URL or path that `db` or MEMTRIAL_DB gives, itself or as env:NAME or ssm:/path. It can hold a password."""
    if db == "":  # most often a shell variable that is not set, and the default store is then the wrong one
        raise InputError("--db is empty. Give it a URL or a path, or leave it out for the default store.")
    named = db or os.environ.get("MEMTRIAL_DB") or None
    if not isinstance(named, str) or not is_reference(named):
        return named
    url = resolve_secret(named)
    if "://" not in url:  # as a path, it would put a secret in a file's name and in messages
        raise InputError(f"{named} must hold a whole URL, such as postgresql://user:password@host/database.")
    return url


def suite_file(given: str | os.PathLike[str] | None = None) -> Path:
    """The file that was named, or the one in the folder that was, or else the nearest. It may not exist."""
    path = Path(given).absolute() if given else _nearest_suite_folder()
    return path / SUITE_FILE if path.is_dir() else path


def _nearest_suite_folder() -> Path:
    here = Path.cwd()
    holders = (folder for folder in (here, *here.parents) if (folder / SUITE_FILE).exists())
    return here if (here / _DEFAULT_STORE).exists() else next(holders, here)


def _default_store(folder: Path, create: bool) -> Path:
    path = folder / _DEFAULT_STORE
    if not create and not os.path.lexists(path):
        advice = (
            ", so there is no trial yet. Make one with `memtrial run`"
            if (folder / SUITE_FILE).exists()
            else ". Go to the folder of your suite"
        )
        raise NotFoundError(f"There is no store at {path}{advice}, or name a store with --db or MEMTRIAL_DB.")
    if not path.parent.exists():
        try:
            path.parent.mkdir(exist_ok=True)
            (path.parent / ".gitignore").write_text("*\n")
        except OSError as error:
            raise InputError(f"Cannot make {path.parent}: {error.strerror}. Name another store with --db.") from error
    return path
