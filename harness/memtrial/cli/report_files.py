"""The files that `run` and `report` write."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import click

from memtrial.cli.options import HARM, OUTPUT_FILE, UNDECIDED, Command
from memtrial.cli.output import defuse, defuse_json, say

if TYPE_CHECKING:
    from memtrial.results import Experiment, Trial

# For each option: the module of memtrial.reports whose render_NAME draws it, and its help.
_FORMATS = {
    "html": ("html", "The report, as one page that needs no network. Default: reports/TRIAL.html beside the suite."),
    "json": ("json_report", "The verdicts, for scripts."),
    "markdown": ("markdown", "A short summary, for a pull request comment or GITHUB_STEP_SUMMARY."),
    "junit": ("junit", "JUnit XML, with a test for each agent and case."),
    "csv": ("csv_report", "A row for each agent and case, safe to open in a spreadsheet."),
}
_OF_EXPERIMENTS = {"html": "html.experiment", "markdown": "experiment.markdown"}  # the rest are in experiment.files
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


def require_default_folder(outputs: Mapping[str, Path], folder: Path) -> None:
    """As `take_outputs` does, for the report that is written when none is asked for."""
    from memtrial.files.writing import require_writable
    from memtrial_memory import InputError

    try:
        require_writable(None if outputs or not folder.is_dir() else folder / "reports" / "TRIAL.html")
    except InputError as error:
        raise InputError(f"{error} Name another place with --html FILE.") from None


@contextmanager
def after_verdict(trial: "Trial | Experiment") -> Iterator[None]:
    """If a file cannot be written, harm still exits 1. Anything else exits 3, so that nobody reads an older report."""
    from memtrial_memory import InputError

    try:
        yield
    except (InputError, OSError) as error:
        if not isinstance(error, BrokenPipeError):
            say(f"Error: {error} The trial is stored, and `memtrial report {trial.id}` draws it again.", err=True)
        raise click.exceptions.Exit(HARM if trial.gate == "fail" else UNDECIDED) from None


def write_outputs(trial: "Trial | Experiment", outputs: Mapping[str, Path], folder: Path | None = None) -> None:
    """If no file at all is asked for, the HTML report goes to `folder`, by default that of the trial's suite."""
    from memtrial.files.text import display_name
    from memtrial_memory import InputError

    failures = []
    for name, path in _or_default(outputs, trial, folder).items():
        try:
            _write(trial, name, path)
            say(f"{'Report' if name == 'html' else 'Wrote'}: {display_name(path)}")
        except InputError as error:  # the others may still fit
            failures.append(str(error))
    if failures:
        raise InputError(" ".join(failures))


def redraw_outputs(trial: "Trial | Experiment", outputs: Mapping[str, Path], folder: Path) -> None:
    """After `write_outputs`, once the trial has gained links. A stream has had its copy, and gets no second one."""
    for name, path in _or_default(outputs, trial, folder).items():
        if name in _WITH_LINKS and path.is_file() and not path.as_posix().startswith(_STREAMS):
            _write(trial, name, path)


def write_json(path: Path, text: str) -> None:
    """Of anything but a trial. The file may be a CI job's log."""
    from memtrial.files.writing import write_atomic

    write_atomic(path, defuse_json(text))


def _or_default(outputs: Mapping[str, Path], trial: "Trial | Experiment", folder: Path | None) -> Mapping[str, Path]:
    from memtrial.results import Experiment

    beside_suite = Path((trial.trials[0] if isinstance(trial, Experiment) else trial).head.invocation.suite_path).parent
    folder = folder or (beside_suite if beside_suite.is_dir() else Path.cwd())
    return outputs or {"html": folder / "reports" / f"{trial.id}.html"}


def _write(trial: "Trial | Experiment", name: str, path: Path) -> None:
    from memtrial.files.writing import write_atomic
    from memtrial.results import Experiment

    module = _OF_EXPERIMENTS.get(name, "experiment.files") if isinstance(trial, Experiment) else _FORMATS[name][0]
    text = getattr(import_module(f"memtrial.reports.{module}"), f"render_{name}")(trial)
    if path.as_posix().startswith(_STREAMS) and name != "html":  # it may be a CI job's log
        text = defuse_json(text) if name == "json" else defuse(text)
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
