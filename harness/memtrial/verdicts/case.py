"""One agent on one case: its runs so far, and what they suggest."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from memtrial.verdicts.evidence import Evidence
from memtrial.verdicts.words import Arm, Phase, Status

WHOLE_ANSWER = -1
"""A mask of fields with every bit set."""
MOST_PAIRS = 40
QUICK_PAIRS = 2
GIVE_UP = 0.1
# Screening each field, and for help, multiplies the false suspects, so those are given up sooner.
_GIVE_UP_SOONER = 0.2


@dataclass(frozen=True)
class Rules:
    repetitions: int = 5
    quick: bool = False
    confirm: bool = True

    @property
    def suspect_drop(self) -> int:
        """40% of the runs: two of five."""
        return math.ceil(self.repetitions * 2 / 5)

    @property
    def suspect_rise(self) -> int:
        return math.ceil(self.repetitions * 3 / 5)


class Subject(NamedTuple):
    """What the schedule needs to know of an agent and a case."""

    agent: str
    field_count: int = 1
    affected: bool = True
    is_help: bool = False
    reviewed: bool = True


class Outcome(NamedTuple):
    wrong: int
    """A bit for each wrong field."""
    status: Status = Status.ANSWERED
    reused: bool = False


Pairs = dict[Arm, list[Outcome]]


class Suspicion:
    """That some fields pass more often in the arm `better`. It is tested only on runs made after it arose."""

    __slots__ = ("better", "evidence", "mask", "worse")

    def __init__(self, mask: int, better: Arm, worse: Arm, floor: float) -> None:
        self.mask, self.better, self.worse = mask, better, worse
        self.evidence = Evidence(floor)

    def is_confirmed(self, threshold: float) -> bool:
        return self.evidence.peak >= threshold

    def is_open(self, threshold: float) -> bool:
        return not self.evidence.given_up and not self.is_confirmed(threshold)


class CaseState:
    __slots__ = ("harm", "help", "missing", "runs", "screened", "subject", "waiting", "weighed")

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.runs: dict[Phase, Pairs] = {}
        self.waiting = 0
        self.missing = 0
        self.screened = False
        self.weighed = 0
        self.harm: Suspicion | None = None
        self.help: Suspicion | None = None

    def record(self, phase: Phase, arm: Arm, outcome: Outcome) -> None:
        if outcome.status is Status.MISSING:
            self.missing += 1
        else:
            self.pairs(phase)[arm].append(outcome)

    def pairs(self, phase: Phase) -> Pairs:
        if phase not in self.runs:
            self.runs[phase] = {Arm.CONTROL: [], Arm.TREATMENT: []}
        return self.runs[phase]

    def outcomes(self, arm: Arm) -> list[Outcome]:
        return [outcome for pairs in self.runs.values() for outcome in pairs[arm]]

    def screening_left(self, phase: Phase, rules: Rules) -> range:
        """The numbers of the pairs to run next in a round of screening. Empty when the round is over."""
        control, treatment = self.pairs(phase).values()
        if rules.quick and not control:
            return range(min(QUICK_PAIRS, rules.repetitions))
        agree = rules.quick and len({(outcome.wrong, outcome.status) for outcome in control + treatment}) == 1
        return range(len(control), 0 if agree else rules.repetitions)

    @property
    def control_crashes(self) -> bool:
        """Whether the control mostly crashes in screening, which leaves nothing to compare with."""
        control = self.pairs(Phase.SCREEN)[Arm.CONTROL]
        return 2 * sum(outcome.status is Status.CRASHED for outcome in control) > len(control)

    def name_suspects(self, rules: Rules) -> None:
        """Screen each field as well as the whole answer, and fix what to confirm before any fresh run."""
        self.screened = True
        pairs = self.pairs(Phase.SCREEN)
        if len({outcome.wrong for outcomes in pairs.values() for outcome in outcomes}) == 1:
            return
        masks = [WHOLE_ANSWER, *(1 << index for index in range(self.subject.field_count))]
        drops = {mask: self.drop(Phase.SCREEN, mask) for mask in masks}
        worst, best = max(masks, key=drops.__getitem__), min(masks, key=drops.__getitem__)
        if drops[worst] >= rules.suspect_drop:
            floor = GIVE_UP if drops[WHOLE_ANSWER] >= rules.suspect_drop else _GIVE_UP_SOONER
            self.harm = Suspicion(worst, Arm.CONTROL, Arm.TREATMENT, floor)
        if -drops[best] >= rules.suspect_rise:
            self.help = Suspicion(best, Arm.TREATMENT, Arm.CONTROL, _GIVE_UP_SOONER)

    def drop(self, phase: Phase, mask: int = WHOLE_ANSWER) -> int:
        pairs = self.pairs(phase)
        return passes(pairs[Arm.CONTROL], mask) - passes(pairs[Arm.TREATMENT], mask)

    def weigh_last_pair(self) -> None:
        pairs = self.pairs(Phase.CONFIRM)
        if len(pairs[Arm.CONTROL]) > self.weighed:
            self.weighed += 1
            for suspicion in filter(None, (self.harm, self.help)):
                better, worse = pairs[suspicion.better][-1], pairs[suspicion.worse][-1]
                suspicion.evidence.add(not better.wrong & suspicion.mask, not worse.wrong & suspicion.mask)

    def needs_pair(self, harm_threshold: float, help_threshold: float) -> bool:
        if self.weighed >= MOST_PAIRS or (self.harm and self.harm.is_confirmed(harm_threshold)):
            return False
        return bool(
            (self.harm and self.harm.is_open(harm_threshold)) or (self.help and self.help.is_open(help_threshold))
        )


def passes(outcomes: Sequence[Outcome], mask: int = WHOLE_ANSWER) -> int:
    return sum(not outcome.wrong & mask for outcome in outcomes)
