"""A proposal as a patch that `git apply` takes, and that leaves every other byte alone."""

import codecs
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from itertools import accumulate, chain, islice
from pathlib import Path

from memtrial.causes.edits.frames import text_of
from memtrial.files.text import Decoder, display_name, read_bytes, unix_newlines
from memtrial.proposals.record_edits import edits, insertions, removals
from memtrial.sources import MemoryFiles, read_memory, read_source
from memtrial.sources.formats.markdown import comment_spans, without_spans
from memtrial_agents.workspace.memory_files import NOTES
from memtrial_memory import Entry, InputError, Version
from memtrial_memory.internal import excerpt, parse_markdown

_CONTEXT = 3
_MOST_ATTEMPTS = 500  # each reads the whole file again
_LINE = re.compile(rb"[^\n]*\n|[^\n]+")


class NoPatchError(Exception):
    """The message says why. The proposal is a stored version all the same."""


def make_patch(
    label: str,
    folder: Path,
    treatments: Sequence[Version],
    proposed: Version,
    encoding: str | None,
    files: MemoryFiles | None = None,
) -> tuple[bytes, Path]:
    """Against the files that `label` names from `folder`, which must be one of `treatments`. And where it applies."""
    root = folder / os.path.expanduser(label.split(":", 2)[-1] if label.startswith("git:") else label)  # noqa: PTH111
    if not os.path.exists(root):  # noqa: PTH110 (a label can be too long for a path)
        raise NoPatchError(f"The treatment, {label}, is not a file or folder here.")
    with suppress(InputError):
        if (now := read_source(root, encoding, files).version) in (*treatments, proposed):
            root, top = root.resolve(), _top(root.resolve())
            sources = sorted({entry.source for entry in (*now.entries, *proposed.entries)})
            decoder = Decoder(encoding, warn=lambda repeated: None)
            return b"".join(_file_patch(top, root, source, now, proposed, decoder) for source in sources), top
    raise NoPatchError(f"{display_name(root)} is no longer what this trial tested.")


def _top(root: Path) -> Path:
    """git reads a patch's paths from the top of the repository, and outside one from the working folder."""
    folder = root if root.is_dir() else root.parent
    here = Path.cwd() if folder.is_relative_to(Path.cwd()) else folder
    return next((above for above in (folder, *folder.parents) if (above / ".git").exists()), here)


def _file_patch(top: Path, root: Path, source: str, treatment: Version, proposed: Version, decoder: Decoder) -> bytes:
    old, new = ([entry for entry in version.entries if entry.source == source] for version in (treatment, proposed))
    if old == new:
        return b""
    if source == NOTES:
        raise NoPatchError("The edit changes a link, or how a file is saved. Make it by hand.")
    path = ((root if root.is_dir() else root.parent) / source if source else root).resolve()
    if not path.exists():
        return _unified(top, path, None, text_of(new).encode())
    data = read_bytes(path)
    if b"\0" in data:
        raise NoPatchError(f"git cannot patch {display_name(path)}, which is UTF-16 or not text.")
    text, encoding = decoder.decode_with_encoding(data, display_name(path))
    edited = _edited(text, path, old, new)
    if edited == text:
        raise NoPatchError(f"The edit cannot be made to the words of {display_name(path)}. Edit it by hand.")
    mark = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
    with suppress(UnicodeError):
        if mark + text.encode(encoding) == data:
            return _unified(top, path, data, mark + edited.encode(encoding))
    raise NoPatchError(f"The edit cannot be written in the encoding of {display_name(path)}. Save it as UTF-8.")


def _edited(text: str, path: Path, old: Sequence[Entry], new: Sequence[Entry]) -> str:
    plain = unix_newlines(text)
    if text_of(parse_markdown(plain)) == text_of(old):
        return _with_lines(text, text_of(new))
    comments = comment_spans(plain)
    if comments and text_of(parse_markdown(without_spans(plain, comments))) == text_of(old):
        wanted = _with_comments(plain, comments, text_of(new))
        reads_back = without_spans(wanted, comment_spans(wanted)).rstrip() == text_of(new).rstrip()
        return _with_lines(text, wanted) if reads_back else text
    if [entry.text for entry in old] == [plain.strip()] and old[0].headings == (old[0].source,):  # imported as written
        return _with_lines(text, "".join(entry.text for entry in new))
    return _with_records(text, path, old, new)


def _with_comments(original: str, comments: list[tuple[int, int]], wanted: str) -> str:
    """The wanted text, with the comments that the reader stripped back where they stood."""
    old, new = (text.splitlines(keepends=True) for text in (without_spans(original, comments), wanted))
    old_starts, new_starts = ([0, *accumulate(map(len, lines))] for lines in (old, new))
    blocks = SequenceMatcher(None, old, new).get_opcodes()
    stripped = sum(stop - start for start, stop in comments)
    for start, stop in reversed(comments):
        stripped -= stop - start
        was, now = start - stripped, new_starts[-1]
        for tag, first, last, new_first, _ in blocks:
            if old_starts[first] <= was < old_starts[last]:
                now = new_starts[new_first] + (was - old_starts[first] if tag == "equal" else 0)
        gap = "\n" if was >= old_starts[-1] and original[:start].endswith("\n\n") and now == len(wanted) else ""
        wanted = wanted[:now] + gap + original[start:stop] + wanted[now:]
    return wanted


def _with_lines(original: str, wanted: str) -> str:
    """The wanted text, in which each line that stays keeps its own ending, and the file ends as it did."""
    body = original.rstrip()
    lines = re.findall(r"([^\r\n]*)(\r\n|\r|\n|$)", body)[:-1]
    usual = next((ending for _, ending in lines if ending), "\r\n" if "\r\n" in original else "\n")
    new = wanted.rstrip().split("\n") if wanted else []
    endings = [usual] * len(new)
    matcher = SequenceMatcher(None, [line for line, _ in lines], new)
    for tag, start, stop, new_start, new_stop in matcher.get_opcodes():
        if tag == "equal" or stop - start == new_stop - new_start:
            endings[new_start:new_stop] = [ending or usual for _, ending in lines[start:stop]]
    joined = "".join(line + ending for line, ending in zip(new, endings, strict=True))
    return joined.rstrip() + original[len(body) :] if new else ""


def _with_records(text: str, path: Path, old: Sequence[Entry], new: Sequence[Entry]) -> str:
    """For CSV and JSON: try each way in which the words might be written, and keep the one that reads back right."""
    entries = list(old)
    matcher = SequenceMatcher(None, [entry.text for entry in old], [entry.text for entry in new], autojunk=False)
    for tag, start, stop, new_start, new_stop in reversed(matcher.get_opcodes()):
        for step in range(max(stop - start, new_stop - new_start) if tag != "equal" else 0):
            at = min(start + step, start + new_stop - new_start)
            before = old[start + step] if start + step < stop else None
            after = new[new_start + step] if new_start + step < new_stop else None
            attempts = _attempts(text, before, after, entries[max(at - 1, 0) : at + 1])
            entries[at : at + bool(before)] = [after] if after else []
            texts = [entry.text for entry in entries]
            edited = next(
                (each for each in islice(attempts, _MOST_ATTEMPTS) if _reads_as(each, path.name) == texts), None
            )
            if edited is None:
                what = excerpt(next(entry.text for entry in (before, after) if entry))
                raise NoPatchError(
                    f'The change to "{what}" could not be written into {display_name(path)}. Edit it by hand.'
                )
            text = edited
    if [entry.metadata for entry in _entries_of(text, path.name) or ()] != [entry.metadata for entry in new]:
        raise NoPatchError(f"An entry's metadata would have to change in {display_name(path)}. Edit it by hand.")
    return text


def _attempts(text: str, before: Entry | None, after: Entry | None, neighbours: Sequence[Entry]) -> Iterator[str]:
    if before:
        return edits(text, before, after) if after else removals(text, before)
    assert after is not None
    alike_first = sorted(neighbours, key=lambda entry: entry.metadata != after.metadata)
    return chain.from_iterable(insertions(text, neighbour, after) for neighbour in alike_first)


def _reads_as(text: str, name: str) -> list[str] | None:
    entries = _entries_of(text, name)
    return None if entries is None else [entry.text for entry in entries]


def _entries_of(text: str, name: str) -> Sequence[Entry] | None:
    with tempfile.TemporaryDirectory() as folder, suppress(InputError):
        Path(folder, name).write_bytes(text.encode())
        return read_memory(Path(folder, name)).version.entries
    return None


def _unified(top: Path, path: Path, old: bytes | None, new: bytes) -> bytes:
    name = Path(os.path.relpath(path, top)).as_posix()
    a, b = _quoted(f"a/{name}"), _quoted(f"b/{name}")
    head = f"new file mode 100644\n--- /dev/null\n+++ {b}\n" if old is None else f"--- {a}\n+++ {b}\n"
    lines = [f"diff --git {a} {b}\n{head}".encode()]
    before, after = _LINE.findall(old or b""), _LINE.findall(new)
    for group in SequenceMatcher(None, before, after).get_grouped_opcodes(_CONTEXT):
        lines.append(f"@@ -{_span(group[0][1], group[-1][2])} +{_span(group[0][3], group[-1][4])} @@\n".encode())
        for tag, start, stop, new_start, new_stop in group:
            lines += ((b" " if tag == "equal" else b"-") + line for line in before[start:stop])
            lines += (b"+" + line for line in after[new_start:new_stop] if tag != "equal")
    return b"".join(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines)


def _span(start: int, stop: int) -> str:
    return f"{start + (stop > start)},{stop - start}"


def _quoted(name: str) -> str:
    if re.fullmatch(r"[\w./+@-]+", name, re.ASCII):
        return name
    escaped = (chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}" for byte in os.fsencode(name))
    return f'"{"".join(escaped)}"'
