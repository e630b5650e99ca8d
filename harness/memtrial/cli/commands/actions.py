"""`memtrial actions`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import click

from memtrial.cli.engine_commands import Result, line, memory_command, one
from memtrial.cli.options import limit_option, pairs_option
from memtrial.cli.output import table

if TYPE_CHECKING:
    from memtrial_memory import Memory
    from memtrial_memory.effects import Actions, Execution, PolicyVersion

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}
_STATES = click.Choice(["claimed", "prepared", "dispatched"])
_note_option = click.option("--note", default="", help="Why, for the record.")
_seen_option = click.option("--seen", type=int, metavar="STEP", help="Refuse unless this is still the last step.")


def _duration(ctx: click.Context, param: click.Parameter, text: str | None) -> timedelta | None:
    if text is None:
        return None
    if not (found := re.fullmatch(r"([0-9]{1,6})\s*([smhd])", "0s" if text == "0" else text.strip())):
        raise click.BadParameter("write it as 90s, 30m, 24h or 7d.")
    return timedelta(**{_UNITS[found[2]]: int(found[1])})


@memory_command("list")
@click.option("--waiting", is_flag=True, help="Only those that wait for a person, oldest first.")
@click.option("--status", help="Such as pending, in_flight or done.")
@click.option("--name", help="Such as refund.")
@limit_option
def list_(memory: "Memory", waiting: bool, status: str | None, name: str | None, limit: int) -> Result:
    """List actions, newest first."""
    from memtrial.cli.executions import print_executions

    if waiting and (status or name):
        raise click.UsageError("--waiting goes with neither --status nor --name.")
    actions = _actions(memory)
    found = actions.waiting(limit=limit) if waiting else actions.latest(status=status, name=name, limit=limit)
    return Result(list(map(_data, found)), lambda: print_executions(found))


@memory_command("show")
@click.argument("id")
def show(memory: "Memory", id: str) -> Result:
    """Show an action with its receipt and every step."""
    from memtrial.cli.executions import print_execution
    from memtrial_memory.internal import read_state

    state = memory.engine.read(lambda reader: read_state(reader, id))
    data = _data(state.execution) | {"warnings": state.warnings}
    return Result(data, lambda: print_execution(state.execution, state.warnings))


@memory_command("status", per_user=False)
@click.option("--stuck-after", default="5m", metavar="TIME", callback=_duration, help="When one counts as stuck (5m).")
def status(memory: "Memory", stuck_after: timedelta) -> Result:
    """Count the unfinished actions. It needs no worker, so it also shows that none is running."""
    counts = _actions(memory).counts(stuck_after)
    headers = ["name", "outstanding", "stuck", "for approval", "for reconciliation"]
    rows = [[name, *vars(of_name).values()] for name, of_name in counts.items()]
    return Result(counts, lambda: table(headers, rows, "There is no policy, and no unfinished action."))


@memory_command("approve")
@click.argument("id")
@_note_option
@_seen_option
def approve(memory: "Memory", **arguments: Any) -> Result:
    """Let an action that was held go ahead."""
    return _action_result(_actions(memory).approve(**arguments))


@memory_command("reject")
@click.argument("id")
@_note_option
@_seen_option
def reject(memory: "Memory", **arguments: Any) -> Result:
    """Cancel an action that has no receipt."""
    return _action_result(_actions(memory).reject(**arguments))


@memory_command("reconcile")
@click.argument("id")
@click.argument("outcome", type=click.Choice(["done", "not-done", "resend", "recover"]))
@_note_option
@click.option("--warning", default="", metavar="TEXT", help="Remember this, so that such crashes go to a person.")
@_seen_option
def reconcile(memory: "Memory", outcome: str, **arguments: Any) -> Result:
    """Settle an action that has a receipt.

    Look up its key in the provider's records first.

    \b
    done      the provider did it
    not-done  it did not, and should not
    resend    it did not, and should: send the receipt's request once more
    recover   hand the action back to recovery, with all of its checks
    """
    return _action_result(_actions(memory).reconcile(outcome=outcome.replace("-", "_"), **arguments))


@memory_command("warn", creates=True, per_user=False)
@click.argument("name")
@click.argument("state", type=_STATES)
@click.argument("text")
@pairs_option("--argument", "Only for actions with this argument.")
def warn(memory: "Memory", name: str, state: str, text: str, argument: dict[str, str] | None) -> Result:
    """Send later crashes of this kind to a person."""
    return one(_actions(memory).warn(name, state, text, arguments=argument))


@memory_command("policy", creates=True, per_user=False)
@click.argument("name")
@pairs_option("--limit", "The most that one action may do without approval, such as cents=50000.")
@click.option("--no-limit", is_flag=True, help="Have no limit.")
@click.option("--once-per", multiple=True, metavar="ARGUMENT", help="Hold a second action with the same values.")
@click.option("--repeatable", is_flag=True, help="Have no --once-per.")
@click.option("--key-lifetime", metavar="TIME", callback=_duration, help="How long the provider keeps keys (24h).")
@click.option("--max-attempts", type=int, metavar="N", help="Before it waits for a person (10).")
def policy(memory: "Memory", name: str, no_limit: bool, repeatable: bool, **rules: Any) -> Result:
    """Set a new version of the policy for actions of this name. What is not given stays as it was."""
    from memtrial_memory.effects import Policy

    limit, once_per = rules.pop("limit"), rules.pop("once_per")
    if (limit and no_limit) or (once_per and repeatable):
        raise click.UsageError("Give --limit or --no-limit, and --once-per or --repeatable, but not both.")
    changes = {rule: value for rule, value in rules.items() if value is not None}
    if once_per or repeatable:
        changes["once_per"] = once_per
    actions = _actions(memory)
    earlier = [version.policy for version in actions.policies() if version.name == name]
    if not (earlier or limit or no_limit):
        raise click.UsageError("A first policy needs --limit UNIT=AMOUNT, or else --no-limit.")
    before = earlier[-1] if earlier else Policy()
    amounts = {unit.strip(): _parse_amount(unit, text) for unit, text in (limit or {}).items()}
    limits = {} if no_limit else {**before.limits, **amounts}
    version = actions.set_policy(name, replace(before, limits=limits, **changes))
    return Result(_policy_data(version), lambda: _print_policies([version]))


@memory_command("policies", per_user=False)
def policies(memory: "Memory") -> Result:
    """List every version of every policy."""
    versions = _actions(memory).policies()
    return Result(list(map(_policy_data, versions)), lambda: _print_policies(versions))


command = click.Group(
    "actions",
    [list_, show, status, approve, reject, reconcile, warn, policy, policies],
    help="See what workers have done, deal with what waits for a person, and set policies.",
)


def _actions(memory: "Memory") -> "Actions":
    from memtrial_memory.effects import Actions

    return Actions(memory)


def _parse_amount(unit: str, text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text.strip()):
        raise click.UsageError(f"The limit in {unit} is a whole number with no separators, such as 50000.")
    return int(text)


def _action_result(execution: "Execution") -> Result:
    return Result(_data(execution), line(execution.action))


def _data(execution: "Execution") -> dict[str, object]:
    pinned = _policy_data(execution.policy) if execution.policy else None
    return {**vars(execution), "policy": pinned, "waiting_for": execution.waiting_for, "result": execution.result}


def _policy_data(version: "PolicyVersion") -> dict[str, object]:
    rules = {**vars(version.policy), "key_lifetime": version.policy.key_lifetime.total_seconds()}
    return {**vars(version), "policy": rules}


def _print_policies(versions: Sequence["PolicyVersion"]) -> None:
    rows = [[version.name, version.version, version.policy.summary] for version in versions]
    table(["name", "version", "policy"], rows, "There is no policy yet. `memtrial actions policy` sets one.")
