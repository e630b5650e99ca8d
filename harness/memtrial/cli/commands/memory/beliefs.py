"""Changing beliefs."""

from typing import TYPE_CHECKING, Any

import click

from memtrial.cli.engine_commands import Result, line, memory_command, one
from memtrial.cli.options import MOMENT, Command, pairs_option, source_option
from memtrial.cli.output import say

if TYPE_CHECKING:
    from memtrial_memory import Belief, Memory

_confidence_option = click.option(
    "--confidence", type=click.FloatRange(0, 1), default=0.8, show_default=True, help="How sure it is."
)
_reason_option = click.option("--reason", default="", help="Why, for the record.")


def _evidence_options(command: Command) -> Command:
    evidence = click.option("--evidence", default="", help="What shows it.")
    return evidence(source_option(command))


@memory_command("believe", creates=True)
@click.argument("key")
@click.argument("text")
@_evidence_options
@_confidence_option
@click.option("--from", "valid_from", type=MOMENT, help="When it became true. Default: now.")
@click.option("--to", "valid_to", type=MOMENT, help="When it stops being true.")
@click.option("--because", metavar="ID", multiple=True, help="A belief that it is derived from. Can be repeated.")
@pairs_option("--metadata", "Such as user_id=7.")
def believe(memory: "Memory", **arguments: Any) -> Result:
    """Hold a value for a key. A repeat reinforces it, and a new value supersedes it."""
    belief = memory.believe(**arguments)
    return _with_impact(memory, belief, belief.previous_id)


@memory_command("support")
@click.argument("id")
@_evidence_options
def support(memory: "Memory", **arguments: Any) -> Result:
    """Reinforce a belief, or bring a revised one back as a new generation."""
    return one(memory.support(**arguments))


@memory_command("contradict")
@click.argument("id")
@_evidence_options
def contradict(memory: "Memory", **arguments: Any) -> Result:
    """Mark a belief revised, and invalidate what rests on it."""
    belief = memory.contradict(**arguments)
    return _with_impact(memory, belief, belief.id)


@memory_command("retract")
@click.argument("id")
@_evidence_options
def retract(memory: "Memory", **arguments: Any) -> Result:
    """Withdraw a belief, episode or task, and invalidate what rests on it."""
    belief = memory.retract(**arguments)
    return _with_impact(memory, belief, belief.id)


@memory_command("dispute")
@click.argument("key")
@click.argument("text")
@_evidence_options
@_confidence_option
def dispute(memory: "Memory", **arguments: Any) -> Result:
    """Hold a rival value beside a key's present one."""
    return one(memory.dispute(**arguments))


@memory_command("resolve")
@click.argument("winner", metavar="ID")
@click.option("--reason", required=True, help="Why this side is right.")
def resolve(memory: "Memory", winner: str, reason: str) -> Result:
    """End a dispute in favour of this belief."""
    return one(memory.resolve(winner, reason=reason))


@memory_command("quarantine")
@click.argument("id")
@_reason_option
def quarantine(memory: "Memory", id: str, reason: str) -> Result:
    """Keep an entry out of recall, without invalidating anything."""
    return one(memory.quarantine(id, reason=reason))


@memory_command("unquarantine")
@click.argument("id")
@_reason_option
def unquarantine(memory: "Memory", id: str, reason: str) -> Result:
    """Release an entry from quarantine."""
    return one(memory.unquarantine(id, reason=reason))


@memory_command("multi-valued", creates=True)
@click.argument("key")
def multi_valued(memory: "Memory", key: str) -> Result:
    """Let a key hold several values at once."""
    memory.declare_multi_valued(key)
    return Result({"key": key}, f"{key} can hold several values.")


def _with_impact(memory: "Memory", belief: "Belief", fallen_id: str | None) -> Result:
    """Also say what the latest change took down, if the belief that fell was its cause."""
    from memtrial_memory.internal import FOREVER, log

    latest = memory.engine.read(lambda reader: log(reader, 1, FOREVER))  # a user's view has no `changes`
    events = [event for change in latest for event in change.events if event.cause_id == fallen_id]
    tables = [event.table for event in events if event.event in ("invalidated", "blocked")]

    def show() -> None:
        say(line(belief))
        if tables:
            beliefs, decisions, actions = (tables.count(table) for table in ("beliefs", "decisions", "actions"))
            say(f"Invalidated: beliefs {beliefs:,}, decisions {decisions:,}. Blocked: actions {actions:,}.", err=True)

    return Result(belief, show)


commands = [believe, support, contradict, retract, dispute, resolve, quarantine, unquarantine, multi_valued]
