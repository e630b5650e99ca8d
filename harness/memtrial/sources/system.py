"""A memory system as a version: its settings, options and code are entries, so that it can be built from the store."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from memtrial_agents.systems.base import SYSTEM_TYPES
from memtrial_memory import Entry, InputError, Version
from memtrial_memory.internal import content_hash, excerpt, not_one_of

SUFFIX = ".system.toml"
TYPE_KEY = "system:type"
DEFAULT_TIMEOUT = 600

Place = tuple[str | int, ...]
"""The way to a setting, such as ("options", "llm", "model")."""


@dataclass(frozen=True)
class FileText:
    """An option that was written as { file = "..." }."""

    text: str


class Code(NamedTuple):
    """A class of the user's own. Its names are a stored format."""

    target: str = ""
    files: Mapping[str, str] = {}
    """The target's file and its local imports, by their paths from the system's file."""
    roots: Sequence[str] = ()
    libraries: Sequence[str] = ()


@dataclass(frozen=True)
class System:
    type: str
    code: Code
    options: Mapping[str, Any]
    top_k: int | None
    timeout: float
    deterministic: bool
    calls_a_model: bool

    @property
    def name(self) -> str:
        return self.code.target or self.type


def is_system(version: Version) -> bool:
    """A belief may have that key too."""
    return any(first.key == TYPE_KEY and "place" in first.metadata for first in version.entries[:1])


def is_setting(entry: Entry) -> bool:
    """Whether it is a system's code, or a value that cannot be changed a sentence at a time as a file's text can."""
    return entry.key.startswith("system:") and ("value" in entry.metadata or "code" in entry.metadata)


def code_of(entry: Entry | None) -> Code:
    """Empty unless it is a system's code."""
    return Code(**json.loads(entry.metadata.get("code", "{}"))) if entry and entry.key == "system:code" else Code()


def varies(version: Version) -> bool:
    """Whether it is a system whose builds differ. This needs no plug-in, so a stored trial opens without one."""
    return is_system(version) and not any(entry.text == "deterministic = true" for entry in version.entries)


def replaced_options(version: Version) -> tuple[str, ...]:
    """The names of those that its type is never given."""
    kind = json.loads(version.entries[0].metadata["value"]) if is_system(version) else ""
    return SYSTEM_TYPES[kind].replaced if kind in SYSTEM_TYPES else ()


def system_version(settings: Mapping[str, Any], code: Code) -> Version:
    """`settings` has the type. A value is in its entry's metadata, so that blame changes it whole or not at all."""
    entries = list(_entries((), {"type": settings["type"], **dict(sorted(settings.items()))}))
    if code.target:
        files = ", ".join(f"{name} {content_hash(text)[:8]}" for name, text in sorted(code.files.items()))
        text = f"code = {code.target}" + f" ({files})" * bool(files)
        entries.insert(1, Entry("system:code", text, metadata={"code": json.dumps(code._asdict(), sort_keys=True)}))
    return Version.of(entries)


@lru_cache(maxsize=64)
def system_of(version: Version) -> System:
    settings: dict[Any, Any] = {}
    code = Code()
    for entry in version.entries:
        if entry.key == "system:code":
            code = code_of(entry)
        elif "place" in entry.metadata:
            *path, name = json.loads(entry.metadata["place"])
            table = settings
            for step in path:
                table = table.setdefault(step, {}) if isinstance(table.get(step, {}), dict) else {}
            is_file = "value" not in entry.metadata
            table[name] = entry.before + entry.text + entry.after if is_file else json.loads(entry.metadata["value"])
    kind, options = settings["type"], _with_lists(settings.get("options", {}))
    if kind != "python" and kind not in SYSTEM_TYPES:
        raise InputError(unknown_type(kind))
    try:
        calls_a_model = kind == "python" or SYSTEM_TYPES[kind].calls_a_model(options)
    except ValueError as error:
        raise InputError(f"options: {error}") from None
    return System(
        kind,
        code,
        {name: value for name, value in options.items() if name not in replaced_options(version)},
        settings.get("top_k"),
        settings.get("timeout", DEFAULT_TIMEOUT),
        settings.get("deterministic", False),
        calls_a_model,
    )


def unknown_type(kind: str) -> str:
    return f"type: {not_one_of(kind, ['python', *SYSTEM_TYPES])} If it is a plug-in's, install that package."


def _entries(place: Place, value: Any) -> Iterator[Entry]:
    name, metadata = ".".join(map(str, place)), {"place": json.dumps(place)}
    key = f"system:{name}" if all("." not in str(step) for step in place) else f"system:{metadata['place']}"
    if isinstance(value, FileText) and (body := value.text.strip()):
        before, _, after = value.text.partition(body)
        yield Entry(key, body, name, (), metadata, before, after)
    elif isinstance(value, dict) and value:
        for inner, child in sorted(value.items()) if place else value.items():
            yield from _entries((*place, inner), child)
    elif isinstance(value, list) and _holds_a_file(value):
        for index, child in enumerate(value):
            yield from _entries((*place, index), child)
    elif place != ("options",):
        written = json.dumps(value.text if isinstance(value, FileText) else value, ensure_ascii=False, sort_keys=True)
        yield Entry(key, f"{name} = {excerpt(written, 2000)}", metadata=metadata | {"value": written})


def _holds_a_file(value: Any) -> bool:
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return isinstance(value, FileText) or any(map(_holds_a_file, children))


def _with_lists(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if value and all(isinstance(step, int) for step in value):
        return [_with_lists(value[index]) for index in sorted(value)]
    return {name: _with_lists(child) for name, child in value.items()}
