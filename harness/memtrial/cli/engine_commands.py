"""What the `memtrial memory` commands share: the store, --json, times and NAME=VALUE pairs."""

import dataclasses
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import click

from memtrial.cli.output import print_table, say
from memtrial.cli.stored_trials import suite_folder, where_options

if TYPE_CHECKING:
    from memtrial_memory import Action, Belief, Decision, Impact


class Result(NamedTuple):
    data: object
    """What --json prints."""
    show: str | Callable[[], object]
    """What is printed otherwise, or a function that prints it."""
    exit_code: int = 0


def memory_command(
    name: str, *, creates: bool | Literal["if named"] = False
) -> Callable[[Callable[..., Result]], click.Command]:
    """Make a command of a function that takes the open `Memory` first.

    Only one that `creates` may make the store or the namespace, so that a mistyped name is not answered as empty.
    """

    def decorate(function: Callable[..., Result]) -> click.Command:
        @wraps(function)
        def run(suite: Path | None, db: str | None, namespace: str | None, **arguments: Any) -> Result:
            from memtrial.location import named_store, open_memory

            url = named_store(db)
            create = bool(url if creates == "if named" else creates)
            with open_memory(url, namespace, suite_folder(suite), create=create) as memory:
                return function(memory, **arguments)

        return result_command(name)(run)

    return decorate


def result_command(name: str) -> Callable[[Callable[..., Result]], click.Command]:
    """Make a command of a function that takes `suite`, `db` and `namespace`, and opens the store itself."""

    def decorate(function: Callable[..., Result]) -> click.Command:
        @wraps(function)
        def run(as_json: bool, **arguments: Any) -> None:
            result = function(**arguments)
            if as_json:
                click.echo(json.dumps(result.data, default=_plain, indent=2))
            elif isinstance(result.show, str):
                say(result.show)
            else:
                result.show()
            if result.exit_code:
                raise click.exceptions.Exit(result.exit_code)

        command = click.command(name)(run)
        click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")(command)
        return where_options(command)

    return decorate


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


def pairs_option(name: str, help: str) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    def parse(ctx: click.Context, param: click.Parameter, pairs: Sequence[str]) -> dict[str, str] | None:
        if bad := next((pair for pair in pairs if "=" not in pair.lstrip("=")), None):
            raise click.BadParameter(f'write NAME=VALUE, not "{bad}".')
        return dict(pair.split("=", 1) for pair in pairs) or None

    return click.option(name, metavar="NAME=VALUE", multiple=True, callback=parse, help=f"{help} Can be repeated.")


evidence_option = click.option("--evidence", default="", help="What shows it.")
source_option = click.option("--source", default="", help="Who or what says so.")
limit_option = click.option("--limit", type=click.IntRange(0, 10**9), default=50, show_default=True)


def short(id: str | None) -> str:
    return (id or "")[:12]


def when(moment: datetime | None) -> str:
    return moment.replace(tzinfo=None).isoformat(" ", "seconds") if moment else ""


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], nothing: str) -> None:
    if listed := list(rows):
        print_table(headers, listed)
    else:
        say(nothing)


def line(record: "Belief | Decision | Action") -> str:
    """Its id first, so that a script can cut it out."""
    from memtrial_memory import Action, Belief

    if isinstance(record, Action):
        return f"{short(record.id)}  {record.status}  {record.name} {json.dumps(record.arguments, ensure_ascii=False)}"
    if isinstance(record, Belief):
        return f"{short(record.id)}  {state(record)}  {record.key or record.kind}: {record.text}"
    return f"{short(record.id)}  {record.status}  {record.text}"


def state(belief: "Belief") -> str:
    return f"{belief.status}, quarantined" if belief.quarantined else belief.status


def one(record: "Belief | Decision | Action") -> Result:
    return Result(record, line(record))


def many(records: Sequence["Belief | Decision | Action"], nothing: str) -> Result:
    return Result(records, "\n".join(map(line, records)) or nothing)


def show_groups(groups: Mapping[str, Sequence["Belief | Decision | Action"]]) -> None:
    for title, records in groups.items():
        if records:
            say(f"{title} ({len(records):,})", bold=True)
            say("\n".join(f"  {line(record)}" for record in records))


def show_impact(impact: "Impact") -> None:
    show_groups(
        {
            "Derived beliefs": impact.beliefs,
            "Decisions": impact.decisions,
            "Pending actions": impact.actions,
            "Actions that are too late to block": impact.started,
        }
    )
    if impact.replies:
        say(f"Replies in the chat ({len(impact.replies):,})", bold=True)


def _plain(value: object) -> object:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, datetime):
        return value.isoformat()
    return dict(value) if isinstance(value, Mapping) else str(value)
