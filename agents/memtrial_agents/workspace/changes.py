"""Which files a run changed, and how."""

import difflib
import filecmp
import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from memtrial_agents.workspace.source import CACHES

_LONGEST_DIFF = 200_000
_LARGEST_FILE = 1_000_000

Snapshot = Mapping[str, tuple[int, ...]]


def snapshot(root: Path) -> Snapshot:
    """For each file, what any write to it changes."""
    found, folders = {}, [""]
    while folders:
        folder = folders.pop()
        try:
            entries = list(os.scandir(f"{root}/{folder}"))
        except OSError:  # the agent has removed it, or made it unreadable
            continue
        for entry in entries:
            if entry.name == ".git" or entry.name in CACHES:
                continue
            if entry.is_dir(follow_symlinks=False):
                folders.append(f"{folder}{entry.name}/")
            else:
                facts = entry.stat(follow_symlinks=False)
                found[folder + entry.name] = (facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns)
    return found


def differs(old: Path | None, new: Path | None) -> bool:
    """A file that was written again with the same bytes has not changed."""
    if not (old and new):
        return old != new
    modes = [path.lstat().st_mode for path in (old, new)]
    if all(map(stat.S_ISLNK, modes)):
        return old.readlink() != new.readlink()
    if not all(map(stat.S_ISREG, modes)) or (modes[0] ^ modes[1]) & stat.S_IXUSR:
        return True
    try:
        return not filecmp.cmp(old, new, shallow=False)
    except OSError:
        return True


def unified_diff(files: Sequence[tuple[str, Path | None, Path | None]]) -> tuple[str, bool]:
    """Of each file's name, old place and new place. And whether it is whole."""
    lines: list[str] = []
    size, is_whole = 0, True
    for name, old, new in files:
        before, after = _text(old), _text(new)
        is_whole &= after is not None
        for line in _file_diff(name, old, new, before, after):
            if (size := size + len(line)) > _LONGEST_DIFF:
                return "".join(lines), False
            lines.append(line)
    return "".join(lines), is_whole


def _file_diff(name: str, old: Path | None, new: Path | None, before: str | None, after: str | None) -> Iterator[str]:
    shown = name if name.isprintable() else repr(name)
    yield f"diff --git a/{shown} b/{shown}\n"
    if before is None or after is None:
        yield "The file is too large to show.\n"
    elif "\0" in before + after:
        yield "Binary files differ.\n"
    else:
        names = (f"a/{shown}" if old else "/dev/null", f"b/{shown}" if new else "/dev/null")
        yield from difflib.unified_diff(_lines(before), _lines(after), *names)


def _lines(text: str) -> list[str]:
    *whole, rest = text.split("\n")
    return [*(f"{line}\n" for line in whole), *([f"{rest}\n\\ No newline at end of file\n"] if rest else [])]


def _text(path: Path | None) -> str | None:
    """None if it is too large. A link is never followed."""
    if path is None:
        return ""
    facts = path.lstat()
    if stat.S_ISLNK(facts.st_mode):
        return f"(a link to {path.readlink()})\n"
    if not stat.S_ISREG(facts.st_mode) or not os.access(path, os.R_OK):
        return "\0"
    with path.open("rb") as file:
        data = file.read(_LARGEST_FILE + 1)
    return "\0" if b"\0" in data else None if len(data) > _LARGEST_FILE else data.decode(errors="replace")
