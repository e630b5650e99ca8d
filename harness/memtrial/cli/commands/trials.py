import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from memtrial.cli.options import OUTPUT_FILE, where_options
from memtrial.cli.report_files import write_json

if TYPE_CHECKING:
    from memtrial.api import TrialSummary

_CSV_COLUMNS = (
    *("id", "updated_at", "suite", "control_label", "treatment_label", "control", "treatment"),
    *("gate", "finished", "whole_suite", "harmed", "inconclusive", "helped", "no_change", "alarms", "obstacles"),
    *("harmed_groups", "fragile", "experiment"),
)


@click.command()
@click.option(
    "--limit", type=click.IntRange(1, 100_000), default=20, show_default=True, metavar="N", help="The most to list."
)
@click.option("--json", "json_file", type=OUTPUT_FILE, metavar="FILE", help="Write the list here, for scripts.")
@click.option("--csv", "csv_file", type=OUTPUT_FILE, metavar="FILE", help="Write the list here, for a spreadsheet.")
@where_options
def command(limit: int, json_file: Path | None, csv_file: Path | None, **where: Any) -> None:
    """List the stored trials, the latest first, with what stands against promoting each."""
    from memtrial import Project
    from memtrial.cli.output import say, table
    from memtrial.files.text import display_name
    from memtrial.files.writing import write_csv

    with Project.open(**where, create=False) as project:
        trials = project.trials(limit)
    if json_file:
        write_json(json_file, json.dumps(list(map(_data, trials)), indent=2, ensure_ascii=False) + "\n")
    if csv_file:
        write_csv(csv_file, _CSV_COLUMNS, map(_csv_row, trials))
    if written := [display_name(path) for path in (json_file, csv_file) if path]:
        say(f"Wrote: {', '.join(written)}", err=True)  # the file may be standard output
        return
    rows = [
        [
            *(each.id, f"{each.updated_at:%Y-%m-%d %H:%M}", each.suite),
            *(each.control_label, each.treatment_label, each.findings, each.state),
        ]
        for each in trials
    ]
    headers = ["trial", "when (UTC)", "suite", "control", "treatment", "found", "gate"]
    if any(each.experiment for each in trials):
        headers.append("experiment")
        rows = [[*row, each.experiment or ""] for row, each in zip(rows, trials, strict=True)]
    table(headers, rows, "There is no trial yet. `memtrial run` makes one.")


def _data(trial: "TrialSummary") -> dict[str, Any]:
    return asdict(trial) | {"updated_at": trial.updated_at.isoformat(timespec="seconds")}


def _csv_row(trial: "TrialSummary") -> dict[str, Any]:
    from memtrial import Verdict

    counts = {verdict.value: sum(own.get(verdict, 0) for own in trial.verdicts.values()) for verdict in Verdict}
    groups = "; ".join(f"{agent}: {label}" for agent, label in trial.harmed_groups)
    lists = {"alarms": ", ".join(trial.alarms), "obstacles": "; ".join(trial.obstacles), "harmed_groups": groups}
    return _data(trial) | counts | lists
