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

    Exit codes, whatever the trial's gate: 0 all was published, 2 bad input, 3 a server failed.
    """
    from memtrial import PublishError, publish
    from memtrial.cli.publishing import print_published

    outputs = take_outputs(options)
    try:
        published = publish(trial, progress=True, **options)
    except PublishError as error:
        raise PublishError(f"{error} The same command resumes.") from None
    print_published(published)
    if outputs or published.phoenix:
        write_outputs(published.trial, outputs)
