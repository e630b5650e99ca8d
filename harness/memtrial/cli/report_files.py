"""The files that `run` and `report` write."""

import os
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import click

from memtrial.cli.options import OUTPUT_FILE, Command

if TYPE_CHECKING:
    from memtrial.results import Trial

# For each option: the module of memtrial.reports whose render_NAME draws it, and its help.
_FORMATS = {
    "html": ("html", "The report, as one page that needs no network. Default: reports/TRIAL.html beside the suite."),
    "json": ("json_report", "The verdicts, for scripts."),
    "markdown": ("markdown", "A short summary, for a pull request comment or GITHUB_STEP_SUMMARY."),
    "junit": ("junit", "JUnit XML, with a test for each agent and case."),
    "csv": ("csv_report", "A row for each agent and case, safe to open in a spreadsheet."),
}
_WITH_LINKS = ("html", "markdown")
_STREAMS = ("/dev/std", "/dev/fd/")


def output_options(command: Command) -> Command:
    for name, (_, help) in reversed(_FORMATS.items()):
        command = click.option(f"--{name}", type=OUTPUT_FILE, metavar="FILE", help=help)(command)
    return command


def take_outputs(options: dict[str, object]) -> dict[str, Path]:
    """Remove the output options, and refuse now a path that would be refused once the calls are paid for."""
    from memtrial.files.writing import require_writable

    outputs = {name: path for name in _FORMATS if isinstance(path := options.pop(name), Path)}
    for path in outputs.values():
        require_writable(path)
    return outputs


def write_outputs(trial: "Trial", outputs: Mapping[str, Path], folder: Path | None = None) -> None:
    """If no file at all is asked for, the HTML report goes to `folder`, by default that of the trial's suite."""
    from memtrial.cli.output import say
    from memtrial.files.text import display_name

    for name, path in _or_default(outputs, trial, folder).items():
        _write(trial, name, path)
        say(f"{'Report' if name == 'html' else 'Wrote'}: {display_name(path)}")


def redraw_outputs(trial: "Trial", outputs: Mapping[str, Path], folder: Path) -> None:
    """After `write_outputs`, once the trial has gained links. A stream has had its copy, and gets no second one."""
    for name, path in _or_default(outputs, trial, folder).items():
        if name in _WITH_LINKS and path.is_file() and not path.as_posix().startswith(_STREAMS):
            _write(trial, name, path)


def _or_default(outputs: Mapping[str, Path], trial: "Trial", folder: Path | None) -> Mapping[str, Path]:
    beside_suite = Path(trial.head.invocation.suite_path).parent
    folder = folder or (beside_suite if beside_suite.is_dir() else Path.cwd())
    return outputs or {"html": folder / "reports" / f"{trial.id}.html"}


def _write(trial: "Trial", name: str, path: Path) -> None:
    from memtrial.files.writing import write_atomic

    text = getattr(import_module(f"memtrial.reports.{_FORMATS[name][0]}"), f"render_{name}")(trial)
    summary = os.environ.get("GITHUB_STEP_SUMMARY")
    if name == "markdown" and summary and path.is_file() and path.resolve() == Path(summary).resolve():
        _add_to_summary(path, trial.id, text)
    else:
        write_atomic(path, text)


def _add_to_summary(path: Path, trial_id: str, text: str) -> None:
    """Keeps what others wrote, and replaces an earlier summary of this trial. The runner owns the file, so it stays."""
    start, end = (f"\n\n[//]: # (memtrial {trial_id} {edge})\n\n".encode() for edge in ("start", "end"))
    old = path.read_bytes()
    before, _, rest = old.partition(start)
    _, closed, after = rest.partition(end)
    path.write_bytes((before if closed else old) + start + text.rstrip().encode(errors="replace") + end + after)
