"""A proposal as a patch that `git apply` takes, and that leaves every other byte alone."""

import codecs
import json
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from pathlib import Path

from memtrial.causes.edits.frames import text_of
from memtrial.files.text import Decoder, display_name, read_bytes
from memtrial.sources import read_memory
from memtrial_memory import Entry, InputError, Version
from memtrial_memory.internal import EntryChange, diff_versions, parse_markdown

_CONTEXT = 3
_LINE = re.compile(rb"[^\n]*\n|[^\n]+")


class NoPatchError(Exception):
    """The message says why. The proposal is a stored version all the same."""


def make_patch(
    label: str, folder: Path, treatments: Sequence[Version], proposed: Version, encoding: str | None
) -> tuple[bytes, Path]:
    """Against the files that `label` names from `folder`, which must be one of `treatments`. And where it applies."""
    root = folder / os.path.expanduser(label.split(":", 2)[-1] if label.startswith("git:") else label)  # noqa: PTH111
    if not os.path.exists(root):  # noqa: PTH110 (a label can be too long for a path)
        raise NoPatchError(f"The treatment, {label}, is not a file or folder here.")
    with suppress(InputError):
        if (now := read_memory(root, encoding=encoding).version) in (*treatments, proposed):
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
    path = ((root if root.is_dir() else root.parent) / source if source else root).resolve()
    if not path.exists():
        return _unified(top, path, None, text_of(new).encode())
    data = read_bytes(path)
    if b"\0" in data:
        raise NoPatchError(f"git cannot patch {display_name(path)}, which is UTF-16 or not text.")
    text, encoding = decoder.decode_with_encoding(data, display_name(path))
    is_markdown = text_of(parse_markdown(text)) == text_of(old)
    edited = _with_lines(text, text_of(new)) if is_markdown else _with_records(text, path, old, new)
    if edited == text:
        raise NoPatchError(f"The edit cannot be made to the words of {display_name(path)}. Edit it by hand.")
    mark = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
    with suppress(UnicodeError):
        if mark + text.encode(encoding) == data:
            return _unified(top, path, data, mark + edited.encode(encoding))
    raise NoPatchError(f"The edit cannot be written in the encoding of {display_name(path)}. Save it as UTF-8.")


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
    texts = [entry.text for entry in old]
    for change in reversed(diff_versions(Version.of(old), Version.of(new))):
        if change.old is None:
            raise NoPatchError(f"The proposal puts a record back into {display_name(path)}. Restore it by hand.")
        texts[change.old : change.old + 1] = [change.after.text] if change.after else []
        edited = next((each for each in _attempts(text, change) if _reads_as(each, path.name) == texts), None)
        if edited is None:
            raise NoPatchError(f"The entry's words could not be found in {display_name(path)}. Edit it by hand.")
        text = edited
    if [entry.metadata for entry in _entries_of(text, path.name) or ()] != [entry.metadata for entry in new]:
        raise NoPatchError(f"An entry's metadata would have to change in {display_name(path)}. Edit it by hand.")
    return text


def _attempts(text: str, change: EntryChange) -> Iterator[str]:
    assert change.before is not None
    spellings = (
        lambda words: words,
        lambda words: words.replace('"', '""'),
        lambda words: json.dumps(words, ensure_ascii=False)[1:-1],
        lambda words: json.dumps(words)[1:-1],
    )
    for spell in spellings:
        for found in list(re.finditer(re.escape(spell(change.before.text)), text))[:20]:
            start, stop = found.span()
            if change.after:
                yield text[:start] + spell(change.after.text) + text[stop:]
                yield text[:start] + '"' + change.after.text.replace('"', '""') + '"' + text[stop:]
            else:
                yield text[: text.rfind("\n", 0, start) + 1] + text[(text + "\n").index("\n", stop) + 1 :]
                yield from _without_json_value(text, start, stop)


def _without_json_value(text: str, start: int, stop: int) -> Iterator[str]:
    """Without the string at this place, or else one of the objects around it, and one comma."""
    openings = [start - 1, *(found.start() for found in re.compile("{").finditer(text, max(start - 5000, 0), start))][
        :50
    ]
    for opening in sorted(openings, reverse=True):
        with suppress(ValueError):
            end = json.JSONDecoder().raw_decode(text, opening)[1]
            before, after = text[:opening], text[end:]
            if end > stop and after.lstrip().startswith(","):
                yield before + after.lstrip()[1:].lstrip()
            elif end > stop:
                yield before.rstrip().removesuffix(",") + after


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
