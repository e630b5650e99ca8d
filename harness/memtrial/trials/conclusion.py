"""What a trial's stored runs add up to."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from memtrial.runner.records import Stop
from memtrial.trials.plan import Plan
from memtrial.trials.runs import Run
from memtrial.verdicts.decide import Finding, decide_case, decide_gate
from memtrial.verdicts.schedule import Schedule
from memtrial.verdicts.words import UNFINISHED, Gate, Reason, Verdict


@dataclass(frozen=True)
class Conclusion:
    gate: Gate
    why: str
    """For an undecided gate."""
    alarms: Sequence[str]
    suite_p: Mapping[str, float]
    """The whole-suite test's p-value for each agent that it was run on."""
    threshold: float
    """The e-value at which harm was confirmed."""
    counts: Mapping[str, Mapping[str, int]]
    """Verdicts by agent, so that a list of trials need not read their cases."""
    finished: bool
    stopped: str = ""


def conclude(plan: Plan, runs: Iterable[Run], stop: Stop | None) -> tuple[Conclusion, list[Finding]]:
    """Replay the runs through the schedule, so that verdicts rest on the store and not on any one process."""
    outcomes = {run.call: run.outcome for run in runs}
    schedule = Schedule(plan.subjects, plan.terms.rules, outcomes.get, eager=True)
    unrun = Reason.ERRORS if stop and stop.failed else Reason.BUDGET
    findings = [decide_case(schedule, case, unrun) for case in schedule.cases]
    gate, why = decide_gate(schedule, findings, strict=plan.terms.strict, all_cases=plan.terms.all_cases)
    tally = Counter((subject.agent, finding.verdict) for subject, finding in zip(plan.subjects, findings, strict=True))
    counts = {agent: {verdict.value: tally[agent, verdict] for verdict in Verdict} for agent in plan.agents}
    finished = not schedule.waiting and not any(finding.reason in UNFINISHED for finding in findings)
    stopped = stop.message if stop and not finished else ""
    return Conclusion(
        gate, why, schedule.alarms, schedule.suite_p, schedule.harm_threshold, counts, finished, stopped
    ), findings
