from typing import Any

import click

from memtrial.cli.options import review_options, where_options


@click.command()
@click.argument("version", required=False)
@review_options
@click.option(
    "--override", is_flag=True, help="Return to a version that was rejected or failed. Needs --reason, and is logged."
)
@where_options
def command(version: str | None, **options: Any) -> None:
    """Return `live` to a version that it held before, by default the last. No decision becomes valid again."""
    import memtrial
    from memtrial.cli.fixes import print_release

    print_release(memtrial.rollback(version, **options))
