"""What blame and propose may know of a trial. Held-out cases stop here."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from memtrial.causes.probe import Rates
from memtrial.results import Trial
from memtrial.trials.case_result import CaseResult
from memtrial.trials.plan import PlannedCase
from memtrial.trials.runs import empty_is_wrong
from memtrial.verdicts.case import WHOLE_ANSWER
from memtrial.verdicts.words import Arm, Phase, Status, Verdict


@dataclass(frozen=True, eq=False)
class Effect:
    """A case or group that the edit harmed or helped, with the one field that every later run of it is graded on."""

    items: Sequence[PlannedCase]
    mask: int
    rates: Rates
    """For a helped case, `harmed` is the control's rate."""
    empty_is_wrong: Collection[PlannedCase]
    group: str = ""
    """Its name, if it is one."""

    @property
    def item(self) -> PlannedCase:
        return self.items[0]


def effects(trial: Trial, verdict: Verdict, spent: Collection[str] = ()) -> list[Effect]:
    """Of the dev cases, and of the held-out ones that are already `spent`."""
    return [_effect(case) for case in trial.cases if case.verdict is verdict and may_search(case, spent)]


def may_search(case: CaseResult, spent: Collection[str]) -> bool:
    return case.split == "dev" or case.case in spent


def _effect(case: CaseResult) -> Effect:
    better, worse = (Arm.CONTROL, Arm.TREATMENT) if case.verdict is Verdict.HARMED else (Arm.TREATMENT, Arm.CONTROL)
    masks = [1 << index for index, field in enumerate(case.item.agent.fields) if field.name in case.fields]
    rates = {
        mask: Rates.of(*wrong_runs(case, better, mask), *wrong_runs(case, worse, mask))
        for mask in masks or [WHOLE_ANSWER]
    }
    clearest = max(rates, key=lambda mask: rates[mask].gap)
    return Effect([case.item], clearest, rates[clearest], needing_a_field([case]))


def wrong_runs(case: CaseResult, arm: Arm, mask: int, skip: Phase | None = None) -> tuple[int, int]:
    """The wrong runs, and all of them."""
    runs = [run for run in case.runs if run.call.arm is arm and run.call.phase is not skip]
    wrong = [bool(run.wrong & mask) for run in runs if run.status is not Status.MISSING]
    return sum(wrong), len(wrong)


def needing_a_field(cases: Iterable[CaseResult]) -> set[PlannedCase]:
    return {case.item for case in cases if empty_is_wrong(case.runs)}
