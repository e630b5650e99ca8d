"""What the tests of groups and the placebos found, as a conclusion stores it. It holds no text of the memory."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from memtrial.verdicts.groups import WHOLE_SUITE
from memtrial.verdicts.schedule import Schedule
from memtrial.verdicts.words import Arm, Reason, Verdict


class GroupFinding(NamedTuple):
    """Of a group that screening made a suspect. With no `by` it is the agent's whole suite."""

    agent: str
    by: str
    value: str
    verdict: Verdict
    reason: Reason
    mask: int
    evidence: float
    accepted: bool
    ordinals: Sequence[int]
    """The cases that were tested. Empty for a whole suite."""

    @classmethod
    def from_json(cls, row: Sequence[Any]) -> "GroupFinding":
        found = cls(*row)
        return found._replace(verdict=Verdict(found.verdict), reason=Reason(found.reason))


class PlaceboFinding(NamedTuple):
    """Of a harmed case, by its ordinal, or else of the group at that place among the conclusion's."""

    is_group: bool
    place: int
    finished: bool
    arm: Arm | None
    """If it is fragile: the control, which these fillers broke, or the treatment, which they mended."""
    placebo: int

    @classmethod
    def from_json(cls, row: Sequence[Any]) -> "PlaceboFinding":
        found = cls(*row)
        return found._replace(arm=found.arm and Arm(found.arm))


def group_findings(schedule: Schedule, unrun: Reason) -> Iterator[GroupFinding]:
    for group in schedule.groups:
        reason = unrun if group.reason is Reason.BUDGET else group.reason
        ordinals = [] if group.name == WHOLE_SUITE else group.cases
        yield GroupFinding(
            group.agent, *group.name, group.verdict, reason, group.mask, group.evidence, group.accepted, ordinals
        )


def placebo_findings(schedule: Schedule) -> Iterator[PlaceboFinding]:
    for place, case in enumerate(schedule.cases):
        if (check := case.placebos) and not (check.excuse and not schedule.is_fragile(case)):
            yield PlaceboFinding(False, place, check.finished, *(check.excuse or (None, 0)))
    for place, group in enumerate(schedule.groups):
        if check := group.placebos:
            yield PlaceboFinding(True, place, check.finished, *(check.excuse or (None, 0)))
