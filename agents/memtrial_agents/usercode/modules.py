"""Importing a user's files, and forgetting them, so that every trial runs them as they are at its start.

Python has one table of modules for the whole process. Agents that are open together share what is the same file,
unchanged, and nothing else.
"""

import hashlib
import importlib
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType

from memtrial_agents.core.imports import OWN_PACKAGES, notice_new_files
from memtrial_memory.internal import content_hash

_FILE_MODULE = "_agent_"
_lock = threading.RLock()
_open: list["UserModules"] = []
_digests: dict[Path, str] = {}
"""Each imported file, as it was then."""


def file_digest(path: Path) -> str:
    """Empty for a file that cannot be read."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""


class UserModules:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._paths: list[str] = []
        self._preloaded: set[str] = set()

    def load(self, location: str) -> ModuleType:
        """`location` is a .py file's path from the folder, or a module's name."""
        file = self._folder / location if location.endswith(".py") else None
        with _lock:
            if self not in _open:
                self._register()
            for folder in (self._folder, file.parent) if file else (self._folder,):
                self._search(str(folder))
            try:
                return _import_file(file) if file else importlib.import_module(location)
            finally:
                for path in self.files():
                    _digests.setdefault(path, file_digest(path))

    def files(self) -> list[Path]:
        """The user's files that have been imported so far."""
        return [Path(file) for name in self._names() if (file := _attribute(name, "__file__"))]

    def close(self) -> None:
        with _lock:
            if self not in _open:
                return
            _open.remove(self)
            _forget(self._names().difference(*(other._names() for other in _open)))
            for path in self._paths:
                with suppress(ValueError):
                    sys.path.remove(path)

    def _register(self) -> None:
        for other in _open:
            if any(path in _digests and _digests[path] != file_digest(path) for path in other.files()):
                _forget(other._names())
        # What the program around us imported for itself is not ours to forget.
        self._preloaded = set(sys.modules).difference(*(other._names() for other in _open))
        _open.append(self)

    def _search(self, folder: str) -> None:
        if folder in self._paths:
            return
        self._paths.append(folder)
        sys.path.insert(0, folder)
        notice_new_files()
        # Another agent's utils.py must not pass for the one in this folder.
        for names in (other._names() for other in _open):
            for package in {name for name in names if "." not in name}:
                found = PathFinder.find_spec(package, [folder])
                if found and found.origin != _attribute(package, "__file__"):
                    _forget({name for name in names if name.partition(".")[0] == package})

    def _names(self) -> set[str]:
        return {name for name in set(sys.modules) - self._preloaded if self._holds(name)}

    def _holds(self, name: str) -> bool:
        """Whether the module was found through one of our folders, and not in an environment that lies within one."""
        package = name.partition(".")[0]
        if package in OWN_PACKAGES:
            return False
        homes = [folder if name.startswith(_FILE_MODULE) else str(Path(folder, package)) for folder in self._paths]
        return any(place.startswith(tuple(homes)) for place in _places(name))


def _attribute(module: str, name: str) -> str:
    """Read without waking a lazy module."""
    value = getattr(sys.modules.get(module), "__dict__", {}).get(name)
    return value if isinstance(value, str) else ""


def _places(name: str) -> Iterator[str]:
    if file := _attribute(name, "__file__"):
        yield file
        return
    with suppress(KeyError, TypeError, AttributeError):  # a folder with no __init__.py
        yield from map(str, vars(sys.modules[name])["__path__"])


def _import_file(path: Path) -> ModuleType:
    name = _FILE_MODULE + content_hash(str(path.resolve()))[:8]
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        try:
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _forget(names: set[str]) -> None:
    for name in names:
        source, bytecode = Path(_attribute(name, "__file__")), _attribute(name, "__cached__")
        _digests.pop(source, None)
        sys.modules.pop(name, None)
        with suppress(OSError):  # bytecode cannot tell that its source was edited within the same second
            if bytecode and abs(Path(bytecode).stat().st_mtime - source.stat().st_mtime) < 1:
                Path(bytecode).unlink()
