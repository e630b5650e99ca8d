"""A row for each agent and case, safe to open in a spreadsheet."""

import csv
import io

from memtrial.files.cells import as_text, defuse
from memtrial.reports.rows import case_rows
from memtrial.trials.record import TrialRecord


def render_csv(trial: TrialRecord) -> str:
    rows, text = case_rows(trial), io.StringIO()
    columns = list(dict.fromkeys(column for row in rows for column in row))
    # Unquoted, "a;=1+1" would start a cell with a formula wherever the separator is a semicolon.
    writer = csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n")
    writer.writerow(map(defuse, columns))
    writer.writerows([defuse(as_text(row.get(column))) for column in columns] for row in rows)
    # Without the mark, Excel reads UTF-8 in the system's code page.
    return text.getvalue() if text.getvalue().isascii() else "\ufeff" + text.getvalue()
