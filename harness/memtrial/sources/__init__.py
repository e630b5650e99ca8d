"""Where a memory comes from: `none`, a file, a folder, `git:REV:PATH`, a ref, a version id or `now`."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from memtrial.files.text import similar_file
from memtrial.sources.loaded import LoadedMemory, ignored_differences, ignored_parts, ignored_warnings, without_new_ids
from memtrial.sources.reading import Reader, TreeReader
from memtrial.sources.system import SUFFIX
from memtrial.sources.trees import DiskTree, Tree
from memtrial_agents.workspace.spec import MemoryFiles
from memtrial_memory import InputError, Memory, NotFoundError, Version
from memtrial_memory.internal import (
    LIVE,
    LIVE_IS_UNSET,
    did_you_mean,
    excerpt,
    present_version,
    store_remainder,
    store_snapshot,
)

__all__ = [
    "LoadedMemory",
    "MemoryFiles",
    "MemorySource",
    "ignored_differences",
    "ignored_parts",
    "ignored_warnings",
    "load_memory",
    "look_up_memory",
    "read_memory",
    "read_source",
    "without_new_ids",
]

MemorySource = str | os.PathLike[str] | Version

_FORMS = "A memory is none, a file, a folder, git:REV:PATH, a ref, a version id or now."


def load_memory(
    spec: MemorySource, memory: Memory, encoding: str | None = None, files: MemoryFiles | None = None
) -> LoadedMemory:
    """Read a memory from any source, and store its version. Paths are relative to the working folder."""
    if isinstance(spec, str) and (stored := _stored_name(spec, memory)):
        version = store_snapshot(memory.engine) if stored == "now" else store_remainder(memory.engine, stored)
        return LoadedMemory(version, spec, stored=True)
    loaded = read_source(spec, encoding, files)
    memory.versions.add(loaded.version, loaded.label)
    return loaded


def read_memory(spec: MemorySource, *, encoding: str | None = None) -> LoadedMemory:
    """Read a memory that needs no store: `none`, a file, a folder or `git:REV:PATH`.

    `encoding` is the code page of files that are not Unicode.
    """
    return read_source(spec, encoding, None)


def read_source(spec: MemorySource, encoding: str | None, files: MemoryFiles | None) -> LoadedMemory:
    """With `files`, it is read byte for byte, for a workspace."""
    read: Reader = partial(_read_tree, encoding=encoding, files=files)
    if isinstance(spec, Version):
        return LoadedMemory(spec, spec.id[:12], stored=True)
    label = os.fspath(spec)
    if spec == "none":
        return LoadedMemory(Version.of([]), label)
    if not label.strip():
        raise InputError(f"The memory's name is empty. {_FORMS}")
    if isinstance(spec, str) and spec.startswith("git:"):
        from memtrial.sources.git import read_revision

        return read_revision(spec, read)
    if not _exists(label):
        raise NotFoundError(f"{label} does not exist.{similar_file(_path(label))}")
    return read(*DiskTree.around(_path(label)), label)


def _read_tree(tree: Tree, path: Path, label: str, encoding: str | None, files: MemoryFiles | None) -> LoadedMemory:
    if path.name.endswith(SUFFIX):
        from memtrial.sources.system_file import SystemReader

        return SystemReader(tree, path, encoding).read(label)
    if files is None:
        return TreeReader(tree, path, encoding).read(label)
    from memtrial.sources.instruction_files import InstructionReader

    return InstructionReader(tree, path, encoding, files).read(label)


def look_up_memory(
    spec: str, open_store: Callable[[], Memory], encoding: str | None = None, files: MemoryFiles | None = None
) -> LoadedMemory:
    """Read a memory from any source, and store nothing. The store is opened only for a name that may be in it."""
    in_store = spec in (LIVE, "now")
    if spec == "none" or spec.startswith("git:") or not spec.strip() or (_exists(spec) and not in_store):
        return read_source(spec, encoding, files)
    try:
        memory = open_store()
    except NotFoundError as no_store:
        if _exists(spec):
            return read_source(spec, encoding, files)
        no_file = f'There is no file or folder "{excerpt(spec, 200)}".{similar_file(_path(spec))} '
        raise NotFoundError(f"{'' if in_store else no_file}{no_store}") from None
    with memory:
        return _from_store(spec, memory) or read_source(spec, encoding, files)


def _from_store(name: str, memory: Memory) -> LoadedMemory | None:
    if not (stored := _stored_name(name, memory)):
        return None
    version = present_version(memory.engine) if name == "now" else memory.versions.get(stored).without_erased()
    return LoadedMemory(version, name, stored=True)


def _stored_name(name: str, memory: Memory) -> str | None:
    if name == "none" or name.startswith("git:") or not name.strip():
        return None
    try:
        stored = name if name == "now" else memory.versions.resolve(name)
    except NotFoundError:
        if _exists(name):
            return None
        if name == LIVE:
            raise NotFoundError(f"{LIVE_IS_UNSET} Until then, name a file, or none.") from None
        hint = similar_file(_path(name)) or did_you_mean(name, ["none", "now", *memory.versions.refs()])
        raise NotFoundError(
            f'There is no file, folder, ref or version "{excerpt(name, 200)}".{hint or " " + _FORMS}'
        ) from None
    if _exists(name):
        other = "rename it to use the current beliefs" if name == "now" else f"{stored[:16]} for the stored version"
        raise InputError(f'"{name}" is both a path and a name in the store. Write ./{name} for the path, or {other}.')
    return stored


def _path(name: str) -> Path:
    return Path(os.path.expanduser(name))  # noqa: PTH111 (Path.expanduser raises for "~$lock.xlsx")


def _exists(name: str) -> bool:
    return os.path.lexists(_path(name))
