from typing import Any

import click

from memtrial.cli.options import review_options, trial_argument, where_options


@click.command()
@trial_argument
@review_options
@click.option(
    "--override", is_flag=True, help="Promote it although it breaks these rules. Needs --reason, and is logged."
)
@click.option("--dry-run", is_flag=True, help="Print all that it would do, with a digest for --seen. Change nothing.")
@click.option("--seen", metavar="DIGEST", help="Refuse if what it would do has changed since --dry-run gave this.")
@where_options
def command(trial: str | None, dry_run: bool, **options: Any) -> None:
    """Move `live` to the treatment of a trial that passed. The default is the latest trial.

    The trial must have run the whole suite, and its control must be live. No rejection or failure may stand against
    its treatment. Decisions that rest on a changed entry are invalidated in the same transaction.

    For a memory system it only records the approval.
    """
    import memtrial
    from memtrial.cli.approval import print_let_through, print_standing
    from memtrial.cli.fixes import print_release
    from memtrial.cli.output import say

    if dry_run:
        where = {name: options[name] for name in ("suite", "db", "namespace")}
        with memtrial.Project.open(**where, create=False) as project:
            print_standing(project.standing(trial))
        return
    promotion = memtrial.promote(trial, **options)
    if promotion.ref:
        print_release(promotion)
    else:
        say(f"The system {promotion.version_id[:12]} is approved.", bold=True)
        say("No belief or ref has changed. Deploy the system yourself.")
    print_let_through(promotion)
