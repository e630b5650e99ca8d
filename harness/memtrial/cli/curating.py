"""What the commands for cases and keys share."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

import memtrial
from memtrial.cli.options import Command, open_store
from memtrial.cli.output import say, warn
from memtrial.wording import plural

if TYPE_CHECKING:
    from memtrial.curation.output import Written
    from memtrial.files.text import Decoder
    from memtrial.sources import LoadedMemory
    from memtrial.suite.config import SuiteSettings

REVIEW_ADVICE = (
    "It records what was said, right or wrong. Read it with `memtrial key review --draft`, then `memtrial key approve`."
)

optional_suite = click.option(
    "--suite",
    type=click.Path(path_type=Path),
    help="Its fields say how to read values. Default: memtrial.toml, if any.",
)


def optional_settings(suite: Path | None, encoding: str | None = None) -> "SuiteSettings | None":
    from memtrial.location import suite_file
    from memtrial.suite.file import read_settings

    file = suite_file(suite or ".")
    return read_settings(file, encoding) if suite or file.exists() else None


def named_encoding(given: str | None) -> str | None:
    """--encoding, or else that of the command's suite, if it has one that can be read."""
    from memtrial.location import suite_file
    from memtrial.suite.file import read_settings

    with suppress(memtrial.InputError):  # some of these commands come before the suite is written
        return given or read_settings(suite_file(click.get_current_context().params.get("suite"))).encoding
    return None


def decoder_for(encoding: str | None) -> "Decoder":
    from memtrial.files.text import Decoder

    return Decoder(named_encoding(encoding), warn)


def memory_loader(suite: Path | None, db: str | None, namespace: str | None) -> Callable[..., "LoadedMemory"]:
    """Takes a memory and an encoding. It opens the store only for a memory that is kept there."""
    from memtrial.sources import look_up_memory

    return lambda spec, *how: look_up_memory(spec, lambda: open_store(suite, db, namespace, create=False), *how)


def mapping_option(flag: str, metavar: str, help: str) -> Callable[[Command], Command]:
    """A repeated A=B or A:B, passed under the flag's plural. No message quotes a value, since it may be a secret."""

    def parse(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
        split = [[part.strip() for part in text.split(":" if ":" in metavar else "=", 1)] for text in given]
        if not all(len(parts) == 2 and all(parts) for parts in split):
            raise click.BadParameter(f"write it as {metavar}.")
        return {parts[0]: parts[1] for parts in split}

    return click.option(flag, f"{flag[2:]}s", multiple=True, metavar=metavar, callback=parse, help=help)


def tell(written: "Written", noun: str, next_step: str = "") -> None:
    for warning in written.warnings:
        warn(warning)
    message = f"Wrote {plural(written.rows, noun)} to {written.name}. {next_step}"
    say(message.strip(), err=written.name.startswith("/dev/"))
