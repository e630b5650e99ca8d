"""What a store holds, a page at a time and newest first. The database does the paging and the searching."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING

from memtrial.experiments.record import worst
from memtrial.experiments.store import ExperimentStore
from memtrial.releases import Review, Reviews
from memtrial.releases.log import ReviewLog
from memtrial.trials.head import TrialHead, TrialSummary
from memtrial.trials.store import TrialStore
from memtrial.verdicts.words import Gate
from memtrial_memory import Memory
from memtrial_memory.internal import FOREVER, from_micros

if TYPE_CHECKING:
    from memtrial.ablation.store import AblationStore


@dataclass(frozen=True)
class ExperimentSummary:
    id: str
    gate: Gate
    """It fails if any trial does."""
    ran_at: datetime
    control_label: str
    trials: list[TrialSummary]
    """One for each treatment."""


class Listings:
    def __init__(self, memory: Memory) -> None:
        self._memory, self._trials, self._reviews = memory, TrialStore(memory), Reviews(memory)
        self._experiments = ExperimentStore(memory)

    def trials(self, limit: int, offset: int = 0, search: str = "", gate: Gate | None = None) -> list[TrialSummary]:
        return self._summaries(self._trials.latest(limit, offset, search, gate))

    def waiting(self, limit: int, offset: int = 0) -> list[TrialSummary]:
        """The trials that could be promoted, and that nobody has reviewed."""
        return self._summaries([self._trials.head(id) for id in self._reviews.waiting(offset + limit)[offset:]])

    def reviews(
        self, limit: int = FOREVER, offset: int = 0, search: str = "", trials: Sequence[str] = ()
    ) -> list[Review]:
        namespace = self._memory.namespace
        return namespace.database.read(lambda tx: ReviewLog(tx, namespace.id).latest(limit, offset, search, trials))

    def experiments(self, limit: int, offset: int = 0, search: str = "") -> list[ExperimentSummary]:
        heads = self._experiments.latest(limit, offset, search)
        members = [self._trials.head(id) for id in {id for head in heads for id in head.trials}]
        known, found = {each.id: each for each in self._reviews.summaries(members)}, []
        for head in heads:
            trials = [
                replace(known[id], control_label=head.labels[0], treatment_label=label, experiment=head.id)
                for id, label in zip(head.trials, head.labels[1:], strict=True)
            ]
            gate = worst([trial.gate for trial in trials])
            found.append(ExperimentSummary(head.id, gate, from_micros(head.ran_at), head.labels[0], trials))
        return found

    def experiment_of(self, trial_id: str) -> str | None:
        """The id of the latest that it belongs to."""
        return next((head.id for head in self._experiments.latest(1, 0, trial_id) if trial_id in head.trials), None)

    @property
    def ablations(self) -> "AblationStore":
        from memtrial.ablation.store import AblationStore

        return AblationStore(self._memory)

    def _summaries(self, heads: Sequence[TrialHead]) -> list[TrialSummary]:
        ids = {trial: head.id for trial, head in self._experiments.by_trial().items()}
        return [replace(each, experiment=ids.get(each.id)) for each in self._reviews.summaries(heads)]
