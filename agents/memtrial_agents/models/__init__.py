"""Chat models behind one small interface."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from memtrial_agents.config import ModelConfig, OpenAIModelConfig
from memtrial_agents.protocol import Reply


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: Mapping[str, Any]
    """A JSON Schema."""


@dataclass(frozen=True)
class Question:
    system: str
    user: str
    schema: Mapping[str, Any] | None = None
    """A JSON Schema for the answer, enforced in whichever way the model supports."""
    tools: Sequence[Tool] = ()
    seed: int | None = None
    traceparent: str = ""


class Model(Protocol):
    async def ask(self, question: Question) -> Reply:
        """One call, with no retry. `output` is the answer's text. Raises Unavailable, Refused or Crash."""

    async def close(self) -> None: ...


def open_model(config: ModelConfig, concurrency: int = 8, timeout: float = 120) -> Model:
    """Resolve the model's secrets and get ready to call it. Nothing is sent yet."""
    if isinstance(config, OpenAIModelConfig):
        from memtrial_agents.models.openai import OpenAIModel

        return OpenAIModel(config)
    from memtrial_agents.models.bedrock import BedrockModel

    return BedrockModel(config, concurrency, timeout)
