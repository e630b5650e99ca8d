"""Drafting an answer key from what was said before. A draft records habit, not truth, until someone reviews it."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from memtrial.curation.keys.recorded import NOTHING_TO_GRADE, need_a_key, recorded_answers
from memtrial.curation.log import Log, content_columns, contents, require_column
from memtrial.curation.output import Written, require_output, write_rows
from memtrial.files.ids import IdMatcher
from memtrial.files.nested import nested_value
from memtrial.files.tables import Row
from memtrial.grading.checks.base import Check
from memtrial.grading.checks.text import SimilarField
from memtrial.grading.field_type import FieldType
from memtrial.grading.grade import Answer
from memtrial.grading.transcript import Transcript, Turn
from memtrial.grading.values import Checked, Invalid, NotAValueError, Value, fold
from memtrial.suite import Suite, read_suite
from memtrial.suite.key_cells import UNGRADED, KeyColumn, as_cell
from memtrial.suite.problems import Problems
from memtrial.wording import listed
from memtrial_memory import InputError
from memtrial_memory.internal import excerpt, not_one_of

Answers = Mapping[str, Sequence[Answer | None]]
"""What was said about each case. None is a crash, or a reply with no answer in it."""


@dataclass(frozen=True)
class Draft:
    """What is to be drafted."""

    suite: Suite
    agent: str
    fields: tuple[FieldType, ...]
    case_ids: tuple[str, ...]
    out: Path
    warnings: Sequence[str]
    """About the cases, and not the key, which may not exist yet."""

    @classmethod
    def plan(
        cls, path: Path, agent: str | None, fields: Sequence[str], out: Path | None, missing: bool, encoding: str | None
    ) -> "Draft":
        """With `missing`, only the cases that the agent's key lacks."""
        problems = Problems()
        suite = read_suite(path, problems, Problems(), encoding)
        problems.raise_errors()
        settings = suite.settings
        if agent is None and len(settings.agents) > 1:
            raise InputError(f"Say whose key to draft, with --agent: {', '.join(settings.agents)}.")
        agent = agent or next(iter(settings.agents))
        if agent not in settings.agents:
            raise InputError(f"--agent: {not_one_of(agent, settings.agents)}")
        if unknown := next((name for name in fields if name not in settings.fields), None):
            raise InputError(f"The field {not_one_of(unknown, settings.fields)}")
        out = out or suite.path.parent / (settings.agents[agent].answer_key or "key.csv")
        require_output(out)
        key = suite.keys.get(agent)
        case_ids = tuple(case_id for case_id in suite.cases.by_id if not (missing and key and case_id in key.rows))
        if not case_ids:
            raise InputError(f"The key of {agent} already has a row for every case.")
        chosen = [field for name, field in settings.fields.items() if name in fields]
        has_columns = key and settings.agents[agent].answer_key
        graded = need_a_key(chosen or (key.fields if key and has_columns else settings.fields.values()))
        if not graded:
            raise InputError(
                "There is nothing to draft: the suite already says what these fields expect of every case."
            )
        if not settings.agents[agent].answer_key:
            problems.warnings.append(f'To use this key, give agents.{agent} the setting answer_key = "{out.name}".')
        return cls(suite, agent, tuple(graded), case_ids, out, problems.warnings)

    def write(self, answers: Answers, warnings: Sequence[str] = ()) -> Written:
        said = {case_id: answers.get(case_id, ()) for case_id in self.case_ids}
        return write_draft(self.out, self.fields, said, [*self.warnings, *warnings])


def draft_from_log(draft: Draft, log: Log, columns: Mapping[str, str], reply_column: str | None = None) -> Written:
    """`columns` says which column holds a field. `reply_column` holds whole JSON replies instead."""
    table = log.table
    found = {name: require_column(table, column) for name, column in columns.items()}
    if unknown := next((name for name in found if name not in draft.suite.settings.fields), None):
        raise InputError(f"--column: {not_one_of(unknown, draft.suite.settings.fields)}")
    if reply_column:
        found = {"": require_column(table, reply_column)}
        if draft.suite.settings.agents[draft.agent].turns_column:  # the column has only each conversation's last reply
            draft = replace(draft, fields=tuple(field for field in draft.fields if not isinstance(field.turn, int)))
    else:
        found = {field.name: column for field in draft.fields if (column := table.find(field.name))} | found
        draft = replace(draft, fields=tuple(f for name, f in draft.suite.settings.fields.items() if name in found))
        if not draft.fields:
            raise InputError(
                f"{table.name} has no column named after a field, only {excerpt(', '.join(table.columns), 200)}. "
                "Say where each is with --column FIELD=COLUMN, or name a column of JSON replies with --reply-column."
            )
    readers = {} if reply_column else {field.name: KeyColumn(field, table, found[field.name]) for field in draft.fields}

    def answers(own: Sequence[Row]) -> Sequence[Answer | None]:
        if reply_column:
            return recorded_answers(draft.fields, [Transcript([Turn(row.cells[found[""]])]) for row in own])
        return [{name: _logged(reader, row.cells[found[name]]) for name, reader in readers.items()} for row in own]

    rows = _rows_by_case(draft.suite, log, set(found.values()))
    if not any(case_id in rows for case_id in draft.case_ids):
        raise InputError(f"{table.name} has no row with the id of a case. Name its id column with --id-column.")
    cases = draft.suite.cases
    warnings = [
        f'Agents see the column "{column}" of the cases, which holds the answers. Remove it there.'
        for column in found.values()
        if cases.table.find(column) in cases.other_names
    ]
    return draft.write({case_id: answers(rows.get(case_id, ())) for case_id in draft.case_ids}, warnings)


def write_draft(
    out: Path,
    fields: Sequence[FieldType],
    answers: Answers,
    warnings: Sequence[str] = (),
    doubts: Mapping[str, str] | None = None,
    notes: Mapping[str, str] | None = None,
) -> Written:
    """`doubts` are further reasons to flag a case, and `notes` are remarks that flag nothing."""
    rows = [{"id": case_id, **_drafted(fields, said, (doubts or {}).get(case_id))} for case_id, said in answers.items()]
    for row in rows if notes else ():
        row["note"] = "; ".join(filter(None, (row["note"], (notes or {}).get(row["id"]))))
    unstable = [row["id"] for row in rows if row.get("unstable") == "yes"]
    flagged = [f"These rows are flagged as unstable, so check them first: {listed(unstable)}."] if unstable else []
    if checks := [
        each.name for each in fields if isinstance(each, Check) and all(row[each.name] == UNGRADED for row in rows)
    ]:
        flagged.append(
            f"No run suggests what to expect of {listed(checks)}. Replace each * there that you want graded."
        )
    columns = dict.fromkeys(["id", *(field.name for field in fields), "role", "split", "reviewed", "unstable", "note"])
    return write_rows(out, list(columns), rows, [*warnings, *flagged])


def _drafted(fields: Sequence[FieldType], said: Sequence[Answer | None], doubt: str | None) -> dict[str, str]:
    cells, remarks = {}, [doubt] if doubt else [] if said else ["nothing was said about this case"]
    for field in fields:
        usable: Counter[str] = Counter()
        unusable: Counter[str] = Counter()
        spellings: dict[str, str] = {}
        for answer in said:
            value = Invalid("", "") if answer is None else answer.get(field.name)
            assert not isinstance(value, Checked)  # that takes a key
            if value is NOTHING_TO_GRADE:
                usable[UNGRADED] += 1
            elif isinstance(value, Invalid):
                unusable[f'unusable "{value.given}"' if value.given else "no answer"] += 1
            elif value is None and not field.optional:
                unusable["no answer"] += 1
            else:
                cell = _cell(field, value)
                usable[spellings.setdefault(fold(cell), cell)] += 1
        cells[field.name] = usable.most_common(1)[0][0] if usable else UNGRADED
        if unusable or len(usable) > 1:
            tally = (
                f"{excerpt(cell, 60) or 'no value'} {times}/{len(said)}"
                for cell, times in (usable + unusable).most_common(5)
            )
            remarks.append(f"{field.name}: {', '.join(tally)}")
    marks = {"role": "guard", "split": "dev", "reviewed": "no", "unstable": "yes" if remarks else "no"}
    return {**marks, "note": "; ".join(remarks), **cells}


def _cell(field: FieldType, value: Value) -> str:
    if isinstance(field, Check) and isinstance(value, tuple):
        return "\n".join(value)
    if (
        isinstance(field, SimilarField) and isinstance(value, str) and value and nested_value(value) is not None
    ):  # or it would list alternatives
        return json.dumps([value], ensure_ascii=False)
    return as_cell(value)


def _logged(reader: KeyColumn, cell: str) -> Value | Invalid:
    try:
        return next(iter(reader.accepted(cell.replace("|", "\\|"))), Invalid(cell, ""))
    except NotAValueError as error:
        return Invalid(excerpt(cell, 40), str(error))


def _rows_by_case(suite: Suite, log: Log, answer_columns: set[str]) -> dict[str, list[Row]]:
    """A case's own rows, and those that repeat it under another id: together they show how stable its answer is."""
    matcher = IdMatcher(suite.cases.by_id)
    shared = [found for column in suite.cases.other_names if (found := log.table.find(column))]
    compared = content_columns(log.table, [column for column in shared if column not in answer_columns])
    rows = [
        (matcher.find(log.id_of(row)), content, row)
        for row, content in zip(log.table.rows, contents(log.table, compared), strict=True)
    ]
    owners = {content: case_id for case_id, content, _ in rows if case_id and content}
    by_case: dict[str, list[Row]] = {}
    for case_id, content, row in rows:
        if owner := case_id or owners.get(content):
            by_case.setdefault(owner, []).append(row)
    return by_case
