"""The working folder and standard streams, which a user's code shares with the rest of the process."""

import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TextIO

_log = logging.getLogger("memtrial")
_replaced_streams: list[TextIO] = []
"""Kept, because collecting a wrapper of standard output would close the real one."""


class _Surroundings:
    """The process is in the suite's folder from when a call begins until none is under way."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._calls = 0
        self._undo = ExitStack()
        self._suite = Path()
        self._home = ""
        self._folders: dict[Path, str] = {}
        """For each suite's folder, where its code works now. Code may move itself with os.chdir."""
        self._warned: set[Path] = set()

    @contextmanager
    def of(self, suite: Path) -> Iterator[None]:
        with self._lock:
            if not self._calls:
                self._enter(suite)
            elif suite != self._suite:
                self._warn(suite, f"The Python code of {suite} runs in {self._suite}, whose trial shares the process.")
            self._calls += 1
        try:
            yield
        finally:
            with self._lock:
                self._calls -= 1
                if not self._calls:
                    self._undo.close()

    def folder(self, suite: Path) -> Path:
        return Path(self._folders.get(suite, suite))

    def go_home_for(self, missing: FileNotFoundError) -> bool:
        """Code written for 0.1.0 names its files from where memtrial was started. If this does, it works there."""
        name, home = missing.filename, Path(self._home)
        if not isinstance(name, str | Path) or home == self._suite:
            return False
        places = (Path(name), Path(name).parent)  # a file that is being made needs only its folder
        if not any((home / place).exists() and not (self._suite / place).exists() for place in places):
            return False
        with self._lock:
            os.chdir(self._home)
            self._warn(self._suite, f"{name} is not in the suite's folder, so Python agents run in {self._home}.")
        return True

    def forget(self, suite: Path) -> None:
        self._folders.pop(suite, None)
        self._warned.discard(suite)

    def _enter(self, suite: Path) -> None:
        self._suite, self._home = suite, os.getcwd()  # noqa: PTH109, since a Path for every few calls is slow
        os.chdir(self._folders.get(suite, suite))
        self._undo.callback(self._leave, sys.stdout, sys.stderr)
        if "" in sys.path:  # in a notebook, it stands for the working folder
            sys.path.insert(sys.path.index(""), self._home)
            self._undo.callback(_unlist, self._home)

    def _leave(self, stdout: TextIO, stderr: TextIO) -> None:
        # Threads that each use redirect_stdout put back one another's streams.
        _replaced_streams.extend(now for now in (sys.stdout, sys.stderr) if _wraps(now, stdout, stderr))
        sys.stdout, sys.stderr = stdout, stderr
        with suppress(OSError):  # it was a temporary folder
            self._folders[self._suite] = os.getcwd()  # noqa: PTH109
        os.chdir(self._home)

    def _warn(self, suite: Path, text: str) -> None:
        if suite not in self._warned:
            self._warned.add(suite)
            _log.warning("Warning: %s Name files from Path(__file__).parent.", text)


def _wraps(stream: TextIO, *originals: TextIO) -> bool:
    with suppress(OSError, ValueError, AttributeError):
        return stream not in originals and stream.fileno() in (each.fileno() for each in originals)
    return False


def _unlist(folder: str) -> None:
    with suppress(ValueError):
        sys.path.remove(folder)


surroundings = _Surroundings()
