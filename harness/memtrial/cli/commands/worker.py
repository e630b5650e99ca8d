"""`memtrial worker`."""

from contextlib import closing
from datetime import timedelta
from pathlib import Path
from typing import Any

import click

from memtrial.cli.options import store_options

_SECONDS = click.FloatRange(0, 86_400, min_open=True)


@click.command()
@click.argument("handlers", default="handlers.py")
@click.option("--once", is_flag=True, help="Do what is due, and exit.")
@click.option("--max-seconds", type=_SECONDS, metavar="S", help="With --once: begin no action after this long.")
@click.option("--concurrency", type=click.IntRange(1, 256), default=1, metavar="N", help="Actions at a time (1).")
@click.option("--lease", type=_SECONDS, default=30, metavar="S", help="Silence before others take over (30).")
@click.option("--timeout", type=_SECONDS, default=60, metavar="S", help="For each call of a handler (60).")
@click.option("--poll", type=_SECONDS, default=1, metavar="S", help="Between looks when idle (1).")
@click.option("--stuck-after", type=_SECONDS, default=300, metavar="S", help="When the metrics call one stuck (300).")
@click.option("--name", help="Who the log names. Default: the host and the process id.")
@store_options
def command(handlers: str, once: bool, max_seconds: float | None, poll: float, **options: Any) -> None:
    """Carry out planned actions, and recover those that a crash interrupted.

    HANDLERS is a Python file or module (handlers.py) whose function handlers(memory) returns a handler for each name
    of action. Write FILE:FUNCTION for another function. Ctrl-C or SIGTERM lets the actions in hand finish.
    """
    from memtrial.cli.executions import print_step, print_worker_summary
    from memtrial.cli.worker_process import export_telemetry, load_handlers, stop_on_signals
    from memtrial.location import open_memory
    from memtrial_agents.core.secrets import redactor
    from memtrial_agents.usercode.functions import UserCode
    from memtrial_memory.effects import Actions, Worker

    if max_seconds and not once:
        raise click.UsageError("--max-seconds needs --once.")
    db, namespace = options.pop("db"), options.pop("namespace")
    options["stuck_after"] = timedelta(seconds=options["stuck_after"])
    with closing(UserCode(Path.cwd())) as code, open_memory(db, namespace, create=False) as memory, export_telemetry():
        by_name = load_handlers(code, handlers, memory)
        # The redactor is made anew each time, since a handler can resolve a secret at any point.
        worker = Worker(memory, by_name, redact=lambda text: redactor()(text), on_step=print_step, **options)
        stop_on_signals(worker)
        ends = worker.sweep(max_seconds) if once else worker.run(poll)
        print_worker_summary(ends, Actions(memory).counts(), by_name)
