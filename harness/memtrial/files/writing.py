"""Writing files whole or not at all."""

import os
import re
import shutil
import sys
import uuid
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from memtrial.files.cells import as_text, defuse
from memtrial.files.text import display_name
from memtrial_memory import InputError

_NEEDS_QUOTES = re.compile(r'[",;|\t\r\n]|^[\s#]|^sep=', re.IGNORECASE)
_STREAMS = {"/dev/stdout": 1, "/dev/fd/1": 1, "/dev/stderr": 2, "/dev/fd/2": 2}


def write_atomic(path: Path, text: str | bytes, *, overwrite: bool = True) -> None:
    """Write UTF-8, so that a reader finds the old file or the new one and never a part. Makes the folders."""
    data = text.encode(errors="replace") if isinstance(text, str) else text
    try:
        if descriptor := _STREAMS.get(path.as_posix()):
            # Opening it again would truncate the file that the shell redirected it to.
            sys.stdout.flush()
            with os.fdopen(descriptor, "wb", closefd=False) as stream:
                stream.write(data)
        elif path.exists() and not path.is_file():
            path.write_bytes(data)  # a pipe or a device cannot be replaced
        else:
            _replace(path.resolve(), data, overwrite)
    except BrokenPipeError:
        raise
    except OSError as error:
        in_the_way = next((parent for parent in path.parents if parent.is_file()), None)
        cause = f"{display_name(in_the_way)} is a file, not a folder" if in_the_way else error.strerror
        raise InputError(f"Cannot write {display_name(path)}: {cause}.") from error


def write_csv(
    path: Path,
    columns: Sequence[str],
    rows: Iterable[Mapping[str, object] | Sequence[object]],
    *,
    overwrite: bool = True,
) -> None:
    """Write CSV that is safe to open in a spreadsheet, and that `read_table` reads back as the same values."""
    lines = [_line(columns)]
    lines += (_line([row.get(name) for name in columns] if isinstance(row, Mapping) else row) for row in rows)
    text = "".join(lines)
    # Without the mark, Excel reads UTF-8 in the system's code page and garbles it on the next save.
    write_atomic(path, text if text.isascii() else "\ufeff" + text, overwrite=overwrite)


def require_new(path: Path) -> None:
    """Refuse early a file that would be refused once the work is done."""
    if path.is_file() and path.as_posix() not in _STREAMS:
        raise InputError(f"{display_name(path)} already exists, and is never overwritten. Name a new file.")


def require_writable(path: Path | None) -> None:
    """Refuse, before any call is paid for, a place where nothing can be written."""
    if path:
        nearest = next(candidate for candidate in (path, *path.absolute().parents) if candidate.exists())
        if not os.access(nearest, os.W_OK) or (nearest != path and not nearest.is_dir()):
            raise InputError(f"Cannot write {display_name(path)}, because of {display_name(nearest)}.")


def _line(values: Iterable[object]) -> str:
    cells = (defuse(as_text(value)) for value in values)
    return (
        ",".join('"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell for cell in cells) + "\n"
    )


def _replace(target: Path, data: bytes, overwrite: bool) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".memtrial-{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if not overwrite:
            require_new(target)
            target.touch(exist_ok=False)  # of two writers at once, only one gets the name
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
