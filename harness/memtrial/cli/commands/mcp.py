"""`memtrial mcp`."""

import signal
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

import click

from memtrial.cli.options import model_option, open_store, user_option, where_options


@click.command()
@click.option("--write", is_flag=True, help="Add the tools believe and observe. They never move `live`.")
@model_option
@user_option
@where_options
def command(
    write: bool, model: str | None, user: str | None, suite: Path | None, db: str | None, namespace: str | None
) -> None:
    """Serve a namespace to an MCP client, over standard input and output. Read-only unless --write."""
    from memtrial.cli.output import say
    from memtrial.cli.supervisor import STOP_SIGNALS
    from memtrial.model_choice import chosen_model
    from memtrial_memory.internal import current_user, missing_extra

    if model and not write:
        raise click.UsageError("--model is the judge for observe, which needs --write.")
    if not find_spec("mcp"):
        raise missing_extra("`memtrial mcp`", "serve")
    with ExitStack() as stack:
        writer, mode = None, "read-only"
        if write:
            config = chosen_model(model, suite)
            writer = stack.enter_context(open_store(suite, db, namespace))
            writer.engine.actor = f"{current_user()} (mcp)"
            mode = "with believe and observe. No model is configured, so observe leaves its evidence pending"
            if config:
                from memtrial_agents.models.judge import ModelJudge

                writer.judge = stack.enter_context(ModelJudge(config))
                mode = f"with believe and observe, judged by {config.model}"
        reader = stack.enter_context(open_store(suite, db, namespace, read_only=True))

        if user is not None:
            reader, writer = reader.scoped(user_id=user), writer and writer.scoped(user_id=user)

        from memtrial.mcp.server import make_server

        server, served = make_server(reader, writer), reader.namespace
        for stop in STOP_SIGNALS:
            signal.signal(stop, signal.SIG_DFL)  # as an exception, it would wait for the thread that reads the input
        say(f'Serving namespace "{served.name}" of {served.database.location}, {mode}.', err=True)
        server.run()
