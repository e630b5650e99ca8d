"""Carrying out actions effectively once, given a provider that honours idempotency keys.

Recall advises, policy authorises, and the record of what was done constrains.
"""

from memtrial_memory.effects.actions import Actions
from memtrial_memory.effects.attempt import Point
from memtrial_memory.effects.handlers import Declined, Handler, KeyReused, Prepared, TryAgain
from memtrial_memory.effects.policies import Policy, PolicyVersion
from memtrial_memory.effects.records import Counts, Execution, ExecutionState, Reason, Receipt, Step, StepKind
from memtrial_memory.effects.worker import Worker

__all__ = [
    "Actions",
    "Counts",
    "Declined",
    "Execution",
    "ExecutionState",
    "Handler",
    "KeyReused",
    "Point",
    "Policy",
    "PolicyVersion",
    "Prepared",
    "Reason",
    "Receipt",
    "Step",
    "StepKind",
    "TryAgain",
    "Worker",
]
