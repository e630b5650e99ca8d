"""Where a CI job installs memtrial from. Never a bare name: a stranger could register that in a package index."""

import json
import re
import subprocess
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

from memtrial_memory import InputError
from memtrial_memory.internal import excerpt

_WHEELS = Path(".github", "memtrial")


class Source(NamedTuple):
    requirement: str
    """For pip, run at the top of the repository."""
    files: Mapping[Path, bytes] = {}
    """What must be committed for that to work."""


def given_source(text: str, root: Path) -> Source:
    if address := re.search(r"[\w+]+://\S+", text):
        if _without_login(address[0]) != address[0]:
            raise InputError("--install holds a login, which would be committed. Give the address without it.")
        return Source(text)
    if text.strip() and (source := _local_source(Path(text), root)):
        return source
    raise InputError(
        f'--install: "{excerpt(text)}" is no address, wheel, or path in the repository, and memtrial is in no package '
        "index. Write git+https://HOST/PATH@COMMIT, or name a wheel."
    )


def installed_source(root: Path) -> Source | None:
    """Where this copy came from, if a CI job can get it there too."""
    try:
        origin: dict[str, Any] = json.loads(metadata.distribution("memtrial").read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        return None
    url = origin.get("url", "")
    if url.startswith("file:"):
        path = Path(url2pathname(urlsplit(url).path))
        return _local_source(path, root) or _pushed_commit(path)
    if not url:
        return None
    url = _without_login(url)
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    marks = {"sha256": origin.get("archive_info", {}).get("hashes", {}).get("sha256")}
    marks["subdirectory"] = origin.get("subdirectory")
    fragment = "&".join(f"{name}={value}" for name, value in marks.items() if value)
    return Source(f"memtrial @ {url}{'#' if fragment else ''}{fragment}")


def _local_source(path: Path, root: Path) -> Source | None:
    path = path.resolve()
    if path.suffix == ".whl" and path.is_file():
        # Even one inside the repository is copied, since folders such as dist/ are usually ignored.
        copy = root / _WHEELS / path.name
        return Source(f"./{(_WHEELS / path.name).as_posix()}", {} if copy.exists() else {copy: path.read_bytes()})
    if path.is_relative_to(root) and (path / "pyproject.toml").is_file():
        return Source(f"./{path.relative_to(root).as_posix()}")
    return None


def _pushed_commit(clone: Path) -> Source | None:
    """The newest commit of a clone that its origin has too."""

    def git(*arguments: str) -> str:
        return subprocess.run(["git", "-C", str(clone), *arguments], capture_output=True, text=True).stdout.strip()

    try:
        url, commit = git("config", "remote.origin.url"), git("merge-base", "HEAD", "origin/HEAD")
    except OSError:
        return None
    if (clone / ".git").exists() and url.startswith("https://") and commit:
        return Source(f"memtrial @ git+{_without_login(url)}@{commit}")
    return None


def _without_login(url: str) -> str:
    return re.sub(r"://(?!git@)[^/]*@", "://", url, count=1)
