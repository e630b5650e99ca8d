"""What a format of memory is, and which one reads a file."""

from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import PurePosixPath
from typing import Any, ClassVar

from memtrial.files.json_text import parse_json_values
from memtrial.files.tables import JSON_SUFFIXES, looks_like_json
from memtrial.files.text import Decoder, NotTextError, require_merged, unfenced, unix_newlines
from memtrial.sources.items import MemoryItem, to_entries
from memtrial.sources.left_out import LeftOut
from memtrial_agents.core.registry import Registry
from memtrial_agents.core.secrets import redactor
from memtrial_agents.usercode.functions import describe_exception
from memtrial_memory import Entry, InputError, MemtrialError
from memtrial_memory.internal import excerpt

MARKDOWN_SUFFIXES = (".md", ".markdown", ".mdc", ".mdx")


@dataclass
class MemoryFile:
    """One file of a memory, from the disk or from a git revision."""

    name: str
    """Its path as the user would write it, for messages."""
    data: bytes
    """Its bytes."""
    source: str = ""
    """Its path within a folder of memory. Empty when the memory is this one file."""
    decoder: Decoder = Decoder()
    mid_write: bool = False
    """Whether SQLite keeps some of its rows in a log beside it."""
    left_out: LeftOut = field(default_factory=LeftOut, repr=False)
    """What `leave_out` has been told."""
    for_claude: bool = False
    """Whether it is a CLAUDE.md, a rule of Claude Code, or a file that one of those imports."""

    @property
    def suffix(self) -> str:
        """In lower case, with its dot."""
        return PurePosixPath(self.name).suffix.lower()

    @cached_property
    def text(self) -> str:
        """Its text, in the encoding that it was saved in, with \\n for every line ending."""
        written, encoding = self.decoder.decode_with_encoding(self.data, self.name)
        self.left_out.add("the encoding", [encoding, self.data.startswith(BOM_UTF8)], incidental=True)
        self.left_out.add("the line endings", "\r" in written, incidental=True)
        text = unix_newlines(written)
        require_merged(text, self.name)
        return text

    def warn(self, message: str) -> None:
        """Add a warning to the trial's report, such as for a part of the file that was left out."""
        self.decoder.warn(message)

    def leave_out(self, part: str, content: object) -> None:
        """Name a part that gives no item. If its content differs between two memories, the trial says so."""
        self.left_out.add(part, content)

    @cached_property
    def json_values(self) -> list[tuple[int, Any]] | None:
        """Each value with its line, or None if the file is not JSON."""
        if self.suffix in (*JSON_SUFFIXES, ".af"):
            values = parse_json_values(unfenced(self.text), self.name)
        elif self.suffix in MARKDOWN_SUFFIXES or not looks_like_json(self.text):
            return None
        else:
            try:
                values = parse_json_values(self.text, self.name)
            except InputError:
                if self.text.lstrip().startswith("{"):  # a damaged export, which may hold secrets, is not prose
                    raise
                return None
        if len(values) == 1 and isinstance(inner := values[0][1], str) and looks_like_json(inner):
            return parse_json_values(inner, self.name)  # encoded twice, as some Letta files are
        return values


class MemoryFormat:
    """The base of a new format of memory. Give it `suffixes`, and a `read` method."""

    suffixes: ClassVar[tuple[str, ...]] = ()
    """The endings of its files' names, such as ".ini"."""
    order: ClassVar[int] = 0
    """Formats are asked in this order. The built-in ones have 10 and above, so a plug-in comes first."""

    def recognises(self, file: MemoryFile) -> bool:
        """Whether the file is in this format. Override it where the name does not tell."""
        return file.name.lower().endswith(self.suffixes)

    def read(self, file: MemoryFile) -> Iterable[MemoryItem]:
        """The file's items, in order. Raise ValueError for a mistake in the file, and say where it is."""
        raise NotImplementedError("a memory format needs a method read(self, file)")

    def entries(self, file: MemoryFile) -> list[Entry]:
        return to_entries(self.read(file), file.name, file.source, file.left_out)

    def imports(self, file: MemoryFile) -> list[str]:
        """The paths of other files that this one pulls in."""
        return []

    def explain(self, file: MemoryFile, error: Exception) -> str:
        """A message for whatever `recognises` or `read` raised."""
        why = str(error) if isinstance(error, ValueError) else f"its format failed. {describe_exception(error)}"
        return f"{file.name}: {excerpt(redactor()(why), 500)}"


def _claims_no_file(plugin: type[MemoryFormat]) -> str:
    """Its files would be read as plain text."""
    suffixes = [plugin.suffixes] if isinstance(plugin.suffixes, str) else plugin.suffixes
    is_usable = suffixes and all(suffix == suffix.lower() and "*" not in suffix for suffix in suffixes)
    if is_usable or plugin.recognises is not MemoryFormat.recognises:
        return ""
    return 'its class needs suffixes in lower case, such as (".ini",), or a method recognises(self, file)'


MEMORY_FORMATS = Registry("memtrial.memory_formats", MemoryFormat, _claims_no_file)


def parse_file(file: MemoryFile) -> tuple[list[Entry], list[str]]:
    """The file's entries, and the paths that it imports."""
    chosen: list[MemoryFormat] = []
    for reader in _formats():
        if chosen and reader.order > chosen[0].order:
            break
        with _explaining(reader, file), suppress(NotTextError):  # one that looks at `text` must not hide a workbook
            chosen += [reader] if reader.recognises(file) else []
    if len(chosen) > 1:
        names = " and ".join(type(reader).__module__ for reader in chosen)
        raise InputError(f"{file.name} fits more than one format, from {names}. Uninstall one.")
    with _explaining(chosen[0], file):  # Markdown comes last, and takes any text
        return chosen[0].entries(file), chosen[0].imports(file)


@cache
def _formats() -> list[MemoryFormat]:
    return sorted((kind() for kind in MEMORY_FORMATS.values()), key=lambda reader: reader.order)


@contextmanager
def _explaining(reader: MemoryFormat, file: MemoryFile) -> Iterator[None]:
    try:
        yield
    except MemtrialError:
        raise
    except Exception as error:
        raise InputError(reader.explain(file, error)) from None
