"""Cases that have a harmless verdict, but whose runs show that the agent was not itself."""

import math
from collections import defaultdict
from collections.abc import Sequence

from memtrial.grading.grade import answer_from_json
from memtrial.trials.runs import Run
from memtrial.verdicts.decide import Finding
from memtrial.verdicts.words import ARMS, Arm, Phase, Reason

_CLEARED = (Reason.FLAKY, Reason.NOISY)
_TOO_UNLIKELY = 1e-4  # so that hundreds of flaky cases seldom give one


def unanswered(runs: Sequence[Run], findings: Sequence[Finding]) -> set[int]:
    """Guard cases whose control never gave an answer. The case may be too hard, or something it needs may be down."""
    found = {ordinal for ordinal, finding in enumerate(findings) if finding.reason is Reason.BASELINE_WRONG}
    control = (run for run in runs if run.call.subject in found and run.call.arm is Arm.CONTROL)
    return found - {run.call.subject for run in control if _decided(run)} if found else found


def _decided(run: Run) -> bool:
    """To leave out optional fields is a decision too."""
    is_all_left_out = run.answer_json and not any(answer_from_json(run.answer_json).values())
    return not run.is_blank or bool(is_all_left_out)


def unsteady(runs: Sequence[Run], findings: Sequence[Finding]) -> set[int]:
    """Suspects whose harm was clear and then vanished, as when an agent falls back on rules that ignore its memory."""
    suspects = {run.call.subject for run in runs if run.call.phase is Phase.CONFIRM}
    suspects = {ordinal for ordinal in suspects if findings[ordinal].reason in _CLEARED}
    by_case: defaultdict[int, list[Run]] = defaultdict(list)
    for run in runs if suspects else ():
        if run.call.subject in suspects and run.call.phase in (Phase.SCREEN, Phase.CONFIRM) and not run.is_blank:
            by_case[run.call.subject].append(run)
    return {ordinal for ordinal, own in by_case.items() if _chance_to_vanish(own) < _TOO_UNLIKELY}


def _chance_to_vanish(runs: list[Run]) -> float:
    """Fisher's exact test: the treatment's runs up to its last wrong one, against all the case's other runs."""
    runs.sort(key=lambda run: (run.call.phase is Phase.CONFIRM, run.call.number))
    control, treatment = ([bool(run.wrong) for run in runs if run.call.arm is arm] for arm in ARMS)
    early = max((at for at, is_wrong in enumerate(treatment, 1) if is_wrong), default=0)
    if 2 * early > len(treatment):
        return 1.0
    wrong = sum(control) + sum(treatment)
    ways = (
        math.comb(wrong, own) * math.comb(len(runs) - wrong, early - own) for own in range(sum(treatment), early + 1)
    )
    return sum(ways) / math.comb(len(runs), early)
