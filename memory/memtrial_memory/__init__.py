"""The memory engine. A production agent imports this package alone."""

from memtrial_memory.beliefs.claims import Claim
from memtrial_memory.embedders import Embedder, embedder_named
from memtrial_memory.entries import Entry, Version
from memtrial_memory.errors import (
    AlteredError,
    ConflictError,
    InputError,
    MemtrialError,
    ModelError,
    NotFoundError,
    StoreError,
)
from memtrial_memory.learning.judge import Assessment, Judge
from memtrial_memory.memory import Memory
from memtrial_memory.records import Action, ActionStatus, Belief, BeliefStatus, Decision, DecisionStatus, Hit, Impact

__all__ = [
    "Action",
    "ActionStatus",
    "AlteredError",
    "Assessment",
    "Belief",
    "BeliefStatus",
    "Claim",
    "ConflictError",
    "Decision",
    "DecisionStatus",
    "Embedder",
    "Entry",
    "Hit",
    "Impact",
    "InputError",
    "Judge",
    "Memory",
    "MemtrialError",
    "ModelError",
    "NotFoundError",
    "StoreError",
    "Version",
    "embedder_named",
]
