"""Test a change to agent memory before it ships."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from memtrial.api import blame, estimate, load, promote, propose, reject, rollback, run
    from memtrial.causes.findings import Blame
    from memtrial.proposals.job import NoProposalError, Proposal
    from memtrial.proposals.reviews import Review
    from memtrial.sources import read_memory
    from memtrial.tracing.job import publish
    from memtrial.tracing.sending import PublishError
    from memtrial.trials.estimate import Estimate
    from memtrial.trials.trial import CaseResult, Trial
    from memtrial.verdicts.words import Gate, Verdict
    from memtrial_agents import Refused, Reply, Request, ToolCall, Unavailable
    from memtrial_memory import ConflictError, InputError, MemtrialError, NotFoundError, StoreError

__all__ = [
    "Blame",
    "CaseResult",
    "ConflictError",
    "Estimate",
    "Gate",
    "InputError",
    "MemtrialError",
    "NoProposalError",
    "NotFoundError",
    "Proposal",
    "PublishError",
    "Refused",
    "Reply",
    "Request",
    "Review",
    "StoreError",
    "ToolCall",
    "Trial",
    "Unavailable",
    "Verdict",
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
# Each name is imported on first use, so that `memtrial --help` and an agent's own imports stay quick.
_HOMES = {
    "memtrial.api": ("blame", "estimate", "load", "promote", "propose", "reject", "rollback", "run"),
    "memtrial.causes.findings": ("Blame",),
    "memtrial.proposals.job": ("NoProposalError", "Proposal"),
    "memtrial.proposals.reviews": ("Review",),
    "memtrial.sources": ("read_memory",),
    "memtrial.tracing.job": ("publish",),
    "memtrial.tracing.sending": ("PublishError",),
    "memtrial.trials.estimate": ("Estimate",),
    "memtrial.trials.trial": ("CaseResult", "Trial"),
    "memtrial.verdicts.words": ("Gate", "Verdict"),
    "memtrial_agents": ("Refused", "Reply", "Request", "ToolCall", "Unavailable"),
    "memtrial_memory": ("ConflictError", "InputError", "MemtrialError", "NotFoundError", "StoreError"),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(home), name)
    raise AttributeError(f"module 'memtrial' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
