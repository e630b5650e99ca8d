"""Decisions and actions."""

from typing import TYPE_CHECKING, Any

import click

from memtrial.cli.engine_commands import Result, many, memory_command, one, show_impact
from memtrial.cli.options import MOMENT, limit_option

if TYPE_CHECKING:
    from memtrial_memory import Memory


def _json(ctx: click.Context, param: click.Parameter, text: str | None) -> Any:
    from memtrial.files.json_text import parse_json

    return None if text is None else parse_json(text, param.opts[0])


@memory_command("decide", creates=True)
@click.argument("text")
@click.option("--because", metavar="ID", multiple=True, help="A belief that it rests on. Can be repeated.")
@click.option("--recalled", metavar="ID", multiple=True, help="A belief that was only seen. Can be repeated.")
@click.option("--agent", default="", help="Who decided.")
@click.option("--inputs", metavar="JSON", callback=_json, help="The case that was decided.")
@click.option("--output", metavar="JSON", callback=_json, help="The decision as data.")
def decide(memory: "Memory", **arguments: Any) -> Result:
    """Record a decision that rests on active beliefs."""
    return one(memory.decide(**arguments))


@memory_command("plan")
@click.argument("decision_id", metavar="DECISION")
@click.argument("name")
@click.argument("arguments", metavar="[JSON]", required=False, callback=_json)
def plan(memory: "Memory", decision_id: str, name: str, arguments: Any) -> Result:
    """Record a pending action for a decision."""
    return one(memory.plan(decision_id, name, arguments))


@memory_command("decisions")
@click.option("--agent", help="Only the decisions recorded under this name.")
@click.option("--status", help="valid or invalid.")
@click.option("--since", type=MOMENT, help="Only those made since this time.")
@limit_option
def decisions(memory: "Memory", **arguments: Any) -> Result:
    """List decisions, newest first."""
    return many(memory.decisions(**arguments), "There are no such decisions.")


@memory_command("actions")
@click.option("--decision", metavar="ID", help="Only the actions of this decision.")
@click.option("--status", help="Such as pending, blocked or done.")
@limit_option
def actions(memory: "Memory", **arguments: Any) -> Result:
    """List actions, newest first."""
    return many(memory.actions(**arguments), "There are no such actions.")


@memory_command("blast-radius")
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
def blast_radius(memory: "Memory", ids: tuple[str, ...]) -> Result:
    """Show what would fall with these beliefs. Nothing is changed."""
    impact = memory.blast_radius(*ids)
    return Result(impact, (lambda: show_impact(impact)) if impact else "Nothing rests on that.")


commands = [decide, plan, decisions, actions, blast_radius]
