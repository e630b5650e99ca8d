from typing import Any

import click

from memtrial.cli.options import review_options, trial_argument, where_options


@click.command()
@trial_argument
@review_options
@click.option(
    "--override", is_flag=True, help="Promote it although it breaks these rules. Needs --reason, and is logged."
)
@where_options
def command(trial: str | None, **options: Any) -> None:
    """Move `live` to the treatment of a trial that passed. The default is the latest trial.

    The trial must have run the whole suite, and its control must be live. Decisions that rest on a changed entry
    are invalidated in the same transaction.
    """
    import memtrial
    from memtrial.cli.fixes import print_release

    print_release(memtrial.promote(trial, **options))
