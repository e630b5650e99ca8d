from typing import Any

import click

from memtrial.cli.options import review_options, trial_argument, where_options


@click.command()
@trial_argument
@review_options
@where_options
def command(trial: str | None, **options: Any) -> None:
    """Record that a trial's treatment, such as a proposal, is not to ship. Needs --reason."""
    import memtrial
    from memtrial.cli.output import say

    review = memtrial.reject(trial, **options)
    say(f"Trial {review.trial} is rejected. Only an override can now promote its treatment, from any trial.")
