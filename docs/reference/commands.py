"""commands.md. It reads click's objects and not its help screens, which vary with click and with the terminal."""

import inspect
from collections import Counter
from collections.abc import Iterator

import click

from docs.reference.markdown import bounds, code, fenced, link, prose, split_default, table
from memtrial.cli import cli

SHARED_FLAGS = ("--suite", "--db", "--namespace", "--json")

INTRODUCTION = """\
`memtrial --version` prints the version, and `-h` or `--help` after any command prints its help. In a usage line,
`[NAME]` is optional and `NAME...` can be repeated. `TRIAL` is a trial's id, or the start of one. `MEMORY` is
[a file, a folder, a git revision or a stored version](memories.md). A `TIME` is either ISO 8601, in UTC unless it has a
zone, or a length of time such as `90m`, `12h` or `3d`. Where a flag needs a moment, `3d` means three days ago."""

EXIT_CODES = (
    ("0", "The command succeeded. For `run` and `propose`, [the gate](verdicts.md#the-gate) passed."),
    ("1", "The trial found harm. No other failure exits with 1."),
    ("2", "The input is bad, or the store's state conflicts with the change."),
    ("3", "The gate is undecided, or the command could not finish: it was interrupted, or something failed."),
)


def all_commands(name: str = "memtrial", group: click.Group = cli) -> Iterator[tuple[str, click.Command]]:
    """Each command with its full name. A group comes before its subcommands."""
    for full_name, command in _subcommands(name, group):
        yield full_name, command
        if isinstance(command, click.Group):
            yield from all_commands(full_name, command)


def blocks() -> Iterator[str]:
    shared = _shared_rows()
    yield INTRODUCTION
    yield _index("memtrial", cli)
    yield "## Exit codes"
    yield table(("Code", "Meaning"), EXIT_CODES)
    yield "## Shared flags"
    yield "Most commands take these flags. Each command below says which of them it takes."
    yield _flag_table(list(shared.values()))
    for name, command in all_commands():
        yield f"{'#' * len(name.split())} {name}"
        yield fenced("text", _usage(name, command))
        yield from map(_paragraph, _help(command).split("\n\n"))
        if isinstance(command, click.Group):
            yield _index(name, command)
        rows = [_row(option) for option in _options(command)]
        yield _flag_table([row for row in rows if row not in shared.values()])
        if taken := [code(flag) for flag, row in shared.items() if row in rows]:
            yield f"{link('Shared flags', 'Shared flags')}: {', '.join(taken)}."


def _subcommands(name: str, group: click.Group) -> Iterator[tuple[str, click.Command]]:
    context = click.Context(group)
    for word in sorted(group.list_commands(context)):
        if command := group.get_command(context, word):
            yield f"{name} {word}", command


def _index(name: str, group: click.Group) -> str:
    rows = (
        (link(code(full_name.split()[-1]), full_name), prose(_help(command).partition("\n\n")[0]))
        for full_name, command in _subcommands(name, group)
    )
    return table(("Command", "What it does"), rows)


def _help(command: click.Command) -> str:
    return inspect.cleandoc(command.help or "")


def _paragraph(text: str) -> str:
    """click marks a paragraph whose lines must stay as they are with a backspace."""
    return fenced("text", text.removeprefix("\b\n")) if text.startswith("\b") else prose(text)


def _usage(name: str, command: click.Command) -> str:
    if isinstance(command, click.Group):
        return f"{name} COMMAND"
    arguments = [_argument(each) for each in command.params if isinstance(each, click.Argument)]
    required = [f"{option.opts[0]} {_placeholder(option)}" for option in _options(command) if option.required]
    return " ".join([name, *arguments, *required, *(["[FLAGS]"] if _options(command) else [])])


def _argument(argument: click.Argument) -> str:
    if argument.metavar:
        return argument.metavar
    word = "|".join(argument.type.choices) if isinstance(argument.type, click.Choice) else argument.opts[0].upper()
    if not argument.required:
        word = f"[{word}]"
    elif isinstance(argument.type, click.Choice):
        word = f"{{{word}}}"
    return word + ("..." if argument.nargs == -1 else "")


def _options(command: click.Command) -> list[click.Option]:
    return [each for each in command.params if isinstance(each, click.Option) and not each.hidden]


def _shared_rows() -> dict[str, tuple[str, ...]]:
    """The commonest meaning of each shared flag. A command that gives it another lists it as its own."""
    options = [option for _, command in all_commands() for option in _options(command)]
    return {
        flag: Counter(_row(option) for option in options if flag in option.opts).most_common(1)[0][0]
        for flag in SHARED_FLAGS
    }


def _flag_table(rows: list[tuple[str, ...]]) -> str:
    return table(("Flag", "Default", "Meaning"), rows)


def _row(option: click.Option) -> tuple[str, ...]:
    flags = ", ".join([*option.opts, *option.secondary_opts])
    meaning, default_in_words = split_default(prose(option.help or ""))
    notes = [meaning]
    if isinstance(option.type, click.IntRange | click.FloatRange):
        least, above = (None, option.type.min) if option.type.min_open else (option.type.min, None)
        notes.append(f"{bounds(least, option.type.max, above).removeprefix(', ').capitalize()}.")
    if option.multiple and "repeat" not in meaning.lower():
        notes.append("Can be repeated.")
    usage = flags if option.is_flag else f"{flags} {_placeholder(option)}"
    return code(usage), default_in_words or _default(option), " ".join(notes)


def _placeholder(option: click.Option) -> str:
    if option.metavar:
        return option.metavar
    if isinstance(option.type, click.Choice):
        return "|".join(option.type.choices)
    if isinstance(option.type, click.Path):
        return "PATH"
    if isinstance(option.type, click.types.IntParamType | click.types.FloatParamType):
        return "N"
    return option.type.name.upper()


def _default(option: click.Option) -> str:
    if option.required:
        return "required"
    if option.secondary_opts:
        return code((option.opts if option.default else option.secondary_opts)[0])
    has_default = not option.is_flag and isinstance(option.default, str | int | float) and option.default != ""
    return code(option.default) if has_default else ""
