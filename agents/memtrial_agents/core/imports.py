"""Which of a user's files a Python file imports, found by reading the source. Nothing is imported or run."""

import ast
import importlib
import sys
import sysconfig
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path

OWN_PACKAGES = ("memtrial", "memtrial_agents", "memtrial_memory")
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_PATH_CHANGES = ("sys.path.insert", "sys.path.append")
_MOST_RETRIES = 20


def imported_files(starts: Iterable[str], folder: Path | None = None, search_first: Sequence[Path] = ()) -> list[Path]:
    """The files that `starts` are and import, directly or not, wherever in a file the import stands.

    A start is a module's name, or a script's path from `folder`. Installed libraries are left out, except the packages
    that the starts themselves are in.
    """
    notice_new_files()
    files: dict[Path, None] = {}
    for start in dict.fromkeys(starts):
        files |= dict.fromkeys(_ImportWalk(start, folder, search_first).files())
    return list(files)


def notice_new_files() -> None:
    """`importlib.invalidate_caches` takes no lock, so it fails if another thread imports, or calls it, meanwhile."""
    for _ in range(_MOST_RETRIES):
        with suppress(RuntimeError, KeyError):
            return importlib.invalidate_caches()
    return importlib.invalidate_caches()


class _ImportWalk:
    def __init__(self, start: str, folder: Path | None, search_first: Sequence[Path]) -> None:
        self._start = start
        self._folders = [folder.absolute()] if folder else []
        self._search = [*map(str, (*search_first, *self._folders)), *sys.path]
        self._packages: dict[Path, str] = {}
        """Each file that has been found, and the package that its relative imports start from."""

    def files(self) -> list[Path]:
        if self._folders and (self._start.endswith(".py") or "/" in self._start):
            script = self._folders[0] / self._start
            self._search.insert(0, str(script.parent))
            self._packages[script] = ""
        else:
            self._add(self._start)
        seen: set[str] = set()
        done = 0
        while unread := list(self._packages.items())[done:]:
            done += len(unread)
            for path, package in unread:
                nodes = list(ast.walk(_parse(path)))
                self._search += folders_added(nodes, [*path.parents[:3], *self._folders])
                for name in names_imported(nodes, package):
                    if name not in seen and self._add(name):
                        seen.add(name)
        return list(self._packages)

    def _add(self, name: str) -> bool:
        """Add a module and the packages above it, and say whether it was found."""
        parts, search = name.split("."), self._search
        if parts[0] in (*OWN_PACKAGES, *sys.builtin_module_names):
            return True
        for depth, part in enumerate(parts, 1):
            if not part or not (spec := PathFinder.find_spec(part, search)):
                return False
            search = list(spec.submodule_search_locations or ())
            if spec.origin:
                if self._is_library(path := Path(spec.origin), parts[0]):
                    return True
                self._packages.setdefault(path, ".".join(parts[: depth if search else depth - 1]))
        return True

    def _is_library(self, path: Path, package: str) -> bool:
        if {"site-packages", "dist-packages"} & set(path.parts):
            return package != self._start.partition(".")[0]
        return path.is_relative_to(_STANDARD_LIBRARY)


def _parse(path: Path) -> ast.Module:
    """A file that cannot be parsed imports nothing. Loading the agent says what is wrong with it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(path.read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
        return ast.Module([], [])


def names_imported(nodes: Iterable[ast.AST], package: str) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = _absolute(node.module or "", node.level, package)
            yield from (f"{module}.{alias.name}" for alias in node.names)  # each may be a module itself
        elif isinstance(node, ast.Call) and _dotted(node.func).endswith(("import_module", "__import__")):
            for name in (str(first.value) for first in node.args[:1] if isinstance(first, ast.Constant)):
                yield _absolute(name.lstrip("."), len(name) - len(name.lstrip(".")), package)


def _absolute(module: str, level: int, package: str) -> str:
    parts = package.split(".")
    return ".".join(filter(None, [*(parts[: len(parts) - level + 1] if level else ()), module]))


def folders_added(nodes: Iterable[ast.AST], bases: Sequence[Path]) -> Iterator[str]:
    """Where a line such as sys.path.insert(0, str(HERE / "lib")) may point. These are searched last."""
    for node in nodes:
        if isinstance(node, ast.Call) and _dotted(node.func) in _PATH_CHANGES:
            constants = [part for part in ast.walk(node) if isinstance(part, ast.Constant)]
            constants.sort(key=lambda part: (part.lineno, part.col_offset))
            names = [part.value for part in constants if isinstance(part.value, str)]
            yield from (str(base.joinpath(*names)) for base in bases)


def _dotted(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""
