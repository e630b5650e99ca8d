"""A file or a folder as entries: which files count, and the files that they import."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from memtrial.files import limits
from memtrial.files.text import Decoder, NotTextError, require_size, unix_newlines
from memtrial.sources.memory_format import MARKDOWN_SUFFIXES, MemoryFile, parse_file
from memtrial.sources.trees import Tree
from memtrial_memory import Entry, InputError
from memtrial_memory.internal import excerpt, storable

# Hidden files hold settings and secrets, but for these, which coding agents read as memory.
_HIDDEN_MEMORY = (
    (".claude", "CLAUDE.md"),
    (".claude", "rules"),
    (".cursor", "rules"),
    (".github", "copilot-instructions.md"),
    (".github", "instructions"),
    (".clinerules",),
    (".cursorrules",),
    (".windsurfrules",),
)
_CLUTTER = ("thumbs.db", "desktop.ini", "__macosx", "__pycache__", "node_modules")
_BACKUPS = ("~", ".bak", ".orig", ".rej", ".swp", ".tmp")
_MOST_HOPS = 5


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
        self._bytes = self._visited = 0

    def read(self) -> tuple[list[Entry], list[str]]:
        """The entries at the path, and warnings."""
        name = self._tree.name(self._path)
        is_link = self._real != self._path and self._path.is_relative_to(self._tree.root)
        if is_link and (why := self._barred(self._real)):
            raise InputError(f"{name} is a link, and what it leads to {why}. To use that, name it directly.")
        if self._is_folder:
            self._read_folder()
        else:
            self._add(parse_file(self._file(self._path, "")), self._real, 0)
        if not self._entries:
            self._warnings.append(f"{name} holds no entries, so it is the same as none.")
        return self._entries, self._warnings

    def _read_folder(self) -> None:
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
            else:
                self._add(parsed, real, 0)
        if not_text:
            listed = excerpt(", ".join(not_text), 200)
            self._warnings.append(f"{self._tree.name(self._path)}: left out what is not text: {listed}.")

    def _walk(self, shown: Path, real: Path) -> Iterator[tuple[Path, Path]]:
        """Each file as the folder shows it, and where it really is."""
        parts = shown.relative_to(self._base).parts
        if len(parts) > limits.NESTING:
            raise InputError(f"{self._tree.name(self._path)} has folders more than {limits.NESTING} deep. Flatten it.")
        for name in sorted(self._tree.children(real)):
            if _is_hidden((*parts, name)) or _is_clutter(name):
                continue
            self._count_file()
            target = self._tree.resolve(real / name)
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
        else:
            yield from self._visit(shown, real)

    def _add(self, parsed: tuple[list[Entry], list[str]], real: Path, hops: int) -> None:
        entries, imports = parsed
        self._entries += entries
        for written in imports:
            self._import(written, real, hops + 1)

    def _import(self, written: str, importer: Path, hops: int) -> None:
        real = self._tree.resolve(importer.parent / written)
        if real in self._seen:
            return
        self._count_file()
        why = "is outside the project" if written.startswith("~") else self._barred(real)
        if not why and self._tree.kind(real) != "file":
            why = "is not a file here"
        if not why and hops > _MOST_HOPS:
            why = f"is more than {_MOST_HOPS} imports deep"
        if not why:
            self._seen.add(real)
            try:
                parsed = _parse_imported(self._file(real, self._source(real)))
            except NotTextError:
                why = "is not text"
            else:
                self._add(parsed, real, hops)
        is_instruction_file = importer.name.upper().startswith(("CLAUDE", "AGENTS", "GEMINI"))
        if why and _looks_like_path(written) and (hops > 1 or is_instruction_file or written.endswith(".md")):
            self._warnings.append(f"{self._tree.name(importer)}: @{excerpt(written)} was left out, since it {why}.")

    def _barred(self, real: Path) -> str:
        """Why a link or an import may not lead here. Whoever edits a memory must not reach the machine's secrets."""
        if not real.is_relative_to(self._tree.root):
            return "is outside the project"
        parts = real.relative_to(self._tree.root).parts
        return "is hidden" if _is_hidden(parts) and (".git" in parts or real.suffix not in MARKDOWN_SUFFIXES) else ""

    def _source(self, path: Path) -> str:
        """macOS may spell an accent in a name as two characters, where git has one."""
        return storable(unicodedata.normalize("NFC", Path(os.path.relpath(path, self._base)).as_posix()))

    def _file(self, path: Path, source: str) -> MemoryFile:
        data, real = self._tree.read(path), self._tree.resolve(path)
        self._bytes += len(data)
        require_size(self._bytes, limits.MEMORY_BYTES, self._tree.name(self._path))
        mid_write = self._tree.kind(real.with_name(real.name + "-wal")) == "file"
        return MemoryFile(self._tree.name(path), data, source, self._decoder, mid_write)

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


def _is_hidden(parts: tuple[str, ...]) -> bool:
    return any(
        part.startswith(".")
        and not any(parts[at : at + len(known)] == known[: len(parts) - at] for known in _HIDDEN_MEMORY)
        for at, part in enumerate(parts)
    )


def _is_clutter(name: str) -> bool:
    return name.lower() in _CLUTTER or name.startswith("~$") or name.lower().endswith(_BACKUPS)
