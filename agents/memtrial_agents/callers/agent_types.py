"""What a type of agent is: the settings of its table in a suite file, and how to call it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from pydantic import SecretStr

from memtrial_agents.core.config import Settings, Target
from memtrial_agents.core.environment import referenced_variables
from memtrial_agents.core.imports import imported_files
from memtrial_agents.core.registry import SettingsRegistry, as_written
from memtrial_agents.core.template import with_secrets
from memtrial_agents.models.prompt import Prompt
from memtrial_agents.protocol import Adapter, Reply, Request, RunState
from memtrial_agents.usercode.functions import UserCode
from memtrial_agents.workspace.spec import WorkspaceSpec
from memtrial_memory import InputError

Function = Callable[..., Any]


@dataclass(frozen=True)
class AgentSpec:
    """All that is needed to call an agent, as plain data that can travel to another process."""

    name: str
    config: "AgentConfig"
    folder: Path
    """Where the config's paths start from."""
    prompt: Prompt | None = None
    """For a model agent."""
    timeout: float = 120
    concurrency: int = 8
    retrieves_for_itself: bool = False
    workspace: WorkspaceSpec | None = None


class AgentConfig(Settings):
    """Everything that memtrial asks of a type of agent. No other code knows which types there are."""

    type: str

    is_service: ClassVar[bool] = True
    """Whether to make only a few calls until one is answered, so that a wrong key costs little."""
    is_watched: ClassVar[bool] = False
    """Whether the agent's own code is handed the Request, so that memtrial can see if it reads its memory."""

    def open_adapter(self, spec: AgentSpec, code: UserCode) -> Adapter:
        """Load the agent and its secrets. It calls nothing yet."""
        raise NotImplementedError

    def why_slow_at_first(self, adapter: Adapter) -> str | None:
        """Why a call that starts now may time out through no fault of the agent. Such a call is tried again."""
        return None

    def check_against_suite(self, where: str, columns: Sequence[str], delivery: str) -> None:
        """Raise InputError if the settings do not fit the cases' columns, or the way that memory is delivered."""

    def fingerprint_settings(self) -> dict[str, Any]:
        """The settings that tell this agent from another. Defaults are left out, so a new setting changes no id."""
        return as_written(self, exclude_defaults=True) | {"type": self.type}

    def fingerprint_variables(self) -> dict[str, str]:
        """The environment variables that tell this agent from another, less any secret."""
        return referenced_variables(self.model_dump() | as_written(self))

    def python_files(self, folder: Path, in_workspace: bool) -> list[Path]:
        """The user's Python files that it runs, with all that they import."""
        return imported_files([target.rpartition(":")[0] for target in self.python_targets()], folder)

    def python_targets(self) -> list[str]:
        """The user's functions that it loads."""
        return []

    def command_words(self, in_workspace: bool) -> list[str]:
        """The words of its command that may name a file in the suite's folder. Such a file is part of the agent."""
        return []

    def prompt_files(self) -> tuple[str | None, str | None] | None:
        """If memtrial writes the agent's prompt: the files of the system prompt and of the tools."""
        return None

    def store_hooks(self, code: UserCode) -> tuple[Function | None, Function | None]:
        """The `setup` and `teardown` functions, for `delivery = "agent"`."""
        return None, None

    def priced_model(self, reported: str | None) -> tuple[str | None, str | None]:
        """The model and the provider to look up in the price list. `reported` is the model that a reply names."""
        return reported, None

    def why_memory_is_unsent(self, names: Sequence[str]) -> str | None:
        """Why the agent is sent none of the request's parts with these names, if its settings show that."""
        return None

    def why_message_is_unsent(self) -> str | None:
        """Why the agent would not be sent the messages of a conversation, if its settings show that."""
        return None

    def unloaded_files(self, files: Collection[str]) -> list[str]:
        """Those of a workspace's instruction files that the agent is known not to read by itself."""
        return []

    def default_variables(self) -> list[str]:
        """Environment variables that it needs although no setting names them."""
        return []


class AgentType(AgentConfig):
    """The base of a new type of agent. Its fields are the settings of the agent's table, and `answer` is one call."""

    setup: Target | None = None
    """For `delivery = "agent"`: a function that loads a version into the agent's own store, and returns a handle."""
    teardown: Target | None = None
    """A function that takes that handle and removes the store."""

    is_watched: ClassVar[bool] = True

    def answer(self, request: Request) -> Any:
        """Call the agent once, and return what a Python agent would. It may be async, and must be thread-safe.

        A setting that is written as env:NAME or ssm:/path holds the secret itself by now.
        """
        raise NotImplementedError

    def open_adapter(self, spec: AgentSpec, code: UserCode) -> Adapter:
        if type(self).answer is AgentType.answer:
            raise InputError(f'the class of the agent type "{self.type}" needs a method answer(self, request).')
        values = with_secrets(dict(self), scheme="Bearer ")
        for name, value in values.items():
            if isinstance(value, SecretStr):
                values[name] = SecretStr(with_secrets(value.get_secret_value(), scheme="Bearer "))
        return FunctionAdapter(code, self.model_copy(update=values).answer)

    def check_against_suite(self, where: str, columns: Sequence[str], delivery: str) -> None:
        if (self.setup or self.teardown) and delivery != "agent":
            raise InputError(
                f'{where}: setup and teardown are called only with delivery = "agent". Set that in [memory].'
            )

    def python_targets(self) -> list[str]:
        return [target for target in (self.setup, self.teardown) if target]

    def store_hooks(self, code: UserCode) -> tuple[Function | None, Function | None]:
        return code.load(self.setup) if self.setup else None, code.load(self.teardown) if self.teardown else None


class FunctionAdapter:
    def __init__(self, code: UserCode, function: Function) -> None:
        self._code, self._function = code, function

    async def call(self, request: Request, state: RunState) -> Reply:
        answer = await self._code.call(self._function, request)
        return answer if isinstance(answer, Reply) else Reply(answer)

    async def close(self) -> None:
        """The code is closed by its owner."""


AGENT_TYPES = SettingsRegistry("memtrial.agents", AgentConfig, hooks=("is_service",))
