"""What the engine returns: plain, frozen values."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any


class Kind(StrEnum):
    """Whether an item of memory is a belief, an episode (something that happened) or a task (something to do)."""

    BELIEF = "belief"
    EPISODE = "episode"
    TASK = "task"


class BeliefStatus(StrEnum):
    """Whether a belief holds now, and if not, why.

    scheduled → active ⇄ disputed → superseded or expired → revised, retracted or invalid → erased.
    Steps can be skipped, and none is ever taken back.
    """

    SCHEDULED = "scheduled"  # its span has not begun
    ACTIVE = "active"
    DISPUTED = "disputed"
    SUPERSEDED = "superseded"  # another value holds now; it still answers for its own period
    EXPIRED = "expired"  # its span is over; it still answers for it
    DONE = "done"  # of a task
    REVISED = "revised"  # evidence contradicted it
    RETRACTED = "retracted"
    INVALID = "invalid"  # what it was derived from has fallen
    ERASED = "erased"


CURRENT = (BeliefStatus.ACTIVE, BeliefStatus.DISPUTED)
WITHDRAWN = (BeliefStatus.REVISED, BeliefStatus.RETRACTED, BeliefStatus.INVALID, BeliefStatus.ERASED)


class DecisionStatus(StrEnum):
    """Whether a decision still stands. It turns invalid when a belief behind it is replaced or withdrawn."""

    VALID = "valid"
    INVALID = "invalid"


class ActionStatus(StrEnum):
    """How far an action has got.

    pending → blocked, when its decision falls before it starts. Otherwise pending → in_flight → done or failed.
    needs_person is a halt on the way, from which a person lets it go on or cancels it.
    """

    PENDING = "pending"
    BLOCKED = "blocked"
    IN_FLIGHT = "in_flight"
    NEEDS_PERSON = "needs_person"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Stance(StrEnum):
    """What a piece of evidence did to its belief."""

    TAUGHT = "taught"
    SUPPORTED = "supported"
    CONTRADICTED = "contradicted"
    RETRACTED = "retracted"
    RESOLVED = "resolved"
    QUARANTINED = "quarantined"
    UNQUARANTINED = "unquarantined"
    COMPLETED = "completed"


@dataclass(frozen=True, slots=True)
class Belief:
    """A text that the memory holds under a key. Episodes and tasks use this class too, with an empty key."""

    id: str
    kind: Kind
    key: str
    text: str
    status: BeliefStatus
    confidence: float
    source: str
    metadata: Mapping[str, str] = field(hash=False)
    valid_from: datetime
    valid_to: datetime | None
    recorded_at: datetime
    generation: int
    previous_id: str | None
    multi_valued: bool
    quarantined: bool


@dataclass(frozen=True, slots=True)
class Evidence:
    """One reason that was given for teaching, supporting or changing a belief."""

    belief_id: str
    stance: Stance
    text: str
    source: str
    episode_id: str | None
    recorded_at: datetime


@dataclass(frozen=True, slots=True)
class Decision:
    """Something that an agent decided, based on some beliefs."""

    id: str
    text: str
    status: DecisionStatus
    agent: str
    inputs: Any = field(hash=False)
    output: Any = field(hash=False)
    recorded_at: datetime


@dataclass(frozen=True, slots=True)
class Action:
    """Something to be done because of a decision, such as a refund."""

    id: str
    decision_id: str
    name: str
    arguments: Any = field(hash=False)
    status: ActionStatus
    recorded_at: datetime


@dataclass(frozen=True)
class Impact:
    """What is invalidated or blocked when some beliefs stop holding. It is false when nothing is."""

    beliefs: tuple[Belief, ...] = ()
    """Those derived from them."""
    decisions: tuple[Decision, ...] = ()
    actions: tuple[Action, ...] = ()
    """Pending, so they are blocked."""
    started: tuple[Action, ...] = ()
    """Actions of those decisions that are under way, halted after a receipt, or done. They are too late to block."""
    edges: tuple[tuple[str, str], ...] = ()
    """The ids of each parent and child, to draw the graph."""
    replies: tuple[Decision, ...] = ()
    """The chat's replies. They turn invalid too, but are left out of `decisions` and `edges`."""

    def __bool__(self) -> bool:
        return bool(self.beliefs or self.decisions or self.replies)


@dataclass(frozen=True)
class Dispute:
    """The rival beliefs that one key holds until someone resolves the conflict."""

    key: str
    sides: tuple[Belief, ...]


@dataclass(frozen=True, slots=True)
class Hit:
    """One entry that `Memory.recall` found, with its score."""

    id: str
    """The belief's id. From a version: the belief that the entry became, or else `entry_id`."""
    key: str
    text: str
    score: float
    metadata: Mapping[str, str] = field(hash=False)
    kind: Kind = Kind.BELIEF
    disputed: bool = False
    belief: Belief | None = None
    entry_id: str | None = None
    """From a version: "version id:ordinal"."""


class Hits(list[Hit]):
    """The list of entries that `Memory.recall` found."""

    block: str = ""
    """The results as the text to give an agent."""
    version_id: str | None = None
