"""A back end for Anthropic's memory tool. Each file is a belief, so that it has a history and can be trialled."""

import json
import posixpath
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from memtrial_memory.beliefs import lifecycle
from memtrial_memory.beliefs.claims import Claim, EvidenceInput
from memtrial_memory.beliefs.reading import Reader
from memtrial_memory.errors import InputError, excerpt, missing_extra
from memtrial_memory.log.changes import Change
from memtrial_memory.log.users import user_of
from memtrial_memory.memory import Memory
from memtrial_memory.records import Belief

try:
    from anthropic.lib.tools import BetaAbstractMemoryTool, ToolError
except ImportError as error:  # it stays an ImportError, which programs catch to do without the extra
    error.add_note(str(missing_extra("MemoryTool", "anthropic")))
    raise

__all__ = ["MemoryTool"]

Edits = Mapping[str, str | None]
"""Each path's new text, or None to delete it."""

_ROOT = "/memories"
_BLANK = "(blank)"  # a belief needs words, so a blank file's text is kept in its metadata
_ATTEMPTS = 20


class _ChangedMeanwhileError(Exception):
    pass


class MemoryTool(BetaAbstractMemoryTool):  # type: ignore[misc]
    """Pass it among a tool runner's `tools`. Give it `memory.scoped(user_id=...)` for one user's files."""

    def __init__(self, memory: Memory, **options: Any) -> None:
        super().__init__(**options)
        self._memory = memory

    def view(self, command: Any) -> str:
        """List a folder, or show a file with its lines numbered."""
        path = _checked(command.path)
        files = self._files(path)
        if path in files:
            lines, (first, last) = _text(files[path]).split("\n"), [*(command.view_range or [1]), -1][:2]
            shown = list(enumerate(lines, 1))[max(first, 1) - 1 : None if last == -1 else last]
            return "\n".join(f"{number:6}\t{line}" for number, line in shown)
        if not files and path != _ROOT:
            raise _missing(path)
        listing = (f"{len(_text(belief))}\t{name}" for name, belief in files.items())
        return "\n".join([f"The files in {path}, with their sizes:" if files else f"{path} is empty.", *listing])

    def create(self, command: Any) -> str:
        """Write a file, in place of any that is there."""
        path = _checked(command.path)

        def edit(files: Mapping[str, Belief]) -> Edits:
            _require_room(path, files.keys() - {path})
            return {path: command.file_text}

        self._change(edit)
        return f"Wrote {path}."

    def str_replace(self, command: Any) -> str:
        """Replace a text that the file holds exactly once."""

        def edit(text: str) -> str:
            if not command.old_str or (count := text.count(command.old_str)) != 1:
                found = f"occurs {count} times" if command.old_str else "is empty"
                raise ToolError(f"old_str {found}, and must occur once. View the file, and quote more of it.")
            return text.replace(command.old_str, command.new_str or "")

        return self._edit(command.path, edit)

    def insert(self, command: Any) -> str:
        """Add text after a line. 0 is the start of the file."""

        def edit(text: str) -> str:
            lines = text.removesuffix("\n").split("\n") if text else []
            if not 0 <= command.insert_line <= len(lines):
                raise ToolError(f"insert_line must be from 0 to {len(lines)}.")
            lines.insert(command.insert_line, command.insert_text.removesuffix("\n"))
            return "\n".join(lines) + "\n"

        return self._edit(command.path, edit)

    def delete(self, command: Any) -> str:
        """Retract a file, or all in a folder. The history keeps their text until it is erased."""
        if (path := _checked(command.path)) == _ROOT:
            raise ToolError(f"{_ROOT} itself cannot be deleted.")
        self._change(lambda files: dict.fromkeys(_existing(path, files)))
        return f"Deleted {path}."

    def rename(self, command: Any) -> str:
        """Move a file or a folder, in one transaction."""
        old, new = _checked(command.old_path), _checked(command.new_path)

        def edit(files: Mapping[str, Belief]) -> Edits:
            moved = _existing(old, files)
            _require_room(new, set(files))
            if _is_within(new, old):
                raise ToolError(f"{old} cannot be moved into itself.")
            return dict.fromkeys(moved) | {new + name.removeprefix(old): _text(files[name]) for name in moved}

        self._change(edit)
        return f"Renamed {old} to {new}."

    def _files(self, under: str = _ROOT) -> dict[str, Belief]:
        own = (
            each
            for each in self._memory.beliefs(containing=_ROOT)
            if user_of(each.metadata) == self._memory.engine.user
        )
        return {each.key: each for each in own if _is_within(each.key, under) and not each.quarantined}

    def _edit(self, written: str, edit: Callable[[str], str]) -> str:
        path = _checked(written)

        def edits(files: Mapping[str, Belief]) -> Edits:
            if path not in files:
                raise _missing(path)
            return {path: edit(_text(files[path]))}

        self._change(edits)
        return f"Edited {path}."

    def _change(self, plan: Callable[[Mapping[str, Belief]], Edits]) -> None:
        """New text is embedded outside the transaction, so the edit is made again if a file has changed since."""
        for _ in range(_ATTEMPTS):
            with suppress(_ChangedMeanwhileError):
                try:
                    return self._commit(files := self._files(), plan(files))
                except InputError as error:
                    raise ToolError(str(error)) from None
        raise ToolError("The file keeps changing. View it, and try again.")

    def _commit(self, files: Mapping[str, Belief], edits: Edits) -> None:
        grounds = EvidenceInput(source="memory tool")
        claims = [
            Claim(path, text, metadata={})
            if text.strip()
            else Claim(path, _BLANK, metadata={"blank": json.dumps(text)})
            for path, text in edits.items()
            if text is not None
        ]

        def work(change: Change) -> None:
            seen = Reader.of(change).beliefs_by_id([files[path].id for path in edits if path in files])
            if any(belief.status != files[belief.key].status for belief in seen):
                raise _ChangedMeanwhileError
            for belief in (each for each in seen if edits[each.key] is None):
                lifecycle.retract(change, belief.id, grounds)
            lifecycle.believe_all(change, claims, grounds, exact=True)

        self._memory.engine.change("memory tool", work, learning=[claim.text for claim in claims])


def _checked(path: str) -> str:
    if not _is_within(normal := posixpath.normpath(path), _ROOT):
        raise ToolError(f'"{excerpt(path)}" is outside {_ROOT}.')
    return normal


def _is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder + "/")


def _existing(path: str, files: Mapping[str, Belief]) -> list[str]:
    if not (found := [name for name in files if _is_within(name, path)]):
        raise _missing(path)
    return found


def _require_room(path: str, names: set[str]) -> None:
    if clash := next(
        (name for name in names if _is_within(name, path) or _is_within(path, name)), path * (path == _ROOT)
    ):
        raise ToolError(f"{path} cannot be written, because {clash} exists.")


def _missing(path: str) -> ToolError:
    return ToolError(f"There is no file {path}. View {_ROOT} to list the files.")


def _text(belief: Belief) -> str:
    return str(json.loads(belief.metadata["blank"])) if "blank" in belief.metadata else belief.text
