from pathlib import Path

import click

from memtrial.cli.stored_trials import where_options


@click.command()
@click.option("--limit", type=click.IntRange(1, 100_000), default=20, show_default=True, metavar="N")
@where_options
def command(limit: int, suite: Path | None, db: str | None, namespace: str | None) -> None:
    """List the stored trials, the latest first."""
    from memtrial.api import open_store
    from memtrial.cli.output import print_table, say
    from memtrial.trials.store import TrialStore
    from memtrial_memory.clock import from_micros

    with open_store(suite, db, namespace) as memory:
        heads = TrialStore(memory).latest(limit)
    if not heads:
        say("There is no trial yet. `memtrial run` makes one.")
        return
    print_table(
        ["trial", "when (UTC)", "suite", "control", "treatment", "gate"],
        [
            [
                head.id,
                f"{from_micros(head.updated_at):%Y-%m-%d %H:%M}",
                head.name,
                head.invocation.control_label,
                head.invocation.treatment_label,
                head.conclusion.gate if head.conclusion else "running, or killed",
            ]
            for head in heads
        ],
    )
