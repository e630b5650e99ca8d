"""An agent of a suite: how to call it, and what identifies it from one trial to the next."""

import glob
import hashlib
import json
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from memtrial.files.text import Decoder, display_name
from memtrial.grading.answer_format import answer_instructions, answer_schema
from memtrial.grading.field_type import FieldType
from memtrial.suite.cases import Cases
from memtrial.suite.config import AgentSettings, Delivery
from memtrial_agents.callers.agent_types import AGENT_TYPES
from memtrial_agents.core.environment import without_secrets
from memtrial_agents.models.base import Tool
from memtrial_agents.models.prompt import Prompt
from memtrial_memory import InputError
from memtrial_memory.internal import content_hash


@dataclass(frozen=True)
class Agent:
    """What a trial freezes of an agent."""

    name: str
    settings: AgentSettings
    fields: tuple[FieldType, ...]
    prompt: Prompt | None
    fingerprint: str
    """Changes when the agent's settings, prompt, source or imports do, or a variable that its settings name."""

    @property
    def known(self) -> bool:
        """Whether the fingerprint can be trusted to cover the whole agent, so that its runs may be reused."""
        return self.prompt is not None or self.settings.version is not None or self.settings.depends is not None

    @property
    def uses_placebos(self) -> bool:
        """One that retrieves for itself is given no text to put fillers into."""
        wanted = self.prompt is not None if self.settings.placebo is None else self.settings.placebo
        return wanted and not self.retrieves

    @property
    def delivery(self) -> Delivery:
        return self.settings.memory

    @property
    def retrieves(self) -> bool:
        return self.settings.memory.agent_retrieves


def read_agent(
    name: str, settings: AgentSettings, fields: tuple[FieldType, ...], cases: Cases, folder: Path, decoder: Decoder
) -> Agent:
    settings = settings.model_copy(update={"memory": with_columns_found(settings.memory, cases)})
    settings.config.check_against_suite(f"agents.{name}", cases.columns, settings.memory.agent_retrieves)
    prompt = None
    if files := settings.config.prompt_files():
        text = decoder.read_text(folder / files[0]) if files[0] else ""
        tools = _read_tools(folder / files[1], decoder) if files[1] else ()
        prompt = Prompt.of(text, answer_instructions(fields), answer_schema(fields), tools)
    return Agent(name, settings, fields, prompt, fingerprint(name, settings, prompt, folder))


def fingerprint(name: str, settings: AgentSettings, prompt: Prompt | None, folder: Path) -> str:
    """It is part of a trial's id, so imports and variables enter it only where the rest does not cover them."""
    config = settings.config
    named = list(_source_files(name, settings, folder))
    base = _base_fingerprint(settings, prompt, named, without_secrets)
    covered = {path.resolve() for path in named}
    imported = [
        _digest(path) for path in config.python_files(folder) if path.is_file() and path.resolve() not in covered
    ]
    addresses = _address_variables(config.fingerprint_settings())
    variables = sorted(pair for pair in config.fingerprint_variables().items() if pair[0] not in addresses)
    return content_hash(base, imported, variables) if imported or variables else base


def is_unchanged(agent: Agent, folder: Path) -> bool:
    """Whether a stored trial's agent is still the same. Of one that 0.1.0 stored, only what it hashed can be told."""
    if agent.fingerprint == fingerprint(agent.name, agent.settings, agent.prompt, folder):
        return True
    named = list(_source_files(agent.name, agent.settings, folder))
    return agent.fingerprint == _base_fingerprint(agent.settings, agent.prompt, named, str)


def _base_fingerprint(
    settings: AgentSettings, prompt: Prompt | None, sources: list[Path], clean_address: Callable[[str], str]
) -> str:
    """The whole fingerprint of 0.1.0, which must never change, except that 0.1.0 left a login in an address."""
    identity = settings.config.fingerprint_settings()
    addresses = [address and clean_address(address) for address in map(os.environ.get, _address_variables(identity))]
    if isinstance(base_url := identity.get("base_url"), str):  # it may have come from the environment
        identity["base_url"] = clean_address(base_url)
    told = prompt and (prompt.before, prompt.after, prompt.schema, [tool.to_data() for tool in prompt.tools])
    files = [_digest(path) for path in sources]
    if plugin := AGENT_TYPES.digest(settings.config.type):
        files.append(plugin)
    return content_hash(json.dumps(identity, default=str, sort_keys=True), addresses, told, settings.version, files)


def _address_variables(identity: dict[str, Any]) -> list[str]:
    """An address in the environment can be pointed elsewhere with no edit to the suite."""
    addresses = [str(identity.get(setting)) for setting in ("url", "base_url")]
    return [address[4:] for address in addresses if address.startswith("env:")]


def with_columns_found(delivery: Delivery, cases: Cases) -> Delivery:
    query = tuple(cases.column(name, "memory.query") for name in delivery.query) or cases.columns[1:]
    scope = {name: cases.column(column, "memory.scope") for name, column in delivery.scope.items()}
    return delivery.model_copy(update={"query": query, "scope": scope})


def _read_tools(path: Path, decoder: Decoder) -> tuple[Tool, ...]:
    text = decoder.read_text(path)
    try:
        functions = [tool.get("function", tool) for tool in json.loads(text)]
        no_parameters = {"type": "object", "properties": {}}
        return tuple(
            Tool(function["name"], function.get("description", ""), function.get("parameters", no_parameters))
            for function in functions
        )
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise InputError(
            f"{display_name(path)} must be a JSON list of tools, each with a name, a description and parameters."
        ) from None


def _source_files(name: str, settings: AgentSettings, folder: Path) -> Iterator[Path]:
    config = settings.config
    mentioned = [_module_file(target.rpartition(":")[0], folder) for target in config.python_targets()]
    mentioned += (folder / word for word in config.command_words())
    yield from (path for path in mentioned if path and os.path.isfile(path))  # noqa: PTH113 (an argument can be too long for a path)
    for pattern in settings.depends or ():
        matched = [folder / match for match in glob.glob(pattern, root_dir=folder, recursive=True)]  # noqa: PTH207
        found = {inner for path in matched for inner in (path.rglob("*") if path.is_dir() else [path])}
        if not (files := sorted(path for path in found if path.is_file() and "__pycache__" not in path.parts)):
            raise InputError(f'agents.{name}.depends: no file matches "{pattern}". Paths start from the suite file.')
        yield from files


def _module_file(location: str, folder: Path) -> Path | None:
    """Found without importing anything."""
    if location.endswith(".py"):
        return folder / location
    search: list[str] = [str(folder), *sys.path]
    origin = None
    for part in location.split("."):
        if not (spec := PathFinder.find_spec(part, search)):
            return None
        origin, search = spec.origin, list(spec.submodule_search_locations or ())
    return Path(origin) if origin else None


def _digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read {display_name(path)}: {error.strerror}.") from error
