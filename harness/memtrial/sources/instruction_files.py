"""A file or a folder as the memory of a workspace. Nothing is stripped or pulled in: the agent does its own reading."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from memtrial.files import limits
from memtrial.files.text import Decoder, require_size
from memtrial.sources.file_entries import file_entries
from memtrial.sources.file_names import is_hidden
from memtrial.sources.formats.markdown import MarkdownFormat
from memtrial.sources.left_out import LeftOut
from memtrial.sources.loaded import LoadedMemory
from memtrial.sources.memory_format import MARKDOWN_SUFFIXES, MemoryFile
from memtrial.sources.trees import Tree
from memtrial_agents.workspace.globs import glob_matcher
from memtrial_agents.workspace.memory_files import NOTES, FileContent
from memtrial_agents.workspace.source import SourceFile
from memtrial_agents.workspace.spec import MemoryFiles
from memtrial_memory import Entry, InputError, Version
from memtrial_memory.internal import storable

_is_agent_setting = glob_matcher(
    *(f"**/.{tool}" for tool in ("claude", "codex", "cursor", "agents", "gemini")), ".mcp.json"
)


class InstructionReader:
    def __init__(self, tree: Tree, path: Path, encoding: str | None, wanted: MemoryFiles) -> None:
        self._tree, self._path, self._real, self._wanted = tree, path, tree.resolve(path), wanted
        self._is_folder = tree.kind(self._real) == "folder"
        self._base = self._real if self._is_folder else self._real.parent
        self._warnings: list[str] = []
        self._decoder = Decoder(encoding, self._warnings.append)
        self._left_out = LeftOut()
        self._places: dict[Path, None] = {}
        self._bytes = 0

    def read(self, label: str) -> LoadedMemory:
        if self._real != self._path and self._path.is_relative_to(self._tree.root) and self._is_barred(self._real):
            raise InputError(f"{self._tree.name(self._path)} is a link to a hidden file, or out of the project.")
        listed = self._tree.files_under(self._real) if self._is_folder else {}
        files = dict(self._memory_in(listed)) if self._is_folder else {"": self._content(self._real)}
        self._note_imports()
        for name in (name for name in listed if _is_agent_setting(name) and name not in self._wanted):
            if listed[name].kind in ("file", "program"):
                self._leave_out(self._base / name, "which `include` in [memory] does not name")
        entries = [
            entry
            for source, file in sorted(files.items())
            for entry in file_entries(
                source, self._tree.name(self._base / source if source else self._path), file, self._decoder
            )
        ]
        entries.sort(key=_place)
        if self._is_folder and not files:
            self._warnings.append(
                f"{self._tree.name(self._path)} holds no instruction file, such as AGENTS.md or CLAUDE.md, so it is "
                "the same as none. Name other files with `include` in [memory]."
            )
        return LoadedMemory(
            Version.of(entries), label, tuple(self._warnings), self._left_out.digests(), path=self._real
        )

    def _memory_in(self, listed: Mapping[str, SourceFile]) -> Iterator[tuple[str, FileContent]]:
        names = [name for name, file in listed.items() if name in self._wanted and file.kind != "submodule"]
        if len(names) > limits.MEMORY_FILES:
            raise InputError(
                f"{self._tree.name(self._path)} has over the limit of {limits.MEMORY_FILES:,} memory files."
            )
        for name in names:
            if storable(name) != name:
                raise InputError(f"The name of {storable(name)} is not UTF-8. Rename the file.")
            if listed[name].kind == "link":
                yield from self._behind_link(name, listed)
            else:
                yield name, self._content(self._base / name, listed[name].kind == "program")

    def _behind_link(self, name: str, listed: Mapping[str, SourceFile]) -> Iterator[tuple[str, FileContent]]:
        """A link to other memory stays a link. Any other gives way to its target, since that is what may change."""
        real = self._tree.resolve(self._base / name)
        target = Path(os.path.relpath(real, self._base)).as_posix()
        if target in listed and target in self._wanted:
            yield name, FileContent(link=os.path.relpath(real, (self._base / name).parent))
        elif self._is_barred(real) or not (kind := self._tree.kind(real)):
            self._warnings.append(f"{name} was left out: it links to what is missing, hidden or outside the project.")
            self._left_out.add(f"the link {name}", listed[name].content)
        elif kind == "file":
            yield name, self._content(real)
        else:
            for inner, file in self._tree.files_under(real).items():
                if file.kind in ("file", "program") and not self._is_barred(real / inner):
                    yield f"{name}/{inner}", self._content(real / inner, file.kind == "program")

    def _note_imports(self) -> None:
        """Both arms get the workspace's own copy of an imported file, so a change to one must be named."""
        pending, seen = list(self._places), set(self._places)
        while pending and len(seen) < limits.MEMORY_FILES:
            importer = pending.pop()
            with suppress(InputError):
                file = MemoryFile(importer.name, self._tree.read(importer), decoder=Decoder(warn=len))
                for real in (self._tree.resolve(importer.parent / path) for path in MarkdownFormat().imports(file)):
                    if real not in seen and not self._is_barred(real) and self._tree.kind(real) == "file":
                        seen.add(real)
                        pending.append(real)
                        self._leave_out(real, "which is imported. To test it, name its folder and `include` it")

    def _leave_out(self, path: Path, why: str) -> None:
        with suppress(InputError):
            self._left_out.add(
                f"{os.path.relpath(path, self._base)}, {why}", self._tree.read(path).replace(b"\r\n", b"\n")
            )

    def _is_barred(self, real: Path) -> bool:
        """Whoever edits a memory must not reach the machine's secrets through a link."""
        if not real.is_relative_to(self._tree.root):
            return True
        parts = real.relative_to(self._tree.root).parts
        return ".git" in parts or (is_hidden(parts, is_folder=True) and real.suffix not in MARKDOWN_SUFFIXES)

    def _content(self, real: Path, is_program: bool = False) -> FileContent:
        data = self._tree.read(real)
        self._places[real] = None
        self._bytes += len(data)
        require_size(self._bytes, limits.MEMORY_BYTES, self._tree.name(self._path))
        return FileContent(data, is_program)


def _place(entry: Entry) -> bool:
    """Notes come first, so that an agent which is given a block can be spared them."""
    return entry.source != NOTES
