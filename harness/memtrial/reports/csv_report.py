"""A trial as a table, with a row for each agent and case. As CSV it is safe to open in a spreadsheet."""

import csv
import io

from memtrial.files.cells import as_text, defuse
from memtrial.reports.coverage import changes_received
from memtrial.reports.groups import harmed_groups
from memtrial.reports.outcomes import case_notes
from memtrial.reports.sentences import what_changed
from memtrial.reports.systems import diagnosis_of, where_it_broke
from memtrial.trials.record import TrialRecord
from memtrial.trials.usage import Usage, mean_tokens
from memtrial.verdicts.words import ARMS


def case_rows(trial: TrialRecord) -> list[dict[str, object]]:
    rows, notes = [], case_notes(trial)
    labels: dict[tuple[str, str], list[str]] = {}
    for group in harmed_groups(trial):
        for case_id in group.cases:
            labels.setdefault((group.agent, case_id), []).append(group.label)
    for case in trial.cases:
        row: dict[str, object] = {
            "agent": case.agent,
            "case": case.case,
            "verdict": case.verdict.value,
            "reason": case.reason.value,
            "fields": ", ".join(case.fields),
            "role": case.role,
            "split": case.split,
            "copied": case.copied,
        }
        for arm, tokens in zip(ARMS, mean_tokens(case.runs) or (None, None), strict=True):
            usage = Usage.of([run for run in case.runs if run.call.arm is arm])
            row |= {f"{arm}_{name}": getattr(usage, name) for name in ("passed", "runs", "crashed", "missing", "cost")}
            row |= {f"{arm}_mean_tokens": tokens, f"{arm}_median_seconds": usage.median_seconds}
        row |= {f"case.{column}": text for column, text in case.item.case.columns.items() if column != "id"}
        row |= {"accepted": case.accepted, "changes": changes_received(trial, case)}
        row |= {"harmed_groups": "; ".join(labels.get((case.agent, case.case), ()))}
        row |= {"placebo_runs": len(case.placebo_runs), "note": notes.get((case.agent, case.case), "")}
        row["what_changed"] = what_changed(case)
        if trial.plan.has_system:
            found = diagnosis_of(trial, case)
            row |= {"stage": found.stage.value if found else "", "where_it_broke": where_it_broke(found)}
        rows.append(row)
    return rows


def render_csv(trial: TrialRecord) -> str:
    return as_csv(case_rows(trial))


def as_csv(rows: list[dict[str, object]]) -> str:
    text = io.StringIO()
    columns = list(dict.fromkeys(column for row in rows for column in row))
    # Unquoted, "a;=1+1" would start a cell with a formula wherever the separator is a semicolon.
    writer = csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n")
    writer.writerow(map(defuse, columns))
    writer.writerows([defuse(as_text(row.get(column))) for column in columns] for row in rows)
    # Without the mark, Excel reads UTF-8 in the system's code page.
    return text.getvalue() if text.getvalue().isascii() else "\ufeff" + text.getvalue()
