"""What blame found, as it is returned, stored with its trial and written as JSON."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from memtrial.results import Trial

HELD_OUT = "Not blamed, because it is held out. `memtrial blame --holdout` explains it, and spends those cases."
FRAGILE = (
    "These cases are fragile: they are unsteady with a filler sentence too, so no sentence can be singled out. "
    "The edit may still be wrong for them. Make the cases clearer, or give the memory a rule that settles them."
)


@dataclass(frozen=True)
class BlamedChange:
    kind: Literal["added", "removed", "edited"]
    text: str
    """The sentence as it is now, or as it last was."""
    before: str | None
    entry: str
    source: str


@dataclass(frozen=True)
class Cause:
    """A set of changes that together harm these cases. Each of them is needed."""

    agent: str
    cases: Sequence[str]
    changes: Sequence[BlamedChange]
    displaced: Sequence[str]
    """Entries that it pushes out of the top k."""
    edits: Sequence[int] = field(repr=False)
    """Where its changes are in the difference between the versions, for `propose`."""
    groups: Sequence[str] = ()
    """Groups that it harms on the whole, such as "queue=refunds" or "all cases". Their cases are not in `cases`."""


@dataclass(frozen=True)
class Unexplained:
    agent: str
    cases: Sequence[str]
    why: str
    groups: Sequence[str] = ()


@dataclass(frozen=True)
class Blame:
    """The changes that caused a trial's harm."""

    trial: str
    calls_made: int
    cost: float
    """US dollars, for the calls whose cost is known."""
    causes: Sequence[Cause]
    unexplained: Sequence[Unexplained]

    @property
    def complete(self) -> bool:
        """Whether every harm that it was allowed to search has a cause, or was found to be fragile."""
        return all(harm.why in (HELD_OUT, FRAGILE) for harm in self.unexplained)

    @property
    def explained(self) -> set[tuple[str, str]]:
        """Each agent and case that has a cause."""
        return {(cause.agent, case) for cause in self.causes for case in cause.cases}

    def to_data(self) -> dict[str, Any]:
        return {
            "format": 1,
            "trial": self.trial,
            "calls": {"made": self.calls_made, "known_cost": self.cost},
            "causes": [asdict(cause) for cause in self.causes],
            "unexplained": [asdict(harm) for harm in self.unexplained],
        }

    def to_json(self) -> str:
        return json.dumps(self.to_data(), indent=2, ensure_ascii=False) + "\n"

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> "Blame":
        causes = [
            Cause(**{**cause, "changes": [BlamedChange(**change) for change in cause["changes"]]})
            for cause in data["causes"]
        ]
        unexplained = [Unexplained(**harm) for harm in data["unexplained"]]
        return cls(data["trial"], data["calls"]["made"], data["calls"]["known_cost"], causes, unexplained)


def stored_blame(trial: Trial) -> Blame | None:
    return Blame.from_data(trial.notes["blame"]) if "blame" in trial.notes else None
