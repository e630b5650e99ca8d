"""Test a change to agent memory before it ships."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from memtrial.api import blame, estimate, load, promote, propose, reject, rollback, run
    from memtrial.proposals.job import NoProposalError
    from memtrial.sources import read_memory
    from memtrial.tracing import PublishError, publish
    from memtrial.trials.trial import Trial
    from memtrial_agents import Refused, Reply, Request, ToolCall, Unavailable
    from memtrial_memory import ConflictError, InputError, MemtrialError

__all__ = [
    "ConflictError",
    "InputError",
    "MemtrialError",
    "NoProposalError",
    "PublishError",
    "Refused",
    "Reply",
    "Request",
    "ToolCall",
    "Trial",
    "Unavailable",
    "blame",
    "estimate",
    "load",
    "promote",
    "propose",
    "publish",
    "read_memory",
    "reject",
    "rollback",
    "run",
]
_HOMES = (
    "memtrial_memory",
    "memtrial_agents",
    "memtrial.api",
    "memtrial.sources",
    "memtrial.proposals.job",
    "memtrial.tracing",
)


def __getattr__(name: str) -> Any:
    # Each name is imported on first use, so that `memtrial --help` and an agent's own imports stay quick.
    for home in _HOMES if name in __all__ else ():
        if hasattr(module := import_module(home), name):
            return getattr(module, name)
    raise AttributeError(f"module 'memtrial' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
