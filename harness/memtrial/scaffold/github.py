"""The GitHub Actions workflow."""

import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from memtrial.files.text import display_name
from memtrial.location import SUITE_FILE
from memtrial.scaffold import filled
from memtrial.scaffold.source import Source
from memtrial.sources import read_memory
from memtrial.sources.system import SUFFIX, System, system_of
from memtrial.suite.config import SuiteSettings
from memtrial_memory import InputError
from memtrial_memory.internal import excerpt

_TEMPLATE = Path(__file__).with_name("workflow.yml")
_USUAL_MEMORIES = ("memory.md", "CLAUDE.md", "AGENTS.md")
_LIBRARIES = {"mem0": ("mem0ai", "fastembed"), "langgraph": ("langgraph", "langchain")}


def repository_root(folder: Path) -> Path:
    """The folder itself, if it is in no repository yet."""
    folder = folder.resolve()
    return next((above for above in (folder, *folder.parents) if (above / ".git").exists()), folder)


def usual_memory(folder: Path) -> Path:
    found = [folder / name for name in _USUAL_MEMORIES if (folder / name).exists()]
    if len(found) != 1:
        raise InputError("Say which file or folder the workflow should gate, as in --memory CLAUDE.md.")
    return found[0]


def gated_system(memory: Path) -> System | None:
    is_a_system = memory.name.lower().endswith(SUFFIX) and memory.is_file()
    return system_of(read_memory(memory).version) if is_a_system else None


def secrets_needed(settings: SuiteSettings, system: System | None = None) -> list[str]:
    """The environment variables that they name. GitHub sets its own, and allows no secret of such a name."""
    written = settings.model_dump_json() + json.dumps(system and system.options)
    names = set(re.findall(r'[" ]env:([A-Za-z_]\w*)"', written, re.ASCII))
    names.update(name for agent in settings.agents.values() for name in agent.config.default_variables())
    return sorted(name for name in names if name == "GITHUB_TOKEN" or not name.startswith("GITHUB_"))


def needs_history(settings: SuiteSettings) -> bool:
    """A workspace may be pinned to any commit."""
    return any((agent.memory.workspace or "").startswith("git:") for agent in settings.agents.values())


def workflow_file(
    root: Path,
    folder: Path,
    memory: Path,
    source: Source | None,
    secrets: list[str],
    whole_history: bool = False,
    system: System | None = None,
) -> dict[Path, bytes]:
    """Named after the suite's folder, so that a repository can gate several."""
    place = _within(root, folder)
    name = "-".join(["memtrial", *re.findall(r"[A-Za-z0-9_]+", place.as_posix())])
    variables = "".join(f"          {secret}: ${{{{ secrets.{secret} }}}}\n" for secret in secrets)
    values = {
        "name": name,
        "suite": _quoted((place / SUITE_FILE).as_posix()),
        "memory": _quoted(_within(root, memory).as_posix()),
        "depth": "0" if whole_history else "2",
        "python": f"{sys.version_info.major}.{sys.version_info.minor}",
        "source": _quoted(source.requirement) if source else "${{ vars.MEMTRIAL_INSTALL }}",
        "packages": "".join(f" {name}=={version}" for name, version in _libraries(system)),
        "secrets": variables and f"        env:\n{variables}",
    }
    text = filled(_TEMPLATE, values)
    return {root / ".github" / "workflows" / f"{name}.yml": text.encode()}


def _libraries(system: System | None) -> Iterator[tuple[str, str]]:
    """Those of a built-in type, with the versions that are installed here."""
    for name in _LIBRARIES.get(system.type, ()) if system else ():
        with suppress(metadata.PackageNotFoundError):
            yield name, metadata.version(name)


def _within(root: Path, path: Path) -> Path:
    # A link such as CLAUDE.md -> AGENTS.md keeps its own name, since a pull request may point it elsewhere.
    absolute = Path(os.path.normpath(path.absolute()))
    for candidate in (absolute.parent.resolve() / absolute.name, path.resolve()):
        if candidate.is_relative_to(root):
            return candidate.relative_to(root)
    raise InputError(f"{display_name(path)} is outside {root}, where the workflow would not find it.")


def _quoted(text: str) -> str:
    if "${{" in text or not text.isprintable():
        raise InputError(f'"{excerpt(text)}" cannot stand in a workflow. Use a name without ${{{{ or line breaks.')
    return json.dumps(text, ensure_ascii=False)
