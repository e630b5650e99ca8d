"""What an ablation would take, worked out with no call."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from memtrial.ablation.job import AblationJob
from memtrial.ablation.screening import FIRST_PAIRS
from memtrial.execution.estimate import estimate_job

# Runs with a steady agent, from benchmarks/planted_entries.py.
_TO_BISECT_AN_ENTRY, _TO_CONFIRM_AN_ENTRY, _FOR_A_CASE = 3, 25, 12


@dataclass(frozen=True)
class AblationEstimate:
    """The calls, cost and time that an ablation would take, if it reused no run and the agents were steady."""

    entries: int
    calls: int
    """To screen the cases and to try the smaller memory, if no entry matters."""
    calls_an_entry: int
    """More, for each needed or harmful entry."""
    calls_a_case: int
    """More, for each case that depends on one."""
    cost: float | None
    """US dollars for `calls`. None if any agent's price is unknown."""
    seconds: float
    warnings: Sequence[str]


def estimate_ablation(job: AblationJob) -> AblationEstimate:
    """The job must be a fresh one, so that its trial's estimate gives the price of a call."""
    trial = estimate_job(job.against_nothing)
    turns = [item.agent.calls_for(item.case) for item in map(job.lab.items.__getitem__, job.cases_to_screen)]
    entries = len(job.memories.entries)
    calls = 2 * FIRST_PAIRS * sum(turns) + trial.calls if turns else 0
    scale, each = calls / (trial.calls or 1), fmean(turns or [0])
    an_entry = _TO_BISECT_AN_ENTRY * entries.bit_length() + _TO_CONFIRM_AN_ENTRY
    cost = None if trial.cost is None else trial.cost * scale
    return AblationEstimate(
        entries, calls, round(an_entry * each), round(_FOR_A_CASE * each), cost, trial.seconds * scale, trial.warnings
    )
