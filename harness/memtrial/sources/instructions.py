"""What is particular to coding agents' files: `@path` imports, and the part of MEMORY.md that loads."""

import re
from pathlib import PurePath

from markdown_it import MarkdownIt

from memtrial_memory.internal import excerpt

MOST_HOPS = 5
_LOADED_LINES, _LOADED_BYTES = 200, 25_000
_IMPORT = re.compile(r"(?<![^\s(*])@((?:\\ |[^\s\x00@*]){1,500})")
_CODE_SPAN = re.compile(r"`+[^`]*`+")
_parser = MarkdownIt("commonmark").disable("inline")


def imports_in(markdown: str) -> list[str]:
    """The paths after each @, but for those in code and comments."""
    if not _IMPORT.search(markdown):
        return []
    prose = (_CODE_SPAN.sub(" ", block.content) for block in _parser.parse(markdown) if block.type == "inline")
    paths = (found.replace("\\ ", " ").partition("#")[0] for text in prose for found in _IMPORT.findall(text))
    return list(filter(None, dict.fromkeys(path.rstrip(".,;:!?)\"'") for path in paths)))


def looks_like_path(written: str) -> bool:
    """As against @alice, or the package @types/node."""
    return written.startswith((".", "~", "/")) or bool(PurePath(written).suffix)


def is_instruction_file(path: PurePath) -> bool:
    return path.name.upper().startswith(("CLAUDE", "AGENTS", "GEMINI"))


def overflow_warnings(markdown: str, name: str) -> list[str]:
    if not re.search(r"(^|[/\\:])MEMORY\.md$", name):
        return []
    size = 0
    for number, line in enumerate(markdown.split("\n"), 1):
        size += len(line.encode()) + 1
        if line.strip() and (number > _LOADED_LINES or size > _LOADED_BYTES):
            return [
                f"{name}: Claude Code is reported to load only the first {_LOADED_LINES} lines or 25 KB, so it may "
                f'never see line {number} ("{excerpt(line, 40)}") and what follows. This trial delivers it all.'
            ]
    return []
