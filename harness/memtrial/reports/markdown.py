"""A short summary, for a pull request comment or a job's page."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, TypeVar
from urllib.parse import quote

from memtrial.reports.coverage import reach_words, untested_first
from memtrial.reports.faults import usual_failure
from memtrial.reports.fragile import FRAGILE_LEAD, fragile_lines
from memtrial.reports.groups import (
    accept_command,
    group_message,
    group_sentence,
    harmed_groups,
    helped_groups,
    suite_message,
)
from memtrial.reports.markdown_text import code, prose, table
from memtrial.reports.placebos import standing_lines
from memtrial.reports.sentences import calls_summary, change_summary, headline, resume_lead
from memtrial.reports.sources import source_name
from memtrial.reports.standing import shown_gate
from memtrial.reports.systems import (
    BUILD_TITLES,
    BUILDS_ASIDE,
    STAGES,
    blame_step,
    build_rows,
    code_diff,
    diagnosis_of,
    how_sure,
    retrieved,
    stages_summary,
    system_change,
)
from memtrial.reports.transcripts import case_texts
from memtrial.reports.warnings import alerts_under_headline, cautions
from memtrial.trials.case_result import CaseResult
from memtrial.trials.groups import GroupResult
from memtrial.trials.links import trial_links
from memtrial.trials.record import TrialRecord
from memtrial.verdicts.words import Gate, Verdict
from memtrial.wording import listed, plural
from memtrial_agents.workspace.memory_files import NOTES

T = TypeVar("T")

MARKS = {Gate.PASS: "✅", Gate.FAIL: "❌", Gate.UNDECIDED: "⚠️"}
_MOST_ROWS = 10
_MOST_POINTS = 5
_MOST_FAULTS = 3
_MOST_BYTES = 55_000  # with the last lines, under the 65,536 of a GitHub comment


def render_markdown(trial: TrialRecord) -> str:
    return "\n\n".join([*within_limit(_blocks(trial)), *_last_lines(trial)]) + "\n"


def within_limit(parts: Iterator[str]) -> list[str]:
    blocks = list(filter(None, parts))
    sizes = accumulate(len(block.encode()) + 2 for block in blocks)
    kept = [block for block, size in zip(blocks, sizes, strict=True) if size <= _MOST_BYTES]
    return [*kept, "The report has the rest."] if len(kept) < len(blocks) else kept


def _blocks(trial: TrialRecord) -> Iterator[str]:
    yield f"### {MARKS[shown_gate(trial)]} {prose(headline(trial))}"
    yield points("", alerts_under_headline(trial), lambda alert: f"**Warning:** {prose(alert)}", _MOST_ROWS)
    yield _verdicts(trial)
    yield points("", trial.alarms, lambda agent: prose(suite_message(trial, agent)))
    yield points("Harmed groups", harmed_groups(trial), lambda group: _harmed_group(trial, group))
    harmed = [case for case in trial.cases if case.verdict is Verdict.HARMED]
    harmed.sort(key=lambda case: case.accepted)
    yield harmed_table(harmed)
    yield diagnoses_block(trial, harmed)
    yield points("", standing_lines(trial), prose)
    blame = trial.notes.get("blame") or {}
    if not blame and trial.conclusion.harmed_groups and (step := blame_step(trial)):
        yield f"To find the cause: {code(step)}"
    yield points("Cause", blame.get("causes", ()), _cause)
    yield points("Unexplained", blame.get("unexplained", ()), lambda left: f"{_whose(left)}: {prose(left['why'])}")
    yield _impact(trial.notes.get("impact") or {})
    if fragile := fragile_lines(trial):
        yield f"**Fragile.** {FRAGILE_LEAD}\n\n{points('', fragile, prose, _MOST_ROWS)}"
    if helped := [case for case in trial.cases if case.verdict is Verdict.HELPED]:
        names = [f"{code(case.agent)} on {code(case.case)}{' (may be copied)' * case.copied}" for case in helped]
        yield f"**Helped:** {listed(names)}."
    yield points("Helped groups", helped_groups(trial), lambda group: prose(group_sentence(group)), 2)
    yield points("The edit", untested_first(trial), lambda place: _entry_change(trial, place))
    if builds := build_rows(trial):
        yield f"**Builds.** {BUILDS_ASIDE}\n\n{table(list(BUILD_TITLES), builds)}"
    yield points("Warnings", cautions(trial), prose)


def points(title: str, things: Sequence[T], show: Callable[[T], str], most: int = _MOST_POINTS) -> str:
    lines = [f"- {show(thing)}" for thing in things[:most]]
    if len(things) > most:
        lines.append(f"- and {len(things) - most:,} more")
    return "\n".join([f"**{title}**\n", *lines] if title and lines else lines)


def _verdicts(trial: TrialRecord) -> str:
    counts = trial.conclusion.counts
    worst_first = sorted(counts, key=lambda agent: (-counts[agent][Verdict.HARMED], agent not in trial.alarms))
    rows = [
        [code(agent), *(f"{counts[agent][verdict]:,}" for verdict in Verdict)] for agent in worst_first[:_MOST_ROWS]
    ]
    headers = ["Agent", *(verdict.replace("_", " ").capitalize() for verdict in Verdict)]
    return table(headers, rows) + _the_rest(len(counts), "more agent")


def harmed_table(cases: Sequence[CaseResult]) -> str:
    rows = [
        [
            f"{code(case.agent)} on {code(case.case)}{' (accepted)' * case.accepted}",
            code(" · ".join(text[:400] for text in case_texts(case.item)), 90),
            *(f"{arm.passed}/{arm.runs}" for arm in (case.control, case.treatment)),
            _what_changed(case),
        ]
        for case in cases[:_MOST_ROWS]
    ]
    headers = ["Harmed", "Case", "Right before", "After", "What changed"]
    return table(headers, rows) + _the_rest(len(cases), "more harmed case") if cases else ""


def _what_changed(case: CaseResult) -> str:
    """Each part is cut by itself, so that one long quote hides neither another check nor the files."""
    *faults, last = failure.parts if (failure := usual_failure(case)) else [""]
    more = f"and {len(faults) - _MOST_FAULTS:,} more; " * (len(faults) > _MOST_FAULTS)
    return "".join(f"{code(fault, 320)}; " for fault in faults[:_MOST_FAULTS]) + more + code(last, 320)


def diagnoses_block(trial: TrialRecord, harmed: Sequence[CaseResult]) -> str:
    def point(case: CaseResult) -> str:
        lead, lines = f"{code(case.agent)} on {code(case.case)}:", []
        if found := diagnosis_of(trial, case):
            lead += f" **{STAGES[found.stage]}.** {prose(found.why + how_sure(found))}"
            lines += [f"The entry: {code(found.entry, 300)}"] * bool(found.entry)
        for each in retrieved(trial, case):
            lines.append(f"The {each.arm} retrieved {listed([code(text, 160) for text in each.texts], 3) or 'nothing'}")
        return "\n  - ".join([lead, *lines])

    if not (trial.plan.has_system and harmed):
        return ""
    return f"**Where it broke.** {stages_summary(trial)}\n\n{points('', harmed, point)}"


def _harmed_group(trial: TrialRecord, group: GroupResult) -> str:
    step = "" if group.accepted else f" If it is intended: {code(accept_command(trial, group), 400)}"
    return prose(group_message(trial, group)) + step


def _the_rest(count: int, noun: str) -> str:
    return f"\n\nThe report has {plural(count - _MOST_ROWS, noun)}." if count > _MOST_ROWS else ""


def _whose(found: Mapping[str, Any]) -> str:
    groups = [f"{code(group)} as a group" for group in found.get("groups", ())]
    return f"{code(found['agent'])} on {listed([*groups, *map(code, found['cases'])])}"


def _cause(cause: Mapping[str, Any]) -> str:
    changes = cause["changes"]
    together = f"these {len(changes)} changes, only together" if len(changes) > 1 else "this change"
    lines = [
        _change(change["kind"], change["text"], change.get("before"), change.get("source"))
        for change in changes[:_MOST_POINTS]
    ]
    if len(changes) > _MOST_POINTS:
        lines.append(f"and {len(changes) - _MOST_POINTS:,} more")
    if displaced := cause.get("displaced"):
        lines.append(f"That pushes out of recall: {listed([code(text, 160) for text in displaced], 2)}")
    return "\n  - ".join([f"{_whose(cause)} is harmed by {together}:", *lines])


def _entry_change(trial: TrialRecord, place: int) -> str:
    change = trial.changes[place]
    if code_diff(change):
        return prose(f"{change.kind.capitalize()} {system_change(change)}. {reach_words(trial, place)}")
    before = change.before.text if change.before else None
    shown = _change(change.kind, change.entry.text, before, change.entry.source)
    return f"{shown} {prose(reach_words(trial, place))}".rstrip()


def _change(kind: str, text: str, before: str | None, source: str | None) -> str:
    where = f" in {source_name(source) if source == NOTES else code(source)}" if source else ""
    was = f" (was {code(before, 300)})" if kind == "edited" and before else ""
    return f"{prose(kind.capitalize())}{where}: {code(text, 300)}{was}"


def _impact(impact: Mapping[str, Any]) -> str:
    parts = [
        f"{plural(len(found), noun)} ({listed([code(each[shown]) for each in found], 3)})"
        for noun, shown in (("decision", "text"), ("action", "kind"))
        if (found := impact.get(f"{noun}s"))
    ]
    if impact.get("more"):
        parts.append(f"{impact['more']:,} more")
    return f"**Resting on what this edit changes:** {listed(parts)}." if parts else ""


def phoenix_links(trial: TrialRecord) -> Iterator[str]:
    if links := trial_links(trial):
        pairs = list(links.comparisons.items())[:_MOST_POINTS]
        shown = [f"[{code(agent)}]({quote(url, safe=':/?&=%[]')})" for agent, url in pairs]
        yield f"Compare in Phoenix: {', '.join(shown)}."


def _last_lines(trial: TrialRecord) -> Iterator[str]:
    invocation = trial.head.invocation
    yield from phoenix_links(trial)
    if not trial.conclusion.finished:
        yield f"{resume_lead(trial)}: {code(invocation.command, 400)}"
    yield (
        f"memtrial {code(trial.id)} of {code(trial.plan.name)}, from {code(invocation.control_label)} to "
        f"{code(invocation.treatment_label)}. {change_summary(trial)} {calls_summary(trial)}"
    )
