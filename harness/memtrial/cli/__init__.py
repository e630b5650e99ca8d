"""The `memtrial` command: a thin front on the Python API."""

import gc
import io
import os
import pkgutil
import signal
import sys
import threading
import traceback
from importlib import import_module

import click

from memtrial.cli import commands
from memtrial.cli.options import BAD_INPUT, UNDECIDED


class _Commands(click.Group):
    """Finds each command in its own module, and imports only the one asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            from memtrial_memory.internal import not_one_of

            ctx.fail(f"No such command: {not_one_of(cmd_name, self.list_commands(ctx))}")
        command: click.Command = import_module(f"{commands.__name__}.{cmd_name}").command
        _summarise(command)
        return command


def _summarise(command: click.Command) -> None:
    """Lists of commands then wrap a first sentence, where click would cut it short."""
    command.short_help = command.get_short_help_str(limit=200)
    if isinstance(command, click.Group):
        for each in command.commands.values():
            _summarise(each)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="memtrial")
def cli() -> None:
    """Test a change to agent memory before it ships. Start with `memtrial demo` or `memtrial init`.

    Exit codes: 0 the gate passed, 1 harm, 2 bad input, 3 undecided.
    """


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # a narrow terminal encoding must not fail the gate
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a cancelled CI job cleans up as after Ctrl-C
    gc.set_threshold(50_000)  # imports and runs make many objects and little garbage
    code = _exit_code()
    gc.freeze()  # spares a last collection
    if any(thread.name.startswith("memtrial-abandoned") for thread in threading.enumerate()):
        # An agent that never returned may hold threads which Python would wait for at exit.
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(code)
    sys.exit(code)


def _exit_code() -> int:
    """Exit 1 means harm and nothing else, so no failure may leave with Python's or click's default."""
    try:
        with cli.make_context("memtrial", sys.argv[1:]) as context:
            cli.invoke(context)
    except click.exceptions.Exit as stop:
        return stop.exit_code
    except click.ClickException as error:
        error.show()
        return BAD_INPUT
    except (click.Abort, KeyboardInterrupt):
        click.echo("\nInterrupted.", err=True)
        return UNDECIDED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return UNDECIDED
    except Exception as error:
        return _explain(error)
    return 0


def _explain(error: Exception) -> int:
    from memtrial.cli.output import printable
    from memtrial_agents.core.secrets import redactor
    from memtrial_memory import ConflictError, InputError, MemtrialError

    if isinstance(error, MemtrialError | OSError):
        click.echo(f"Error: {printable(str(error))}", err=True)
        return BAD_INPUT if isinstance(error, InputError | ConflictError) else UNDECIDED
    click.echo(redactor()("".join(traceback.format_exception(error))), err=True, nl=False)
    click.echo("memtrial itself failed. What it had finished is stored.", err=True)
    return UNDECIDED
