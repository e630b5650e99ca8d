"""Markdown, and any text that no format claims, with coding agents' imports, comments and MEMORY.md's limit."""

import re
from itertools import accumulate

from markdown_it import MarkdownIt

from memtrial.sources.memory_format import MARKDOWN_SUFFIXES, MemoryFile, MemoryFormat
from memtrial_memory import Entry
from memtrial_memory.internal import excerpt, parse_markdown

_LOADED_LINES, _LOADED_BYTES = 200, 25_000
_IMPORT = re.compile(r"(?<![^\s(*])@((?:\\ |[^\s\x00@*]){1,500})")
_CODE_SPAN = re.compile(r"`+[^`]*`+")
_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)
_BLANK_LINES = re.compile(r"(?:[ \t]*\n)*")
_parser = MarkdownIt("commonmark").disable("inline")


class MarkdownFormat(MemoryFormat):
    order = 100

    def recognises(self, file: MemoryFile) -> bool:
        return True

    def entries(self, file: MemoryFile) -> list[Entry]:
        if re.search(r"(^|[/\\:])MEMORY\.md$", file.name):
            _warn_of_overflow(file)
        comments = comment_spans(file.text) if file.for_claude else []
        file.leave_out("the HTML comments", [file.text[start:stop].strip() for start, stop in comments])
        return parse_markdown(without_spans(file.text, comments), file.source)

    def imports(self, file: MemoryFile) -> list[str]:
        """The paths after each @, but for those in code and comments."""
        if file.suffix not in MARKDOWN_SUFFIXES or not _IMPORT.search(file.text):
            return []
        prose = (_CODE_SPAN.sub(" ", block.content) for block in _parser.parse(file.text) if block.type == "inline")
        paths = (found.replace("\\ ", " ").partition("#")[0] for text in prose for found in _IMPORT.findall(text))
        return list(filter(None, dict.fromkeys(path.rstrip(".,;:!?)\"'") for path in paths)))


def comment_spans(text: str) -> list[tuple[int, int]]:
    """The block comments, which Claude Code is reported to strip. One that fills its lines takes them with it."""
    if "<!--" not in text:
        return []
    line_starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
    spans: list[tuple[int, int]] = []
    for block in _parser.parse(text):
        if block.type != "html_block" or not block.map or not block.content.lstrip().startswith("<!--"):
            continue
        start, stop = line_starts[block.map[0]], min(line_starts[block.map[1]], len(text))
        closed = text[start : max(text.rfind("-->", start, stop) + 3, start)]  # or each open one is searched to the end
        if _COMMENT.sub("", closed).strip() or text[start + len(closed) : stop].strip():
            spans += [(start + found.start(), start + found.end()) for found in _COMMENT.finditer(closed)]
            continue
        start = spans.pop()[0] if spans and spans[-1][1] == start else start
        if text[max(start - 2, 0) : start].strip("\n") == "" and (gap := _BLANK_LINES.match(text, stop)):
            stop = gap.end()
        spans.append((start, stop))
    return spans


def without_spans(text: str, spans: list[tuple[int, int]]) -> str:
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    return "".join(text[start:stop] for start, stop in zip(edges[::2], edges[1::2], strict=True))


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
