"""Progress on standard error: a bar on a terminal, and now and then a line in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

ShowProgress = Callable[[str, int, int | None], None]
"""Takes what is being done, the runs made, and the runs known to be needed."""

BUILDING = "Building memories"
_LOG_SECONDS = 15


@contextmanager
def progress(show: bool) -> Iterator[ShowProgress]:
    if not show:
        yield lambda doing, done, total: None
    elif not sys.stderr.isatty():
        yield _log_lines()
    else:
        from rich.console import Console
        from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

        columns = (TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
        console = Console(file=sys.stderr)
        with Progress(*columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
            task = bar.add_task("Starting", total=None)
            yield lambda doing, done, total: bar.update(task, description=doing, completed=done, total=total)


def _log_lines() -> ShowProgress:
    due = time.monotonic() + _LOG_SECONDS
    stream = sys.stderr  # an agent may redirect it during its calls

    def report(doing: str, done: int, total: int | None) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _LOG_SECONDS
            unit = "conversations" if doing == BUILDING else "runs"
            print(f"{doing}: {done:,}{f' of {total:,}' if total else ''} {unit}", file=stream, flush=True)

    return report
