"""Markdown, and any other text that no format claims, with coding agents' `@path` imports and MEMORY.md's limit."""

import re

from markdown_it import MarkdownIt

from memtrial.sources.memory_format import MARKDOWN_SUFFIXES, MemoryFile, MemoryFormat
from memtrial_memory import Entry
from memtrial_memory.internal import excerpt, parse_markdown

_LOADED_LINES, _LOADED_BYTES = 200, 25_000
_IMPORT = re.compile(r"(?<![^\s(*])@((?:\\ |[^\s\x00@*]){1,500})")
_CODE_SPAN = re.compile(r"`+[^`]*`+")
_parser = MarkdownIt("commonmark").disable("inline")


class MarkdownFormat(MemoryFormat):
    order = 100

    def recognises(self, file: MemoryFile) -> bool:
        return True

    def entries(self, file: MemoryFile) -> list[Entry]:
        if re.search(r"(^|[/\\:])MEMORY\.md$", file.name):
            _warn_of_overflow(file)
        return parse_markdown(file.text, file.source)

    def imports(self, file: MemoryFile) -> list[str]:
        """The paths after each @, but for those in code and comments."""
        if file.suffix not in MARKDOWN_SUFFIXES or not _IMPORT.search(file.text):
            return []
        prose = (_CODE_SPAN.sub(" ", block.content) for block in _parser.parse(file.text) if block.type == "inline")
        paths = (found.replace("\\ ", " ").partition("#")[0] for text in prose for found in _IMPORT.findall(text))
        return list(filter(None, dict.fromkeys(path.rstrip(".,;:!?)\"'") for path in paths)))


def _warn_of_overflow(file: MemoryFile) -> None:
    size = 0
    for number, line in enumerate(file.text.split("\n"), 1):
        size += len(line.encode()) + 1
        if line.strip() and (number > _LOADED_LINES or size > _LOADED_BYTES):
            file.warn(
                f"{file.name}: Claude Code is reported to load only the first {_LOADED_LINES} lines or 25 KB, so it "
                f'may never see line {number} ("{excerpt(line, 40)}") and what follows. This trial delivers it all.'
            )
            return
