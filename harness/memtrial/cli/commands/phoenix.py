import os
import sys
from pathlib import Path

import click


@click.command()
@click.option("--port", type=click.IntRange(1, 65535), default=6006, metavar="N", show_default=True, help="The port.")
@click.option(
    "--dir",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where it keeps its data. Default: PHOENIX_WORKING_DIR, else memtrial's folder for this user.",
    envvar="PHOENIX_WORKING_DIR",
)
@click.option("--program", metavar="PATH", help="The `phoenix` program of another environment.")
def command(port: int, folder: Path | None, program: str | None) -> None:
    """Start a local Phoenix, with its telemetry off. It needs the `phoenix` extra, and runs until Ctrl-C."""
    from memtrial.cli.output import say, warn
    from memtrial.publishing.local import HOST, find_program, require_free, server_environment

    program = find_program(program)
    require_free(port)
    folder = folder or Path(click.get_app_dir("memtrial"), "phoenix")
    environment = server_environment(port, folder)
    say(f"Starting Phoenix, which takes about half a minute. Its data is in {folder}. To publish trials to it:")
    say(f"\n  export PHOENIX_ENDPOINT=http://{HOST}:{port}\n")
    warn(
        "Phoenix also opens a gRPC port on every network interface, and has no setting against that. Anyone who can "
        "reach the port can add spans, though not read any. On an open network, use a firewall or a container."
    )
    sys.stdout.flush()
    os.execve(program, [program, "serve"], environment)  # so that signals reach it, and nothing is left behind
