"""One file of a workspace's memory as entries, from which `files_of` gives back its very bytes."""

import base64
import json
import re
from codecs import BOM_UTF8
from collections import Counter
from contextlib import suppress
from pathlib import PurePosixPath

from memtrial.files.text import Decoder, NotTextError, require_merged
from memtrial.sources.memory_format import MARKDOWN_SUFFIXES
from memtrial_agents.core.secrets import SECRET_SHAPES, redactor
from memtrial_agents.workspace.memory_files import NOTES, FileContent, content_of
from memtrial_memory import Entry, InputError
from memtrial_memory.internal import content_hash, parse_markdown

_NEWLINE = re.compile(r"\r\n|\r|\n")
_SAID = {
    "newline": "does not have Unix line ends",
    "other_newlines": "has mixed line ends",
    "end": "does not end with one line break",
    "mark": "has a byte-order mark",
    "encoding": "is not in UTF-8",
    "program": "is executable",
}


def file_entries(source: str, name: str, file: FileContent, decoder: Decoder) -> list[Entry]:
    """`name` is for messages. A file that is not Markdown is one entry."""
    note = {"program": "yes"} if file.is_program else {}
    if file.link:
        return [_note(source, f"is a link to {file.link}", {"link": file.link})]
    with suppress(NotTextError):
        written, encoding = decoder.decode_with_encoding(file.data, name)
        require_merged(text := _NEWLINE.sub("\n", written), name)
        is_prose = not source or (PurePosixPath(source).suffix.lower() in (*MARKDOWN_SUFFIXES, ".txt", "") and not note)
        if not is_prose and (SECRET_SHAPES.search(text) or redactor()(text) != text):
            raise InputError(f"{name} holds a secret, and a memory is stored and shown. Move it into the environment.")
        entries = parse_markdown(text, source) if is_prose else [Entry(f"{source}:", text.rstrip(), source, before="")]
        entries = entries if text.strip() else []
        saved = note | _how_saved(written, text, encoding, file.data)
        if content_of("".join(entry.before + entry.text + entry.after for entry in entries), saved) == file:
            said = " and ".join(_SAID[detail] for detail in saved)
            return [*([_note(source, said, saved)] if saved else []), *entries]
    note["base64"] = base64.b64encode(file.data).decode()
    return [_note(source, f"holds {len(file.data):,} bytes ({content_hash(note['base64'])[:8]})", note)]


def _how_saved(written: str, text: str, encoding: str, data: bytes) -> dict[str, str]:
    """Only what differs from a usual file."""
    newlines = _NEWLINE.findall(written)
    usual = Counter(newlines).most_common(1)[0][0] if newlines else "\n"
    others = {number: each for number, each in enumerate(newlines, 1) if each != usual}
    end = text[len(text.rstrip()) :]
    details = {
        "newline": usual != "\n" and json.dumps(usual),
        "other_newlines": others and json.dumps(others),
        "end": (end != "\n" or not text.strip()) and json.dumps(end),
        "mark": data.startswith(BOM_UTF8) and BOM_UTF8.hex(),
        "encoding": encoding != "utf_8" and encoding,
    }
    return {name: value for name, value in details.items() if isinstance(value, str)}


def _note(source: str, said: str, details: dict[str, str]) -> Entry:
    return Entry(f"{NOTES}:{source}", f"{source or 'The file'} {said}.", NOTES, (), {"file": source, **details})
