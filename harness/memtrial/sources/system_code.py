"""A system's target with all that it imports from the project, found by reading the source in a tree."""

import ast
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from memtrial.files import limits
from memtrial.sources.trees import Tree
from memtrial_agents.core.imports import OWN_PACKAGES, folders_added, names_imported
from memtrial_memory import InputError

_PROMPT_SUFFIXES = (".txt", ".md", ".prompt", ".j2", ".jinja", ".jinja2", ".yaml", ".yml", ".toml", ".json")


class SystemCode:
    """Its paths start from `folder`, which holds the system's file."""

    def __init__(self, tree: Tree, folder: Path, location: str, read: Callable[[Path], str]) -> None:
        self._tree, self._folder = tree, folder
        self.files: dict[str, str] = {}
        self.roots: list[str] = []
        """The other folders that its imports start from, such as that of a package installed with `pip -e`."""
        self.libraries: set[str] = set()
        """What it imports from outside the project and the standard library."""
        self.warnings: list[str] = []
        is_file = location.endswith(".py")
        self._own_roots = list(dict.fromkeys([(folder / location).parent if is_file else folder, folder]))
        self._added: list[Path] = []
        pending = [folder / location] if is_file else self._find(location)
        while pending:
            path = pending.pop()
            if (name := self._name(path)) not in self.files:
                if len(self.files) >= limits.MEMORY_FILES:
                    raise InputError(f"{location} imports over the limit of {limits.MEMORY_FILES:,} files.")
                self.files[name] = read(path)
                nodes = self._parse(path, self.files[name])
                pending += self._imports(path, nodes)
                self.warnings += self._unseen_files(path, nodes)

    def _parse(self, path: Path, text: str) -> list[ast.AST]:
        try:
            return list(ast.walk(ast.parse(text)))
        except (SyntaxError, RecursionError) as error:
            line = f", line {error.lineno}: {error.msg}" if isinstance(error, SyntaxError) else ""
            raise InputError(f"{self._tree.name(path)} is not valid Python{line}.") from None

    def _imports(self, path: Path, nodes: Sequence[ast.AST]) -> Iterator[Path]:
        self._added += (Path(os.path.normpath(each)) for each in folders_added(nodes, path.parents[:3]))
        for node in nodes:
            if isinstance(node, ast.ImportFrom) and node.level:
                for root in path.parents[node.level - 1 : node.level]:
                    for alias in node.names:
                        yield from self._module_files(root, f"{node.module or ''}.{alias.name}")
            else:
                yield from (file for name in names_imported([node], "") if name for file in self._find(name))

    def _find(self, module: str) -> list[Path]:
        if found := [path for root in self._own_roots for path in self._module_files(root, module)]:
            return found
        if (package := module.partition(".")[0]) in (*sys.stdlib_module_names, *OWN_PACKAGES):
            return []
        for root in (*self._added, *_installed_roots(package)):
            is_own = root.is_relative_to(self._tree.root) and not {"site-packages", "dist-packages"} & set(root.parts)
            if is_own and (found := list(self._module_files(root, module))):
                self.roots = list(dict.fromkeys([*self.roots, self._name(root)]))
                return found
        self.libraries.add(package)
        return []

    def _module_files(self, root: Path, module: str) -> Iterator[Path]:
        parts = [part for part in module.split(".") if part]
        for depth in range(1, len(parts) + 1):
            base = root.joinpath(*parts[:depth])
            yield from filter(self._is_file, (base / "__init__.py", base.with_name(f"{base.name}.py")))

    def _unseen_files(self, path: Path, nodes: Sequence[ast.AST]) -> Iterator[str]:
        """A prompt that the code opens for itself could change, and the trial would find no edit."""
        texts = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
        names = sorted(text for text in texts if text.endswith(_PROMPT_SUFFIXES) and text.isprintable())
        folders = [path.parent, self._folder] if names else []
        # As in HERE / "prompts" / "extract.txt".
        folders += [
            root / child
            for root in folders
            for child in texts.intersection(self._tree.children(self._tree.resolve(root)))
        ]
        for name in names:
            if any(self._is_file(folder / name) for folder in folders):
                yield (
                    f"{self._name(path)} names {name}, which is no part of the system's version, so memtrial does not "
                    f'see a change to it. If the code reads it, pass it as an option: {{ file = "{name}" }}.'
                )

    def _is_file(self, path: Path) -> bool:
        return self._tree.kind(self._tree.resolve(path)) == "file"

    def _name(self, path: Path) -> str:
        return Path(os.path.relpath(path, self._folder)).as_posix()


def _installed_roots(package: str) -> list[Path]:
    """Where this Python would import it from. Nothing is imported."""
    with suppress(ImportError, ValueError):
        if spec := find_spec(package):
            places = spec.submodule_search_locations or filter(None, [spec.origin])
            return [Path(os.path.realpath(place)).parent for place in places]
    return []
