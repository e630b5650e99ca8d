"""Memory as it was at a git revision, read without touching the working tree."""

import os
import subprocess
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from memtrial.files import limits
from memtrial.files.text import require_size, similar_file
from memtrial.sources.loaded import LoadedMemory
from memtrial.sources.reading import Reader
from memtrial.sources.trees import Kind, broken_link
from memtrial_agents.core.git import git_environment, run_git
from memtrial_agents.workspace.source import SourceFile, list_commit
from memtrial_memory import InputError, NotFoundError, Version
from memtrial_memory.internal import did_you_mean, excerpt

_FOLDER, _LINK, _SUBMODULE = "040000", "120000", "160000"
_MOST_LINKS = 40


def read_revision(spec: str, read: Reader) -> LoadedMemory:
    """The memory at `git:REV:PATH`."""
    revision, _, written = spec.removeprefix("git:").partition(":")
    if not revision or not written or not spec.isprintable():
        raise InputError(f'"{excerpt(spec)}" needs a revision and a path, as in git:main:CLAUDE.md.')
    path = Path(os.path.normpath(Path(written).absolute()))
    root = _repository(path, spec)
    path = path if path.is_relative_to(root) else Path(os.path.realpath(path))
    with _open_tree(root, revision) as tree:
        if tree.kind(tree.resolve(path)):
            return read(tree, path, spec)
        if not tree.resolve(path).is_relative_to(root):
            raise InputError(f"{tree.name(path)} is a link that leads out of the repository. Name a file in it.")
        if tree.link_target(path) is not None:
            raise broken_link(tree, path)
        if tree.kind(tree.resolve(root / written)):
            from_here = os.path.relpath(root / written)
            if not path.exists():
                raise NotFoundError(
                    f"{spec}: the path is relative to the working folder. Write git:{revision}:{from_here}."
                )
        if (before := _before_renaming(root, revision, path)) and tree.kind(tree.resolve(before)):
            loaded = read(tree, before, spec)
            renamed = f"{written} has been renamed since {revision}, so {spec} is {tree.name(before)}."
            return replace(loaded, warnings=(renamed, *loaded.warnings))
    in_head = run_git(root, "cat-file", "-e", f"HEAD:{path.relative_to(root).as_posix()}").returncode == 0
    if in_head or path.exists():
        warning = f"{written} does not exist at {revision}, so {spec} is an empty memory (none)."
        return LoadedMemory(Version.of([]), spec, (warning,))
    raise NotFoundError(f"{written} exists neither at {revision} nor in the working tree.{similar_file(path)}")


def _before_renaming(root: Path, revision: str, path: Path) -> Path | None:
    """The name that a file or folder had at the revision. Against an empty memory, a harmful edit would help."""
    listed = run_git(root, "diff", "-M", "--diff-filter=R", "--name-status", "-z", "--end-of-options", revision, "--")
    words = os.fsdecode(listed.stdout).split("\0")
    moved: list[str] = []
    origins: Counter[Path] = Counter()  # a renamed folder may have taken in a file from another
    for old, new in zip(words[1::3], words[2::3], strict=False):
        if (root / new).is_relative_to(path):
            moved.append(old)
            inner = (root / new).relative_to(path).parts
            parts = Path(old).parts
            if not inner or (len(parts) > len(inner) and parts[-len(inner) :] == inner):
                origins[root.joinpath(*parts[: len(parts) - len(inner)])] += 1
    origin = max(origins, key=origins.__getitem__, default=None)
    if not moved or (origin and not (origin.is_dir() and any(origin.iterdir()))):
        return origin
    if len(moved) == 1:  # one file has moved into a new folder
        return root / moved[0]
    raise InputError(
        f"{path.name} is new since {revision}, but holds files that were moved there, such as {excerpt(moved[0])}. "
        f"Name the memory as it was then, with git:{revision}:OLD_PATH."
    )


def read_beside(spec: str, file: Path) -> tuple[str, bytes] | None:
    """The name and content of another file at the revision of `git:REV:PATH`, if that revision has it."""
    revision, _, written = spec.removeprefix("git:").partition(":")
    path = Path(os.path.realpath(file.parent)) / file.name
    with _open_tree(_repository(Path(os.path.normpath(Path(written).absolute())), spec), revision) as tree:
        with suppress(InputError):  # it is in a submodule, which has revisions of its own
            if tree.kind(tree.resolve(path)) == "file":
                return tree.name(path), tree.read(path)
        return None


@dataclass(frozen=True)
class _Object:
    mode: str
    id: str
    size: int


class GitTree:
    """Lists only the folders that are asked for, since the repository may be far larger than the memory."""

    def __init__(self, root: Path, revision: str, tree_id: str, requests: IO[bytes], replies: IO[bytes]) -> None:
        self.root = root
        self._revision = revision
        self._top = _Object(_FOLDER, tree_id, 0)
        self._requests, self._replies = requests, replies
        self._listings: dict[str, dict[str, _Object]] = {}

    def resolve(self, path: Path) -> Path:
        if not path.is_relative_to(self.root):
            return path
        here, ahead, links = self.root, list(reversed(path.relative_to(self.root).parts)), 0
        while ahead:
            part = ahead.pop()
            here = here.parent if part == ".." else here / part
            found = self._find(here)
            if found and found.mode == _LINK and (links := links + 1) <= _MOST_LINKS:
                ahead += reversed(Path(os.fsdecode(self._content(found, here))).parts)
                here = here.parent
        return here

    def kind(self, path: Path) -> Kind | None:
        found = self._find(path)
        if found and found.mode == _SUBMODULE:
            raise InputError(f"{self.name(path)} is a submodule. Name a path inside it, and one of its own revisions.")
        return None if not found or found.mode == _LINK else "folder" if found.mode == _FOLDER else "file"

    def children(self, path: Path) -> list[str]:
        return list(self._listing(self._find(path)))

    def read(self, path: Path) -> bytes:
        found = self._find(self.resolve(path))
        if not found:
            raise NotFoundError(f"{self.name(path)} does not exist.")
        return self._content(found, path)

    def files_under(self, folder: Path) -> dict[str, SourceFile]:
        found = self._find(folder)
        return list_commit(self.root, found.id) if found else {}

    def link_target(self, path: Path) -> str | None:
        found = self._find(self.resolve(path.parent) / path.name)
        return os.fsdecode(self._content(found, path)) if found and found.mode == _LINK else None

    def ignored_by_git(self, path: Path) -> set[Path]:
        return set()

    def name(self, path: Path) -> str:
        return f"git:{self._revision}:{Path(os.path.relpath(path)).as_posix()}"

    def _find(self, path: Path) -> _Object | None:
        if not path.is_relative_to(self.root):
            return None
        found: _Object | None = self._top
        for part in path.relative_to(self.root).parts:
            found = self._listing(found).get(part)
        return found

    def _listing(self, folder: _Object | None) -> dict[str, _Object]:
        if not folder or folder.mode != _FOLDER:
            return {}
        if folder.id not in self._listings:
            listed = run_git(self.root, "ls-tree", "-z", "--long", folder.id)
            if listed.returncode:
                raise InputError(f"git cannot list {self._revision}: {_complaint(listed)}")
            self._listings[folder.id] = listing = {}
            for line in filter(None, os.fsdecode(listed.stdout).split("\0")):
                details, _, name = line.partition("\t")
                mode, _, object_id, size = details.split()
                listing[name] = _Object(mode, object_id, int(size) if size.isdigit() else 0)
        return self._listings[folder.id]

    def _content(self, blob: _Object, path: Path) -> bytes:
        require_size(blob.size, limits.MEMORY_BYTES, self.name(path))
        self._requests.write(f"{blob.id}\n".encode())
        self._requests.flush()
        header = self._replies.readline().split()
        if len(header) != 3:
            raise InputError(f"{self.name(path)} is missing from this clone. Run `git fetch --refetch`.")
        return self._replies.read(int(header[2]) + 1)[:-1]


@contextmanager
def _open_tree(root: Path, revision: str) -> Iterator[GitTree]:
    found = run_git(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{tree}}")
    tree_id = found.stdout.decode().strip()
    if found.returncode or not tree_id.isalnum():
        raise NotFoundError(f'git has no revision "{excerpt(revision)}" here.{_revision_hint(root, revision)}')
    command = ["git", "-C", str(root), "cat-file", "--batch"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=git_environment()
    ) as process:
        assert process.stdin and process.stdout
        yield GitTree(root, revision, tree_id, process.stdin, process.stdout)


def _revision_hint(root: Path, revision: str) -> str:
    names = os.fsdecode(run_git(root, "for-each-ref", "--format=%(refname:short)").stdout).split()
    if f"origin/{revision}" in names:
        return f' Did you mean "origin/{revision}"?'
    if run_git(root, "rev-parse", "--is-shallow-repository").stdout.strip() == b"true":
        return (
            " This clone is shallow, so it may never have been fetched. Fetch it with `git fetch`, "
            "or in GitHub Actions give actions/checkout `fetch-depth: 0`."
        )
    return did_you_mean(revision, names) or " `git branch --all` lists the branches."


def _repository(path: Path, spec: str) -> Path:
    folder = next(above for above in (path, *path.parents) if os.path.isdir(above))  # noqa: PTH112 (never raises)
    found = run_git(folder, "rev-parse", "--show-toplevel")
    if found.returncode:
        raise InputError(f"{spec} needs a git repository, and git says: {_complaint(found)}")
    return Path(os.fsdecode(found.stdout.rstrip(b"\r\n")))


def _complaint(result: subprocess.CompletedProcess[bytes]) -> str:
    return excerpt(result.stderr.decode(errors="replace").removeprefix("fatal: "), 400)
