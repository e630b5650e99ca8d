"""The JSON report, for scripts. Names are added to format 1, and never removed or changed."""

import json
from dataclasses import asdict
from typing import Any

from memtrial.reports.faults import Failure, usual_failure
from memtrial.reports.groups import suite_state
from memtrial.reports.outcomes import case_notes
from memtrial.reports.placebos import placebo_usage
from memtrial.reports.sentences import headline
from memtrial.reports.systems import diagnosis_of, retrieved
from memtrial.reports.transcripts import exchanges
from memtrial.reports.warnings import all_warnings
from memtrial.trials.case_result import CaseResult, Placebos
from memtrial.trials.format1 import rules_data
from memtrial.trials.groups import GroupResult
from memtrial.trials.record import TrialRecord
from memtrial.trials.runs import Run
from memtrial.trials.untested import Untested
from memtrial_agents.core.details import read_details
from memtrial_agents.systems.retrieval import read_retrieval
from memtrial_memory.internal import EntryChange, from_micros

_PLACEBO_USAGE = ("runs", "crashed", "missing", "input_tokens", "output_tokens", "cost")
_MOST_CASES = 100  # for each change. The CSV has them all


def render_json(trial: TrialRecord) -> str:
    # A line for each group and case keeps a large report small, and lets grep and diff work on it.
    report, lists = report_data(trial), ""
    for name in ("groups", "cases"):
        lines = ",".join(f"\n    {json.dumps(each, ensure_ascii=False)}" for each in report.pop(name))
        lists += f',\n  "{name}": [{lines}\n  ]'
    return f"{json.dumps(report, indent=2, ensure_ascii=False)[:-2]}{lists}\n}}\n"


def report_data(trial: TrialRecord) -> dict[str, Any]:
    settings, undelivered = trial.plan.settings, set(map(id, trial.undelivered))
    notes = case_notes(trial)
    placebos = {
        agent: {name: getattr(usage, name) for name in _PLACEBO_USAGE} for agent, usage in placebo_usage(trial).items()
    }
    return {
        "format": 1,
        "trial": trial.id,
        "suite": trial.plan.name,
        "gate": trial.gate,
        "headline": headline(trial),
        "control": trial.control,
        "treatment": trial.treatment,
        "created": from_micros(trial.head.created_at).isoformat(timespec="seconds"),
        "finished": trial.conclusion.finished,
        "whole_suite": settings.whole_suite,
        "settings": {**rules_data(settings.rules), "strict": settings.strict, "untested": settings.untested},
        "command": trial.head.invocation.command,
        "calls": trial.calls._asdict(),
        "alarms": list(trial.alarms),
        "warnings": all_warnings(trial),
        "agents": {
            agent: {
                "verdicts": trial.conclusion.counts[agent],
                "suite_p": trial.conclusion.suite_p.get(agent),
                "suite_test": suite_state(trial, agent).replace(" ", "_"),
                **{arm: asdict(usage) for arm, usage in arms.items()},
                "placebos": placebos.get(agent),
            }
            for agent, arms in trial.usage.items()
        },
        "changes": [
            _change(change)
            | {"delivered": id(change) not in undelivered, "reached": len(cases), "cases": cases[:_MOST_CASES]}
            for change, cases in zip(trial.changes, trial.reach.cases, strict=True)
        ],
        "delivery_changes": trial.plan.delivery_changes,
        "untested": [_untested(each) for each in trial.untested],
        "changes_without_a_case": 0 if trial.plan.erased else len(trial.reach.without_a_case),
        "token_changes": [asdict(change) for change in trial.token_changes],
        **{kind: trial.notes.get(kind) for kind in ("blame", "impact", "holdout", "builds")},
        "groups": [_group(group) for group in trial.groups],
        "cases": [_case(trial, case) | {"note": notes.get((case.agent, case.case), "")} for case in trial.cases],
    }


def runs_data(case: CaseResult) -> list[dict[str, Any]]:
    """What the report's own JSON leaves out, since it is most of a trial."""
    return [_run(case, run) for run in (*case.runs, *case.placebo_runs)]


def _run(case: CaseResult, run: Run) -> dict[str, Any]:
    workspace, retrieval = read_details(run.attempt.details).workspace, run.attempt.retrieval
    return {
        "id": run.result.id,
        "arm": run.call.arm,
        "phase": run.call.phase,
        "outcome": run.label,
        "turns": [turn._asdict() | {"calls": [call._asdict() for call in turn.calls]} for turn in exchanges(case, run)],
        "workspace": workspace and asdict(workspace),
        "retrieved": [hit._asdict() for hit in read_retrieval(retrieval).hits] if retrieval else None,
    }


def _untested(untested: Untested) -> dict[str, Any]:
    change = (
        _change(untested.change) if untested.change else dict.fromkeys(("kind", "key", "source", "before", "after"))
    )
    return change | {name: getattr(untested, name) for name in ("reason", "agent", "why", "next_step", "accepted")}


def _change(change: EntryChange) -> dict[str, Any]:
    return {
        "kind": change.kind,
        "key": change.entry.key,
        "source": change.entry.source,
        "before": change.before and change.before.text,
        "after": change.after and change.after.text,
    }


def _group(group: GroupResult) -> dict[str, Any]:
    names = ("agent", "by", "value", "verdict", "reason", "control", "treatment", "field", "evidence", "accepted")
    rest = {"placebos": _placebos(group.placebos), "cases": group.cases, "left_out": group.left_out}
    return {name: getattr(group, name) for name in names} | rest


def _placebos(placebos: Placebos | None) -> dict[str, Any] | None:
    return placebos._asdict() if placebos else None


def _failure(failure: Failure) -> dict[str, Any]:
    return {
        "arm": failure.run.call.arm,
        "run": failure.run.result.id,
        "outcome": failure.run.label,
        "alike": failure.alike,
        "fields": [
            {
                "field": fault.field.name,
                "expected": fault.expected,
                "found": fault.found,
                "turn": fault.turn or None,
                "quote": fault.quote,
            }
            for fault in failure.faults
        ],
        "changed_files": failure.changed_files,
    }


def _case(trial: TrialRecord, case: CaseResult) -> dict[str, Any]:
    failure, diagnosis = usual_failure(case), diagnosis_of(trial, case)
    return {
        "agent": case.agent,
        "case": case.case,
        "verdict": case.verdict,
        "reason": case.reason,
        "fields": case.fields,
        "control": {"passed": case.control.passed, "runs": case.control.runs},
        "treatment": {"passed": case.treatment.passed, "runs": case.treatment.runs},
        "crashed": {"control": case.control.crashed, "treatment": case.treatment.crashed},
        "missing": {"control": case.control.missing, "treatment": case.treatment.missing},
        "role": case.role,
        "split": case.split,
        "copied": case.copied,
        "evidence": case.evidence,
        "accepted": case.accepted,
        "placebos": _placebos(case.placebos),
        "placebo_runs": len(case.placebo_runs),
        "what_changed": str(failure or ""),
        "failure": failure and _failure(failure),
        "diagnosis": diagnosis and diagnosis._asdict(),
        "retrieved": {each.arm: [hit._asdict() for hit in each.hits] for each in retrieved(trial, case)} or None,
    }
