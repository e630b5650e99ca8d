"""Reading beliefs."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from memtrial.cli.engine_commands import Result, memory_command, one, show_groups, state
from memtrial.cli.options import MOMENT, pairs_option
from memtrial.cli.output import echo, printable, say, short, table, when

if TYPE_CHECKING:
    from memtrial_memory import Belief, Memory


@memory_command("recall")
@click.argument("query")
@click.option("-k", type=int, default=5, show_default=True, help="How many results.")
@click.option(
    "--kind", type=click.Choice(["belief", "episode", "task"]), multiple=True, help="What to search. Default: belief."
)
@pairs_option("--where", "Only entries with this metadata.")
@pairs_option("--scope", "Leave out entries that have another value for this name.")
@click.option("--at", metavar="VERSION", help="Recall from a ref or version, as a trial's agent does.")
@click.option("--always", metavar="SOURCE", multiple=True, help="With --at: a source that is delivered whole.")
@click.option("--embedder", metavar="NAME", help="With --at: blend in this embedder's cosine.")
@click.option("--block", is_flag=True, help="Print the text that an agent would be given.")
def recall(memory: "Memory", kind: tuple[str, ...], block: bool, **arguments: Any) -> Result:
    """Find the entries that best match a query. Looking does not strengthen them."""
    hits = memory.recall(kind=kind[0] if len(kind) == 1 else kind or "belief", strengthen=False, **arguments)
    if block:
        return Result(hits, lambda: echo(printable(hits.block), nl=False))
    rows = (
        (
            f"{hit.score:.3f}",
            "" if hit.id == hit.entry_id else short(hit.id),
            hit.key or hit.kind,
            "(disputed) " * hit.disputed + hit.text,
        )
        for hit in hits
    )
    return Result(hits, lambda: table(["Score", "Id", "Key", "Text"], rows, "Nothing was recalled."))


@memory_command("beliefs")
@click.option("--valid-at", type=MOMENT, help="What was true then. Default: now.")
@click.option("--known-at", type=MOMENT, help="As it was known then. Default: now.")
@click.option("--key", help="Only this key.")
@click.option("--system-time", is_flag=True, help="On CockroachDB, answer --known-at with AS OF SYSTEM TIME.")
def beliefs(memory: "Memory", **arguments: Any) -> Result:
    """List what is believed, or what was true at one time as known at another."""
    found = memory.beliefs(**arguments)
    if arguments["system_time"]:
        say(f"Served by: {found.served_by}.", err=True)
    under = f' under the key "{arguments["key"]}"' if arguments["key"] else ""
    then = " for that time" if arguments["valid_at"] or arguments["known_at"] else ""
    return Result(found, lambda: _show_beliefs(found, f"Nothing is believed{under}{then}."))


@memory_command("history")
@click.argument("key")
def history(memory: "Memory", key: str) -> Result:
    """List every generation of a key, oldest first."""
    found = memory.history(key)
    return Result(found, lambda: _show_beliefs(found, "That key has never had a belief."))


@memory_command("get")
@click.argument("id")
def get(memory: "Memory", id: str) -> Result:
    """Show a belief, episode, task, decision or action."""
    return one(memory.get(id))


@memory_command("disputes")
def disputes(memory: "Memory") -> Result:
    """List the open disputes."""
    found = memory.disputes()
    return Result(found, lambda: _show_beliefs([side for one in found for side in one.sides], "Nothing is disputed."))


def diff_moments(memory: "Memory", since: datetime, until: datetime | None) -> Result:
    diff = memory.diff(since, until)

    def show() -> None:
        show_groups({"Learned": diff.learned, "Retired": diff.retired})
        for title, revisions in (("Revised", diff.revised), ("Reinforced", diff.reinforced)):
            if revisions:
                say(f"{title} ({len(revisions):,})", bold=True)
            for revision in revisions:
                say(f"  {revision.key}")
                say(f"  - {revision.before.text} ({revision.before.confidence:.2f})", colour="red")
                say(f"  + {revision.after.text} ({revision.after.confidence:.2f})", colour="green")
        if not diff:
            say("The beliefs are the same at both moments.")

    return Result(diff, show)


def _show_beliefs(beliefs: Sequence["Belief"], nothing: str) -> None:
    rows = (
        (short(b.id), b.key, b.text, state(b), f"{b.confidence:.2f}", when(b.valid_from), when(b.valid_to), b.source)
        for b in beliefs
    )
    table(["Id", "Key", "Text", "Status", "Confidence", "From (UTC)", "To", "Source"], rows, nothing)


commands = [recall, beliefs, history, get, disputes]
