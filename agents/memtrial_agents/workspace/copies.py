"""The life of a run's copy: made, prepared, worked in, graded and deleted."""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from memtrial_agents.core.command_line import SUITE, fill_command
from memtrial_agents.core.details import CommandResult, WorkspaceResult
from memtrial_agents.core.process import Tail, how_it_ended, run_process
from memtrial_agents.protocol import Crash, Refused, Unavailable
from memtrial_agents.workspace import cleanup, repository
from memtrial_agents.workspace.changes import Snapshot, differs, snapshot, unified_diff
from memtrial_agents.workspace.checkout_imports import imported_from_checkout
from memtrial_agents.workspace.globs import glob_matcher
from memtrial_agents.workspace.isolation import new_home, new_root, require_home_files
from memtrial_agents.workspace.memory_files import FileContent, files_of
from memtrial_agents.workspace.source import Source
from memtrial_agents.workspace.spec import WorkspaceSpec
from memtrial_memory import Entry, InputError, MemtrialError
from memtrial_memory.internal import excerpt

T = TypeVar("T")

MOST_CHANGED_FILES = 10_000
_MOST_IGNORED_FILES = 2000
_PREPARE_SECONDS = 1800
_KEPT_OUTPUT = 8000
_FULL_DISK_BYTES = 1_000_000


class Workspaces:
    """It keeps one original, so that an edit to the checkout during a trial reaches neither arm."""

    def __init__(self, spec: WorkspaceSpec, suite: Path) -> None:
        self.spec, self.suite = spec, suite.absolute()
        source = Source(suite, spec.folder, spec.commit)
        self.checkout = source.folder
        require_home_files(spec.home_files)
        for name, command in {
            "memory.prepare": spec.prepare,
            **{f"fields.{name}": each.words for name, each in spec.commands.items()},
        }.items():
            self._require_program(name, command)
        names = source.copied(spec)
        if source.digest(names) != spec.digest:
            raise InputError(
                f"its workspace, {source.folder}, is no longer what the trial began with. Run the trial again. With "
                'workspace = "git:COMMIT" it cannot change.'
            )
        with _disk_errors(InputError):
            self._root = new_root(source.folder)
        self._janitor: subprocess.Popen[bytes] | None = None
        try:
            with _disk_errors(InputError):
                self._start_janitor()
                self.original = self._root / "original"
                source.export(names, self.original)
                repository.stage_all(self.original)
        except BaseException:
            self.close()
            raise

    @asynccontextmanager
    async def copy(self, memory: Sequence[Entry], case: Mapping[str, str]) -> AsyncIterator["Workspace"]:
        with _disk_errors(Refused):
            workspace = Workspace(self, Path(tempfile.mkdtemp(prefix="run-", dir=self._root)), case)
        try:
            await workspace.fill(files_of(memory, self.spec.file))
            yield workspace
        finally:
            await _to_the_end(workspace.delete)

    def close(self) -> None:
        if self._janitor:
            self._janitor.communicate()
            self._janitor = None
        cleanup.delete(self._root)

    def _start_janitor(self) -> None:
        command = [sys.executable, "-I", "-S", cleanup.__file__, str(self._root)]
        quiet = subprocess.DEVNULL
        self._janitor = subprocess.Popen(
            command, 0, None, subprocess.PIPE, quiet, quiet, cwd="/", start_new_session=True
        )
        assert self._janitor.stdin
        self._janitor.stdin.write(" ".join(map(str, cleanup.running_processes())).encode())

    def _require_program(self, setting: str, command: Sequence[str]) -> None:
        """A path may be in the workspace, or be made by `prepare`."""
        program = command[0].replace(SUITE, str(self.suite)) if command else ""
        is_placed = os.path.isabs(program) or not ("/" in program or "{{" in program)  # noqa: PTH117
        if program and is_placed and not shutil.which(program):
            hint = ' Give each argument apart, as in ["make", "test"]: no shell is used.' if " " in program else ""
            raise InputError(f'{setting}: the program "{program}" is not on PATH, or is not executable.{hint}')


class Workspace:
    def __init__(self, owner: Workspaces, run_folder: Path, case: Mapping[str, str]) -> None:
        self._owner, self._spec, self._folder = owner, owner.spec, run_folder
        self.path = run_folder / "workspace"
        self.environment: Mapping[str, str] = {}
        self._values = {"case": case, "suite": str(owner.suite), "workspace": str(self.path)}
        self._older_processes = cleanup.running_processes()
        self._memory = run_folder / "memory"
        self._before: Snapshot = {}

    async def fill(self, memory: Mapping[str, FileContent]) -> None:
        await _to_the_end(lambda: self._copy(memory))
        if self._spec.prepare:
            result = await self._run(self._spec.prepare, _PREPARE_SECONDS)
            if result.exit_code != 0:
                self._require_space()
                ending = "It ran out of time." if result.exit_code is None else how_it_ended(result.exit_code)
                raise Unavailable(f"The prepare command failed, before the agent ran. {ending}\n{result.output}")
        self._before = await _to_the_end(lambda: snapshot(self.path))

    async def changes(self) -> WorkspaceResult:
        """It first ends whatever the agent has left running."""
        return await _to_the_end(self._changes)

    async def graded(self, look_at_imports: bool) -> WorkspaceResult:
        changes = await self.changes()
        await _to_the_end(lambda: self._restore([*changes.changed_files, *changes.ignored_files]))
        commands = {name: await self._run(each.words, each.timeout) for name, each in self._spec.commands.items()}
        self._require_space()
        imported: set[str] = set()
        for each in self._spec.commands.values() if look_at_imports else ():
            words = fill_command(each.words, self._values)
            imported.update(await imported_from_checkout(words, self.path, self.environment, self._owner.checkout))
        return replace(changes, commands=commands, imported_from_checkout=sorted(imported))

    def delete(self) -> None:
        cleanup.end_processes(self._folder, self._older_processes)
        cleanup.delete(self._folder)

    def _copy(self, memory: Mapping[str, FileContent]) -> None:
        copy_tree(self._owner.original, self.path)
        for root in (self.path, self._memory):
            for name, file in memory.items():
                path = _cleared(root, name)
                if file.link:
                    path.symlink_to(file.link)
                else:
                    path.write_bytes(file.data)
                    path.chmod(0o755 if file.is_program else 0o644)
                    os.utime(path, (path.stat().st_mtime - 1,) * 2)  # or a write in the same instant would not show
        repository.commit_with(self.path, memory)
        self.environment = new_home(self._folder, self.path, self._spec.home_files)

    def _changes(self) -> WorkspaceResult:
        cleanup.end_processes(self._folder, self._older_processes)
        self._require_space()
        after = snapshot(self.path)
        touched = sorted(
            name for name in self._before.keys() | after.keys() if self._before.get(name) != after.get(name)
        )
        files = [(name, self._original(name), self.path / name if name in after else None) for name in touched]
        ignored = repository.ignored(self._owner.original, [name for name, old, _ in files if not old])
        changed = [
            (name, old, new) for name, old, new in files if name not in ignored and (not old or differs(old, new))
        ]
        if len(changed) > MOST_CHANGED_FILES:
            raise Crash(f"The agent changed {len(changed):,} files, which is over the limit of {MOST_CHANGED_FILES:,}.")
        shallowest = sorted((name for name in touched if name in ignored), key=lambda name: name.count("/"))
        return WorkspaceResult(
            [name for name, _, _ in changed], shallowest[:_MOST_IGNORED_FILES], *unified_diff(changed)
        )

    def _original(self, name: str) -> Path | None:
        places = (root / name for root in (self._memory, self._owner.original) if name in self._before)
        return next((path for path in places if path.is_symlink() or path.is_file()), None)

    def _restore(self, changed: Sequence[str]) -> None:
        for name in filter(glob_matcher(*self._spec.restore), changed):
            if original := self._original(name):
                shutil.copy(original, _cleared(self.path, name), follow_symlinks=False)
            elif name not in self._before and not _is_plain_folder(self.path / name):
                _cleared(self.path, name)

    async def _run(self, command: Sequence[str], timeout: float) -> CommandResult:
        output, words = Tail(_KEPT_OUTPUT), fill_command(command, self._values)
        try:
            async with asyncio.timeout(timeout):
                exit_code = await run_process(words, self.path, self.environment, output.add, output.add)
        except TimeoutError:
            return CommandResult(None, output.text)
        except (FileNotFoundError, PermissionError, NotADirectoryError) as error:  # the agent may have removed it
            return CommandResult(127, f"Cannot start {words[0]}: {error.strerror}.")
        except OSError as error:
            raise Unavailable(f"Cannot start {words[0]}: {error.strerror}.") from None
        return CommandResult(exit_code, output.text)

    def _require_space(self) -> None:
        """An agent or a test that could not write has not decided wrongly."""
        facts = os.statvfs(self._folder) if hasattr(os, "statvfs") else None
        if facts and (facts.f_bavail * facts.f_frsize < _FULL_DISK_BYTES or (facts.f_files and not facts.f_favail)):
            raise Refused(f"The disk of {self._folder.parents[1]} is full. {_MAKE_ROOM}")


_MAKE_ROOM = "Make room, lower concurrency, or set TMPDIR to a folder on another disk."


def copy_tree(original: Path, copy: Path) -> None:
    """`cp` is several times quicker than Python, and shares the files' blocks where the disk can."""
    if sys.platform == "linux":
        command = ["cp", "-a", "--reflink=auto", str(original), str(copy)]
        subprocess.run(command, cwd=copy.parent, capture_output=True, check=True)  # there, the cleanup finds it
    else:
        shutil.copytree(original, copy, symlinks=True)


def _cleared(root: Path, name: str) -> Path:
    """A place for a file, reached through no link."""
    path = root
    for part in name.split("/")[:-1]:
        if not _is_plain_folder(path := path / part):
            path.unlink(missing_ok=True)
    path.mkdir(parents=True, exist_ok=True)
    if _is_plain_folder(path := root / name):
        cleanup.delete(path)
    path.unlink(missing_ok=True)
    return path


def _is_plain_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


@contextmanager
def _disk_errors(failure: type[MemtrialError]) -> Iterator[None]:
    try:
        yield
    except (OSError, subprocess.CalledProcessError) as error:
        why = excerpt(error.stderr.decode(errors="replace"), 300) if hasattr(error, "stderr") else str(error)
        raise failure(f"Cannot work on a copy of the workspace: {why}. If the disk is full: {_MAKE_ROOM}") from None


async def _to_the_end(work: Callable[[], T]) -> T:
    """On a thread, and to its end even if the run is cancelled, so that nothing writes into a deleted copy."""
    running = asyncio.ensure_future(asyncio.to_thread(work))
    try:
        with _disk_errors(Refused):
            return await asyncio.shield(running)
    except asyncio.CancelledError:
        with suppress(Exception):
            await running
        raise
