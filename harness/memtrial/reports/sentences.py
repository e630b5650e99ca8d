"""What every report says in words, so that they all say it alike."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from memtrial.reports.faults import usual_failure
from memtrial.reports.groups import (
    across,
    fragile_groups,
    harmed_groups,
    helped_groups,
    rate_change,
    suites_that_are,
    where_it_is,
)
from memtrial.reports.placebos import fragile_cases
from memtrial.reports.standing import with_standing
from memtrial.reports.systems import system_changes
from memtrial.trials.case_result import CaseResult
from memtrial.trials.groups import GroupResult
from memtrial.trials.record import TrialRecord
from memtrial.trials.runs import Origin
from memtrial.trials.untested import UntestedReason
from memtrial.verdicts.groups import SMALLEST_GROUP
from memtrial.verdicts.power import chance_to_find, fewest_cases_for_alarm
from memtrial.verdicts.words import Gate, Phase, Reason, Verdict
from memtrial.wording import listed, plural
from memtrial_memory.internal import from_micros

REASONS = {
    Reason.CONFIRMED: "Seen in screening, then confirmed on fresh runs.",
    Reason.UNCONFIRMED: "Seen in screening, and taken at its word.",
    Reason.STABLE: "Right in every run, with either memory.",
    Reason.FLAKY: "Sometimes wrong, with no sign that the memory is why.",
    Reason.UNAFFECTED: "Both memories give this case the same input, so it was not run.",
    Reason.STILL_WRONG: "The edit was meant to fix this case, and did not.",
    Reason.BASELINE_WRONG: "Mostly wrong with either memory, so it guards nothing. Review its key.",
    Reason.NOISY: "It may have changed, but was still unsettled after the last pair of runs.",
    Reason.FRAGILE: "Fragile: its answer changes, but is unsteady with filler sentences too. Make this case robust.",
    Reason.UNREVIEWED: "It changed, but against a draft key that nobody has reviewed.",
    Reason.ERRORS: "Runs are missing, or the control stopped answering. The same command tries again.",
    Reason.BUDGET: "The trial stopped before this case was done. The same command resumes.",
}
_TELLING = (Reason.STABLE, Reason.FLAKY, Reason.CONFIRMED, Reason.UNCONFIRMED)  # cases that could have shown harm


@with_standing
def headline(trial: TrialRecord) -> str:
    return _outcome(trial) + (_fragile_remark(trial) if trial.gate is Gate.PASS else "")


def _outcome(trial: TrialRecord) -> str:
    if trial.gate is Gate.UNDECIDED:
        if trial.head.conclusion is None:
            return "Do not ship yet: the trial is still running, or its process was killed."
        return f"Do not ship yet: {trial.conclusion.why}."
    counts = trial.conclusion.counts
    accepted = Counter(case.agent for case in trial.cases if case.accepted)
    unaccepted = {agent: own[Verdict.HARMED] - accepted[agent] for agent, own in counts.items()}
    helped = _on_cases({agent: own[Verdict.HELPED] for agent, own in counts.items()})
    groups = harmed_groups(trial)
    if trial.gate is Gate.FAIL:
        harmed = [*_on_cases(unaccepted), *_in_groups(trial, [group for group in groups if not group.accepted])]
        harmed += (f"{agent} {across(trial, agent)}" for agent in trial.alarms if not unaccepted[agent])
        despite = f", though it helps {listed(helped)}" if helped else ""
        return f"Do not ship: this edit harms {listed(harmed)}{despite}."
    if trial.plan.treatment.erased:
        return "This edit passed, but cannot ship: a text of its memory has since been erased."
    if trial.plan.erased and (trial.conclusion.untested or trial.conclusion.accepted_gaps):
        return " ".join(["Passed, but not fully tested.", *trial.conclusion.untested])
    settings = trial.plan.settings
    passed = "Passed" if settings.whole_suite else "Passed, on a part of the suite"
    if gaps := [gap.why for gap in trial.gaps if not trial.is_accepted(gap)]:
        return f"{passed}, but not fully tested: {'; '.join(gaps[:3])}."
    if accepted or groups or trial.gaps:
        harmed = [*_on_cases(accepted), *_in_groups(trial, groups)]
        let_through = [f"this edit harms {listed(harmed)}"] if harmed else []
        return f"{passed}, as accepted: {'; '.join([*let_through, *(gap.why for gap in trial.gaps[:3])])}."
    lead = "Ship" if settings.whole_suite else passed
    if not trial.plan.is_edit and not settings.run_unaffected:
        return f"{lead}: the two memories are the same."
    if not any(subject.affected for subject in trial.plan.subjects):
        return f"{passed}, with nothing to run: this edit is only for users who have no case."
    # Every case may receive a line that none depends on, so a pass is worth no more than its cases.
    if not (telling := {case.case for case in trial.cases if case.reason in _TELLING}):
        return f"{passed}, but it rests on no case: each one that ran is wrong with either memory, or unsettled."
    rests_on = plural(len(telling), "case")
    if helped := helped or list(_in_groups(trial, helped_groups(trial))):
        return f"{lead}: this edit helps {listed(helped)}, and no harm was found in {rests_on}."
    return f"{lead}: no harm was found in {rests_on}, and no help either."


def _on_cases(counts: Mapping[str, int]) -> list[str]:
    return [f"{agent} on {plural(count, 'case')}" for agent, count in counts.items() if count]


def _in_groups(trial: TrialRecord, groups: Sequence[GroupResult]) -> Iterator[str]:
    """Each agent's first. A group is left out if its harmed cases, which are named already, are most of its loss."""
    harmed = {(case.agent, case.case) for case in trial.cases if case.verdict is Verdict.HARMED} if groups else set()
    by_agent: dict[str, list[GroupResult]] = {}
    for group in groups:
        named = sum((group.agent, case) in harmed for case in group.cases)
        if not named or 2 * named < ((group.control or 0) - (group.treatment or 0)) * len(group.cases):
            by_agent.setdefault(group.agent, []).append(group)
    for agent, (first, *rest) in by_agent.items():
        yield f"{agent} {where_it_is(first)} ({plural(len(first.cases), 'case')} {rate_change(first)})"
        if rest:
            yield f"{agent} in {plural(len(rest), 'more group')}"


def _fragile_remark(trial: TrialRecord) -> str:
    counts = {"case": len(fragile_cases(trial)), "group": len(fragile_groups(trial))}
    counts["whole suite"] = len(list(suites_that_are(trial, "fragile")))
    if not (fragile := [plural(count, noun) for noun, count in counts.items() if count]):
        return ""
    verb = "is" if sum(counts.values()) == 1 else "are"
    return f" {listed(fragile)} {verb} fragile: worse with the edit, but unsteady with filler sentences too."


def change_summary(trial: TrialRecord) -> str:
    settings = trial.plan.delivery_changes
    changed = system_changes(trial) if trial.plan.has_system else _entries_summary(trial)
    return changed + (f" Delivery changed: {listed(settings)}." if settings else "")


def _entries_summary(trial: TrialRecord) -> str:
    kinds = Counter(change.kind for change in trial.changes)
    parts = [f"{kinds[kind]:,} {kind}" for kind in ("added", "edited", "removed") if kinds[kind]]
    if parts:
        return f"{plural(len(trial.changes), 'entry', 'entries')} changed: {listed(parts)}."
    return "No entry changed." if trial.control == trial.treatment else "Only the order or layout of entries changed."


def calls_summary(trial: TrialRecord) -> str:
    adds = trial.head.invocation.adds or 0
    parts = [f"{plural(trial.calls.made, 'call')} made" + f" ({adds:,} for builds)" * bool(adds)]
    runs = [run for case in trial.cases for run in (*case.runs, *case.placebo_runs)]
    origins = Counter(run.origin for run in runs)
    if reused := [run for run in runs if run.origin is Origin.REUSED]:
        oldest = from_micros(min(run.result.started_at for run in reused))
        kinds = "screening" + " and placebo" * any(run.call.phase is Phase.PLACEBO for run in reused)
        parts.append(f"{plural(len(reused), f'{kinds} run')} reused from trials since {oldest:%Y-%m-%d}")
    if origins[Origin.REGRADED]:
        parts.append(f"{origins[Origin.REGRADED]:,} stored replies graded again")
    if (kept := origins[Origin.MADE] - trial.calls.made + adds) > 0:
        parts.append(f"{plural(kept, 'run')} already stored")
    if skipped := sum(not subject.affected for subject in trial.plan.subjects):
        parts.append(f"{plural(skipped, 'unaffected case')} skipped")
    if trial.calls.errors:
        parts.append(f"{plural(trial.calls.errors, 'run')} missing")
    return f"{listed(parts)}."


def resume_lead(*trials: TrialRecord) -> str:
    """The words before the command of an unfinished trial."""
    return "Mend the cause, then run this again" if any(map(_would_stop_again, trials)) else "To resume"


def _would_stop_again(trial: TrialRecord) -> bool:
    """As against one that met a limit, Ctrl-C or an outage, which the same command gets past."""
    gaps = trial.gaps if trial.plan.settings.blocks_untested else ()
    if any(gap.reason is UntestedReason.UNSENT and not trial.is_accepted(gap) for gap in gaps):
        return True
    open_cases = [case for case in trial.cases if case.reason is Reason.ERRORS]
    runs = [run for case in open_cases for run in case.runs]
    if any(run.attempt.status == "unavailable" for run in runs):
        return False
    return any(run.is_blank for run in runs) or bool(open_cases and trial.conclusion.stopped)


def share_right(trial: TrialRecord, agent: str, arm: str) -> str:
    """In screening. Later runs go to the cases that look worst, and would make an arm look worse than it is."""
    share = trial.conclusion.right.get(agent, {}).get(arm)
    return "unknown" if share is None else f"{share:.1%}"


def uneven_arms(trial: TrialRecord) -> str:
    """What to say beside each arm's totals."""
    words = "With --quick the arms have unequal numbers of runs, so compare the cost per correct answer and not totals."
    return words * trial.plan.settings.rules.is_adaptive


def blind_spots(trial: TrialRecord) -> list[str]:
    """What this trial was too small to detect."""
    rules = trial.plan.settings.rules
    cases = {case.case for case in trial.cases if case.runs}
    if not cases:
        return ["No case was run, so this trial says nothing about what the edit does to cases outside the suite."]
    low, half, high = (
        f"{min(round(chance_to_find(rate, rules, trial.conclusion.threshold) * 20) * 5, 95)}%"
        for rate in (0.2, 0.5, 0.8)
    )
    return [
        f"One case that falls from 99% right to 20% is found about {low} of the time. "
        f"A fall to 50% is found about {half} of the time, and a fall to 80% about {high}.",
        *_thin_harm(trial),
        f"It ran {plural(len(cases), 'case')}. If they are a fair sample, a kind of case that makes up "
        f"{1 - 0.05 ** (1 / len(cases)):.1%} of their like or less may have been missed altogether.",
    ]


def _thin_harm(trial: TrialRecord) -> Iterator[str]:
    plan, rules = trial.plan, trial.plan.settings.rules
    if rules.is_first_method or not rules.confirm:
        fewest, whose = fewest_cases_for_alarm(rules, len(plan.agents)), "an agent's cases"
    else:
        fewest, whose = SMALLEST_GROUP, "the cases of a group or an agent"
    yield (
        f"Harm spread thinly shows only if at least {fewest} of {whose} lose a run, "
        "and it takes more where cases are flaky."
    )
    if not rules.is_first_method:
        names = list(dict.fromkeys(group.by for group in trial.groups))
        tested = f"Cases were tested in groups by {listed(names)}" if names else "No group of cases was tested"
        yield f"{tested}. A mild harm to another kind of case is easily missed, unless `groups` names its column."


def what_changed(case: CaseResult) -> str:
    """For a case that is not simply right: what the key expects, and what the treatment mostly said instead."""
    return str(usual_failure(case) or "")
