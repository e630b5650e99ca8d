"""What reviews, other trials and `live` add to a trial's own result."""

from collections.abc import Callable, Sequence
from functools import wraps

from memtrial.trials.head import summarise
from memtrial.trials.record import TrialRecord
from memtrial.verdicts.words import Gate


def obstacles(trial: TrialRecord) -> Sequence[str]:
    """What stood against the trial when it was read, apart from its own result."""
    return list(trial.notes.get("obstacles", ()))


def is_candidate(trial: TrialRecord) -> bool:
    """Whether an experiment may favour it: it passed, it was tested, and nothing stands against it."""
    return trial.gate is Gate.PASS and not (trial.passed_untested or obstacles(trial))


def caveat(trial: TrialRecord) -> str:
    """Why this pass is not shown in green. Empty for a clean one, and for a trial that did not pass."""
    if trial.passed_untested:  # the conclusion of a trial from 0.1.0 does not say so
        return "not fully tested"
    if trial.gate is Gate.PASS and trial.plan.treatment.erased:
        return "but cannot ship"
    return summarise(trial.head, trial.plan.settings.whole_suite, obstacles(trial)).caveat


def shown_gate(trial: TrialRecord) -> Gate:
    """The gate whose colour and mark it takes: in the terminal, in Markdown and on a page."""
    return Gate.UNDECIDED if caveat(trial) else trial.gate


def with_standing(headline: Callable[[TrialRecord], str]) -> Callable[[TrialRecord], str]:
    """Keeps a headline from saying "Ship" where `promote` would refuse."""

    @wraps(headline)
    def wrapped(trial: TrialRecord) -> str:
        sentence, against = headline(trial), "; ".join(obstacles(trial))
        if not sentence.startswith("Ship"):
            return f"{sentence} It cannot be promoted: {against}." if against else sentence
        if against:
            return f"Passed, but cannot be promoted: {against}."
        return f"Passed, and is live{sentence.removeprefix('Ship')}" if trial.notes.get("is_live") else sentence

    return wrapped
