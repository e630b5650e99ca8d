"""In words: what an edit did to a group of cases, or to an agent's whole suite."""

import shlex
from collections.abc import Iterator

from memtrial.reports.placebos import harm_stands, what_fillers_did, why_it_stands
from memtrial.trials.case_result import Placebos, placebos_of
from memtrial.trials.findings import GroupFinding
from memtrial.trials.groups import GroupResult
from memtrial.trials.record import TrialRecord
from memtrial.verdicts.words import Gate, Reason, Verdict
from memtrial.wording import plural
from memtrial_memory.internal import excerpt

GROUP_REASONS = {
    Reason.CONFIRMED: "Seen in screening, then confirmed on fresh runs of its cases.",
    Reason.UNCONFIRMED: "Seen in screening, and taken at its word.",
    Reason.STABLE: "Right in every run, with either memory.",
    Reason.FLAKY: "No sign that the memory changed it as a whole.",
    Reason.UNAFFECTED: "Both memories give its cases the same input, so they were not run.",
    Reason.BASELINE_WRONG: "Its cases are mostly wrong with either memory.",
    Reason.NOISY: "It may have changed, but was still unsettled after its last runs.",
    Reason.FRAGILE: "Fragile: its answers change, but they are unsteady with filler sentences too.",
    Reason.SOME_CASES: "Some of its cases are harmed, but the group as a whole was not shown to be.",
    Reason.UNREVIEWED: "Its key is a draft that nobody has reviewed.",
    Reason.ERRORS: "Runs are missing, or the control stopped answering. The same command tries again.",
    Reason.BUDGET: "The trial stopped before this group was done. The same command resumes.",
}


def notable_groups(trial: TrialRecord) -> list[GroupResult]:
    """Those that changed, or still may have got worse. Harm comes first, and most groups are not among them."""
    is_open = {(each.agent, each.by, each.value) for each in trial.conclusion.groups if each.by and _is_open(each)}
    found = [group for group in trial.groups if (group.agent, group.by, group.value) in is_open] if is_open else []
    found = [group for group in found if group.reason is not Reason.NOISY or _fell(group)]
    return sorted(found, key=lambda group: (group.verdict is not Verdict.HARMED, group.accepted))


def harmed_groups(trial: TrialRecord) -> list[GroupResult]:
    return [group for group in notable_groups(trial) if group.verdict is Verdict.HARMED]


def fragile_groups(trial: TrialRecord) -> list[GroupResult]:
    return [group for group in notable_groups(trial) if group.reason is Reason.FRAGILE]


def helped_groups(trial: TrialRecord) -> list[GroupResult]:
    """The best first."""
    return [group for group in reversed(notable_groups(trial)) if group.verdict is Verdict.HELPED]


def where_it_is(group: GroupResult) -> str:
    return f"where {excerpt(group.by, 40)} is {excerpt(group.value, 60)}"


def rate_change(group: GroupResult) -> str:
    """Such as "fell from 85% right to 60%"."""
    if group.control is None or group.treatment is None:
        return "changed"  # its runs were erased
    verb = "fell" if group.treatment < group.control else "rose" if group.treatment > group.control else "went"
    return f"{verb} from {group.control:.0%} right to {group.treatment:.0%}" + f" on {group.field}" * bool(group.field)


def group_sentence(group: GroupResult) -> str:
    cases = f"the {plural(len(group.cases), 'case')} {where_it_is(group)}"
    rest = f" The test left out {group.left_out:,} more as helped, accepted, unreviewed or not run." * bool(
        group.left_out
    )
    return f"{group.agent}: {cases} {rate_change(group)}.{rest}"


def group_note(trial: TrialRecord, group: GroupResult) -> str:
    """What stands behind its verdict."""
    if group.accepted:
        return "That was accepted as intended."
    if group.verdict is Verdict.HARMED:
        return _stands(trial, group.agent, group.placebos)
    return f"{GROUP_REASONS[group.reason]} {what_fillers_did(group.placebos)}".rstrip()


def group_message(trial: TrialRecord, group: GroupResult) -> str:
    return f"{group_sentence(group)} {group_note(trial, group)}".rstrip()


def accept_command(trial: TrialRecord, group: GroupResult) -> str:
    return f"memtrial accept {trial.id} --group {shlex.quote(group.label)} --reason WHY"


def suite_state(trial: TrialRecord, agent: str) -> str:
    """One of worse, fragile, unsettled, no alarm and not tested."""
    if agent in trial.alarms:
        return "worse"
    if found := _suite_finding(trial, agent):
        return "fragile" if found.reason is Reason.FRAGILE else "unsettled" if _is_open(found) else "no alarm"
    # Runs that cannot convict a suite give no p-value, and only name suspects. That step is skipped after a harm.
    was_screened = trial.conclusion.finished and trial.gate is not Gate.FAIL
    return "no alarm" if was_screened or agent in trial.conclusion.suite_p else "not tested"


def suite_p(trial: TrialRecord, agent: str) -> float:
    """Of an alarm. A trial that stopped just after confirming one has only its e-value."""
    found = _suite_finding(trial, agent)
    return trial.conclusion.suite_p.get(agent, 1 / found.evidence if found else 1)


def helped_left_out(trial: TrialRecord, agent: str) -> int:
    """The test of a suite leaves out the helped cases, so it can fail a treatment that is better overall."""
    return trial.conclusion.counts[agent][Verdict.HELPED] if trial.plan.settings.rules.confirm else 0


def across(trial: TrialRecord, agent: str) -> str:
    """What the test of its suite covered."""
    return "across the cases that were not helped" if helped_left_out(trial, agent) else "across the suite"


def worse(trial: TrialRecord, agent: str) -> str:
    """An alarm, in a table."""
    return "worse where not helped" if helped_left_out(trial, agent) else "worse"


def left_out_note(trial: TrialRecord, agent: str) -> str:
    helped = helped_left_out(trial, agent)
    return f"That test leaves out {plural(helped, 'helped case')}, so it is no overall score." if helped else ""


def suite_note(trial: TrialRecord, agent: str) -> str:
    """What placebos showed of it, or why its harm stands without them."""
    placebos = _suite_placebos(trial, agent)
    return _stands(trial, agent, placebos) if agent in trial.alarms else what_fillers_did(placebos)


def suite_message(trial: TrialRecord, agent: str) -> str:
    """Empty if there is nothing to report."""
    where = across(trial, agent)
    said = {
        "worse": f"is worse {where} (p = {suite_p(trial, agent):.1g}), which can happen with no single case harmed.",
        "fragile": f"is fragile {where}: it gets worse, but it is unsteady with filler sentences too.",
        "unsettled": f"may be worse {where}, but that was still unsettled after its last runs.",
    }.get(suite_state(trial, agent))
    notes = filter(None, (left_out_note(trial, agent), suite_note(trial, agent)))
    return " ".join([agent, said, *notes]) if said else ""


def suites_that_are(trial: TrialRecord, state: str) -> Iterator[str]:
    return (agent for agent in trial.plan.agents if suite_state(trial, agent) == state)


def _stands(trial: TrialRecord, agent: str, placebos: Placebos | None) -> str:
    """Beside a harmed case no placebo is run for a group, whatever the settings."""
    beside_a_case = not placebos and any(own[Verdict.HARMED] for own in trial.conclusion.counts.values())
    return "" if beside_a_case else harm_stands(why_it_stands(trial, agent, placebos))


def _fell(group: GroupResult) -> bool:
    return (group.treatment or 0) <= (group.control or 0)


def _is_open(found: GroupFinding) -> bool:
    return found.verdict is not Verdict.NO_CHANGE


def _suite_finding(trial: TrialRecord, agent: str) -> GroupFinding | None:
    return next((each for each in trial.conclusion.groups if each.agent == agent and not each.by), None)


def _suite_placebos(trial: TrialRecord, agent: str) -> Placebos | None:
    found, suite = trial.conclusion, _suite_finding(trial, agent)
    check = next((each for each in found.placebos if each.is_group and found.groups[each.place] is suite), None)
    return check and placebos_of(check, next(case.item for case in trial.cases if case.agent == agent))
