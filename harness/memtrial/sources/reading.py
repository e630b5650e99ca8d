"""A file or a folder as entries: which files count, and the files that they import."""

import os
import unicodedata
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

from memtrial.files import limits
from memtrial.files.text import Decoder, NotTextError, require_size, unix_newlines
from memtrial.sources.file_names import is_claude_file, is_clutter, is_hidden
from memtrial.sources.left_out import BYTES, GIT_IGNORES, LeftOut
from memtrial.sources.loaded import LoadedMemory
from memtrial.sources.memory_format import MARKDOWN_SUFFIXES, MemoryFile, parse_file
from memtrial.sources.trees import Tree, broken_link
from memtrial_memory import Entry, InputError, Version
from memtrial_memory.internal import excerpt, storable

_MOST_HOPS = 4  # where Claude Code is reported to stop

Reader = Callable[[Tree, Path, str], LoadedMemory]
"""Reads what is at a path, and gives it a label."""


class TreeReader:
    def __init__(self, tree: Tree, path: Path, encoding: str | None) -> None:
        self._entries: list[Entry] = []
        self._warnings: list[str] = []
        self._tree, self._path = tree, path
        self._decoder = Decoder(encoding, self._warnings.append)
        self._real = tree.resolve(path)
        self._is_folder = tree.kind(self._real) == "folder"
        self._base = self._real if self._is_folder else self._real.parent
        self._seen = {self._real}
        self._links: list[tuple[Path, Path]] = []
        self._bytes = self._visited = self._compared = 0
        self._left_out = LeftOut()
        self._git_ignores: set[Path] = set()
        self._git_ignored: list[str] = []
        self._imported: dict[Path, tuple[int, list[str]]] = {}
        self._too_deep: dict[Path, str] = {}

    def read(self, label: str) -> LoadedMemory:
        name = self._tree.name(self._path)
        is_link = self._real != self._path and self._path.is_relative_to(self._tree.root)
        if is_link and (why := self._barred(self._real)):
            raise InputError(f"{name} is a link, and what it leads to {why}. To use that, name it directly.")
        if is_link and not os.path.exists(self._real) and not self._tree.kind(self._real):  # noqa: PTH110 (never raises)
            raise broken_link(self._tree, self._path)
        if self._is_folder:
            self._read_folder()
        else:
            self._add(parse_file(self._file(self._path, "")), self._real, 0, is_claude_file(self._path))
        for real, warning in self._too_deep.items():
            if real not in self._seen:
                self._warnings.append(warning)
                self._leave_out(real, "which is imported too deeply")
        if self._git_ignored:
            self._warnings.append(f"{name}: left out what git ignores: {excerpt(', '.join(self._git_ignored), 200)}.")
        if not self._entries:
            self._warnings.append(f"{name} holds no entries, so it is the same as none.")
        digests = self._left_out.digests(), self._left_out.digests(incidental=True)
        return LoadedMemory(Version.of(self._entries), label, tuple(self._warnings), *digests)

    @cached_property
    def _ignored_at_path(self) -> set[Path]:
        return self._tree.ignored_by_git(self._real)

    @cached_property
    def _follows_git(self) -> bool:
        """A memory that git ignores as a whole, such as a fresh export, does not ship through git."""
        return self._ignored_at_path.isdisjoint((self._real, *self._real.parents))

    def _read_folder(self) -> None:
        self._git_ignores = self._ignored_at_path if self._follows_git else set()
        # Links are followed last, so that a file and a symlinked copy count once, under the file's own name.
        files = list(self._walk(self._real, self._real))
        for shown, real in self._links:
            files += self._follow(shown, real)
        not_text = []
        for source, real in sorted((self._source(shown), real) for shown, real in files):
            try:
                parsed = parse_file(self._file(real, source))
            except NotTextError:
                not_text.append(source)
                self._leave_out(real, "which is not text")
            else:
                self._add(parsed, real, 0, is_claude_file(real))
        if not_text:
            listed = excerpt(", ".join(not_text), 200)
            self._warnings.append(f"{self._tree.name(self._path)}: left out what is not text: {listed}.")

    def _walk(self, shown: Path, real: Path) -> Iterator[tuple[Path, Path]]:
        """Each file as the folder shows it, and where it really is."""
        parts = shown.relative_to(self._base).parts
        if len(parts) > limits.NESTING:
            raise InputError(f"{self._tree.name(self._path)} has folders more than {limits.NESTING} deep. Flatten it.")
        for name in sorted(self._tree.children(real)):
            target = self._tree.resolve(real / name)
            if is_clutter(name):
                if name not in (".git", ".memtrial"):
                    self._left_out.add(self._source(shown / name), True, incidental=True)
                continue
            hidden = is_hidden((*parts, name), is_folder=True) or (
                is_hidden((*parts, name)) and self._tree.kind(target) != "folder"
            )
            if hidden or real / name in self._git_ignores:
                self._git_ignored += [] if hidden else [self._source(shown / name)]
                self._leave_out(real / name, "which is hidden" if hidden else GIT_IGNORES)
                continue
            self._count_file()
            if target == real / name:
                yield from self._visit(shown / name, target)
            else:
                self._links.append((shown / name, target))

    def _visit(self, shown: Path, real: Path) -> Iterator[tuple[Path, Path]]:
        if real not in self._seen:
            self._seen.add(real)
            kind = self._tree.kind(real)
            if kind == "folder":
                yield from self._walk(shown, real)
            elif kind == "file":
                yield shown, real

    def _follow(self, shown: Path, real: Path) -> Iterator[tuple[Path, Path]]:
        if real in self._seen or self._base.is_relative_to(real):
            return
        if why := self._barred(real) or ("" if self._tree.kind(real) else "does not exist"):
            self._warnings.append(f"{self._tree.name(shown)} was left out: it links to a file that {why}.")
            self._left_out.add(f"the link {self._source(shown)}", self._tree.link_target(shown))
        else:
            yield from self._visit(shown, real)

    def _add(self, parsed: tuple[list[Entry], list[str]], real: Path, hops: int, for_claude: bool) -> None:
        entries, imports = parsed
        self._entries += entries
        self._imported[real] = hops, imports
        for written in imports:
            self._import(written, real, hops + 1, for_claude)

    def _import(self, written: str, importer: Path, hops: int, for_claude: bool) -> None:
        real = self._tree.resolve(importer.parent / written)
        if real in self._seen:
            earlier_hops, imports = self._imported.get(real, (0, []))
            if hops < earlier_hops:  # by this shorter way, its own imports may be within reach
                self._add(([], imports), real, hops, for_claude)
            return
        self._count_file()
        left_out = f"{self._tree.name(importer)}: @{excerpt(written)} was left out, since it"
        why = "is outside the project" if written.startswith("~") else self._barred(real)
        if not why and self._tree.kind(real) != "file":
            why = "is not a file here"
        if not why and hops > _MOST_HOPS:
            self._too_deep[real] = f"{left_out} is more than {_MOST_HOPS} imports deep."
            return
        if not why and self._follows_git and self._tree.ignored_by_git(real):
            why = "is ignored by git"
            self._leave_out(real, GIT_IGNORES)
        if not why:
            self._seen.add(real)
            try:
                parsed = _parse_imported(self._file(real, self._source(real), for_claude))
            except NotTextError:
                why = "is not text"
                self._leave_out(real, "which is not text")
            else:
                self._add(parsed, real, hops, for_claude)
        is_instruction_file = importer.name.upper().startswith(("CLAUDE", "AGENTS", "GEMINI"))
        if why and _looks_like_path(written) and (hops > 1 or is_instruction_file or written.endswith(".md")):
            self._warnings.append(f"{left_out} {why}.")

    def _leave_out(self, path: Path, why: str) -> None:
        """Note each file at or under the path, so that a change to one can be named. No link is followed."""
        why = GIT_IGNORES if path in self._git_ignores else why
        part = f"{self._source(path)}, {why}"
        self._compared += why != GIT_IGNORES
        try:
            if self._compared > limits.MEMORY_FILES:
                raise InputError(f"There are more than {limits.MEMORY_FILES:,} such files.")
            if (target := self._tree.link_target(path)) is not None:
                self._left_out.add(part, target)
            elif (kind := self._tree.kind(path)) == "file":
                self._left_out.add(part, self._tree.read(path).replace(b"\r\n", b"\n"))
            elif kind and why == GIT_IGNORES:  # builds and caches, which may be huge
                self._left_out.add(part, sorted(self._tree.children(path)))
            elif kind:
                for name in sorted(self._tree.children(path)):
                    if not is_clutter(name) and self._compared <= limits.MEMORY_FILES:
                        self._leave_out(path / name, why)
        except InputError as error:
            if why != GIT_IGNORES:
                self._warnings.append(
                    f"{self._tree.name(path)} was left out, and a change to it would go unseen. {error}"
                )

    def _barred(self, real: Path) -> str:
        """Why a link or an import may not lead here. Whoever edits a memory must not reach the machine's secrets."""
        if not real.is_relative_to(self._tree.root):
            return "is outside the project"
        parts = real.relative_to(self._tree.root).parts
        hidden = is_hidden(parts) and (is_hidden(parts, is_folder=True) or self._tree.kind(real) != "folder")
        return "is hidden" if hidden and (".git" in parts or real.suffix not in MARKDOWN_SUFFIXES) else ""

    def _source(self, path: Path) -> str:
        """macOS may spell an accent in a name as two characters, where git has one."""
        return storable(unicodedata.normalize("NFC", Path(os.path.relpath(path, self._base)).as_posix()))

    def _file(self, path: Path, source: str, for_claude: bool = False) -> MemoryFile:
        data, real = self._tree.read(path), self._tree.resolve(path)
        self._bytes += len(data)
        require_size(self._bytes, limits.MEMORY_BYTES, self._tree.name(self._path))
        mid_write = self._tree.kind(real.with_name(real.name + "-wal")) == "file"
        self._left_out.add(BYTES, data, incidental=True)
        left_out, for_claude = self._left_out.within(source), for_claude or is_claude_file(path)
        return MemoryFile(self._tree.name(path), data, source, self._decoder, mid_write, left_out, for_claude)

    def _count_file(self) -> None:
        self._visited += 1
        if self._visited > limits.MEMORY_FILES:
            raise InputError(
                f"{self._tree.name(self._path)} has more than the limit of {limits.MEMORY_FILES:,} files. "
                "Name the folder that holds only the memory."
            )


def _parse_imported(file: MemoryFile) -> tuple[list[Entry], list[str]]:
    """A coding agent reads an imported file as it is written, be it package.json or a table."""
    if file.suffix in (*MARKDOWN_SUFFIXES, ".txt", ".af", ""):
        return parse_file(file)
    text = unix_newlines(file.decoder.decode(file.data, file.name)).strip()
    return [Entry("", text, file.source, (file.source,), before=f"## {file.source}\n")] if text else [], []


def _looks_like_path(written: str) -> bool:
    """As against @alice, or the package @types/node."""
    return written.startswith((".", "~", "/")) or bool(Path(written).suffix)
