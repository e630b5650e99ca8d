"""Bytes on disk to text, in whichever encoding they were saved."""

import codecs
import os
import re
from pathlib import Path

from memtrial.files import limits
from memtrial_memory import InputError
from memtrial_memory.internal import did_you_mean

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16, whose mark starts the same
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_SIGNATURES = {
    b"PK\x03\x04": "a zip archive or an office document",
    b"\xd0\xcf\x11\xe0": "an old Office file (.xls, .doc) or one with a password",
    b"%PDF-": "a PDF",
    b"\x1f\x8b": "compressed with gzip",
    b"SQLite format 3\x00": "an SQLite database",
    b"PAR1\x15": "a Parquet file",
    b"{\\rtf": "rich text (RTF)",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
    b"GIF89a": "an image",
}
_FENCED = re.compile(r"```\w*\r?\n(.*)```\s*", re.DOTALL)
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
# Western text has its accents among plain letters. Other alphabets fill whole words with high bytes, and
# Mac Roman's accents land on capitals and signs of Windows-1252.
_NOT_WESTERN = re.compile(
    rb"[\x81\x8d\x8f\x90\x9d]|[\xc0-\xff]{4}|[\x80-\x84\x86-\x90\xa1-\xff]{6}|[a-z][\x87-\x8a\x8c\x8e\x9f]|[a-z][\xb3\xb9][a-z]"
)


class NotTextError(InputError):
    """The bytes are some other kind of file."""


def read_text(path: Path) -> str:
    """The file's text, with \\n for every line ending."""
    return unix_newlines(decode(read_bytes(path), display_name(path)))


def display_name(path: Path) -> str:
    """The path as its user would recognise it: relative to the working folder when inside it."""
    absolute = Path(os.path.normpath(path.absolute()))
    return absolute.relative_to(Path.cwd()).as_posix() if absolute.is_relative_to(Path.cwd()) else str(absolute)


def read_bytes(path: Path, limit: int = limits.FILE_BYTES) -> bytes:
    name = display_name(path)
    try:
        with path.open("rb") as file:
            require_size(os.fstat(file.fileno()).st_size, limit, name)
            data = file.read(limit + 1)  # a pipe has no size to ask for
    except FileNotFoundError:
        raise InputError(f"{name} does not exist.{similar_file(path)}") from None
    except IsADirectoryError:
        raise InputError(f"{name} is a folder. Name a file in it.") from None
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from error
    require_size(len(data), limit, name)
    return data


def require_size(size: int, limit: int, name: str) -> None:
    if size > limit:
        raise InputError(f"{name} is larger than the limit of {limit // limits.MB} MB. Use a part of it.")


def similar_file(path: Path) -> str:
    """A sentence that suggests a neighbour of a missing file, or nothing."""
    try:
        return did_you_mean(path.name, (neighbour.name for neighbour in path.parent.iterdir()))
    except OSError:
        return ""


def unix_newlines(text: str) -> str:
    """Two returns are what Python's csv module writes on Windows through a file opened as text."""
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def unfenced(text: str) -> str:
    """Without the code fence around data that was pasted from a chat. Its lines keep their numbers."""
    fenced = _FENCED.fullmatch(text)
    return "\n" + fenced[1] if fenced else text


def require_merged(text: str, name: str) -> None:
    """Refuse a file that git left in conflict."""
    start = ("\n" + text).find("\n<<<<<<< ")
    if start >= 0 and "\n>>>>>>> " in text[start:] and "```" not in text[:start]:
        line = text.count("\n", 0, start) + 1
        raise InputError(f"{name}, line {line}: it holds git's conflict markers. Finish the merge first.")


def decode(data: bytes, name: str) -> str:
    """UTF-8, UTF-16, UTF-32 or Windows-1252. What could only be guessed at is refused."""
    for signature, kind in _SIGNATURES.items():
        if data.startswith(signature):
            raise NotTextError(f"{name} is {kind}, not text. Save it as UTF-8 text, or a table as CSV or .xlsx.")
    if data.startswith(_LFS_POINTER):
        raise InputError(f"{name} is a Git LFS pointer, not the file itself. Run `git lfs pull`.")
    declared = next((encoding for mark, encoding in _MARKS if data.startswith(mark)), None) or _unmarked_utf16(data)
    if declared in (None, "utf-8") and b"\x00" in data.rstrip(b"\x00"):
        raise NotTextError(f"{name} holds NUL bytes, so it is not text. Save it as UTF-8.")
    try:
        text = data.decode(declared or "utf-8")
    except UnicodeDecodeError as error:
        if declared or not _is_windows_1252(data):
            line = data.count(b"\n", 0, error.start) + 1
            raise InputError(
                f"{name}, line {line}: the encoding is mixed, damaged, or none of UTF-8, UTF-16 and Windows-1252. "
                'Save the file as UTF-8 (in Excel, "CSV UTF-8").'
            ) from None
        text = data.decode("cp1252")
    # Files joined with `cat` keep a mark at each seam, and DOS tools end a file with Ctrl-Z.
    text = text.lstrip("\ufeff").replace("\n\ufeff", "\n").rstrip("\x00\x1a")
    if "\x00" in text:
        raise NotTextError(f"{name} holds NUL characters, so it is not text. Save it as UTF-8.")
    return text


def _unmarked_utf16(data: bytes) -> str | None:
    start = data[:2000]
    even, odd = start[::2].count(0), start[1::2].count(0)
    if len(data) % 2 or max(even, odd) * 8 < len(start) or min(even, odd) * 10 >= max(even, odd):
        return None
    return "utf-16-be" if even > odd else "utf-16-le"


def _is_windows_1252(data: bytes) -> bool:
    partly_utf8 = re.search(rb"[\xc2\xc3][\x80-\xbf]|\xe2[\x80-\x82][\x80-\xbf]|\xf0\x9f", data)
    return not partly_utf8 and not _NOT_WESTERN.search(data)
