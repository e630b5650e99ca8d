"""What a trial was too small to detect, simulated with its own rules and threshold."""

import math
import random

from memtrial.verdicts.case import CaseState, Outcome, Rules, Subject
from memtrial.verdicts.schedule import SUITE_BUDGET
from memtrial.verdicts.words import Arm, Phase

SOLID_RATE = 0.99
_TRIES = 400
_PASS, _FAIL = Outcome(0), Outcome(1)


def chance_to_find(rate: float, rules: Rules, threshold: float) -> float:
    """The chance that one case which fell from 99% to `rate` is called harmed. It is good to about five points."""
    draw = random.Random(0).random

    def run_pair(case: CaseState, phase: Phase) -> None:
        case.record(phase, Arm.CONTROL, _PASS if draw() < SOLID_RATE else _FAIL)
        case.record(phase, Arm.TREATMENT, _PASS if draw() < rate else _FAIL)

    found = 0
    for _ in range(_TRIES):
        case = CaseState(Subject(""))
        while left := case.screening_left(Phase.SCREEN, rules):
            for _ in left:
                run_pair(case, Phase.SCREEN)
        case.name_suspects(rules)
        while case.harm and rules.confirm and case.needs_pair(threshold, 0):
            run_pair(case, Phase.CONFIRM)
            case.weigh_last_pair()
        found += case.harm is not None and (not rules.confirm or case.harm.is_confirmed(threshold))
    return found / _TRIES


def fewest_cases_for_alarm(agent_count: int) -> int:
    """The whole-suite test cannot sound unless at least this many of an agent's cases lose a run."""
    return math.ceil(math.log2(agent_count / SUITE_BUDGET))
