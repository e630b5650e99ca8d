"""Printing users' text so that it stays text."""

import io
import os
import re
import shutil
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import zip_longest
from pathlib import Path
from typing import Any, TextIO

import click

_WIDEST_PADDING = 80
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# GitHub obeys a line that starts with ::name. It and Azure obey ##[ and ##vso[ anywhere. ::: is only Markdown.
_LOG_COMMAND = re.compile(
    r"(?:^|(?<=[\r\u2028\u2029]))[^\S\r\n\u2028\u2029]*:(?=:(?!:))|##(?=(?:vso)?\[)", re.MULTILINE
)
_kept: dict[bool, TextIO] = {}
"""Standard error under True, and standard output under False."""


def printable(text: str) -> str:
    """Without the characters that a terminal would obey."""
    return _CONTROL.sub("\ufffd", text)


def defuse(text: str) -> str:
    """With a space in each command that a CI runner would obey in its log."""
    return _LOG_COMMAND.sub(r"\g<0> ", text) if "::" in text or "##" in text else text


def defuse_json(text: str) -> str:
    """The same values, in a spelling that `defuse` leaves alone."""
    return re.sub(r"##(?=(?:vso)?\[)", r"#\\u0023", text)


def loggable(text: str) -> str:
    """For what another program prints, as pytest does."""
    return defuse(printable(text))


def say(text: str = "", *, colour: str | None = None, bold: bool = False, err: bool = False) -> None:
    echo(click.style(printable(text), fg=colour, bold=bold or None), err=err)


def echo(styled: str, *, err: bool = False, nl: bool = True) -> None:
    """All that a command prints goes through here.

    A reader that has gone, as `head` does, must cost neither the reports nor the exit code.
    """
    stream = _stream(err)
    if _kept:
        flush_streams()  # what an agent printed comes first
    try:
        click.echo(defuse(styled if stream.isatty() else click.unstyle(styled)), _kept.get(err), nl, err)
    except OSError as error:
        _discard(stream)  # or Python would fail on it again as it exits
        if not isinstance(error, BrokenPipeError):
            raise


def keep_streams() -> None:
    """Print to copies of the standard streams from now on, which a user's code cannot redirect or close."""
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # it is closed, so the next file to be opened would take its number
            setattr(sys, name, Path(os.devnull).open("r+"))  # noqa: SIM115
    for err, stream in ((False, sys.stdout), (True, sys.stderr)):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # a narrow terminal encoding must not fail the gate
            with suppress(io.UnsupportedOperation):
                _kept[err] = os.fdopen(os.dup(stream.fileno()), "w", encoding=stream.encoding, errors="replace")


def flush_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(ValueError, AttributeError):  # a user's code has closed it, or put something else there
            try:
                stream.flush()
            except OSError:
                _discard(stream)


def defuse_logging() -> None:
    """For every logger, and whichever handlers a user's code sets up."""
    import logging

    class Record(logging.LogRecord):
        def getMessage(self) -> str:
            return defuse(super().getMessage())

        def __reduce__(self) -> tuple[Any, ...]:
            return logging.makeLogRecord, (vars(self),)

    logging.setLogRecordFactory(Record)


def warn(text: str) -> None:
    say(f"Warning: {text}", colour="yellow", err=True)


def print_warnings(warnings: Iterable[str]) -> None:
    """Those that are part of a result, and so go to standard output."""
    for warning in warnings:
        say(f"Warning: {warning}", colour="yellow")


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [[printable(str(cell)) for cell in row] for row in (headers, *rows)]
    echo("\n".join(line.rstrip() for line in (_fitted if _stream().isatty() else _unwrapped)(cells)))


def print_wide_table(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """In a terminal too narrow for it, it comes in parts, each of which repeats the first column."""
    room = shutil.get_terminal_size().columns if _stream().isatty() else sys.maxsize
    widths = [max(map(len, column)) + 3 for column in zip(headers, *rows, strict=True)]
    parts = [[0, 1]]
    for column in range(2, len(headers)):
        if sum(widths[each] for each in (*parts[-1], column)) > room:
            parts.append([0])
        parts[-1].append(column)
    for part in parts:
        lines = ([row[column] for column in part] for row in rows)
        print_table([headers[column] for column in part], filter(any, lines))
        say()


def short(id: str | None) -> str:
    return (id or "")[:12]


def when(moment: datetime | None) -> str:
    return moment.replace(tzinfo=None).isoformat(" ", "seconds") if moment else ""


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], nothing: str) -> None:
    if listed := list(rows):
        print_table(headers, listed)
    else:
        say(nothing)


def _stream(err: bool = False) -> TextIO:
    return _kept.get(err) or (sys.stderr if err else sys.stdout)


def _discard(stream: TextIO) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _unwrapped(cells: Sequence[Sequence[str]]) -> list[str]:
    """A log has no edge to wrap at, and a row on one line can be found with grep."""
    flat = [[" ".join(cell.expandtabs(1).splitlines()) for cell in row] for row in cells]
    widths = [min(max(map(len, column)), _WIDEST_PADDING) for column in zip_longest(*flat, fillvalue="")]
    header, *lines = ("   ".join(map(str.ljust, row, widths)) for row in flat)
    return [header, "─" * len(header), *lines]


def _fitted(cells: Sequence[Sequence[str]]) -> list[str]:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header in cells[0]:
        table.add_column(Text(header), overflow="fold")
    for row in cells[1:]:
        table.add_row(*map(Text, row))
    console = Console(file=_stream())
    with console.capture() as drawn:
        console.print(table)
    return drawn.get().splitlines()
