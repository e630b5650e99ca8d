"""The cases in the order that a reviewer needs them, and the data from which the page's script lists them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from memtrial.grading.field_type import NO_VALUE
from memtrial.reports.faults import expected
from memtrial.reports.html.groups import group_data
from memtrial.reports.html.pool import Pool
from memtrial.reports.html.shifts import Shifts
from memtrial.reports.outcomes import case_notes
from memtrial.reports.sentences import REASONS, what_changed
from memtrial.reports.systems import STAGES, diagnosis_of, how_sure, telling_run
from memtrial.reports.transcripts import DIFF_IS_CUT, has_transcript, messages_of
from memtrial.trials.case_result import CaseResult
from memtrial.trials.record import TrialRecord
from memtrial.trials.runs import Origin, Run, grade_label
from memtrial.verdicts.calls import PLACEBOS, Call
from memtrial.verdicts.words import PLACEBO_PHASES, Arm, Phase, Reason, Status, Verdict

VERDICTS = {verdict.value: verdict.replace("_", " ").capitalize() for verdict in Verdict}

_VERDICT_ORDER = {verdict: place for place, verdict in enumerate(Verdict)}
_TITLE_SAMPLE = 200


class _Key(NamedTuple):
    expected: tuple[str | None, ...]
    """For each of the agent's fields. None is ungraded."""
    role: str
    split: str
    reviewed: bool
    note: str


def in_order(cases: Sequence[CaseResult]) -> list[CaseResult]:
    """Harmed first. Within a verdict, the largest change first and those that never ran last."""

    def rank(case: CaseResult) -> tuple[int, bool, bool, float]:
        fall = -loss(case) if case.verdict is Verdict.HELPED else loss(case)
        return _VERDICT_ORDER[case.verdict], not case.runs, case.reason is Reason.STABLE, -fall

    return sorted(cases, key=rank)


def loss(case: CaseResult) -> float:
    """The fall in the share of runs that were right."""
    control, treatment = case.control, case.treatment
    return control.passed / control.runs - treatment.passed / treatment.runs if control.runs and treatment.runs else 0


def title_columns(trial: TrialRecord) -> list[str]:
    """The columns that say what a case is about: prose that differs from case to case. Failing that, all."""
    sample = list({item.case_id: item.case.columns for item in trial.plan.items[:_TITLE_SAMPLE]}.values())
    columns = [column for column in sample[0] if column != "id"]
    return [column for column in columns if _is_prose([case[column] for case in sample])] or columns


def list_data(trial: TrialRecord, cases: Sequence[CaseResult], shifts: Shifts) -> dict[str, Any]:
    bodies, keys, sayings = Pool[tuple[str, ...]](), Pool[_Key](), Pool[str]()
    kinds = Pool[tuple[Arm, Phase, int, Status, Origin, int]]()
    conversations, notes = Pool[tuple[str, ...]](), case_notes(trial)
    rows = [
        {
            "agent": case.agent,
            "case": bodies[tuple(case.item.case.columns.values())],
            "messages": conversations[tuple(messages_of(case.item))],
            "key": keys[_key(case)],
            "verdict": case.verdict,
            "reason": case.reason,
            "fields": case.fields,
            "control": case.control[:2],
            "treatment": case.treatment[:2],
            "lost": loss(case) > 0,
            "copied": case.copied,
            "accepted": case.accepted,
            "evidence": case.evidence if case.evidence is None else min(round(case.evidence, 2), 1e15),
            "said": sayings["" if all(run.passed for run in case.runs) else what_changed(case)],
            "shift": shifts.place(case),
            "marks": [kinds[_kind(run)] for run in case.runs],
            "placebos": [kinds[_kind(run)] for run in case.placebo_runs],
            "diagnosis": _diagnosis(trial, case),
            "note": sayings[notes.get((case.agent, case.case), "")],
        }
        for case in cases
    ]
    return {
        "words": {
            "verdicts": VERDICTS,
            "reasons": REASONS,
            "noValue": NO_VALUE,
            "diffIsCut": DIFF_IS_CUT,
            "stages": STAGES,
        },
        "hasSystem": trial.plan.has_system,
        "agents": [_agent(name, trial) for name in trial.plan.agents],
        "columns": list(cases[0].item.case.columns),
        "titleColumns": title_columns(trial),
        "threshold": trial.conclusion.threshold,
        "spent": trial.notes.get("holdout", {}).get("spent", []),
        "rows": _table(rows),
        "groups": group_data(trial, cases),
        "keys": _table([key._asdict() for key in keys]),
        "marks": _table([_mark(*kind) for kind in kinds]),
        "cases": list(bodies),
        "conversations": list(conversations),
        "sayings": list(sayings),
        **shifts.data(),
    }


def _table(rows: Sequence[Mapping[str, object]]) -> Mapping[str, object]:
    """The page holds the names once, and the script reads each row by them."""
    return {"names": list(rows[0]) if rows else [], "rows": [tuple(row.values()) for row in rows]}


def _agent(name: str, trial: TrialRecord) -> Mapping[str, object]:
    agent = trial.plan.agents[name]
    return {
        "name": name,
        "fields": [field.name for field in agent.fields],
        "prompt": agent.prompt and {"before": agent.prompt.before, "after": agent.prompt.after},
        "tools": [tool.name for tool in agent.prompt.tools] if agent.prompt else [],
        "alarm": name in trial.alarms,
        "retrieves": agent.retrieves,
        "readsFiles": agent.delivery.as_files,
        "hasTranscript": has_transcript(agent),
        "turnColumns": agent.settings.turns_column or (),
    }


def _diagnosis(trial: TrialRecord, case: CaseResult) -> Mapping[str, object] | None:
    if not (found := diagnosis_of(trial, case)):
        return None
    runs = [run.result.id for arm in Arm if (run := telling_run(trial, case, arm))]
    return {"stage": found.stage, "why": found.why + how_sure(found), "entry": found.entry, "runs": runs}


def _key(case: CaseResult) -> _Key:
    key = case.item.key
    values = (expected(case, field.name) if field.name in key.expected else None for field in case.item.agent.fields)
    return _Key(tuple(values), key.role, key.split, key.reviewed, key.note)


def _kind(run: Run) -> tuple[Arm, Phase, int, Status, Origin, int]:
    return run.call.arm, run.call.phase, run.call.number, run.status, run.origin, run.wrong


def _mark(arm: Arm, phase: Phase, number: int, status: Status, origin: Origin, wrong: int) -> Mapping[str, object]:
    """What a run has in common with many others."""
    outcome = grade_label(status, wrong)
    fields = [bit for bit in range(wrong.bit_length()) if wrong >> bit & 1]
    mark = {"arm": arm, "phase": phase, "number": number, "outcome": outcome, "origin": origin, "wrong": fields}
    turn = number // (PLACEBOS + 1) if phase in PLACEBO_PHASES else number
    return mark | {"placebo": Call(0, phase, number, arm).placebo, "turn": turn}


def _is_prose(texts: Sequence[str]) -> bool:
    wordy = sum(text.count(" ") > 1 or not text.isascii() for text in texts)
    return 2 * len(set(texts)) > len(texts) and 3 * wordy > len(texts)
