from typing import Any

import click

from memtrial.cli.options import trial_argument, where_options
from memtrial.cli.report_files import output_options, take_outputs, write_outputs


@click.command()
@trial_argument
@output_options
@where_options
def command(trial: str | None, **options: Any) -> None:
    """Draw a stored trial's reports again, with no calls. The default is the latest trial.

    TRIAL may be an experiment. If the latest trial belongs to one, the default is that experiment.
    """
    import memtrial
    from memtrial.causes.findings import stored_blame
    from memtrial.cli.experiments import print_experiment
    from memtrial.cli.fixes import print_blame
    from memtrial.cli.output import say
    from memtrial.cli.summary import print_accept_commands, print_blame_command, print_trial, where_words

    outputs = take_outputs(options)
    with memtrial.Project.open(**options, create=False) as project:
        stored = project.find_experiment(trial) or project.load(trial)
    if isinstance(stored, memtrial.Experiment):
        print_experiment(stored, where_words(options))
        write_outputs(stored, outputs)
        return
    print_trial(stored)
    if blame := stored_blame(stored):
        say()
        print_blame(blame)
    elif stored.gate == "fail":
        print_blame_command(stored, where_words(options))
    print_accept_commands(stored, where_words(options))
    write_outputs(stored, outputs)
