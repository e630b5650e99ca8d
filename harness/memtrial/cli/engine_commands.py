"""What the `memtrial memory` commands share: the open store, --json, and a line for each record."""

import dataclasses
import json
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import click

from memtrial.cli.options import open_store, user_option, where_options
from memtrial.cli.output import defuse_json, echo, say, short

if TYPE_CHECKING:
    from memtrial_memory import Action, Belief, Decision, Impact


class Result(NamedTuple):
    data: object
    """What --json prints."""
    show: str | Callable[[], object]
    """What is printed otherwise, or a function that prints it."""
    exit_code: int = 0


def memory_command(
    name: str, *, creates: bool | Literal["if named"] = False, per_user: bool = True
) -> Callable[[Callable[..., Result]], click.Command]:
    """Make a command of a function that takes the open `Memory` first.

    Only one that `creates` may make the store or the namespace, so that a mistyped name is not answered as empty.
    """

    def decorate(function: Callable[..., Result]) -> click.Command:
        @wraps(function)
        def run(suite: Path | None, db: str | None, namespace: str | None, **arguments: Any) -> Result:
            from memtrial.location import named_store

            url, user = named_store(db), arguments.pop("user", None)
            create = bool(url if creates == "if named" else creates)
            with open_store(suite, url, namespace, create=create) as memory:
                return function(memory if user is None else memory.scoped(user_id=user), **arguments)

        command = result_command(name)(run)
        return user_option(command) if per_user else command

    return decorate


def result_command(name: str) -> Callable[[Callable[..., Result]], click.Command]:
    """Make a command of a function that takes `suite`, `db` and `namespace`, and opens the store itself."""

    def decorate(function: Callable[..., Result]) -> click.Command:
        @wraps(function)
        def run(as_json: bool, **arguments: Any) -> None:
            result = function(**arguments)
            if as_json:
                echo(defuse_json(json.dumps(result.data, default=_plain, indent=2)))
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
