"""The settings of a trial that decide its verdicts, and the limits that follow from them."""

import math
from dataclasses import dataclass
from typing import Any

from memtrial.verdicts.evidence import Evidence, PairEvidence

USUAL_PAIRS = 5
# These are the squares of z-scores. With five pairs they come to two passes lost, or three gained.
_SUSPECT_DROP, _SUSPECT_RISE = 0.66, 1.8


@dataclass(frozen=True)
class Rules:
    repetitions: int = USUAL_PAIRS
    quick: bool = False
    confirm: bool = True
    method: int = 2
    """A verdict is a replay of stored runs, so a trial keeps the method that it was made with. 0.1.0's is 1."""
    treatments: int = 1
    """Of the experiment that the trial belongs to. Each gets an equal part of every budget."""

    @property
    def is_first_method(self) -> bool:
        return self.method == 1

    @property
    def is_adaptive(self) -> bool:
        """Screening may spend its runs as it likes only if fresh pairs follow."""
        return self.quick and self.confirm and not self.is_first_method

    @property
    def promise(self) -> float:
        """How often at most an edit that harms nothing fails, or any such edit of an experiment."""
        return 0.05 if self.is_first_method else 0.02

    @property
    def case_budget(self) -> float:
        """The cases' share of the promise."""
        return (0.04 if self.is_first_method else 0.01) / self.treatments

    @property
    def group_budget(self) -> float:
        return 0.005 / self.treatments

    @property
    def suite_budget(self) -> float:
        """The rest of the promise. The sign-flip test takes its share from this."""
        return 0.005 / self.treatments

    @property
    def sign_flip_budget(self) -> float:
        return (0.01 if self.is_first_method else 0.003) / self.treatments

    @property
    def help_budget(self) -> float:
        """For cases, and as much again for groups. It is no part of the promise."""
        return 0.04 / self.treatments

    @property
    def most_pairs(self) -> int:
        """Of confirmation. More repetitions make smaller drops suspects, and those take longer to settle."""
        return 40 if self.is_first_method else min(max(40, 8 * self.repetitions), 400)

    @property
    def screens_by_share(self) -> bool:
        """Whether a suspect must lose 40% of its runs, or gain 60%. Unconfirmed, a smaller change would mislead."""
        return self.is_first_method or not self.confirm

    def is_suspect_drop(self, lost: int, gained: int) -> bool:
        """Of the pairs in which only the control passed, and those in which only the treatment did."""
        drop = lost - gained
        if self.screens_by_share:
            return drop >= math.ceil(self.repetitions * 2 / 5)
        return drop >= 2 and drop**2 >= _SUSPECT_DROP * (lost + gained)

    def is_suspect_rise(self, lost: int, gained: int) -> bool:
        rise = gained - lost
        if self.screens_by_share:
            return rise >= math.ceil(self.repetitions * 3 / 5)
        return rise >= 3 and rise**2 >= _SUSPECT_RISE * (lost + gained)

    def evidence(self) -> Evidence | PairEvidence:
        """What convicts a suspect. It is never given up."""
        return Evidence(0) if self.is_first_method else PairEvidence(0)

    def floor(self, is_main: bool) -> float:
        """Where a suspect is cleared. Those of help, or of one field, are more often false, and so go sooner."""
        if self.is_first_method:
            return 0.1 if is_main else 0.2
        return (0.06 if is_main else 0.2) * min(USUAL_PAIRS / self.repetitions, 1) ** 3

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"method": 1} | state)  # 0.1.0 pickled none
