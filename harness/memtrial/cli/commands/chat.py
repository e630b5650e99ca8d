import math
from pathlib import Path

import click

from memtrial.cli.options import BAD_INPUT, model_option
from memtrial.cli.stored_trials import where_options


def _price(ctx: click.Context, param: click.Parameter, written: str | None) -> tuple[float, float] | None:
    if written is None:
        return None
    try:
        read, wrote = map(float, ("0,0" if written.strip() == "0" else written).split(","))
    except ValueError:
        read = wrote = math.nan
    if not (0 <= read < math.inf and 0 <= wrote < math.inf):
        raise click.BadParameter('write the dollars for a million input and output tokens, such as "3,15", or 0.')
    return read, wrote


@click.command()
@click.argument("message", required=False)
@click.option("--conversation", default="default", show_default=True, metavar="NAME", help="Each has its own turns.")
@model_option
@click.option(
    "--daily-cap",
    type=click.FloatRange(0),
    default=1.0,
    show_default=True,
    metavar="DOLLARS",
    help="The most to spend on the model in a UTC day. Past it, plain rules answer.",
)
@click.option(
    "--price",
    metavar="IN,OUT",
    callback=_price,
    help="The model's dollars for a million tokens, or 0 if it is free. Default: the suite's, else its list price.",
)
@where_options
def command(
    message: str | None,
    conversation: str,
    model: str | None,
    daily_cap: float,
    price: tuple[float, float] | None,
    suite: Path | None,
    db: str | None,
    namespace: str | None,
) -> None:
    """Talk to an agent whose whole memory is the store.

    It answers MESSAGE, or else each line that is typed or piped in. /why shows what the last reply rested on.
    """
    from memtrial.cli.chatting import Terminal
    from memtrial.cli.output import warn
    from memtrial.location import open_memory, suite_file
    from memtrial.mcp.tools import inspection_tools
    from memtrial.model_choice import chosen_model
    from memtrial_agents.chat import Chat
    from memtrial_agents.config import Price

    config = chosen_model(model, suite)
    if config and price:
        config = config.model_copy(update={"price": Price(input=price[0], output=price[1])})
    with (
        open_memory(db, namespace, suite_file(suite).parent) as memory,
        Chat(memory, config, daily_cap, inspection_tools(memory)) as chat,
    ):
        if chat.price_is_assumed:
            warn("The model's price is unknown, so the cap assumes a high one. Give --price, which is 0 if it is free.")
        terminal = Terminal(memory, chat, conversation)
        if message is not None:
            terminal.handle(message)
        elif not terminal.converse():
            raise click.exceptions.Exit(BAD_INPUT)
