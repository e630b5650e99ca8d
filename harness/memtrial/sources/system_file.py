"""Reading a *.system.toml, with the code and the files that it names, from the disk or from a git revision."""

import os
import tomllib
from pathlib import Path
from typing import Any

import pydantic

from memtrial.files.text import Decoder, require_merged, unfenced, unix_newlines
from memtrial.sources.file_names import is_hidden
from memtrial.sources.loaded import LoadedMemory
from memtrial.sources.system import DEFAULT_TIMEOUT, Code, FileText, system_of, system_version, unknown_type
from memtrial.sources.system_code import SystemCode
from memtrial.sources.trees import DiskTree, Tree
from memtrial_agents.core.config import JsonTable, Settings, Target
from memtrial_agents.core.imports import imported_files
from memtrial_agents.core.secrets import SECRET_SHAPES, holds_a_login, redactor
from memtrial_agents.systems.base import SYSTEM_TYPES
from memtrial_memory import InputError
from memtrial_memory.internal import content_hash, did_you_mean


class SystemSettings(Settings):
    """A file whose name ends in .system.toml."""

    type: str
    """"python" for a class of your own, "memtrial", "mem0", "langgraph", or a plug-in's type."""
    target: Target | None = None
    """With "python": the class, as "path/to/file.py:Class" or "package.module:Class". Paths start from this file."""
    deterministic: bool | None = None
    """With true, one build serves every repetition. It is the default for a built-in type that calls no model."""
    top_k: int | None = pydantic.Field(None, ge=1, le=1000)
    """How many entries a case gets. The default is `top_k` in the suite's [memory]."""
    timeout: float = pydantic.Field(DEFAULT_TIMEOUT, gt=0, le=86_400)
    """Seconds for one `add` or `search`."""
    options: JsonTable = {}
    """They are passed to the system. `{ file = "NAME" }` arrives as that file's text."""


class SystemReader:
    def __init__(self, tree: Tree, path: Path, encoding: str | None) -> None:
        self._tree, self._name, self._path = tree, tree.name(path), tree.resolve(path)
        self._folder = self._path.parent
        self._warnings: list[str] = []
        self._decoder = Decoder(encoding, self._warnings.append)

    def read(self, label: str) -> LoadedMemory:
        settings = self._settings()
        if settings.type not in ("python", *SYSTEM_TYPES):
            raise InputError(f"{self._name}, {unknown_type(settings.type)}")
        if bool(settings.target) != (settings.type == "python"):
            raise InputError(f'{self._name}: type = "python" and target = "store.py:Store" go together.')
        values = settings.model_dump(exclude_defaults=True, exclude={"target", "options"})
        values["options"] = {name: self._with_files(value) for name, value in settings.options.items()}
        code, installed = self._code(settings.target) if settings.target else (Code(), {})
        values |= installed
        try:
            system = system_of(system_version(values, code))
        except InputError as error:
            raise InputError(f"{self._name}, {error}") from None
        if values.pop("deterministic", not system.calls_a_model):
            values["deterministic"] = True
        version = system_version(values, code)
        if settings.type in SYSTEM_TYPES:
            self._warnings += SYSTEM_TYPES[settings.type].check(system.options)
        return LoadedMemory(version, label, tuple(self._warnings), path=self._path)

    def _settings(self) -> SystemSettings:
        try:
            return SystemSettings.model_validate(tomllib.loads(unfenced(self._text(self._path, check=False))))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(f"{self._name} is not valid TOML: {error}.") from None
        except pydantic.ValidationError as error:
            detail = error.errors()[0]
            where, why = (
                ".".join(map(str, detail["loc"])),
                detail["msg"].removeprefix("Value error, ").removesuffix("."),
            )
            if detail["type"] == "extra_forbidden":
                hint = did_you_mean(where, SystemSettings.model_fields) or " The system's own go under [options]."
                raise InputError(f"{self._name}, {where}: there is no such setting.{hint}") from None
            why = "this setting is needed. Add it" if detail["type"] == "missing" else why
            raise InputError(f"{self._name}, {where}: {why}.") from None

    def _with_files(self, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(self._with_files, value))
        if not isinstance(value, dict):
            if isinstance(value, str):
                _refuse_secrets(value, f"{self._name}: an option", holds_a_login(value))
            return value
        if value.keys() == {"file"} and isinstance(value["file"], str):
            return FileText(self._text(self._folder / value["file"]))
        return {name: self._with_files(child) for name, child in value.items()}

    def _code(self, target: str) -> tuple[Code, dict[str, str]]:
        """With the digest of a target that is installed, and not in the project."""
        if os.path.isabs(location := target.rpartition(":")[0]):  # noqa: PTH117
            raise InputError(f"{self._name}, target: write the path from this file's folder.")
        found = SystemCode(self._tree, self._folder, location, self._text)
        self._warnings += found.warnings
        if not found.files and not isinstance(self._tree, DiskTree):
            self._warnings.append(f"{self._name}: {location} is not in that revision, so the installed one is used.")
        code = Code(target, found.files, found.roots, sorted(found.libraries))
        return code, {} if found.files else {"installed": self._installed(location)}

    def _installed(self, location: str) -> str:
        """A digest of a target that is not beside the file."""
        from importlib.util import find_spec

        if not (spec := find_spec(location.partition(".")[0])):
            raise InputError(f"{self._name}, target: there is no module {location} beside it, and none is installed.")
        files = dict.fromkeys([*([Path(spec.origin)] if spec.origin else []), *imported_files([location])])
        return content_hash(*(path.read_bytes().hex() for path in files if path.is_file()))[:12]

    def _text(self, path: Path, check: bool = True) -> str:
        real, name = self._tree.resolve(path), self._tree.name(path)
        if not self._tree.kind(real):
            raise InputError(f"{self._name}: {name} does not exist. Paths start from this file's folder.")
        # Whoever edits a system must not get the machine's secrets into a report.
        if check and real.suffix != ".py":
            is_inside = real.is_relative_to(self._tree.root)
            if not is_inside or is_hidden(real.relative_to(self._tree.root).parts):
                raise InputError(f"{self._name}: {name} is hidden, or outside the project. Put it beside this file.")
        text = unix_newlines(self._decoder.decode(self._tree.read(real), name))
        require_merged(text, name)
        if check:
            _refuse_secrets(text, name)
        return text


def _refuse_secrets(text: str, name: str, is_known: bool = False) -> None:
    if is_known or SECRET_SHAPES.search(text) or redactor()(text) != text:
        raise InputError(f'{name} holds a secret, and a system is stored. Pass it as an option, written "env:NAME".')
