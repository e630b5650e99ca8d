"""An experiment, whole, as read from the store. Its reports are drawn from one of these, with no calls."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from memtrial.experiments.figures import Difference, Figures, compare
from memtrial.experiments.store import ExperimentHead
from memtrial.trials.record import TrialRecord
from memtrial.verdicts.words import Gate


@dataclass(frozen=True, repr=False, eq=False)
class ExperimentRecord:
    head: ExperimentHead
    trials: Sequence[TrialRecord]

    @property
    def id(self) -> str:
        return self.head.id

    @property
    def gate(self) -> Gate:
        """It fails if any trial does. Otherwise it is undecided if any trial is."""
        return worst([trial.gate for trial in self.trials])

    @property
    def finished(self) -> bool:
        """If not, the same command resumes it."""
        return all(trial.conclusion.finished for trial in self.trials)

    @property
    def figures(self) -> Sequence[Figures]:
        """The control's, and then each treatment's."""
        return self._compared[0]

    @property
    def differences(self) -> Sequence[Difference]:
        """For each measure, between every two memories for which it is known."""
        return self._compared[1]

    @cached_property
    def _compared(self) -> tuple[list[Figures], list[Difference]]:
        return compare(self.head.labels, self.trials)


def worst(gates: Sequence[Gate]) -> Gate:
    return next((gate for gate in (Gate.FAIL, Gate.UNDECIDED) if gate in gates), Gate.PASS)
