"""Where a memory system lost the fact that a harmed case needs. The names are a stored format."""

from enum import StrEnum
from typing import NamedTuple

from memtrial.trials.case_result import CaseResult
from memtrial.trials.runs import Run
from memtrial.verdicts.words import Arm, Status


class Stage(StrEnum):
    """When a case's fields broke in different places, it gets the first of these."""

    STALE = "stale"
    NEVER_STORED = "never_stored"
    NOT_RETRIEVED = "not_retrieved"
    NOT_USED = "not_used"
    UNKNOWN = "unknown"


class Diagnosis(NamedTuple):
    """Where the treatment's memory system lost what a harmed case needs."""

    stage: Stage
    """It is unknown if the evidence allows two readings."""
    why: str
    """What shows it, in a sentence or two."""
    entry: str = ""
    """The treatment's entry that `why` speaks of, if any."""
    field: str = ""
    """The wrong field whose fact was followed."""
    runs: int = 1
    """How many of the wrong runs that were examined show this stage."""
    of: int = 1
    """How many were examined."""
    run: str = ""
    """The id of the run that `why` describes."""


def harmed_fields(case: CaseResult, run: Run) -> list[str]:
    """Those that the run got wrong, without any that are wrong with either memory."""
    return [name for name in case.item.field_names(run.wrong) if name in case.fields or not case.fields]


def telling_runs(case: CaseResult, arm: Arm) -> list[Run]:
    """The runs that show a harm: the treatment's that have it, or the control's answers, the most right first."""
    runs = [run for run in case.runs if run.call.arm is arm]
    if arm is Arm.TREATMENT:
        return [run for run in runs if harmed_fields(case, run)]
    return sorted((run for run in runs if run.status is Status.ANSWERED), key=lambda run: len(harmed_fields(case, run)))
