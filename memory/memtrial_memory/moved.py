"""Forwarding modules for classes that have moved. A pickle names each class by the module that it was in."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class MovedModules:
    """An importer for `sys.meta_path`. It makes each old module, on request, from the modules that replaced it."""

    def __init__(self, homes: Mapping[str, Sequence[str]]) -> None:
        self._homes = homes

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader, is_package=True) if name in self._homes else None

    def create_module(self, spec: ModuleSpec) -> None:
        """Python's usual kind of module will do."""

    def exec_module(self, module: ModuleType) -> None:
        for home in map(import_module, self._homes[module.__name__]):
            vars(module).update({name: value for name, value in vars(home).items() if not name.startswith("_")})
