"""`memtrial doctor`."""

from typing import TYPE_CHECKING, Literal, NamedTuple

import click

from memtrial.cli.commands.memory.frame import Result, memory_command
from memtrial.cli.options import UNDECIDED
from memtrial.cli.output import say

if TYPE_CHECKING:
    from memtrial_memory import Memory
    from memtrial_memory.health import Health

_COLOURS = {"ok": "green", "note": "yellow", "failed": "red"}


class _Check(NamedTuple):
    name: str
    result: Literal["ok", "note", "failed"]
    detail: str


@memory_command("doctor")
@click.option("--plan", is_flag=True, help="Print what EXPLAIN says of the vector search.")
def command(memory: "Memory", plan: bool) -> Result:
    """Check the store, its vector index, the embedder and the record. Exits 3 if one fails."""
    health = memory.health()
    held = ", ".join(f"{kind}s {count:,}" for kind, count in health.recallable.items())
    checks = [
        _Check("Store", "ok", f'{health.database} at {health.location}, namespace "{memory.namespace.name}": {held}'),
        _vector_search(health, can_index=memory.namespace.database.vector_index is not None),
        _embedder(memory),
        _record(memory),
    ]
    if health.pending_evidence:
        waiting = f"{health.pending_evidence:,} waiting. `memtrial memory judge` reads them."
        checks.append(_Check("Pending evidence", "note", waiting))

    def show() -> None:
        for check in checks:
            say(f"{check.result:<7}{check.name}: {check.detail}", colour=_COLOURS[check.result])
        if plan:
            say(health.plan or "There is no plan to show: the search runs in this process.")

    failed = any(check.result == "failed" for check in checks)
    return Result({"checks": [check._asdict() for check in checks], "health": health}, show, UNDECIDED if failed else 0)


def _vector_search(health: "Health", can_index: bool) -> _Check:
    name, rebuild = "Vector search", f"`memtrial memory reembed {health.embedder or 'hashed'}`"
    if health.index_used:
        return _Check(name, "ok", f"EXPLAIN shows that it uses the index ({health.vector_index})")
    if health.plan:
        return _Check(
            name, "failed", f"EXPLAIN shows that it does not use the index (see --plan). {rebuild} remakes it."
        )
    if health.vector_index:
        return _Check(name, "note", f"exact, in this process. {rebuild} moves it to the index ({health.vector_index}).")
    if can_index:
        return _Check(
            name, "note", f"exact, in this process. For an index, enable pgvector 0.8 or later, then {rebuild}."
        )
    return _Check(name, "ok", "exact, in this process")


def _embedder(memory: "Memory") -> _Check:
    from memtrial_memory import MemtrialError

    try:
        memory.recall("Is recall working?", strengthen=False)
    except MemtrialError as error:
        return _Check("Recall", "failed", str(error))
    return _Check("Recall", "ok", f'a test query ran with the embedder "{memory.engine.embedder.name}"')


def _record(memory: "Memory") -> _Check:
    from memtrial_memory import AlteredError

    try:
        return _Check(
            "Record", "ok", f"the chain is whole and matches the tables (changes: {memory.verify().changes:,})"
        )
    except AlteredError as error:
        return _Check("Record", "failed", str(error))
