"""`memtrial key`."""

import json
from contextlib import suppress
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import Any

import click

import memtrial
from memtrial.cli import curating
from memtrial.cli.options import (
    OUTPUT_FILE,
    call_options,
    encoding_option,
    store_options,
    suite_argument,
    trial_argument,
    where_options,
)
from memtrial.cli.output import print_table, say, warn
from memtrial.cli.report_files import write_json
from memtrial.wording import listed, plural

_MOST_SHOWN = 100
_json_option = click.option("--json", "json_file", type=OUTPUT_FILE, help="Write it all to this file.")
_csv_option = click.option("--csv", "csv_file", type=OUTPUT_FILE, help="Write the list for a spreadsheet.")


@click.group("key")
def command() -> None:
    """Draft, review, approve and compare answer keys."""


@command.command()
@suite_argument
@click.option("--control", metavar="MEMORY", help="Draft from the agent's usual answer with this memory.")
@click.option("--log", type=click.Path(path_type=Path), help="Draft from this log instead, matching rows by id.")
@click.option("--agent", metavar="NAME", help="Needed when the suite has several.")
@click.option("--out", type=OUTPUT_FILE, help="A new file. Default: the agent's answer_key.")
@click.option("--field", "fields", multiple=True, metavar="NAME", help="Only this field. Repeatable.")
@click.option("--missing", is_flag=True, help="Only the cases that the agent's key has no row for.")
@curating.mapping_option("--column", "FIELD=COLUMN", "The log's column for a field, if named otherwise. Repeatable.")
@click.option("--reply-column", metavar="NAME", help="The log's column of whole replies.")
@click.option("--id-column", metavar="NAME", help="The log's column of ids. Default: as in the cases.")
@click.option("--sheet", metavar="NAME", help="The log's sheet, in a workbook.")
@click.option("--repetitions", type=click.IntRange(1, 100), metavar="N", help="Runs for each case.")
@encoding_option
@call_options
@store_options
def draft(suite: Path, control: str | None, log: Path | None, **options: Any) -> None:
    """Start an answer key, with every row marked unreviewed and the unstable ones flagged."""
    from memtrial.curation.keys.draft import Draft, draft_from_log
    from memtrial.curation.log import Log

    columns, reply_column = options.pop("columns"), options.pop("reply_column")
    id_column, sheet, repetitions = options.pop("id_column"), options.pop("sheet"), options.pop("repetitions")
    if bool(control) == bool(log or columns or reply_column):
        raise click.UsageError("Draft from either --control MEMORY or --log FILE.")
    load = curating.memory_loader(suite, options.pop("db"), options.pop("namespace"))
    planned = Draft.plan(suite, *(options.pop(name) for name in ("agent", "fields", "out", "missing", "encoding")))
    encoding = planned.suite.settings.encoding
    if control:
        from memtrial.curation.keys.usual_answers import draft_from_control
        from memtrial.options import CallOptions

        calling = CallOptions.of({**options, "progress": True})
        written = draft_from_control(planned, load(control, encoding, planned.suite.memory_files), repetitions, calling)
    else:
        cases = planned.suite.cases
        source = Log(cases.table, cases.id_column)
        if log:
            source = Log.read(log, curating.decoder_for(encoding), id_column, sheet, cases.id_column)
        written = draft_from_log(planned, source, columns, reply_column)
    curating.tell(written, "row", curating.REVIEW_ADVICE)


@command.command()
@trial_argument
@click.option("--agent", metavar="NAME", help="Only this agent's key.")
@click.option("--all", "everything", is_flag=True, help="Every case that the control mostly fails, `help` cases too.")
@click.option("--draft", "drafts", is_flag=True, help="List the rows that nobody has reviewed instead. Needs no trial.")
@_json_option
@_csv_option
@where_options
def review(
    trial: str | None, agent: str | None, everything: bool, json_file: Path | None, csv_file: Path | None, **store: Any
) -> None:
    """List the cases whose baseline is wrong, beside what the agent said. The default is the latest trial.

    --csv writes a sheet for a person to fill in, which `memtrial key approve` reads.
    """
    from memtrial.curation.keys.review import SHEET_COLUMNS, review_drafts, review_key, sheet_row
    from memtrial.files.writing import write_csv
    from memtrial_memory.internal import excerpt

    if (drafts := store.pop("drafts")) and (trial or everything):
        raise click.UsageError("--draft reads the keys and not a trial, so it takes neither TRIAL nor --all.")
    stored = None if drafts else memtrial.load(trial, **store)
    doubts = review_key(stored, agent, everything) if stored else review_drafts(store["suite"] or Path(), agent)
    rows = list(map(sheet_row, doubts))
    _require_no_answers(csv_file)
    if json_file:
        document = {"format": 1, "trial": stored and stored.id, "doubts": list(map(asdict, doubts))}
        write_json(json_file, json.dumps(document, indent=2) + "\n")
    if csv_file:
        write_csv(csv_file, SHEET_COLUMNS, rows)
    cases = [list(fields) for _, fields in groupby(rows, key=lambda row: (row["agent"], row["case"]))]
    for fields in cases[:_MOST_SHOWN]:
        first = fields[0]
        say(f"{first['agent']} {first['case']}: {excerpt(first['text'], 300)}", bold=True)
        for row in fields:
            said = f"; the agent said {row['said']}" if stored else ""
            say(f"  {row['field']}: the key expects {' · '.join(row['expected'].splitlines())}{said}")
        say(f"  note: {excerpt(first['note'], 300)}\n" if first["note"] else "")
    more = f" These are the first {_MOST_SHOWN}; --csv writes them all." if len(cases) > _MOST_SHOWN else ""
    if not stored:
        advice = " `memtrial key approve` takes a filled-in --csv sheet, --case ID or --all." if cases else ""
        say(f"Nobody has reviewed {plural(len(cases), 'row')}.{more}{advice}" if cases else "No row is a draft.")
        return
    advice = " Correct the key, accept both values as a|b, or set `role` to help." if cases else ""
    say(f"The baseline is wrong in {plural(len(cases), 'case')} of trial {stored.id}.{more}{advice}")
    if unrun := sum(not case.control.runs for case in stored.cases if agent in (None, case.agent)):
        say(f"{plural(unrun, 'case')} had no control run to judge by. `memtrial run --run-unaffected` runs every case.")


def _require_no_answers(sheet: Path | None) -> None:
    """A list may be written again, but a person's answers are never overwritten."""
    from memtrial.files.tables import Row, read_table

    rows: list[Row] = []
    if sheet and sheet.is_file() and not sheet.absolute().is_relative_to("/dev"):
        with suppress(memtrial.InputError):
            rows = read_table(sheet).rows
    if any(row.cells.get("answer") or row.cells.get("reviewed") for row in rows):
        raise memtrial.InputError(f"{sheet} holds reviewed answers, and is never overwritten. Name a new file.")


@command.command()
@click.argument("sheet", required=False, type=click.Path(path_type=Path))
@click.option("--case", "cases", multiple=True, metavar="ID", help="Approve this case's row as it stands. Repeatable.")
@click.option("--all", "everything", is_flag=True, help="Approve every drafted row that is not flagged as unstable.")
@click.option("--agent", metavar="NAME", help="Only this agent's key.")
@click.option("--suite", type=click.Path(path_type=Path), default=".", help="Default: memtrial.toml.")
@encoding_option
def approve(
    sheet: Path | None, cases: tuple[str, ...], everything: bool, agent: str | None, suite: Path, encoding: str | None
) -> None:
    """Put reviewed answers into the key, and mark their rows as reviewed. The rest of its file stays as it is.

    SHEET is one from `memtrial key review --csv`, with yes under `reviewed` or a new value under `answer`.
    """
    from memtrial.curation.keys.approve import approve as approve_rows

    if not (sheet or cases or everything):
        raise click.UsageError("Say what was reviewed: a SHEET from `memtrial key review --csv`, --case ID or --all.")
    keys, warnings = approve_rows(suite, sheet, cases, everything, agent, curating.decoder_for(encoding))
    for warning in warnings:
        warn(warning)
    for key in keys:
        left = f" Still a draft: {plural(key.unreviewed, 'row')}." if key.unreviewed else ""
        say(f"{key.name}: approved {plural(key.approved, 'row')} and changed {plural(key.corrected, 'cell')}.{left}")


@command.command()
@click.argument("a", type=click.Path(path_type=Path))
@click.argument("b", type=click.Path(path_type=Path))
@curating.optional_suite
@encoding_option
@_json_option
@_csv_option
def compare(
    a: Path, b: Path, suite: Path | None, encoding: str | None, json_file: Path | None, csv_file: Path | None
) -> None:
    """Show two labellers' agreement, as Cohen's kappa for each field, and their disagreements."""
    from memtrial.curation.keys.agreement import compare_keys
    from memtrial.files.writing import write_csv

    _require_no_answers(csv_file)
    found = compare_keys(a, b, curating.decoder_for(encoding), curating.optional_settings(suite, encoding))
    rows = [(row.case, row.field, row.a, row.b) for row in found.disagreements]
    if json_file:
        write_json(json_file, json.dumps({"format": 1, **asdict(found)}, indent=2) + "\n")
    if csv_file:
        write_csv(csv_file, ["case", "field", "a", "b", "answer"], [(*row, "") for row in rows])
    alone = ((a, found.only_in_a), (b, found.only_in_b))
    for warning in (*found.warnings, *(f"Only {path} has the cases {listed(ids)}." for path, ids in alone if ids)):
        warn(warning)
    print_table(
        ["Field", "Cases", "Agreed", "Cohen's kappa"],
        [
            (field.field, field.cases, field.agreed, "undefined" if field.kappa is None else f"{field.kappa:.3f}")
            for field in found.fields
        ],
    )
    more = f" These are the first {_MOST_SHOWN}; --csv writes them all." if len(rows) > _MOST_SHOWN else ""
    say(f"\n{plural(len(rows), 'disagreement')}.{more}")
    if rows:
        print_table(["Case", "Field", str(a), str(b)], rows[:_MOST_SHOWN])
