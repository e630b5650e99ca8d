"""The files that a workspace is made from: those of a folder, or of a commit."""

import hashlib
import os
import posixpath
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from memtrial_agents.core.git import run_git
from memtrial_agents.workspace import reports
from memtrial_agents.workspace.spec import WorkspaceSpec
from memtrial_memory import InputError
from memtrial_memory.internal import content_hash, excerpt

MOST_FILES = 500_000
CACHES = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".DS_Store")
_NEVER_COPIED = {".git", ".memtrial", *CACHES}
_KINDS: dict[str, "Kind"] = {"100755": "program", "120000": "link", "160000": "submodule"}

Kind = Literal["file", "program", "link", "submodule"]


class SourceFile(NamedTuple):
    kind: Kind
    content: str = ""
    """A link's target, or the id of a blob."""


def list_folder(folder: Path) -> dict[str, SourceFile]:
    """Without what git ignores: secrets, environments that point at the checkout, and personal instructions."""
    files = {}
    for name in _names(folder):
        path = folder / name
        if _NEVER_COPIED.intersection(name.split("/")):
            continue
        if path.is_symlink():
            files[name] = SourceFile("link", str(path.readlink()))
        elif path.is_dir():  # a submodule, or another repository
            files |= {f"{name}/{inner}": file for inner, file in list_folder(path).items()}
        elif path.is_file():
            files[name] = SourceFile("program" if path.stat().st_mode & 0o100 else "file")
        if len(files) > MOST_FILES:
            raise InputError(f"{folder} has more than the limit of {MOST_FILES:,} files. Name a smaller folder.")
    return files


def list_commit(folder: Path, commit: str) -> dict[str, SourceFile]:
    """The files under a folder of a repository."""
    files = {}
    for line in filter(None, os.fsdecode(git(folder, "ls-tree", "-r", "-z", commit)).split("\0")):
        details, _, name = line.partition("\t")
        mode, _, blob = details.split()
        kind = _KINDS.get(mode, "file")
        if not _NEVER_COPIED.intersection(name.split("/")):
            files[name] = SourceFile(
                kind, os.fsdecode(git(folder, "cat-file", "blob", blob)) if kind == "link" else blob
            )
    if len(files) > MOST_FILES:
        raise InputError(f"Commit {commit[:12]} has more than the limit of {MOST_FILES:,} files.")
    return files


def git(folder: Path, *arguments: str) -> bytes:
    done = run_git(folder, *arguments)
    if done.returncode:
        raise InputError(f"git says, of {folder}: {excerpt(done.stderr.decode(errors='replace'), 400)}")
    return done.stdout


class Source:
    def __init__(self, suite: Path, folder: str, commit: str) -> None:
        self.folder, self._commit = (suite / folder).resolve(), commit
        if not self.folder.is_dir():
            raise InputError(f'memory.workspace: there is no folder "{folder}". Paths start from the suite file.')
        self.files = list_commit(self.folder, commit) if commit else list_folder(self.folder)

    def link_target(self, name: str) -> str | None:
        """The path in the workspace that a link leads to. None if it leads out."""
        target = self.files[name].content
        if os.path.isabs(target):  # noqa: PTH117
            inside = os.path.relpath(os.path.realpath(target), self.folder)
        else:
            inside = posixpath.normpath(posixpath.join(posixpath.dirname(name), target))
        return None if inside.split("/")[0] == ".." else inside

    def read(self, name: str, most: int) -> bytes:
        """At most so many bytes of a file."""
        return (
            git(self.folder, "cat-file", "blob", self.files[name].content)[:most]
            if self._commit
            else self._read(name, most)
        )

    def copied(self, spec: WorkspaceSpec) -> list[str]:
        """A link that leads out would let the runs reach each other, or the checkout."""
        is_memory, hidden = spec.is_memory, tuple(f"{path}/" for path in spec.hidden)
        left_out = self._reports(spec)
        return sorted(
            name
            for name, file in self.files.items()
            if not (is_memory(name) or f"{name}/".startswith(hidden) or file.kind == "submodule")
            if (self.link_target(name) if file.kind == "link" else name not in left_out)
        )

    def digest(self, names: Iterable[str]) -> str:
        return content_hash([(os.fsencode(name).hex(), self.files[name].kind, self._content(name)) for name in names])

    def export(self, names: list[str], into: Path) -> None:
        """`into` is a new folder, in one that may be written to."""
        for folder in sorted({posixpath.dirname(name) for name in names} | {""}):
            (into / folder).mkdir(parents=True, exist_ok=True)
        links = {name for name in names if self.files[name].kind == "link"}
        plain = [name for name in names if name not in links]
        if self._commit:
            self._check_out(plain, into)
        else:
            for name in plain:
                shutil.copy(self.folder / name, into / name)
        for name in links:
            (into / name).symlink_to(posixpath.relpath(self.link_target(name) or "", posixpath.dirname(name) or "."))

    def _check_out(self, names: list[str], into: Path) -> None:
        """Through an index of its own, since `git archive` leaves out what a project marks as export-ignore."""
        git_folder = os.fsdecode(git(self.folder, "rev-parse", "--absolute-git-dir").rstrip(b"\r\n"))
        modes = {"file": "100644", "program": "100755"}
        listed = "".join(f"{modes[self.files[name].kind]} {self.files[name].content}\t{name}\0" for name in names)
        variables = without_git(os.environ) | {"GIT_INDEX_FILE": str(into.with_name("index"))}
        start = ["git", f"--git-dir={git_folder}", f"--work-tree={into}", "-c", "core.splitIndex=false"]
        start += ["-c", "core.fsmonitor=false", "-c", "core.sparseCheckout=false"]
        for step in (["update-index", "-z", "--index-info"], ["checkout-index", "--all"]):
            subprocess.run(
                [*start, *step], input=os.fsencode(listed), cwd=into, env=variables, capture_output=True, check=True
            )

    def _content(self, name: str) -> str:
        if self.files[name].kind == "link":
            return self.link_target(name) or ""
        return self.files[name].content or self._read(name).hex()

    def _reports(self, spec: WorkspaceSpec) -> set[str]:
        names: Iterable[str] = self.files
        if self._commit:  # one search, since reading each file of a commit takes a process
            words = [option for word in reports.WORDS for option in ("-e", word)]
            paths = [f"*{suffix}" for suffix in reports.SUFFIXES]
            found = run_git(self.folder, "grep", "-lzF", "--no-full-name", *words, self._commit, "--", *paths)
            names = (line.partition(":")[2] for line in os.fsdecode(found.stdout).split("\0"))
        suspects = (name for name in names if name.endswith(reports.SUFFIXES) and name in self.files)
        plain = (name for name in suspects if self.files[name].kind in ("file", "program"))
        return {name for name in plain if reports.is_report(self.read(name, reports.TELLING_BYTES), spec)}

    def _read(self, name: str, most: int | None = None) -> bytes:
        """Without a limit, a digest of the file."""
        try:
            with (self.folder / name).open("rb") as file:
                return file.read(most) if most else hashlib.file_digest(file, "sha256").digest()
        except OSError as error:
            raise InputError(f"Cannot read {self.folder / name}, in the workspace: {error.strerror}.") from None


def without_git(variables: Mapping[str, str]) -> dict[str, str]:
    """In a hook these point git at the checkout, wherever it runs."""
    places = ("DIR", "WORK_TREE", "INDEX_FILE", "COMMON_DIR", "OBJECT_DIRECTORY", "PREFIX", "CONFIG_PARAMETERS")
    return {name: value for name, value in variables.items() if name not in [f"GIT_{place}" for place in places]}


def _names(folder: Path) -> Iterator[str]:
    # 1 is "not ignored". A folder that is ignored as a whole, or is in no repository, is taken whole.
    if shutil.which("git") and run_git(folder, "check-ignore", "-q", str(folder)).returncode == 1:
        listed = git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
        yield from (
            name
            for name in dict.fromkeys(os.fsdecode(listed).replace("/\0", "\0").split("\0"))
            if name not in ("", ".")
        )
        return
    for inner, folders, files in os.walk(folder):
        is_environment = [name for name in folders if Path(inner, name, "pyvenv.cfg").exists()]
        folders[:] = [name for name in folders if name not in (*_NEVER_COPIED, *is_environment)]
        links = [name for name in folders if Path(inner, name).is_symlink()]
        yield from (Path(inner, name).relative_to(folder).as_posix() for name in (*files, *links))
