"""Schedules played to their end, with a function for an agent."""

import random

from memtrial.verdicts.calls import Outcome
from memtrial.verdicts.case import GroupName, Subject
from memtrial.verdicts.decide import decide_case, decide_gate
from memtrial.verdicts.rules import Rules
from memtrial.verdicts.schedule import Schedule
from memtrial.verdicts.words import Status

PASS, FAIL, CRASH, MISSING = Outcome(0), Outcome(1), Outcome(1, Status.CRASHED), Outcome(0, Status.MISSING)
GUARD = Subject("a")


class Played:
    """A schedule run to its end, with `outcome(call)` as the agent."""

    def __init__(self, subjects, outcome, strict=False, order=None, eager=False, **rules):
        self.schedule = schedule = Schedule(subjects, Rules(**rules), eager=eager)
        self.calls = []
        while queues := [queue for queue in schedule.ready.values() if queue]:
            if order:
                queues[0].rotate(order.randrange(20))
            self.calls.append(queues[0].popleft())
            schedule.record(self.calls[-1], outcome(self.calls[-1]))
        self.findings = [decide_case(schedule, case) for case in schedule.cases]
        self.verdicts = [finding[:2] for finding in self.findings]
        self.gate, self.why = decide_gate(schedule, self.findings, strict=strict)
        self.groups = {group.name.value: (group.verdict, group.reason) for group in schedule.groups}

    def count(self, *phases):
        return sum(call.phase in phases for call in self.calls)


def arms(control, treatment):
    return lambda call: control if call.arm == "control" else treatment


def suite(count, group_size=10, placebos=True):
    """The groups are named "0", "1" and so on."""
    groups = [(GroupName("kind", str(index // group_size)),) for index in range(count)]
    return [Subject("a", groups=own, placebos=placebos, key=str(index)) for index, own in enumerate(groups)]


def chance(rate, *seed):
    return PASS if random.Random(repr(seed)).random() < rate else FAIL
