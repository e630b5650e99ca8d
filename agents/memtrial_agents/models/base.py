"""What a model is asked, and the interface of its client."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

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
