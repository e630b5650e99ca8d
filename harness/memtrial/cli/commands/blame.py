from pathlib import Path
from typing import Any

import click

from memtrial.cli.options import OUTPUT_FILE, PASSED, UNDECIDED, call_options, trial_argument, where_options
from memtrial.cli.report_files import write_json


@click.command()
@trial_argument
@click.option("--json", "json_file", type=OUTPUT_FILE, metavar="FILE", help="The causes, for scripts.")
@click.option("--holdout", is_flag=True, help="Also explain harm in held-out cases, which then count as spent.")
@call_options
@where_options
def command(trial: str | None, json_file: Path | None, **options: Any) -> None:
    """Find the sentence that did a trial's harm. The default is the latest trial.

    Exits 3 if it searched a harm and could not tell its cause, or if the trial is undecided.
    """
    import memtrial
    from memtrial.cli.fixes import print_blame
    from memtrial.cli.output import say
    from memtrial.cli.summary import where_words
    from memtrial.files.writing import require_writable

    require_writable(json_file)
    blame = memtrial.blame(trial, progress=True, **options)
    print_blame(blame)
    if blame.causes:
        say(f"To try an edit that mends it: memtrial propose {blame.trial}{where_words(options)}")
    if json_file:
        write_json(json_file, blame.to_json())
    raise click.exceptions.Exit(PASSED if blame.complete else UNDECIDED)
