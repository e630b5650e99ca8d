"""What a trial's stored runs add up to."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from memtrial.runner.results import Stop
from memtrial.trials.findings import GroupFinding, PlaceboFinding, group_findings, placebo_findings
from memtrial.trials.plan import Plan
from memtrial.trials.reach import Reach
from memtrial.trials.runs import Run, without_placebos
from memtrial.trials.untested import UntestedReason, find_gaps
from memtrial.verdicts.calls import Call, Outcome
from memtrial.verdicts.decide import Finding, decide_case, decide_gate
from memtrial.verdicts.schedule import Schedule
from memtrial.verdicts.words import ARMS, UNFINISHED, Arm, Gate, Phase, Reason, Status, Verdict

_DOUBTFUL = (Reason.NOISY, Reason.FRAGILE)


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
    right: Mapping[str, Mapping[str, float]]
    """By agent and arm, the share of screening runs that were right, with each case that ran counting alike."""
    finished: bool
    stopped: str = ""
    untested: Sequence[str] = ()
    """A sentence for each reason that changes went untested, unless accepted. Erasure does not reach it, so it holds
    no text of the memory."""
    accepted: Sequence[tuple[str, str]] = ()
    """The agents and cases whose harm is intended."""
    accepted_gaps: Sequence[tuple[str, str]] = ()
    """The reasons, each with its agent, for which changes went untested and may ship all the same."""
    probes: Mapping[str, str] | None = None
    """By agent, what calls with no memory showed."""
    groups: Sequence[GroupFinding] = ()
    placebos: Sequence[PlaceboFinding] = ()

    @property
    def harmed_groups(self) -> list[GroupFinding]:
        """Those that fail the gate. Whole suites are in `alarms`."""
        return [group for group in self.groups if group.by and group.verdict is Verdict.HARMED and not group.accepted]


def conclude(
    plan: Plan, runs: Sequence[Run], stop: Stop | None, probes: Mapping[str, str] | None = None
) -> tuple[Conclusion, list[Finding]]:
    """Replay the runs through the schedule, so that verdicts rest on the store and not on any one process."""
    outcomes = {run.call: run.outcome for run in runs}
    schedule = Schedule(plan.subjects, plan.settings.rules, outcomes.get, eager=True)
    unrun = Reason.ERRORS if stop and stop.failed else Reason.BUDGET
    findings = [decide_case(schedule, case, unrun) for case in schedule.cases]
    runs = without_placebos(runs)
    gaps = find_gaps(plan, Reach(plan), runs, findings, probes or {})
    accepted_gaps = tuple(gap.key for gap in gaps if gap.key in plan.accepted_gaps)
    open_gaps = [gap for gap in gaps if gap.key not in plan.accepted_gaps]
    # --strict objects to a case that changed against a draft key. That is said as a gap, which a person can accept.
    has_drafts = any(gap.reason is UntestedReason.DRAFT_KEY for gap in gaps)
    judged = [
        finding._replace(reason=Reason.FLAKY)
        if (has_drafts and finding.reason is Reason.UNREVIEWED) or (subject.accepted and finding.reason in _DOUBTFUL)
        else finding
        for subject, finding in zip(plan.subjects, findings, strict=True)
    ]
    gate, why = decide_gate(schedule, judged, strict=plan.settings.strict, all_cases=plan.settings.all_cases)
    tally = Counter((subject.agent, finding.verdict) for subject, finding in zip(plan.subjects, findings, strict=True))
    counts = {agent: {verdict.value: tally[agent, verdict] for verdict in Verdict} for agent in plan.agents}
    finished = schedule.finished and not any(finding.reason in UNFINISHED for finding in findings)
    stopped = stop.message if stop and not finished else ""
    if gate is Gate.PASS and not finished:  # the only runs still due are those of an accepted case
        gate, why = Gate.UNDECIDED, "the trial was stopped before its last runs"
    never_sent = not runs and any(gap.reason is UntestedReason.UNSENT for gap in open_gaps)
    if open_gaps and plan.settings.blocks_untested and (gate is Gate.PASS or never_sent):
        gate, why = Gate.UNDECIDED, "; ".join(gap.why for gap in open_gaps[:3])
    return Conclusion(
        *(gate, why, schedule.alarms, schedule.suite_p, schedule.harm_threshold, counts),
        *(_shares_right(plan, outcomes), finished),
        stopped=stopped,
        untested=tuple(gap.sentence for gap in open_gaps),
        accepted=tuple(
            (item.agent.name, item.case_id)
            for item, subject in zip(plan.items, plan.subjects, strict=True)
            if subject.accepted
        ),
        accepted_gaps=accepted_gaps,
        probes=probes or None,
        groups=tuple(group_findings(schedule, unrun)),
        placebos=tuple(placebo_findings(schedule)),
    ), findings


def _shares_right(plan: Plan, outcomes: Mapping[Call, Outcome]) -> dict[str, dict[str, float]]:
    """Confirmation is left out, since it runs only the cases that look worst."""
    passes: defaultdict[tuple[int, Arm], list[bool]] = defaultdict(list)
    for call, outcome in outcomes.items():
        if call.phase is Phase.SCREEN and outcome.status is not Status.MISSING:
            passes[call.subject, call.arm].append(not outcome.wrong)
    shares: defaultdict[str, dict[Arm, list[float]]] = defaultdict(lambda: {arm: [] for arm in ARMS})
    for ordinal, subject in enumerate(plan.subjects):
        if all((ordinal, arm) in passes for arm in ARMS):
            for arm in ARMS:
                shares[subject.agent][arm].append(sum(passes[ordinal, arm]) / len(passes[ordinal, arm]))
    return {agent: {arm.value: sum(own) / len(own) for arm, own in arms.items()} for agent, arms in shares.items()}
