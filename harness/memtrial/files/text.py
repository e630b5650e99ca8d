"""Reading a file, and turning its bytes into text."""

import json
import logging
import math
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from memtrial.files import limits
from memtrial_memory import InputError
from memtrial_memory.internal import did_you_mean, excerpt

ZIP_START = b"PK\x03\x04"
"""As a workbook starts."""
_SIGNATURES = {
    ZIP_START: "a zip archive or an office document",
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
_CODE_PAGES = ("cp1252", "latin_1")  # the second has a letter for the five bytes that the first lacks
_MARKED = {"utf-8-sig": "utf_8", "utf-16": "utf_16", "utf-32": "utf_32"}
# Without a byte-order mark, UTF-16 shows in two ASCII characters in a row, each beside a NUL.
_UNMARKED = re.compile(rb"(?s)(?:..){0,1000}?(?:(?P<utf_16_le>(?:[\t-~]\0){2})|(?P<utf_16_be>(?:\0[\t-~]){2}))")


class NotTextError(InputError):
    """The bytes are some other kind of file."""


@dataclass(frozen=True)
class Decoder:
    """Reads Unicode as it is, and any other text in `encoding`. With none, it takes Windows-1252 and warns."""

    encoding: str | None = None
    warn: Callable[[str], object] = logging.getLogger("memtrial").warning

    def read_text(self, path: Path) -> str:
        """The file's text, with \\n for every line ending."""
        return unix_newlines(self.decode(read_bytes(path), display_name(path)))

    def decode(self, data: bytes, name: str) -> str:
        return self.decode_with_encoding(data, name)[0]

    def decode_with_encoding(self, data: bytes, name: str) -> tuple[str, str]:
        _require_text(data, name)
        if marked := _MARKED.get(json.detect_encoding(data)):
            tried = [marked]
        elif unmarked := _UNMARKED.match(data):
            tried = [str(unmarked.lastgroup)]
        else:
            tried = ["utf_8", *([code_page(self.encoding)] if self.encoding else _CODE_PAGES)]
        reading, encoding = _first_reading(data, tried)
        if reading is None and marked:  # it is text, so a folder must not pass over it
            raise InputError(f"{name} is marked as Unicode, but is damaged or cut short. Save it again as UTF-8.")
        if reading is None and b"\x00" not in data:
            raise InputError(f"{name} is neither Unicode nor {self.encoding}. Name its encoding, or save it as UTF-8.")
        # Files joined with `cat` keep a mark at each seam, and DOS tools end a file with Ctrl-Z.
        text = (reading or "").lstrip("\ufeff").replace("\n\ufeff", "\n").rstrip("\x00\x1a")
        if reading is None or "\x00" in text:
            raise NotTextError(f"{name} holds NUL bytes, so it is not text. Save it as UTF-8.")
        if encoding in _CODE_PAGES and not self.encoding:
            self.warn(_guessed(text, name))
        elif not encoding.startswith("utf") and (line := _line_in_utf8(data)):
            self.warn(f"{name} mixes encodings: line {line} looks like UTF-8, so it may be misread. Save it as UTF-8.")
        return text, encoding


def code_page(name: str) -> str:
    """An encoding's name as the library spells it."""
    from charset_normalizer.utils import iana_name

    try:
        return iana_name(name.strip())
    except ValueError:
        raise InputError(f'"{excerpt(name)}" is not an encoding. Write one such as cp1250 or shift_jis.') from None


def display_name(path: Path) -> str:
    """The path as its user would recognise it: relative to the working folder when inside it."""
    absolute = Path(os.path.normpath(path.absolute()))
    return absolute.relative_to(Path.cwd()).as_posix() if absolute.is_relative_to(Path.cwd()) else str(absolute)


def read_bytes(path: Path, limit: int = limits.FILE_BYTES) -> bytes:
    name = display_name(path)
    try:
        with path.open("rb") as file:
            require_size(size := os.fstat(file.fileno()).st_size, limit, name)
            data = file.read() if size else file.read(limit + 1)  # a pipe has no size to ask for
    except FileNotFoundError:
        if path.is_symlink():
            raise InputError(f"{name} is a broken link: there is no file where it leads. Link it again.") from None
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


def _first_reading(data: bytes, tried: list[str]) -> tuple[str | None, str]:
    """The text in the first of these encodings that fits, and that encoding."""
    if tried == ["utf_8", *_CODE_PAGES]:  # most files, which then need not wait for the library
        with suppress(UnicodeDecodeError):
            return data.decode(), "utf_8"

    from charset_normalizer import from_bytes

    # Not the library's own best guess, which takes short UTF-8 files for Windows-1252.
    readings = from_bytes(data, cp_isolation=tried, threshold=math.inf, preemptive_behaviour=False, steps=1)
    reading = min(readings, key=lambda each: min(map(tried.index, each.could_be_from_charset)), default=None)
    return (None, "") if reading is None else (str(reading), reading.encoding)


def _require_text(data: bytes, name: str) -> None:
    for signature, kind in _SIGNATURES.items():
        if data.startswith(signature):
            raise NotTextError(f"{name} is {kind}, not text. Save it as UTF-8 text, or a table as CSV or .xlsx.")
    if data.startswith(_LFS_POINTER):
        raise InputError(f"{name} is a Git LFS pointer, not the file itself. Run `git lfs pull`.")


def _line_in_utf8(data: bytes) -> int:
    lines = enumerate(data.splitlines(), 1)
    return next((at for at, line in lines if not line.isascii() and "\ufffd" not in line.decode(errors="replace")), 0)


def _guessed(text: str, name: str) -> str:
    """It shows one cell or clause, since another on the line may hold a secret, and a trial stores its warnings."""
    number, line = next(each for each in enumerate(unix_newlines(text).split("\n"), 1) if not each[1].isascii())
    shown = excerpt(next(part for part in re.split(r'[\t,;|:="]', line) if not part.isascii()))
    return (
        f'{name} is not Unicode, so it was read as Windows-1252. Line {number} has "{shown}". Save it as UTF-8, '
        'or name its code page in the suite or with --encoding: encoding = "cp1252" if that line is right.'
    )
