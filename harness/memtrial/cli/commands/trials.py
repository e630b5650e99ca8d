from pathlib import Path

import click

from memtrial.cli.options import where_options


@click.command()
@click.option(
    "--limit", type=click.IntRange(1, 100_000), default=20, show_default=True, metavar="N", help="The most to list."
)
@where_options
def command(limit: int, suite: Path | None, db: str | None, namespace: str | None) -> None:
    """List the stored trials, the latest first."""
    from memtrial import Project
    from memtrial.cli.output import table

    with Project.open(suite, db=db, namespace=namespace, create=False) as project:
        trials = project.trials(limit)
    rows = [
        [each.id, f"{each.updated_at:%Y-%m-%d %H:%M}", each.suite, each.control_label, each.treatment_label, each.state]
        for each in trials
    ]
    headers = ["trial", "when (UTC)", "suite", "control", "treatment", "gate"]
    table(headers, rows, "There is no trial yet. `memtrial run` makes one.")
