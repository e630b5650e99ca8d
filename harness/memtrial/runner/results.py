"""What came of a call, after any retries."""

from typing import Literal, NamedTuple

from memtrial_agents.core.attempt import Tokens


class CallResult(NamedTuple):
    status: Literal["answered", "crashed", "missing"]
    id: str
    """Also the id of its trace, whose root span has the first 16 digits as its own."""
    seed: int
    started_at: int
    """Microseconds since 1970, of the last attempt."""
    seconds: float
    attempts: int
    text: str
    """The reply, or else what went wrong."""
    tool_calls: str
    reasoning: str
    model: str | None
    cost: float | None
    """US dollars. None is unknown."""
    read_memory: bool | None
    tokens: Tokens


class Stop(NamedTuple):
    """Why calls ended early."""

    message: str
    failed: bool = False
    """A fault, as against a limit that the user set."""
