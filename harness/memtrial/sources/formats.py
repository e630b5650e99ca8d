"""One file's bytes as entries, in whichever format they are."""

from pathlib import PurePosixPath
from typing import Any

from memtrial.files.json_text import parse_json_values
from memtrial.files.tables import JSON_SUFFIXES, Table, looks_like_json, parse_table
from memtrial.files.text import NotTextError, decode, require_merged, unfenced, unix_newlines
from memtrial.sources import exports, letta, tabular
from memtrial.sources.instructions import overflow_warnings
from memtrial.sources.items import MemoryItem, Parsed, to_entries
from memtrial_memory import Entry, InputError
from memtrial_memory.internal import parse_markdown

MARKDOWN_SUFFIXES = (".md", ".markdown", ".mdc", ".mdx")
_WORKBOOKS = (".xlsx", ".xlsm")
_TEXT_TABLES = (".csv", ".tsv", ".tab")


def parse_file(data: bytes, name: str, source: str, mid_write: bool = False) -> Parsed:
    """`name` is for messages, and its suffix tells the format. `mid_write` says that an SQLite log is beside it."""
    suffix = PurePosixPath(name).suffix.lower()
    if data.startswith(b"SQLite format 3\x00"):
        from memtrial.sources.databases import read_database

        items, warnings = read_database(data, name, mid_write)
    elif suffix in _WORKBOOKS or (suffix in _TEXT_TABLES and data.strip()):
        items, warnings = tabular.from_table(_table(data, name))
    else:
        text = unix_newlines(decode(data, name))
        require_merged(text, name)
        values = _json_values(text, name, suffix)
        if values is None:
            markdown = text if suffix in MARKDOWN_SUFFIXES else ""
            return Parsed(parse_markdown(text, source), overflow_warnings(text, name), markdown)
        items, warnings = _from_json(values, name, suffix)
    return Parsed(to_entries(items, name, source), warnings)


def parse_imported(data: bytes, name: str, source: str) -> Parsed:
    """A coding agent reads an imported file as it is written, be it package.json or a table."""
    suffix = PurePosixPath(name).suffix.lower()
    if suffix in (*MARKDOWN_SUFFIXES, ".txt", ".af", ""):
        return parse_file(data, name, source)
    text = unix_newlines(decode(data, name)).strip()
    return Parsed([Entry("", text, source, (source,), before=f"## {source}\n")] if text else [])


def _table(data: bytes, name: str) -> Table:
    try:
        return parse_table(data, name, expect=tabular.USUAL_COLUMNS)
    except NotTextError as error:  # it is named as a table, so a folder must not pass over it
        raise InputError(str(error)) from None


def _json_values(text: str, name: str, suffix: str) -> list[tuple[int, Any]] | None:
    if suffix in (*JSON_SUFFIXES, ".af"):
        return parse_json_values(unfenced(text), name)
    if suffix in MARKDOWN_SUFFIXES or not looks_like_json(text):
        return None
    try:
        return parse_json_values(text, name)
    except InputError:
        if text.lstrip().startswith("{"):  # a damaged export, which may hold secrets, is not prose
            raise
        return None


def _from_json(values: list[tuple[int, Any]], name: str, suffix: str) -> tuple[list[MemoryItem], list[str]]:
    if len(values) == 1 and isinstance(inner := values[0][1], str) and looks_like_json(inner):
        values = parse_json_values(inner, name)  # encoded twice, as some Letta files are
    documents = [value for _, value in values]
    try:
        found = letta.read(documents, name) or exports.read(documents, name)
    except (KeyError, TypeError, AttributeError) as error:
        cause = f"an item has no {error}" if isinstance(error, KeyError) else "an item has an unexpected shape"
        raise InputError(f"{name} looks like another tool's export, but {cause}. Export it again.") from error
    if not found and suffix == ".af":
        raise InputError(f"{name} is not a Letta agent file: it has neither blocks nor core_memory. Export it again.")
    return found or tabular.from_json_values(values, name)
