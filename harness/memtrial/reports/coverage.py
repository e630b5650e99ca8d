"""In words: which changes reached which cases, and what to do about those that went untested."""

from collections.abc import Iterator

from memtrial.arms.blocks import to_spans
from memtrial.reports.systems import are_different_kinds, system_change
from memtrial.trials.case_result import CaseResult
from memtrial.trials.record import TrialRecord
from memtrial.trials.untested import Gap, UntestedReason
from memtrial.wording import listed, plural
from memtrial_memory.internal import advised, excerpt

MOST_CHANGES = 10
_LABELS = {
    UntestedReason.UNDELIVERED: "no case received its new text",
    UntestedReason.UNSENT: "{} never got it",
    UntestedReason.UNREAD: "no sign that {} read it",
    UntestedReason.DRAFT_KEY: "graded by a draft key",
    UntestedReason.NEVER_RIGHT: "no run was ever right",
    UntestedReason.UNANSWERED: "a case got no answer",
    UntestedReason.UNSTEADY: "a harm vanished midway",
    UntestedReason.DELIVERY: "{} had other settings",
}


def gap_message(trial: TrialRecord, gap: Gap) -> str:
    if trial.is_accepted(gap):
        return f"{gap.sentence} That was accepted."
    return gap_advice(trial, gap, f"{gap.sentence} ")


def gap_advice(trial: TrialRecord, gap: Gap, lead: str = "") -> str:
    return advised(
        f"{lead}{gap.next_step}.",
        command_line=f"Or, to ship it unseen: `memtrial accept {trial.id} --untested --reason WHY`.",
        app="Or accept it, to ship it unseen.",
    )


def untested_first(trial: TrialRecord) -> list[int]:
    """Places in `trial.changes`. Between two kinds of memory everything differs, so a list would say nothing."""
    if are_different_kinds(trial):
        return []
    return sorted(range(len(trial.changes)), key=lambda place: place not in trial.gap_of)


def untested_label(trial: TrialRecord, place: int) -> str:
    """Empty for a change that was tested."""
    if not (gap := trial.gap_of.get(place)):
        return ""
    why = f": {_LABELS[gap.reason].format(gap.agent)}" if trial.reach.cases[place] else ""
    if trial.plan.has_system and gap.reason is UntestedReason.UNDELIVERED:
        why = ": it changed nothing that was retrieved"
    return f"Untested{' and accepted' * trial.is_accepted(gap)}{why}"


def reach_words(trial: TrialRecord, place: int) -> str:
    """Such as "Reached cases T1 and T4.", or "Reached no case. Untested." """
    if trial.plan.erased:
        return ""
    if trial.plan.has_system:  # every case is searched with the whole system, whether or not an option matters to it
        return f"{label}." if (label := untested_label(trial, place)) else ""
    cases = trial.reach.cases[place]
    if place in trial.reach.without_a_case:
        reached = "no case: its user has none"
    elif len(cases) == trial.plan.case_count > 1:
        reached = f"all {plural(len(cases), 'case')}"
    else:
        noun = ("no case", "case ", "cases ")[min(len(cases), 2)]  # an id can be a bare number
        reached = noun + listed([excerpt(case, 40) for case in cases], 3)
    return " ".join(f"{part}." for part in (f"Reached {reached}", untested_label(trial, place)) if part)


def reach_lines(trial: TrialRecord, most: int = MOST_CHANGES) -> Iterator[str]:
    places = untested_first(trial)
    for place in places[:most]:
        change = trial.changes[place]
        what = system_change(change) if trial.plan.has_system else f'"{excerpt(change.entry.text, 70)}"'
        yield f"{change.kind.capitalize()} {what}. {reach_words(trial, place)}".rstrip()
    if len(places) > most:
        yield f"The report has {plural(len(places) - most, 'more change')}."


def changes_received(trial: TrialRecord, case: CaseResult) -> str:
    """Places in the diff, from 0, such as "#0-2 #5". The marks keep a spreadsheet from taking it for a date."""
    spans = to_spans(sorted(trial.reach.changes_of(case.item)))
    return " ".join(f"#{start}" if stop == start + 1 else f"#{start}-{stop - 1}" for start, stop in spans)
