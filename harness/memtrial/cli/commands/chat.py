from typing import Any

import click

from memtrial.cli.options import BAD_INPUT, chat_options, open_store, user_option, where_options


@click.command()
@click.argument("message", required=False)
@click.option("--conversation", default="default", show_default=True, metavar="NAME", help="Each has its own turns.")
@user_option
@chat_options
@where_options
def command(message: str | None, conversation: str, user: str | None, daily_cap: float, **options: Any) -> None:
    """Talk to an agent whose whole memory is the store.

    It answers MESSAGE, or else each line that is typed or piped in. /why shows what the last reply rested on.
    """
    from memtrial.cli.output import warn
    from memtrial.cli.terminal_chat import TerminalChat
    from memtrial.mcp.tools import inspection_tools
    from memtrial.model_choice import chosen_model
    from memtrial_agents.chat import Chat

    config = chosen_model(options.pop("model"), options["suite"], options.pop("price"))
    with open_store(**options) as memory, Chat(memory, config, daily_cap, inspection_tools(memory)) as chat:
        if chat.price_is_assumed:
            warn("The model's price is unknown, so the cap assumes a high one. Give --price, which is 0 if it is free.")
        terminal = TerminalChat(memory, chat, conversation, user)
        if message is not None:
            terminal.handle(message)
        elif not terminal.converse():
            raise click.exceptions.Exit(BAD_INPUT)
