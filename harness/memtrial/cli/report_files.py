"""The files that `run` and `report` write."""

import os
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import click

from memtrial.cli.options import OUTPUT_FILE, Command

if TYPE_CHECKING:
    from memtrial.trials.trial import Trial

# For each option: the module of memtrial.reports whose render_NAME draws it, and its help.
_FORMATS = {
    "html": ("html", "The report, as one page that needs no network. Default: reports/TRIAL.html beside the suite."),
    "json": ("json_report", "The verdicts, for scripts."),
    "markdown": ("markdown", "A short summary, for a pull request comment or GITHUB_STEP_SUMMARY."),
    "junit": ("junit", "JUnit XML, with a test for each agent and case."),
    "csv": ("csv_report", "A row for each agent and case, safe to open in a spreadsheet."),
}


def output_options(command: Command) -> Command:
    for name, (_, help) in reversed(_FORMATS.items()):
        command = click.option(f"--{name}", type=OUTPUT_FILE, metavar="FILE", help=help)(command)
    return command


def take_outputs(options: dict[str, object]) -> dict[str, Path]:
    """Remove the output options, and refuse now a path that would be refused once the calls are paid for."""
    outputs = {name: path for name in _FORMATS if isinstance(path := options.pop(name), Path)}
    for name, path in outputs.items():
        nearest = next(candidate for candidate in (path, *path.absolute().parents) if candidate.exists())
        if not os.access(nearest, os.W_OK) or (nearest != path and not nearest.is_dir()):
            raise click.BadParameter(f"cannot write {path}, because of {nearest}.", param_hint=f"--{name}")
    return outputs


def write_outputs(trial: "Trial", outputs: Mapping[str, Path], folder: Path) -> None:
    """`folder` is where the HTML report goes if no file at all is asked for."""
    from memtrial.cli.output import say
    from memtrial.files.text import display_name
    from memtrial.files.writing import write_atomic

    for name, path in (outputs or {"html": folder / "reports" / f"{trial.id}.html"}).items():
        render = getattr(import_module(f"memtrial.reports.{_FORMATS[name][0]}"), f"render_{name}")
        write_atomic(path, render(trial))
        say(f"{'Report' if name == 'html' else 'Wrote'}: {display_name(path)}")
