"""A memory's entries as files, byte for byte.

Entries hold a file's text in one standard form. What else there is to a file, such as its line ends, is in a note: an
entry of the source NOTES, whose metadata is a stored format.
"""

import base64
import json
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath
from typing import NamedTuple

from memtrial_agents.protocol import Refused
from memtrial_memory import Entry

NOTES = ".memtrial/files"


class FileContent(NamedTuple):
    data: bytes = b""
    is_program: bool = False
    link: str = ""


def files_of(entries: Iterable[Entry], single_file: str) -> dict[str, FileContent]:
    """By path. The entries that have no source go to `single_file`."""
    texts: dict[str, list[str]] = {}
    notes: dict[str, Mapping[str, str]] = {}
    for entry in entries:
        if entry.source == NOTES:
            notes[entry.metadata.get("file", "")] = entry.metadata
        else:
            texts.setdefault(entry.source, []).append(entry.before + entry.text + entry.after)
    files = {}
    for source in texts | notes:
        path = PurePosixPath(source or single_file or "AGENTS.md")
        if path.is_absolute() or {"..", ".git"}.intersection(path.parts):
            raise Refused(f"The memory's file {path} has no place in the workspace. Name the memory's own files.")
        files[str(path)] = content_of("".join(texts.get(source, ())), notes.get(source, {}))
    return files


def content_of(text: str, note: Mapping[str, str]) -> FileContent:
    if "link" in note or "base64" in note:
        return FileContent(base64.b64decode(note.get("base64", "")), "program" in note, note.get("link", ""))
    if "end" in note:
        text = text.rstrip() + json.loads(note["end"])
    *lines, last = text.split("\n")
    usual, others = json.loads(note.get("newline", '"\\n"')), json.loads(note.get("other_newlines", "{}"))
    text = "".join(line + others.get(str(number), usual) for number, line in enumerate(lines, 1)) + last
    data = bytes.fromhex(note.get("mark", "")) + text.encode(note.get("encoding", "utf_8"), errors="replace")
    return FileContent(data, "program" in note)
