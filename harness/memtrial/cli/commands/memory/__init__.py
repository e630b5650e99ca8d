"""`memtrial memory`."""

import click

from memtrial.cli.commands.memory import audit, beliefs, decisions, learning, reading, versions

_SECTIONS = {
    "Versions": versions.commands,
    "Change beliefs": beliefs.commands,
    "Read beliefs": reading.commands,
    "Decisions": decisions.commands,
    "Learn from text": learning.commands,
    "Audit and upkeep": audit.commands,
}


class _Sections(click.Group):
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name == "release":  # the nearest name is `erase`
            ctx.fail("There is no such command. `memtrial promote` releases a version, once it has passed a trial.")
        return super().get_command(ctx, cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(str(one.name), one.get_short_help_str(90)) for one in commands])


command = _Sections(
    "memory",
    [one for commands in _SECTIONS.values() for one in commands],
    help="Work with versions, beliefs, decisions and their record. An id can be cut to its first six characters.",
)
