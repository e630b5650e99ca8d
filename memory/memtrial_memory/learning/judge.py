"""What the engine asks of a judge. memtrial_agents.models.judge has one that asks a model."""

from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from memtrial_memory.beliefs.claims import Claim
from memtrial_memory.records import Belief

Finding = Literal["contradicted", "supported", "untouched"]


@dataclass(frozen=True)
class Assessment:
    """A judge's answer: which beliefs a text supports or contradicts, and what new claims it makes."""

    findings: Mapping[str, Finding] = field(default_factory=dict)
    """By belief id. A belief that is left out is untouched."""
    claims: Sequence[Claim] = ()
    """What the text says that is new. A new value for a belief has that belief's key."""


class Judge(Protocol):
    """Reads a text and says what it means for the beliefs. `Memory.observe` calls it. It may be async."""

    def assess(self, text: str, beliefs: Sequence[Belief]) -> Assessment | Awaitable[Assessment]:
        """What the text means for each related belief, and what else it teaches. Raise if there is no answer."""
