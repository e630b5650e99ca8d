"""Where a published trial can be seen in Phoenix."""

from dataclasses import dataclass

from memtrial.trials.record import TrialRecord

NOTE = "phoenix"


@dataclass(frozen=True)
class Links:
    trace_prefix: str
    """Followed by `run.result.id`, this is the address of the run's trace."""
    comparisons: dict[str, str]
    """For each agent, the address of its two experiments side by side."""


def trial_links(trial: TrialRecord) -> Links | None:
    """None unless the trial has been published to Phoenix."""
    note = trial.notes.get(NOTE)
    return Links(f"{note['url']}/redirects/traces/", dict(note["comparisons"])) if note else None
