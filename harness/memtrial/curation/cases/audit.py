"""Recorded production decisions as cases, with a draft key."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from memtrial.curation.keys.draft import write_draft
from memtrial.curation.keys.recorded import need_a_key, recorded_answers
from memtrial.curation.log import content_columns, contents
from memtrial.curation.output import Written, require_output, write_rows
from memtrial.files.cells import as_text
from memtrial.files.records import from_records
from memtrial.files.tables import Table
from memtrial.grading.field_type import FIELD_TYPES, FieldType
from memtrial.grading.transcript import Transcript, Turn
from memtrial.sources.items import is_secret, without_secrets
from memtrial_agents.core.extract import json_objects
from memtrial_agents.core.json_paths import follow, steps
from memtrial_memory import Decision, DecisionStatus, InputError
from memtrial_memory.internal import TOMBSTONE


def cases_from_audit(
    decisions: Sequence[Decision], fields: Sequence[FieldType], cases_out: Path, key_out: Path
) -> tuple[Written, Written]:
    """Decisions with the same inputs make one case. With no `fields`, each member of the outputs is one."""
    require_output(cases_out)
    require_output(key_out)
    if cases_out.resolve() == key_out.resolve():
        raise InputError("Name different files for the cases and the key.")
    usable = sorted(
        (decision for decision in decisions if decision.inputs and TOMBSTONE not in (decision.inputs, decision.text)),
        key=lambda decision: decision.recorded_at,
    )
    table = from_records([(at, _inputs(decision)) for at, decision in enumerate(usable)], "The decisions", "decision")
    columns = [column for column in table.columns if column != table.find("id")]
    groups = _grouped(table, columns, usable)
    if not groups:
        raise InputError(
            f"Of {len(decisions):,} recorded decisions that match, none has inputs to make a case from. "
            "Record them with memory.decide(..., inputs=..., output=...), and check --agent and --namespace."
        )
    graded = _fields_answered(fields, [_reply(decision) for decision in usable])
    rows, answers, doubts = [], {}, {}
    for case_id, (cells, made) in groups.items():
        standing = [decision for decision in made if decision.status == DecisionStatus.VALID]
        rows.append(cells | {"id": case_id})
        answers[case_id] = recorded_answers(graded, [Transcript([Turn(_reply(each))]) for each in standing or made])
        if not standing:
            doubts[case_id] = f"decision {made[-1].id[:12]} rests on a belief that has since been withdrawn"
    skipped = len(decisions) - len(usable)
    warnings = [f"Left out {skipped:,} of the decisions, which have no inputs."] if skipped else []
    return write_rows(cases_out, ["id", *columns], rows, warnings), write_draft(key_out, graded, answers, doubts=doubts)


def _inputs(decision: Decision) -> dict[str, Any]:
    given = decision.inputs if isinstance(decision.inputs, dict) else {"input": decision.inputs}
    return {name: without_secrets(value) for name, value in given.items() if not is_secret(name)}


def _reply(decision: Decision) -> str:
    """As JSON. An output that is no object counts as the value of `decision`."""
    text = as_text(decision.output)
    return text if json_objects(text) else as_text({"decision": decision.output if text else decision.text})


def _grouped(
    table: Table, columns: Sequence[str], decisions: Sequence[Decision]
) -> dict[str, tuple[dict[str, str], list[Decision]]]:
    """By case id: the inputs' own id where it is free, else one from the first decision's."""
    groups: dict[str, tuple[dict[str, str], list[Decision]]] = {}
    ids: dict[str, str] = {}
    for row, content in zip(table.rows, contents(table, content_columns(table, columns)), strict=True):
        decision = decisions[row.number]
        if content and content not in ids:
            own = row.cells.get(table.find("id") or "", "")
            ids[content] = own if own and own not in groups else f"d{decision.id[:12]}"
            groups[ids[content]] = row.cells, []
        if content:
            groups[ids[content]][1].append(decision)
    return groups


def _fields_answered(fields: Sequence[FieldType], replies: Sequence[str]) -> list[FieldType]:
    outputs = [output for reply in set(replies) for output in json_objects(reply)]
    if not fields:
        names = sorted({name for output in outputs for name in output if steps(name) == (name,) and name != "id"})
        is_list = {name for output in outputs for name in names if isinstance(output.get(name), list)}
        tables = ({"name": name, "type": "set" if name in is_list else "text", "optional": True} for name in names)
        fields = list(map(FIELD_TYPES.validate, tables))
    answered = [field for field in need_a_key(fields) if any(follow(output, field.location) for output in outputs)]
    if not answered:
        raise InputError("No recorded output has a field of the suite. Check --agent, or each field's `path`.")
    return answered
