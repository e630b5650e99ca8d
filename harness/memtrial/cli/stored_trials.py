"""What the commands that work on an existing store share."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from memtrial.cli.options import Command, store_options


def where_options(command: Command) -> Command:
    """Adds `suite`, `db` and `namespace`."""
    suite = click.option(
        "--suite",
        type=click.Path(exists=True, path_type=Path),
        metavar="SUITE",
        help="The suite that the store is beside, if it is not in this folder or above.",
    )
    return suite(store_options(command))


def suite_folder(suite: Path | None) -> Path | None:
    return suite and (suite if suite.is_dir() else suite.parent).resolve()


def where_words(options: Mapping[str, Any]) -> str:
    """What the next command needs to find the same store. A URL can hold a password, so it is never repeated."""
    suite, db = options.get("suite"), options.get("db")
    is_elsewhere = suite and suite_folder(suite) != Path.cwd()
    words = ["--db", "URL" if "://" in db else db] if db else ["--suite", str(suite)] if is_elsewhere else []
    words += ["--namespace", options["namespace"]] if options.get("namespace") else []
    return "".join(f" {shlex.quote(word)}" for word in words)
