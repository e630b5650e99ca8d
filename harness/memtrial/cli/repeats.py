"""Refusing an option that takes one value and is given two, where click would keep the last."""

from copy import copy

import click


def refuse_repeats(command: click.Command, name: str, arguments: list[str], parent: click.Context) -> None:
    """Parses the arguments as if every option could be repeated. Any other mistake is left to the real parse."""
    lenient = copy(command)
    lenient.params = [copy(parameter) for parameter in command.params]
    single = [one for one in lenient.params if isinstance(one, click.Option) and not (one.multiple or one.is_flag)]
    for option in single:
        option.multiple = True
    context = command.context_class(command, parent, name, resilient_parsing=True, **command.context_settings)
    given, rest, _ = lenient.make_parser(context).parse_args(list(arguments))
    for option in single:
        if (count := len(set(given.get(option.name or "") or ()))) > 1:  # not shown: a URL can hold a password
            context.fail(f"{option.opts[0]} takes one value, and was given {count}. Give it once.")
    if isinstance(command, click.Group) and rest and (inner := command.commands.get(rest[0])):
        refuse_repeats(inner, rest[0], rest[1:], context)
