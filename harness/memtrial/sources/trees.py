"""Files on disk and files in a git revision behind one face, so that the same content gives the same version."""

import json
import os
import shutil
from pathlib import Path
from typing import Literal, Protocol

from memtrial.files import limits
from memtrial.files.text import display_name, read_bytes
from memtrial_agents.core.git import run_git
from memtrial_agents.workspace.source import SourceFile, list_folder
from memtrial_memory import InputError

Kind = Literal["file", "folder"]


class Tree(Protocol):
    """Paths are absolute. `root` is the project: links and imports are not followed out of it."""

    root: Path

    def resolve(self, path: Path) -> Path:
        """Where the path leads once its links are followed."""

    def kind(self, path: Path) -> Kind | None:
        """What is at a resolved path."""

    def children(self, path: Path) -> list[str]: ...

    def read(self, path: Path) -> bytes: ...

    def files_under(self, folder: Path) -> dict[str, SourceFile]:
        """All that a workspace would be made from, by path."""

    def link_target(self, path: Path) -> str | None:
        """What a link says, as it was written. None if the path is not a link."""

    def ignored_by_git(self, path: Path) -> set[Path]:
        """The files and whole folders, at or under a resolved path, that git would never commit."""

    def name(self, path: Path) -> str:
        """For messages."""


def broken_link(tree: Tree, path: Path) -> InputError:
    target = json.dumps(tree.link_target(path), ensure_ascii=False)  # so that a stray line break shows
    return InputError(
        f"{tree.name(path)} is a broken link: it leads to {target}, where there is no file. Link it again."
    )


class DiskTree:
    def __init__(self, root: Path) -> None:
        self.root = root

    @classmethod
    def around(cls, path: Path) -> tuple["DiskTree", Path]:
        """The project that holds `path`, and the path in it: its repository, else the working folder, else its own."""
        real = Path(os.path.realpath(path))
        named = real if path.name in ("", "..") else Path(os.path.realpath(path.parent), path.name)
        folder = real if real.is_dir() else real.parent
        # A link in a repository stays bound to it, since a pull request may have put it there.
        candidates = (*(named.parents if named != real else ()), folder, *folder.parents)
        if repository := next((above for above in candidates if (above / ".git").exists()), None):
            return cls(repository), named
        return cls(Path.cwd() if folder.is_relative_to(Path.cwd()) else folder), named

    def resolve(self, path: Path) -> Path:
        return Path(os.path.realpath(path))

    def kind(self, path: Path) -> Kind | None:
        try:
            return "folder" if path.is_dir() else "file" if path.is_file() else None
        except OSError:
            return None

    def children(self, path: Path) -> list[str]:
        try:
            return [child.name for child in path.iterdir()]
        except OSError as error:
            raise InputError(f"Cannot read {self.name(path)}: {error.strerror}.") from error

    def read(self, path: Path) -> bytes:
        return read_bytes(path, limits.MEMORY_BYTES)

    def files_under(self, folder: Path) -> dict[str, SourceFile]:
        return list_folder(folder)

    def link_target(self, path: Path) -> str | None:
        return str(path.readlink()) if path.is_symlink() else None

    def ignored_by_git(self, path: Path) -> set[Path]:
        if not (self.root / ".git").exists() or not shutil.which("git"):
            return set()
        options = ("-z", "--others", "--ignored", "--exclude-standard", "--directory")
        listed = run_git(self.root, "--literal-pathspecs", "ls-files", *options, "--", str(path))
        return {self.root / name for name in os.fsdecode(listed.stdout).split("\0") if name}

    def name(self, path: Path) -> str:
        return display_name(path)
