"""What an agent is given, what it gives back, and the ways in which it can fail."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from memtrial_memory import Entry, MemtrialError

MAX_REPLY_BYTES = 1_000_000


@dataclass(frozen=True)
class Request:
    """One call's input. It says nothing of the arm or the answer key."""

    case: Mapping[str, str]
    """The case's columns and their text."""
    memory: str = ""
    """The rendered block, empty for no memory."""
    entries: Sequence[Entry] = ()
    """The entries in that block."""
    seed: int = 0
    """Differs on every run."""
    store: Any = None
    """With `delivery = "agent"`, the handle that the `setup` hook returned."""
    traceparent: str = ""
    """The run's W3C trace context, under which the agent can record spans of its own."""
    messages: Sequence[Mapping[str, str]] = ()
    """The conversation so far, each message with its `role` and `content`. It ends with the user's newest."""
    session: str = ""
    """A UUID that is the same for every message of this run, and for no other run."""
    workspace: Path | None = None
    """With `delivery = "files"`, this run's copy of the workspace."""

    @property
    def message(self) -> str:
        """The user's newest message. In a case that is no conversation, it is the case's text."""
        return self.messages[-1]["content"] if self.messages else ""


@dataclass(frozen=True)
class ToolCall:
    """A tool that an agent asked to call."""

    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def parse(cls, name: str, arguments: Any) -> "ToolCall":
        """The arguments may be JSON text. A model can write it wrong, and then it is kept under "unparsed"."""
        try:
            return cls(name, json.loads(arguments) if arguments and isinstance(arguments, str) else arguments or {})
        except (ValueError, RecursionError):
            return cls(name, {"unparsed": arguments})


@dataclass(frozen=True)
class Reply:
    """An answer, with what it took. `input_tokens` includes the cached ones, and `output_tokens` the reasoning."""

    output: Any = None
    """A dict, JSON text, a dataclass or a pydantic model."""
    input_tokens: int | None = None
    output_tokens: int | None = None
    tool_calls: Sequence[ToolCall | Any] = ()
    """Each a ToolCall, or a mapping or object with a name and arguments, as the common libraries make them."""
    reasoning_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    model: str | None = None
    """Lets the tokens be priced."""
    cost: float | None = None
    """In US dollars, if the agent knows it."""
    reasoning: str = ""
    cut_off: bool = False
    """Whether the model stopped at its limit of tokens. A reply that then holds no answer is no wrong decision."""


class Unavailable(MemtrialError):
    """A fault in transport, which says nothing about the memory. The run is retried.

    Give `retry_after` in seconds, or `throttled=True`, when the service asked for fewer requests.
    """

    def __init__(self, message: str = "unavailable", *, retry_after: float | None = None, throttled: bool = False):
        super().__init__(message)
        self.retry_after = retry_after
        self.throttled = throttled


class Refused(MemtrialError):
    """No further call can succeed: a wrong key, an unknown model or a spent quota. The trial stops."""


class Crash(MemtrialError):
    """The agent failed by itself. That is a wrong answer, and is never retried."""


def with_partial(error: MemtrialError, reply: Reply) -> MemtrialError:
    """A failure that still has what the agent did and spent before it."""
    vars(error)["partial"] = reply
    return error


def partial_of(error: Exception) -> list[Reply]:
    reply = vars(error).get("partial")
    return [reply] if isinstance(reply, Reply) else []


class TimedOut(Crash):
    """No reply came within the timeout."""


def reply_too_large() -> Crash:
    return Crash(f"The reply is over the limit of {MAX_REPLY_BYTES:,} bytes.")


@dataclass(slots=True)
class RunState:
    """What an adapter keeps from one message of a run to the next."""

    is_conversation: bool = False
    environment: Mapping[str, str] | None = None
    """For the processes of a run that has a workspace."""
    server_session: str = ""
    """The id that the agent itself gave the conversation."""
    cookies: dict[str, str] = field(default_factory=dict)
    calls_seen: list[dict[str, Any]] = field(default_factory=list)
    history: list[Any] = field(default_factory=list)
    tool_results: list[str] = field(default_factory=list)


class Adapter(Protocol):
    """One way of reaching an agent. It is made on any thread, then used and closed on one event loop."""

    async def call(self, request: Request, state: RunState) -> Reply: ...

    async def close(self) -> None: ...
