"""Options and exit codes that commands share."""

import math
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from memtrial_memory import Memory

PASSED, HARM, BAD_INPUT, UNDECIDED = range(4)
GATE_EXIT_CODES = {"pass": PASSED, "fail": HARM, "undecided": UNDECIDED}

Command = TypeVar("Command", bound=Callable[..., object])

OUTPUT_FILE = click.Path(dir_okay=False, path_type=Path)

suite_argument = click.argument("suite", default="memtrial.toml", type=click.Path(path_type=Path))
trial_argument = click.argument("trial", required=False)
source_option = click.option("--source", default="", help="Who or what says so.")
limit_option = click.option(
    "--limit", type=click.IntRange(0, 10**9), default=50, show_default=True, help="The most to list."
)
model_option = click.option(
    "--model",
    metavar="TYPE:NAME",
    help="openai:NAME (at OPENAI_BASE_URL, if set) or bedrock:ID. Default: MEMTRIAL_MODEL, else the suite's [model].",
)
encoding_option = click.option(
    "--encoding",
    metavar="NAME",
    callback=lambda context, parameter, name: name and _code_page(name),
    help="The code page of files that are not Unicode, such as cp1250. Default: the suite's, else Windows-1252.",
)


def store_options(command: Command) -> Command:
    """Adds `db` and `namespace`, which go to `memtrial.location.open_memory`."""
    db = click.option(
        "--db",
        metavar="URL",
        help="The store: a URL, a path, env:NAME or ssm:/path. "
        "Default: MEMTRIAL_DB, else .memtrial/memtrial.db beside the suite.",
    )
    namespace = click.option(
        "--namespace", metavar="NAME", help='The part of the store to use. Default: MEMTRIAL_NAMESPACE, else "default".'
    )
    return db(namespace(command))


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


user_option = click.option("--user", metavar="ID", help="Confine it to the records of the user with this user_id.")


def open_store(suite: Path | None, db: str | None, namespace: str | None, **mode: bool) -> "Memory":
    """The store that those options name. `mode` is `create` or `read_only`, as for `open_memory`."""
    from memtrial.location import open_memory

    return open_memory(db, namespace, suite_folder(suite), **mode)


def call_options(command: Command) -> Command:
    """Adds the options of `memtrial.options.CallOptions`."""
    concurrency = click.option(
        "--concurrency", type=click.IntRange(1, 1000), metavar="N", help="Calls at a time. Default: 8 for each agent."
    )
    max_calls = click.option("--max-calls", type=click.IntRange(0), metavar="N", help="Stop after this many calls.")
    max_cost = click.option(
        "--max-cost", type=click.FloatRange(0), metavar="DOLLARS", help="Stop before spending more than this."
    )
    dask = click.option("--dask", metavar="ADDRESS", help="Make the calls on this Dask scheduler's workers.")
    return concurrency(max_calls(max_cost(dask(command))))


def review_options(command: Command) -> Command:
    """Adds `reason` and `actor`."""
    reason = click.option("--reason", default="", metavar="TEXT", help="Why, for the log.")
    actor = click.option("--by", "actor", metavar="NAME", help="Who to log. Default: MEMTRIAL_USER, else your login.")
    return reason(actor(command))


def chat_options(command: Command) -> Command:
    """Adds `model`, `daily_cap` and `price`."""
    daily_cap = click.option(
        "--daily-cap",
        type=click.FloatRange(0),
        default=1.0,
        show_default=True,
        metavar="DOLLARS",
        help="The most to spend on the model in a UTC day. Past it, plain rules answer.",
    )
    price = click.option(
        "--price",
        metavar="IN,OUT",
        callback=_price,
        help="The model's dollars for a million tokens, or 0 if it is free. Default: the suite's, else its list price.",
    )
    return model_option(daily_cap(price(command)))


class _Moment(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> datetime:
        from memtrial_memory import InputError
        from memtrial_memory.internal import parse_moment

        try:
            return parse_moment(str(value))
        except InputError as error:
            self.fail(str(error))


MOMENT = _Moment()
"""A time with no zone is in UTC, as are all that these commands print."""


def pairs_option(name: str, help: str) -> Callable[[Command], Command]:
    def parse(ctx: click.Context, param: click.Parameter, pairs: Sequence[str]) -> dict[str, str] | None:
        if bad := next((pair for pair in pairs if "=" not in pair.lstrip("=")), None):
            raise click.BadParameter(f'write NAME=VALUE, not "{bad}".')
        values: dict[str, str] = {}
        for key, value in (pair.split("=", 1) for pair in pairs):
            if values.setdefault(key, value) != value:
                raise click.BadParameter(f'{key} was given "{values[key]}" and "{value}". Give it once.')
        return values or None

    return click.option(name, metavar="NAME=VALUE", multiple=True, callback=parse, help=f"{help} Can be repeated.")


def _code_page(name: str) -> str:
    from memtrial.files.text import code_page

    return code_page(name)


def _price(ctx: click.Context, param: click.Parameter, written: str | None) -> tuple[float, float] | None:
    if written is None:
        return None
    try:
        read, wrote = map(float, ("0,0" if written.strip() == "0" else written).split(","))
    except ValueError:
        read = wrote = math.nan
    if not (0 <= read < math.inf and 0 <= wrote < math.inf):
        raise click.BadParameter('write the dollars for a million input and output tokens, such as "3,15", or 0.')
    return read, wrote
