"""Printing users' text so that it stays text."""

import os
import re
import sys
from collections.abc import Iterable, Sequence

import click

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
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header in headers:
        table.add_column(Text(printable(header)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    console = Console()
    if not console.is_terminal:
        console.width = 160  # a log has no edge to wrap at
    with console.capture() as drawn:
        console.print(table)
    echo("\n".join(line.rstrip() for line in drawn.get().splitlines()))
