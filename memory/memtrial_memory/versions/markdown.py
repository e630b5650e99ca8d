"""Splitting Markdown or plain text into entries, without losing a character."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate

from markdown_it import MarkdownIt

from memtrial_memory.entries import Entry

_parser = MarkdownIt("commonmark").enable("table").disable("inline").disable("reference")
_FRONT_MATTER = re.compile(r"---[ \t]*\n(?=[\w-]+:)(.*?\n)---[ \t]*\n", re.DOTALL)
_SETTING = re.compile(r"^([\w-]+):[ \t]*(\S.*)$", re.MULTILINE)
_LIST_MARKER = re.compile(r"\s*(?:[-+*]|\d{1,9}[.)])\s*")
_LEAVES = ("paragraph_open", "fence", "code_block", "html_block", "blockquote_open", "table_open")


def parse_markdown(text: str, source: str = "") -> list[Entry]:
    """Each top-level list item (with what is nested in it), paragraph, table, quotation or code block is an entry.

    `name: value` lines of front matter become every entry's metadata. Line endings and the file's final blank lines
    are normalised, so that the way in which an editor saved it does not change the version.
    """
    text = text.replace("\r\n", "\n").replace("\r", "\n").rstrip()
    if not text:
        return []
    text += "\n"
    front = _FRONT_MATTER.match(text)
    metadata = {name: value.strip().strip("\"'") for name, value in _SETTING.findall(front[1])} if front else {}
    body_start = front.end() if front else 0

    entries: list[Entry] = []
    cursor = 0
    for start, stop, headings in _spans(text[body_start:]):
        start, stop = start + body_start, stop + body_start
        line_end = text.index("\n", stop) + 1
        entries.append(Entry("", text[start:stop], source, headings, metadata, text[cursor:start], text[stop:line_end]))
        cursor = line_end
    if not entries:  # nothing but headings, which an agent still reads
        return [Entry("", text[:-1], source, (), metadata, before="")]
    entries[-1] = replace(entries[-1], after=entries[-1].after + text[cursor:])
    return entries


def _spans(text: str) -> Iterator[tuple[int, int, tuple[str, ...]]]:
    line_starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
    headings: dict[int, str] = {}
    tokens = _parser.parse(text)
    for index, token in enumerate(tokens):
        is_item = token.type == "list_item_open" and token.level == 1
        if token.type == "heading_open" and token.level == 0:
            depth = int(token.tag[1])
            headings = {above: title for above, title in headings.items() if above < depth}
            headings[depth] = tokens[index + 1].content
        elif token.map and (is_item or (token.level == 0 and token.type in _LEAVES)):
            start, stop = line_starts[token.map[0]], line_starts[token.map[1]]
            if is_item and (marker := _LIST_MARKER.match(text, start, stop)):
                start = marker.end()
            if body := text[start:stop].rstrip():
                yield start, start + len(body), tuple(headings.values())
