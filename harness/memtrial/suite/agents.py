"""An agent of a suite: how to call it, and what identifies it from one trial to the next."""

import glob
import hashlib
import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from memtrial.files.text import Decoder, display_name
from memtrial.grading.answer_format import answer_instructions, answer_schema
from memtrial.grading.checks.tests import CommandField, FunctionField
from memtrial.grading.field_type import FieldType
from memtrial.suite.cases import Case, Cases
from memtrial.suite.config import AgentSettings, Delivery
from memtrial.suite.conversations import turn_columns, turns_of
from memtrial_agents.callers.adapters.model import PromptSettings
from memtrial_agents.callers.agent_types import AGENT_TYPES
from memtrial_agents.core.command_line import command_placeholders, require_columns
from memtrial_agents.core.environment import without_secrets
from memtrial_agents.core.imports import imported_files
from memtrial_agents.models.base import Tool
from memtrial_agents.models.prompt import Prompt
from memtrial_agents.workspace.source import CACHES
from memtrial_agents.workspace.spec import WorkspaceSpec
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
    workspace: WorkspaceSpec | None = None
    """For delivery = "files". It is set once the two memories are known."""

    def turns(self, case: Case) -> tuple[str, ...]:
        """The user's messages. Empty if its cases are no conversations."""
        return turns_of(case.columns, self.settings.turns_column) if self.settings.turns_column else ()

    def calls_for(self, case: Case) -> int:
        """How many calls one run takes."""
        return len(self.turns(case)) or 1

    def shown(self, case: Case) -> Mapping[str, str]:
        """Without the messages, since it must not see those that are still to come."""
        hidden = self.settings.turns_column
        return {name: text for name, text in case.columns.items() if name not in hidden} if hidden else case.columns

    def with_workspace(self, workspace: WorkspaceSpec, folder: Path) -> "Agent":
        identity = fingerprint(self.name, self.settings, self.prompt, folder, workspace)
        return replace(self, workspace=workspace, fingerprint=identity)

    @property
    def known(self) -> bool:
        """Whether the fingerprint can be trusted to cover the whole agent, so that its runs may be reused."""
        is_whole = self.prompt is not None or self.settings.config.type == "retrieval"
        return is_whole or self.settings.version is not None or self.settings.depends is not None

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
    found = {
        "memory": with_columns_found(settings.memory, cases),
        "turns_column": turn_columns(settings.turns_column, cases),
    }
    settings = settings.model_copy(update=found)
    columns = [column for column in cases.columns if column not in settings.turns_column]
    settings.config.check_against_suite(f"agents.{name}", columns, settings.memory.delivery)
    if settings.turns_column and (why := settings.config.why_message_is_unsent()):
        raise InputError(f"agents.{name}: it would not be sent the messages of a conversation, since {why}.")
    commands = {f"fields.{field.name}.command": field.command for field in fields if isinstance(field, CommandField)}
    for where, command in {"memory.prepare": settings.memory.prepare, **commands}.items():
        require_columns(where, used := command_placeholders(command), columns)
        for other in sorted(each for each in used if not each.startswith(("case.", "suite", "workspace"))):
            raise InputError(f"{where}: only an agent's own command has {{{{{other}}}}}. Name a column of the cases.")
    fields = tuple(_with_digest(field, folder) if isinstance(field, FunctionField) else field for field in fields)
    prompt = None
    if files := settings.config.prompt_files():
        text = decoder.read_text(folder / files[0]) if files[0] else ""
        tools = _read_tools(folder / files[1], decoder) if files[1] else ()
        if isinstance(settings.config, PromptSettings):
            settings.config.check_tools(f"agents.{name}", [tool.name for tool in tools])
        prompt = Prompt.of(text, answer_instructions(fields), answer_schema(fields), tools)
    return Agent(name, settings, fields, prompt, fingerprint(name, settings, prompt, folder))


def check_files(field: FunctionField, folder: Path) -> list[Path]:
    """The user's files that a check runs."""
    location = field.target.rpartition(":")[0]
    if not ((own := _module_file(location, folder)) and own.is_file()):
        raise InputError(f"fields.{field.name}.target: there is no {location}. Paths start from the suite file.")
    return list(dict.fromkeys([own, *(path for path in imported_files([location], folder) if path.is_file())]))


def _with_digest(field: FunctionField, folder: Path) -> FunctionField:
    """So that an edit to the function grades the stored replies again."""
    return field.model_copy(update={"digest": content_hash(*map(_digest, check_files(field, folder)))})


def fingerprint(
    name: str, settings: AgentSettings, prompt: Prompt | None, folder: Path, workspace: WorkspaceSpec | None = None
) -> str:
    """It is part of a trial's id, so imports and variables enter it only where the rest does not cover them."""
    config = settings.config
    named = list(_source_files(name, settings, folder))
    base = _base_fingerprint(settings, prompt, named, without_secrets)
    covered = {path.resolve() for path in named}
    python_files = config.python_files(folder, settings.memory.as_files)
    imported = [_digest(path) for path in python_files if path.is_file() and path.resolve() not in covered]
    addresses = _address_variables(config.fingerprint_settings())
    variables = sorted(pair for pair in config.fingerprint_variables().items() if pair[0] not in addresses)
    identity = content_hash(base, imported, variables) if imported or variables else base
    if settings.turns_column:
        identity = content_hash(identity, settings.turns_column)
    return content_hash(identity, _workspace_identity(workspace, folder)) if workspace else identity


def _workspace_identity(workspace: WorkspaceSpec, folder: Path) -> object:
    """Its content counts, and not the commit or folder that has it. Grading commands run with the agent."""
    places = (folder / name for name in workspace.suite_files)
    files = (inner for path in places for inner in (sorted(path.rglob("*")) if path.is_dir() else [path]))
    digests = [_digest(path) for path in files if path.is_file() and not set(CACHES).intersection(path.parts)]
    return {
        name: value for name, value in asdict(workspace).items() if name not in ("folder", "commit", "hidden")
    }, digests


def is_unchanged(agent: Agent, folder: Path) -> bool:
    """Whether a stored trial's agent is still the same. Of one that 0.1.0 stored, only what it hashed can be told."""
    if any(isinstance(field, FunctionField) and field != _with_digest(field, folder) for field in agent.fields):
        return False
    if agent.fingerprint == fingerprint(agent.name, agent.settings, agent.prompt, folder, agent.workspace):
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
    mentioned += (folder / word for word in config.command_words(settings.memory.as_files))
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
