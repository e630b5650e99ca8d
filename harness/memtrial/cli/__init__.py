"""The `memtrial` command: a thin front on the Python API."""

import io
import os
import pkgutil
import sys
import traceback
from contextlib import suppress
from importlib import import_module

import click

from memtrial.cli import commands
from memtrial.cli.options import BAD_INPUT, UNDECIDED
from memtrial.cli.output import defuse_logging, keep_streams, say
from memtrial.cli.repeats import refuse_repeats
from memtrial.cli.supervisor import run_and_exit

_SERVERS = ("chat", "mcp", "phoenix", "serve")
"""They load no agent, and have their own ways with signals."""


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

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if name and command:
            refuse_repeats(command, name, rest, ctx)
        return name, command, rest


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
    defuse_logging()


def main() -> None:
    try:
        keep_streams()
        words = sys.argv[1:] or ["--help"]
        only_prints = not {"-h", "--help", "--version"}.isdisjoint(words)
        run_and_exit(_exit_code, supervised=not only_prints and words[0] not in _SERVERS)
    except Exception as error:  # the system has no process or file to spare
        os._exit(_explain(error))


def _exit_code() -> int:
    """Exit 1 means harm and nothing else, so no failure may leave with Python's or click's default."""
    try:
        with cli.make_context("memtrial", sys.argv[1:]) as context:
            cli.invoke(context)
    except click.exceptions.Exit as stop:
        return stop.exit_code
    except BaseException as error:
        return _explain(error)
    return 0


def _explain(error: BaseException) -> int:
    try:
        code, message = _describe(error)
        if message:
            say(message, err=True)
    except BaseException:  # memory has run out, the disk is full, or Ctrl-C came again
        with suppress(BaseException):
            os.write(2, b"memtrial failed, and could not say why.\n")
        return UNDECIDED
    return code


def _describe(error: BaseException) -> tuple[int, str]:
    if isinstance(error, click.ClickException):
        error.show(shown := io.StringIO())
        return BAD_INPUT, shown.getvalue().rstrip("\n")
    if isinstance(error, click.Abort | KeyboardInterrupt):
        return UNDECIDED, "\nInterrupted."
    if isinstance(error, BrokenPipeError):
        return UNDECIDED, ""
    if isinstance(error, MemoryError):
        return UNDECIDED, "Error: memtrial ran out of memory. What it had finished is stored."

    from memtrial_agents.core.secrets import redactor
    from memtrial_memory import ConflictError, InputError, MemtrialError

    if isinstance(error, MemtrialError | OSError):
        return BAD_INPUT if isinstance(error, InputError | ConflictError) else UNDECIDED, f"Error: {error}"
    if isinstance(error, SystemExit):
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{place.filename}, line {place.lineno}"
        return UNDECIDED, f"Error: memtrial did not finish, because {where}, called sys.exit. Raise an error instead."
    trace = redactor()("".join(traceback.format_exception(error)))
    return UNDECIDED, f"{trace}memtrial itself failed. What it had finished is stored."
