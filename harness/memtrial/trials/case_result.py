"""The verdict for one agent on one case, with its runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from memtrial.arms.placebos import placebo
from memtrial.pickles import gained_fields
from memtrial.trials.findings import PlaceboFinding
from memtrial.trials.plan import PlannedCase
from memtrial.trials.runs import Run, as_judged, without_placebos
from memtrial.verdicts.decide import Finding
from memtrial.verdicts.words import PLACEBO_PHASES, Arm, Phase, Reason, Status, Verdict

_PHASE_ORDER = {phase: place for place, phase in enumerate(Phase)}


class Tally(NamedTuple):
    """All of a case's runs in one arm. Missing runs are not among `runs`; crashes are."""

    passed: int
    runs: int
    crashed: int = 0
    missing: int = 0

    @classmethod
    def of(cls, runs: Sequence[Run], arm: Arm) -> "Tally":
        own = [run for run in runs if run.call.arm is arm]
        statuses = [run.status for run in own]
        missing = statuses.count(Status.MISSING)
        return cls(sum(run.passed for run in own), len(own) - missing, statuses.count(Status.CRASHED), missing)


class Placebos(NamedTuple):
    """What filler sentences showed of a confirmed harm."""

    finished: bool
    """If not, the harm stands until they have run."""
    arm: Arm | None = None
    """If it is fragile: the control, which `fillers` broke, or the treatment, which they mended."""
    fillers: tuple[str, ...] = ()


@gained_fields(False, None, ())
@dataclass(frozen=True, slots=True)
class CaseResult:
    """The verdict for one agent on one case."""

    agent: str
    case: str
    verdict: Verdict
    reason: Reason
    fields: tuple[str, ...]
    """Those that changed."""
    control: Tally
    treatment: Tally
    role: str
    split: str
    copied: bool
    """Helped, but the expected value stands only in the treatment memory, so the case may grade itself."""
    evidence: float | None
    """The e-value that confirmation reached. The higher it is, the surer the change."""
    item: PlannedCase = field(repr=False, compare=False)
    runs: Sequence[Run] = field(repr=False, compare=False)
    accepted: bool = False
    """Harmed, but a row of accepted.csv says that this is intended."""
    placebos: Placebos | None = None
    """None if none were run."""
    placebo_runs: Sequence[Run] = field(default=(), repr=False, compare=False)


def placebos_of(found: PlaceboFinding, item: PlannedCase) -> Placebos:
    fillers = placebo(item.block(found.arm), found.placebo).fillers if found.arm else ()
    return Placebos(found.finished, found.arm, fillers)


def case_result(
    item: PlannedCase, finding: Finding, runs: list[Run], accepted: bool, check: PlaceboFinding | None
) -> CaseResult:
    runs = as_judged(runs, len(item.agent.fields))
    runs.sort(key=lambda run: (_PHASE_ORDER[run.call.phase], run.call.number, run.call.arm))
    placebo_runs, runs = [run for run in runs if run.call.phase in PLACEBO_PHASES], without_placebos(runs)
    return CaseResult(
        item.agent.name,
        item.case_id,
        finding.verdict,
        finding.reason,
        item.field_names(finding.changed),
        Tally.of(runs, Arm.CONTROL),
        Tally.of(runs, Arm.TREATMENT),
        item.key.role,
        item.key.split,
        item.copied and finding.verdict is Verdict.HELPED,
        finding.evidence,
        item,
        runs,
        finding.verdict is Verdict.HARMED and accepted,
        check and placebos_of(check, item),
        placebo_runs,
    )
