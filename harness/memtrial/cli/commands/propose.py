from pathlib import Path
from typing import Any

import click

from memtrial.cli.options import GATE_EXIT_CODES, OUTPUT_FILE, call_options, trial_argument, where_options
from memtrial.cli.report_files import after_verdict, output_options, require_default_folder, take_outputs, write_outputs

_WHERE = ("suite", "db", "namespace")


@click.command()
@trial_argument
@click.option(
    "--patch", type=OUTPUT_FILE, metavar="FILE", help="The edit. Default: reports/TRIAL.patch beside the suite."
)
@output_options
@call_options
@where_options
def command(trial: str | None, patch: Path | None, **options: Any) -> None:
    """Propose an edit that removes a trial's harm and keeps its help. The default is the latest trial.

    The edit gets a trial of its own against the original control, and the exit code is that trial's. Nothing ships.
    """
    import memtrial
    from memtrial.cli.fixes import next_step, print_proposal, write_patch
    from memtrial.cli.output import say
    from memtrial.cli.summary import where_words
    from memtrial.files.writing import require_writable

    outputs = take_outputs(options)
    folder = Path(memtrial.load(trial, **{name: options[name] for name in _WHERE}).head.invocation.suite_path).parent
    require_default_folder(outputs, folder)
    require_writable(patch or (folder / "reports" / "TRIAL.patch" if folder.is_dir() else None))
    proposal = memtrial.propose(trial, progress=True, **options)
    print_proposal(proposal)
    with after_verdict(proposal.trial):
        write_outputs(proposal.trial, outputs, folder)
        write_patch(proposal, patch or folder / "reports" / f"{proposal.trial.id}.patch")
    say(next_step(proposal, where_words(options)))
    raise click.exceptions.Exit(GATE_EXIT_CODES[proposal.trial.gate])
