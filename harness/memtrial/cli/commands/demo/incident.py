"""A belief about an outage is contradicted, and the rollback that rested on it is stopped."""

import shlex
from pathlib import Path

from memtrial.cli.output import say, short
from memtrial.files.text import display_name
from memtrial_memory import Memory

_KEY = "latency.cause"
_COLOURS = {"active": "green", "valid": "green", "pending": "yellow"}


def run_demo(folder: Path) -> None:
    store = folder / "store.db"
    with Memory.open(store, actor="on-call agent") as memory, Memory.open(store, read_only=True) as reader:
        say("Each status below is read back from the store, over a second connection that cannot write.")

        say("\n1. An agent blames a deployment, and plans a rollback", bold=True)
        belief = memory.believe(
            _KEY, "Latency began after deployment 742.", evidence="The alert fired at 14:09.", source="pager"
        )
        decision = memory.decide("Roll back deployment 742.", because=[belief], agent="on-call")
        action = memory.plan(decision.id, "rollback", {"deployment": 742})
        _show(reader)

        say("\n2. Evidence contradicts the belief", bold=True)
        memory.contradict(belief.id, evidence="Lock contention began before 742.", source="database log")
        _show_latest_evidence(reader, belief.id)
        _show(reader)
        say("One transaction changed all three, so no worker could start the rollback in between.")

        say("\n3. New evidence supports it after all", bold=True)
        revived = memory.support(belief.id, evidence="742 doubled the lock time.", source="profiler")
        _show_latest_evidence(reader, revived.id)
        _show(reader)
        say("That makes a new generation. What fell stays fallen: a rollback now needs a new decision.")

        say(f"\nThe log of all this is whole: {reader.verify().changes} changes, chained by hashes.")
    db = shlex.quote(f"sqlite:///{display_name(store)}")
    say(f"To see why the rollback was blocked: memtrial memory why {short(action.id)} --db {db}")
    say(f"To look at the same store in a browser: memtrial serve --db {db}")


def _show(reader: Memory) -> None:
    for belief in reader.history(_KEY):
        _row(f"belief, generation {belief.generation}", belief.status, belief.text)
    for decision in reader.decisions():
        _row("decision", decision.status, decision.text)
    for action in reader.actions():
        arguments = ", ".join(f"{name}={value}" for name, value in action.arguments.items())
        _row("action", action.status, f"{action.name}({arguments})")


def _show_latest_evidence(reader: Memory, belief_id: str) -> None:
    evidence = reader.evidence(belief_id)[-1]
    say(f'From the {evidence.source}: "{evidence.text}"')


def _row(what: str, status: str, text: str) -> None:
    say(f"  {what:<22}{status:<9}{text}", colour=_COLOURS.get(status, "red"))
