"""`memtrial doctor`."""

from typing import TYPE_CHECKING

import click

from memtrial.cli.engine_commands import Result, memory_command
from memtrial.cli.options import UNDECIDED
from memtrial.cli.output import say

if TYPE_CHECKING:
    from memtrial_memory import Memory

_COLOURS = {"ok": "green", "note": "yellow", "failed": "red"}


@memory_command("doctor", creates="if named", per_user=False)
@click.option("--plan", is_flag=True, help="Print what EXPLAIN says of the vector search.")
def command(memory: "Memory", plan: bool) -> Result:
    """Check the store, its vector index, the embedder and the record. Exits 3 if one fails.

    In a store that --db or MEMTRIAL_DB names, it first makes or upgrades the tables, and makes the namespace.
    """
    from memtrial.status import record_check, store_checks

    health = memory.health()
    checks = [*store_checks(memory, health), record_check(memory)]

    def show() -> None:
        for check in checks:
            say(f"{check.result:<7}{check.name}: {check.detail}", colour=_COLOURS[check.result])
        if plan:
            say(health.plan or "There is no plan to show: the search runs in this process.")

    failed = any(check.result == "failed" for check in checks)
    return Result({"checks": checks, "health": health}, show, UNDECIDED if failed else 0)
