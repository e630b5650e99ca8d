"""Markdown, and any other text that no format claims."""

from memtrial.sources.instructions import imports_in, overflow_warnings
from memtrial.sources.memory_format import MARKDOWN_SUFFIXES, MemoryFile, MemoryFormat
from memtrial_memory import Entry
from memtrial_memory.internal import parse_markdown


class MarkdownFormat(MemoryFormat):
    order = 100

    def recognises(self, file: MemoryFile) -> bool:
        return True

    def entries(self, file: MemoryFile) -> list[Entry]:
        for warning in overflow_warnings(file.text, file.name):
            file.warn(warning)
        return parse_markdown(file.text, file.source)

    def imports(self, file: MemoryFile) -> list[str]:
        return imports_in(file.text) if file.suffix in MARKDOWN_SUFFIXES else []
