from typing import Any

import click

from memtrial.cli.options import where_options


@click.command()
@click.option(
    "--older-than",
    type=click.FloatRange(0, 100_000),
    default=30,
    show_default=True,
    metavar="DAYS",
    help="Prune the trials that nobody has run for this long.",
)
@click.option("--dry-run", is_flag=True, help="Say which trials would be pruned, and change nothing.")
@where_options
def command(dry_run: bool, **options: Any) -> None:
    """Delete the runs of old trials, and the builds that only they used, to keep the store small.

    A pruned trial keeps its verdicts and versions, but has no report. Trials that are running, that someone has
    reviewed, or whose treatment a ref points at stay whole.
    """
    import memtrial
    from memtrial.cli.output import say, warn
    from memtrial.wording import listed, plural

    pruned = memtrial.prune(dry_run=dry_run, **options)
    if pruned.trials:
        what = f"{plural(pruned.runs, 'run')} of {plural(len(pruned.trials), 'trial')}"
        say(f"{'Would delete' if dry_run else 'Deleted'} {what}: {listed(pruned.trials, 20)}.")
    else:
        say(f"There is no trial to prune that is older than {options['older_than']:g} days (--older-than).")
    if pruned.builds:
        say(f"{'Would delete' if dry_run else 'Deleted'} {plural(pruned.builds, 'build')} of memory systems.")
    if pruned.ablation_runs:
        say(f"{'Would delete' if dry_run else 'Deleted'} {plural(pruned.ablation_runs, 'run')} of old ablations.")
    if pruned.kept:
        say(f"Kept whole, since running or needed by a review or a ref: {listed(pruned.kept, 20)}.")
    if pruned.entries:
        say(f"Old versions now share {plural(pruned.entries, 'entry', 'entries')}.")
    if pruned.bytes:
        say(f"The store is {pruned.bytes / 1e6:,.2f} MB smaller.")
    for warning in pruned.warnings:
        warn(warning)
