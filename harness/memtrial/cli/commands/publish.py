from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from memtrial.cli.options import store_options, trial_argument
from memtrial.cli.report_files import output_options, take_outputs, write_outputs


@click.command()
@trial_argument
@click.option("--phoenix", metavar="URL", help="Only to this Phoenix.")
@click.option("--collector", metavar="URL", help="Only to this OTLP collector, over HTTP.")
@click.option("--suite", type=click.Path(path_type=Path), help="The suite that names the places. Default: the trial's.")
@click.option(
    "--timeout",
    type=click.FloatRange(1, 3600),
    default=60,
    metavar="SECONDS",
    help="How long to wait for a silent server. Default: 60.",
)
@click.option("--again", is_flag=True, help="Send a collector even the traces that it has accepted before.")
@output_options
@store_options
def command(trial: str | None, **options: Any) -> None:
    """Send a stored trial to Phoenix or an OTLP collector. The default is the latest trial.

    The places are the suite's [phoenix] and [collector], or else PHOENIX_ENDPOINT and OTEL_EXPORTER_OTLP_ENDPOINT.
    Only what is missing is sent, so the same command resumes. The report is then drawn again, with links to Phoenix.
    Given an experiment, or after one, it sends each of its trials.

    Exit codes, whatever the trial's gate: 0 all was published, 2 bad input, 3 a server failed.
    """
    from memtrial import InputError, Project, PublishError, publish
    from memtrial.cli.publishing import print_published
    from memtrial.location import suite_file

    outputs = take_outputs(options)
    if options["suite"] and not suite_file(options["suite"]).is_file():
        raise InputError(f"There is no suite at {options['suite']}.")
    with Project.open(options["suite"], db=options["db"], namespace=options["namespace"], create=False) as project:
        experiment = project.find_experiment(trial)
    sent = []
    try:
        for each in [own.id for own in experiment.trials] if experiment else [trial]:
            sent.append(publish(each, progress=True, **options))
            print_published(sent[-1])
    except PublishError as error:
        raise PublishError(f"{error} The same command resumes.") from None
    if outputs or sent[0].phoenix:
        trials = [published.trial for published in sent]
        write_outputs(replace(experiment, trials=trials) if experiment else trials[0], outputs)
