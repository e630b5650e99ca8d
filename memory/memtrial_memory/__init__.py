"""The memory engine. A production agent imports this package alone."""

import sys

from memtrial_memory.async_memory import AsyncMemory
from memtrial_memory.audit.erase import Erasure
from memtrial_memory.audit.repair_clock import ClockRepair
from memtrial_memory.audit.verify import Verification
from memtrial_memory.beliefs.claims import Claim
from memtrial_memory.beliefs.past import Beliefs, Diff, Revision
from memtrial_memory.embedders import Embedder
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
from memtrial_memory.learning.observe import Observation
from memtrial_memory.memory import Memory
from memtrial_memory.moved import MovedModules
from memtrial_memory.queries.explain import Basis, Event, LoggedChange, Why
from memtrial_memory.queries.graph import Graph
from memtrial_memory.queries.health import Health
from memtrial_memory.records import (
    Action,
    ActionStatus,
    Belief,
    BeliefStatus,
    Decision,
    DecisionStatus,
    Dispute,
    Evidence,
    Hit,
    Hits,
    Impact,
    Kind,
    Stance,
)
from memtrial_memory.releases.release import Release
from memtrial_memory.versions import RefMove, VersionInfo

__all__ = [
    "Action",
    "ActionStatus",
    "AlteredError",
    "Assessment",
    "AsyncMemory",
    "Basis",
    "Belief",
    "BeliefStatus",
    "Beliefs",
    "Claim",
    "ClockRepair",
    "ConflictError",
    "Decision",
    "DecisionStatus",
    "Diff",
    "Dispute",
    "Embedder",
    "Entry",
    "Erasure",
    "Event",
    "Evidence",
    "Graph",
    "Health",
    "Hit",
    "Hits",
    "Impact",
    "InputError",
    "Judge",
    "Kind",
    "LoggedChange",
    "Memory",
    "MemtrialError",
    "ModelError",
    "NotFoundError",
    "Observation",
    "RefMove",
    "Release",
    "Revision",
    "Stance",
    "StoreError",
    "Verification",
    "Version",
    "VersionInfo",
    "Why",
]
_MOVED = {
    "memtrial_memory.audit.explain": ["memtrial_memory.queries.explain"],
    "memtrial_memory.audit.graph": ["memtrial_memory.queries.graph"],
    "memtrial_memory.beliefs.release": ["memtrial_memory.releases.release"],
    "memtrial_memory.health": ["memtrial_memory.queries.health"],
    "memtrial_memory.version_diff": ["memtrial_memory.versions.diff"],
}
sys.meta_path.append(MovedModules(_MOVED))
