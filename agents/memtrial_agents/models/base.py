"""What every provider shares: a model's settings, what it is asked, its client's interface, and its rejections."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

from pydantic import Field

from memtrial_agents.core.config import JsonTable, Price, Settings
from memtrial_agents.core.registry import SettingsRegistry
from memtrial_agents.protocol import Crash, Refused, Reply

_ABOUT_THE_CONTENT = re.compile(
    r"context[ _](length|window|size)|too (long|large|many (input )?tokens)|content[ _](filter|policy|management)"
    r"|tool_use_failed|json_validate_failed|invalid_prompt",
    re.I,
)


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: Mapping[str, Any]
    """A JSON Schema."""

    def to_data(self) -> dict[str, Any]:
        """As OpenAI is sent it, and as a trial stores and hashes it."""
        return {"name": self.name, "description": self.description, "parameters": self.parameters}


@dataclass(frozen=True)
class ModelReply(Reply):
    message: Any = field(default=None, repr=False, compare=False)
    """As the provider sent it. Some want their reasoning and signatures back beside the results of tools."""


@dataclass(frozen=True)
class Exchange:
    """A reply of the model, and what followed it: the results of its tool calls, or else the user's next message."""

    reply: ModelReply
    results: Sequence[str] = ()
    user: str = ""

    @property
    def text(self) -> str:
        return text_for_history(self.reply.output, [call.name for call in self.reply.tool_calls])


def text_for_history(reply: str, tools_called: Sequence[str]) -> str:
    """Providers refuse an empty message."""
    return reply or f"(Called {', '.join(tools_called) or 'nothing'}.)"


@dataclass(frozen=True)
class Question:
    system: str
    user: str
    schema: Mapping[str, Any] | None = None
    """A JSON Schema for the answer, enforced in whichever way the model supports."""
    tools: Sequence[Tool] = ()
    seed: int | None = None
    traceparent: str = ""
    exchanges: Sequence[Exchange] = ()
    """What has followed the user's first message."""


class Model(Protocol):
    async def ask(self, question: Question) -> ModelReply:
        """One call, with no retry. `output` is the answer's text. Raises Unavailable, Refused or Crash."""

    async def close(self) -> None: ...


class ModelConfig(Settings):
    """No sampling setting is sent unless it is given here, since some models refuse them."""

    type: str
    model: str = Field(min_length=1)
    """The model's name or id at its provider."""
    temperature: float | None = Field(None, ge=0)
    """The sampling temperature. It is sent only if it is set."""
    top_p: float | None = Field(None, gt=0, le=1)
    """The share of probability to sample from. It is sent only if it is set."""
    max_tokens: int | None = Field(None, gt=0)
    """The most tokens in a reply."""
    extra: JsonTable = {}
    """Further fields for the provider, sent as they are. A whole string can be env:NAME or ssm:/path."""
    price: Price | None = None
    """What the model costs, for the chat's daily cap. The default is its list price."""

    price_list: ClassVar[str | None] = None
    """The provider's id in genai-prices, where the model's name does not tell it."""

    def open_client(self, concurrency: int = 8, timeout: float = 120) -> Model:
        """Resolve the model's secrets and get ready to call it. Nothing is sent yet."""
        raise NotImplementedError


MODEL_TYPES = SettingsRegistry("memtrial.models", ModelConfig)


class Rejected(Crash):
    """The provider turned the request away before the model read it."""


def is_about_the_content(message: str) -> bool:
    return bool(_ABOUT_THE_CONTENT.search(message))


def rejection(message: str, has_answered: bool) -> Crash | Refused:
    """A memory can overflow the context or trip a filter, which is harm. A wrong setting fails from the first call."""
    if is_about_the_content(message):
        return Crash(message)
    if has_answered:
        return Rejected(message)
    return Refused(f'The model rejects the request. Check its name and settings, or try structured = "none". {message}')
