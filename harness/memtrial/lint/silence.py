"""Suites that an agent would pass by saying and doing nothing."""

from collections.abc import Iterator

from memtrial.grading.checks.base import Graded
from memtrial.grading.checks.tests import CheckError
from memtrial.grading.grade import wrong_fields
from memtrial.grading.grade_run import answer_of, only_read_values
from memtrial.grading.transcript import Transcript, Turn
from memtrial.suite import Suite
from memtrial.suite.conversations import MOST_TURNS
from memtrial.suite.keys import AnswerKey
from memtrial_agents.core.details import WorkspaceResult

_MEASURES = {"$seconds": 0, "$tokens": 0, "$cost": 0}


def silence_warnings(suite: Suite) -> Iterator[str]:
    for agent, key in suite.keys.items():
        if not only_read_values(key.fields) and _passes_in_silence(key):
            yield (
                f"{agent}: silence would pass every field of every case, so an edit that makes the agent useless "
                'would pass too. Add a field for what it must say or do, such as one of type = "contains".'
            )


def _passes_in_silence(key: AnswerKey) -> bool:
    """An empty reply is no answer, so this one has a full stop."""
    turns = min(max(field.turn if isinstance(field.turn, int) else 1 for field in key.fields), MOST_TURNS)
    run = Graded(Transcript([Turn(".")] * turns, WorkspaceResult(), _MEASURES), {})
    graded = {tuple(row.expected.items()): row.expected for row in key.rows.values() if row.expected}.values()
    try:
        return bool(graded) and not any(
            wrong_fields(key.fields, each, answer_of(key.fields, each, run)) for each in graded
        )
    except CheckError:  # a command or a function would have to run
        return False
