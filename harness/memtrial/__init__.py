"""Test a change to agent memory before it ships."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from memtrial.ablation.results import Ablation
    from memtrial.api import (
        Project,
        ablate,
        accept,
        blame,
        estimate,
        estimate_ablation,
        experiment,
        load,
        promote,
        propose,
        prune,
        publish,
        reject,
        rollback,
        run,
    )
    from memtrial.causes.findings import Blame
    from memtrial.execution.estimate import Estimate
    from memtrial.grading.checks.tests import Grade
    from memtrial.proposals.job import NoProposalError, Proposal
    from memtrial.publishing.sending import PublishError
    from memtrial.releases import Review
    from memtrial.results import Experiment, Trial
    from memtrial.sources import read_memory
    from memtrial.trials.case_result import CaseResult
    from memtrial.trials.groups import GroupResult
    from memtrial.verdicts.words import Gate, Verdict
    from memtrial_agents import Refused, Reply, Request, ToolCall, Unavailable
    from memtrial_memory import ConflictError, InputError, MemtrialError, NotFoundError, StoreError

__all__ = [
    "Ablation",
    "Blame",
    "CaseResult",
    "ConflictError",
    "Estimate",
    "Experiment",
    "Gate",
    "Grade",
    "GroupResult",
    "InputError",
    "MemtrialError",
    "NoProposalError",
    "NotFoundError",
    "Project",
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
    "ablate",
    "accept",
    "blame",
    "estimate",
    "estimate_ablation",
    "experiment",
    "load",
    "promote",
    "propose",
    "prune",
    "publish",
    "read_memory",
    "reject",
    "rollback",
    "run",
]
# Each name is imported on first use, so that `memtrial --help` and an agent's own imports stay quick.
# Those that are not listed here are in memtrial.api.
_HOMES = {
    "memtrial.ablation.results": ("Ablation",),
    "memtrial.causes.findings": ("Blame",),
    "memtrial.proposals.job": ("NoProposalError", "Proposal"),
    "memtrial.grading.checks.tests": ("Grade",),
    "memtrial.releases": ("Review",),
    "memtrial.sources": ("read_memory",),
    "memtrial.publishing.sending": ("PublishError",),
    "memtrial.execution.estimate": ("Estimate",),
    "memtrial.results": ("Experiment", "Trial"),
    "memtrial.trials.case_result": ("CaseResult",),
    "memtrial.trials.groups": ("GroupResult",),
    "memtrial.verdicts.words": ("Gate", "Verdict"),
    "memtrial_agents": ("Refused", "Reply", "Request", "ToolCall", "Unavailable"),
    "memtrial_memory": ("ConflictError", "InputError", "MemtrialError", "NotFoundError", "StoreError"),
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'memtrial' has no attribute {name!r}")
    home = next((home for home, names in _HOMES.items() if name in names), "memtrial.api")
    return getattr(import_module(home), name)


def __dir__() -> list[str]:
    return __all__


class _MovedModules:
    """Python asks this last, so `moved` is loaded only when one of memtrial's modules is missing."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> Any:
        return import_module("memtrial.moved").IMPORTER.find_spec(name) if name.startswith("memtrial.") else None


sys.meta_path.append(_MovedModules())
