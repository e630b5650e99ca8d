"""Printing users' text so that it stays text."""

import os
import re
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import zip_longest

import click

_WIDEST_PADDING = 80
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Without the characters that a terminal would obey."""
    return _CONTROL.sub("\ufffd", text)


def say(text: str = "", *, colour: str | None = None, bold: bool = False, err: bool = False) -> None:
    echo(click.style(printable(text), fg=colour, bold=bold or None), err=err)


def echo(styled: str, *, err: bool = False) -> None:
    """A reader that has gone, as `head` does, must cost neither the reports nor the exit code."""
    try:
        click.echo(styled, err=err)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), (sys.stderr if err else sys.stdout).fileno())


def warn(text: str) -> None:
    say(f"Warning: {text}", colour="yellow", err=True)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [[printable(str(cell)) for cell in row] for row in (headers, *rows)]
    echo("\n".join(line.rstrip() for line in (_fitted if sys.stdout.isatty() else _unwrapped)(cells)))


def short(id: str | None) -> str:
    return (id or "")[:12]


def when(moment: datetime | None) -> str:
    return moment.replace(tzinfo=None).isoformat(" ", "seconds") if moment else ""


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], nothing: str) -> None:
    if listed := list(rows):
        print_table(headers, listed)
    else:
        say(nothing)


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
    console = Console()
    with console.capture() as drawn:
        console.print(table)
    return drawn.get().splitlines()
