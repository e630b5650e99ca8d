"""Classes that installed packages register by name, through entry points. memtrial's own are registered alike."""

import inspect
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache, cached_property
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel
from pydantic_core import PydanticCustomError, to_jsonable_python

from memtrial_agents.core.config import no_literal_credentials
from memtrial_agents.core.imports import imported_files
from memtrial_memory import InputError
from memtrial_memory.internal import content_hash, not_one_of

T = TypeVar("T")
S = TypeVar("S", bound=BaseModel)

_OWN_PACKAGES = ("memtrial", "memtrial_agents")
_WRITTEN = "_as_written"
_installed = cache(entry_points)  # it reads a file of every package


class Registry(Mapping[str, type[T]]):
    """The subclasses of `base` in one group of entry points. Each is imported when it is first asked for."""

    def __init__(self, group: str, base: type[T], check: Callable[[type[T]], str] = lambda _: "") -> None:
        """`check` says what is wrong with a plug-in's class, if anything."""
        self._group, self._base, self._check = group, base, check
        self._classes: dict[str, type[T]] = {}
        self._loaded_digests: dict[str, str] = {}

    def __getitem__(self, name: str) -> type[T]:
        if name not in self._classes:
            self._classes[name] = self._load(*self._points[name])
            self._loaded_digests[name] = self._digest_on_disk(name)
        return self._classes[name]

    def __contains__(self, name: object) -> bool:
        return name in self._points

    def __iter__(self) -> Iterator[str]:
        return iter(self._points)

    def __len__(self) -> int:
        return len(self._points)

    def is_built_in(self, name: str) -> bool:
        return name in self and _is_own(self._points[name][0])

    def digest(self, name: str) -> str:
        """It changes with a plug-in's release and its source. It is empty for a built-in or unknown type."""
        digest = self._digest_on_disk(name)
        if digest != self._loaded_digests.get(name, ""):  # the old code's results would be stored as the new code's
            raise InputError(f'The source of the plug-in "{name}" has changed since it was loaded. Start Python again.')
        return digest

    def _digest_on_disk(self, name: str) -> str:
        if name not in self or self.is_built_in(name):
            return ""
        point = self._points[name][0]
        files = dict.fromkeys([Path(inspect.getfile(self[name])), *imported_files([point.module])])
        return content_hash(_package(point), *(file.read_bytes().replace(b"\r\n", b"\n").hex() for file in files))

    @cached_property
    def _points(self) -> dict[str, list[EntryPoint]]:
        points = _installed().select(group=self._group)
        if not any(map(_is_own, points)):
            raise InputError("memtrial's own types are not registered. Install it again, with pip.")
        names = sorted(points.names, reverse=True)  # so that messages begin with the usual ones: python, text, openai
        return {name: list(points.select(name=name)) for name in names}

    def _load(self, point: EntryPoint, *rivals: EntryPoint) -> type[T]:
        what = f'"{point.name}" in {self._group}'
        if rivals:
            raise InputError(f"Both {_package(point)} and {_package(rivals[0])} register {what}. Uninstall one.")
        try:
            loaded = point.load()
        except (Exception, SystemExit) as error:
            problem = f"{type(error).__name__}: {error}"
        else:
            if not (isinstance(loaded, type) and issubclass(loaded, self._base)):
                problem = f"{point.value} does not extend the base class in memtrial.plugins"
            elif _is_own(point) or not (problem := self._check(loaded)):
                return loaded
        raise InputError(f"Cannot load {what} from {_package(point)} ({problem}). Fix or uninstall that package.")


class SettingsRegistry(Registry[S]):
    """Classes that each hold one table of a suite file, whose `type` setting says which."""

    def __init__(self, group: str, base: type[S], default: str | None = None, hooks: Collection[str] = ()) -> None:
        """`hooks` are the attributes of `base` that a plug-in may replace."""
        super().__init__(group, base, self._takes_a_name)
        self.default, self._hooks = default, hooks

    def validate(self, table: Any) -> S:
        if isinstance(table, self._base):
            return table
        if not isinstance(table, dict):
            raise PydanticCustomError("dict_type", "this must be a table of settings")
        name = table.get("type", self.default)
        if not isinstance(name, str) or name not in self:
            needed = f"this setting is needed. Write one of {', '.join(self)}."
            unknown = f"{not_one_of(str(name), sorted(self))} If it is a plug-in's type, install that package."
            raise PydanticCustomError("type", "{why}", {"why": needed if name is None else unknown})
        if self.is_built_in(name):
            return self[name].model_validate(table)
        no_literal_credentials(table)  # a trial stores these settings, and the plug-in's author may not know that
        settings = self[name].model_validate(table)
        vars(settings)[_WRITTEN] = to_jsonable_python(table)
        return settings

    def _takes_a_name(self, plugin: type[S]) -> str:
        own = (kind for kind in plugin.__mro__ if kind.__module__.partition(".")[0] not in (*_OWN_PACKAGES, "pydantic"))
        names = {*plugin.model_fields, *(name for kind in own for name in vars(kind))}
        taken = {name for name in names & vars(self._base).keys() if not name.startswith(("_", "model_"))}
        clashes = sorted(taken.difference(self._hooks) | (taken & plugin.model_fields.keys()))
        return f'memtrial uses the name "{clashes[0]}", so choose another' if clashes else ""


def as_written(settings: BaseModel, **options: Any) -> dict[str, Any]:
    """To hash or store. A plug-in's are taken from the suite, since its aliases and validators need not round-trip."""
    written: dict[str, Any] | None = vars(settings).get(_WRITTEN)
    return written or settings.model_dump(**options)


def _is_own(point: EntryPoint) -> bool:
    return point.module.partition(".")[0] in _OWN_PACKAGES


def _package(point: EntryPoint) -> str:
    return f"{point.dist.name} {point.dist.version}" if point.dist else point.module
