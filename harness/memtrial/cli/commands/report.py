from pathlib import Path
from typing import Any

import click

from memtrial.cli.options import store_options, trial_argument
from memtrial.cli.report_files import output_options, take_outputs, write_outputs


@click.command()
@trial_argument
@output_options
@store_options
def command(trial: str | None, **options: Any) -> None:
    """Draw a stored trial's reports again, with no calls. The default is the latest trial."""
    import memtrial
    from memtrial.cli.summary import print_trial

    outputs = take_outputs(options)
    stored = memtrial.load(trial, **options)
    print_trial(stored)
    folder = Path(stored.head.invocation.suite_path).parent
    write_outputs(stored, outputs, folder if folder.is_dir() else Path.cwd())
