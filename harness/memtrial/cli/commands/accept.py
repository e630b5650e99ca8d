from typing import Any

import click

from memtrial.cli.options import review_options, trial_argument, where_options


@click.command()
@trial_argument
@click.option("--case", "cases", multiple=True, metavar="ID", help="A case whose harm is intended. Can be repeated.")
@click.option(
    "--group",
    "groups",
    multiple=True,
    metavar="BY=VALUE",
    help="A group whose harm is intended, with all its cases. Can be repeated.",
)
@click.option("--untested", is_flag=True, help="Let the changes that the trial could not test ship unseen.")
@review_options
@where_options
def command(trial: str | None, **options: Any) -> None:
    """Let an intended harm or an untested change through the gate. Needs --reason.

    It adds rows to accepted.csv beside the suite, to be reviewed with the edit. They lapse when the edit changes.
    The default is the latest trial.
    """
    import memtrial
    from memtrial.cli.output import say
    from memtrial.trials.acceptance import ACCEPTED_FILE

    for row in memtrial.accept(trial, **options):
        say(f"Accepted {row.subject}.")
    say(f"Commit {ACCEPTED_FILE}, which is beside the suite, with the edit. Then run the trial again.")
