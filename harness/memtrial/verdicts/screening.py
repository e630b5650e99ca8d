"""Which runs screen a case, and what they make it a suspect of. Only later runs can confirm that."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from memtrial.verdicts.adaptive import Counts, Step, next_step
from memtrial.verdicts.calls import Outcome
from memtrial.verdicts.case import WHOLE_ANSWER, CaseState, Suspicion, pass_rate, passes, replied
from memtrial.verdicts.rules import USUAL_PAIRS, Rules
from memtrial.verdicts.words import Arm, Phase

QUICK_PAIRS = 2
"""Where --quick cannot be adaptive, a case stops after this many if all its runs agree."""
_PAIRS_FOR_A_REPLY = 12
_RUNS_FOR_HELP, _RISE_FOR_HELP = 3, 0.75


class Runs(NamedTuple):
    """How many in each arm."""

    control: int
    treatment: int


def first_runs(rules: Rules) -> Runs:
    """Those that clear a case whose every run is right."""
    count = rules.repetitions
    if rules.is_adaptive:
        return Runs(math.ceil(count / 5), max(min(count, 3), math.ceil(count * 3 / 5)))
    return _pairs(min(count, QUICK_PAIRS) if rules.quick else count)


def unbiased_runs(case: CaseState) -> tuple[list[Outcome], list[Outcome]]:
    """In each arm, the screening runs that it would have had whatever that arm's runs showed."""
    control, treatment = case.pairs(Phase.SCREEN).values()
    control = control[: max(first_runs(case.rules).control, _reused(control))]
    return control, treatment[: max(_least_runs(case, control).treatment, _reused(treatment))]


def _reused(outcomes: Sequence[Outcome]) -> int:
    return next((at for at, outcome in enumerate(outcomes) if not outcome.reused), len(outcomes))


def _least_runs(case: CaseState, control: Sequence[Outcome]) -> Runs:
    rules = case.rules
    if not rules.is_adaptive:
        return first_runs(rules)
    if case.subject.is_help:
        return _pairs(rules.repetitions)
    every_field = (1 << case.subject.field_count) - 1
    has_little_to_lose = rules.repetitions <= USUAL_PAIRS and all(each.wrong == every_field for each in control)
    return _pairs(1) if has_little_to_lose else first_runs(rules)


def most_runs(rules: Rules) -> int:
    """In one arm."""
    return rules.repetitions if rules.screens_by_share else max(rules.repetitions, _PAIRS_FOR_A_REPLY)


def runs_wanted(case: CaseState, phase: Phase = Phase.SCREEN) -> Runs:
    """In all, given those that it has had. Screening is over when it has had as many."""
    rules, (control, treatment) = case.rules, case.pairs(phase).values()
    first = _least_runs(case, control)
    if len(control) < first.control or len(treatment) < first.treatment:
        return first
    if _is_adaptive(case):
        step = _adaptive_step(case)
        return Runs(len(control) + (step is Step.CONTROL), len(treatment) + (step is Step.TREATMENT))
    kinds = {(outcome.wrong, outcome.blank, outcome.empty) for outcome in control + treatment}
    if len(kinds) == 1 and not control[0].blank:
        return first
    if rules.screens_by_share:
        return _pairs(rules.repetitions)
    if not any(map(replied, control)) and any(map(replied, treatment)) and len(control) >= USUAL_PAIRS:
        # A back end that often fails may just have hit one arm each time.
        return _pairs(max(len(treatment), rules.repetitions, min(len(control) + 1, _PAIRS_FOR_A_REPLY)))
    least = USUAL_PAIRS if len(kinds) > 1 else 0  # too few runs could not tell a drop from luck
    return _pairs(max(rules.repetitions, least, len(control), len(treatment)))


def has_no_baseline(case: CaseState) -> bool:
    """Whether the control left nothing to compare with."""
    if case.rules.screens_by_share:
        return case.fails_to_reply(Arm.CONTROL)
    return not any(map(replied, case.pairs(Phase.SCREEN)[Arm.CONTROL]))


def name_suspects(case: CaseState) -> None:
    """Screen each field as well as the whole answer, and fix what to confirm before any fresh run."""
    is_adaptive = _is_adaptive(case)
    case.end_screening()
    control, treatment = case.pairs(Phase.SCREEN).values()
    if len({outcome.wrong for outcome in control + treatment}) == 1 and not any(each.blank for each in control):
        return
    harmed, helped = _adaptive_suspects(case) if is_adaptive else _paired_suspects(case)
    drops = {mask: pass_rate(control, mask) - pass_rate(treatment, mask) for mask in case.masks}
    drops = {mask: round(drop, 9) for mask, drop in drops.items()}  # so that equal drops tie
    rules = case.rules
    if harmed:
        worst = max(harmed, key=drops.__getitem__)
        case.harm = Suspicion(worst, Arm.CONTROL, Arm.TREATMENT, rules, WHOLE_ANSWER in harmed)
    elif not is_adaptive and _hides_a_drop(control, treatment, rules):
        case.harm = Suspicion(WHOLE_ANSWER, Arm.CONTROL, Arm.TREATMENT, rules, True) if rules.confirm else None
        case.blind = not rules.confirm
    if helped:
        case.help = Suspicion(min(helped, key=drops.__getitem__), Arm.TREATMENT, Arm.CONTROL, rules)


def _pairs(count: int) -> Runs:
    return Runs(count, count)


def _paired_suspects(case: CaseState) -> tuple[list[int], list[int]]:
    control, treatment = case.pairs(Phase.SCREEN).values()
    changes = {mask: _lost_and_gained(control, treatment, mask) for mask in case.masks}
    return (
        [mask for mask, change in changes.items() if case.rules.is_suspect_drop(*change)],
        [mask for mask, change in changes.items() if case.rules.is_suspect_rise(*change)],
    )


def _hides_a_drop(control: Sequence[Outcome], treatment: Sequence[Outcome], rules: Rules) -> bool:
    """Whether it would be a suspect, had the control's unanswered runs been right."""
    hoped = [Outcome(0) if outcome.blank else outcome for outcome in control]
    return rules.is_suspect_drop(*_lost_and_gained(hoped, treatment, WHOLE_ANSWER))


def _lost_and_gained(control: Sequence[Outcome], treatment: Sequence[Outcome], mask: int) -> tuple[int, int]:
    changes = [bool(new.wrong & mask) - bool(old.wrong & mask) for old, new in zip(control, treatment, strict=False)]
    return changes.count(1), changes.count(-1)


def _is_adaptive(case: CaseState) -> bool:
    """Full pairs go to a case that the edit should fix, and to one whose runs may not be the agent's real answers."""
    rules = case.rules
    if not rules.is_adaptive or case.subject.is_help:
        return False
    control, treatment = case.pairs(Phase.SCREEN).values()
    if any(each.blank or each.empty for each in control) or any(each.empty for each in treatment):
        return False
    # The policy is worked out for a few runs. With more repetitions, any doubt gets them all.
    return rules.repetitions <= USUAL_PAIRS or not any(each.wrong for each in control + treatment)


def _counts(case: CaseState) -> dict[int, Counts]:
    control, treatment = case.pairs(Phase.SCREEN).values()
    right = {mask: (passes(control, mask), passes(treatment, mask)) for mask in case.masks}
    return {mask: Counts(old, len(control) - old, new, len(treatment) - new) for mask, (old, new) in right.items()}


def _adaptive_step(case: CaseState) -> Step:
    if not any(outcome.wrong for outcomes in case.pairs(Phase.SCREEN).values() for outcome in outcomes):
        return Step.CLEAR
    counts = _counts(case).values()
    steps = list(map(next_step, counts))
    if Step.SUSPECT in steps:
        return Step.SUSPECT
    if any(not each.treatment_wrong and each.treatment_runs < first_runs(case.rules).treatment for each in counts):
        return Step.TREATMENT
    if any(_rose(each) and each.control_runs < _RUNS_FOR_HELP for each in counts):
        return Step.CONTROL
    return next((step for step in steps if step is not Step.CLEAR), Step.CLEAR)


def _adaptive_suspects(case: CaseState) -> tuple[list[int], list[int]]:
    counts = _counts(case)
    return (
        [mask for mask, each in counts.items() if next_step(each) is Step.SUSPECT],
        [mask for mask, each in counts.items() if _rose(each) and each.control_runs >= _RUNS_FOR_HELP],
    )


def _rose(counts: Counts) -> bool:
    rates = counts.treatment_right / counts.treatment_runs, counts.control_right / counts.control_runs
    return rates[0] - rates[1] >= _RISE_FOR_HELP
