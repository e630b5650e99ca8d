"""An agent of a suite: how to call it, and what identifies it from one trial to the next."""

import glob
import hashlib
import json
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path

from memtrial.files.text import display_name, read_text
from memtrial.grading.answer_format import answer_instructions, answer_schema
from memtrial.grading.fields import Field
from memtrial.suite.cases import Cases
from memtrial.suite.config import AgentSettings, Delivery
from memtrial.suite.keys import AnswerKey
from memtrial_agents.core.config import (
    CommandConfig,
    HookSettings,
    HttpConfig,
    OpenAIConfig,
    PromptSettings,
    PythonConfig,
)
from memtrial_agents.core.template import placeholders
from memtrial_agents.models.base import Tool
from memtrial_agents.models.prompt import Prompt
from memtrial_memory import InputError
from memtrial_memory.internal import content_hash, not_one_of

_REQUEST_NAMES = ("case", "memory", "entries", "seed", "store", "traceparent")


@dataclass(frozen=True)
class Agent:
    """What a trial freezes of an agent."""

    name: str
    settings: AgentSettings
    fields: tuple[Field, ...]
    prompt: Prompt | None
    fingerprint: str
    """Changes when the agent's settings, prompt or source do."""

    @property
    def known(self) -> bool:
        """Whether the fingerprint can be trusted to cover the whole agent, so that its runs may be reused."""
        return self.prompt is not None or self.settings.version is not None or self.settings.depends is not None

    @property
    def delivery(self) -> Delivery:
        return self.settings.memory


def read_agent(name: str, settings: AgentSettings, key: AnswerKey, cases: Cases, folder: Path) -> Agent:
    where = f"agents.{name}"
    config = settings.config
    settings = settings.model_copy(update={"memory": _with_columns_found(settings.memory, cases)})
    retrieves = settings.memory.delivery == "agent"
    if isinstance(config, PromptSettings) and retrieves:
        raise InputError(f'{where}: a model cannot retrieve for itself. Use delivery = "block" or "recall".')
    if isinstance(config, HookSettings) and (config.setup or config.teardown) and not retrieves:
        raise InputError(f'{where}: setup and teardown are called only with delivery = "agent". Set that in [memory].')
    if isinstance(config, HttpConfig):
        allowed = [*_REQUEST_NAMES, *(f"case.{column}" for column in cases.columns)]
        for unknown in sorted(placeholders(config.body).difference(allowed)):
            raise InputError(f"{where}.body: {not_one_of(unknown, allowed)}")
    prompt = _read_prompt(config, key.fields, folder) if isinstance(config, PromptSettings) else None
    return Agent(name, settings, key.fields, prompt, fingerprint(name, settings, prompt, folder))


def fingerprint(name: str, settings: AgentSettings, prompt: Prompt | None, folder: Path) -> str:
    config = settings.config
    # A default that a later release adds must not make this a different agent.
    identity = config.model_dump(exclude={"prompt", "tools", "api_key"}, exclude_defaults=True) | {"type": config.type}
    if isinstance(config, OpenAIConfig) and not config.base_url:
        identity["base_url"] = os.environ.get("OPENAI_BASE_URL")
    # An address in the environment can be pointed elsewhere with no edit to the suite.
    addresses = [str(identity.get(setting)) for setting in ("url", "base_url")]
    variables = [os.environ.get(address[4:]) for address in addresses if address.startswith("env:")]
    told = prompt and (prompt.before, prompt.after, prompt.schema, [vars(tool) for tool in prompt.tools])
    files = [_digest(path) for path in _source_files(name, settings, folder)]
    return content_hash(json.dumps(identity, default=str, sort_keys=True), variables, told, settings.version, files)


def _with_columns_found(delivery: Delivery, cases: Cases) -> Delivery:
    query = tuple(cases.column(name, "memory.query") for name in delivery.query) or cases.columns[1:]
    scope = {name: cases.column(column, "memory.scope") for name, column in delivery.scope.items()}
    return delivery.model_copy(update={"query": query, "scope": scope})


def _read_prompt(config: PromptSettings, fields: Sequence[Field], folder: Path) -> Prompt:
    text = read_text(folder / config.prompt) if config.prompt else ""
    tools = _read_tools(folder / config.tools) if config.tools else ()
    return Prompt.of(text, answer_instructions(fields), answer_schema(fields), tools)


def _read_tools(path: Path) -> tuple[Tool, ...]:
    text = read_text(path)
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
    targets = [config.target] if isinstance(config, PythonConfig) else []
    targets += filter(None, (config.setup, config.teardown)) if isinstance(config, HookSettings) else ()
    mentioned = [_module_file(target.rpartition(":")[0], folder) for target in targets]
    mentioned += (folder / argument for argument in config.command) if isinstance(config, CommandConfig) else ()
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
