import os
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

import click

from memtrial.cli.options import chat_options, where_options
from memtrial.cli.output import say, warn
from memtrial.cli.supervisor import lasting_imports


@click.command()
@click.option(
    "--host", default="127.0.0.1", show_default=True, help="Any but loopback needs a reviewer or MEMTRIAL_TOKEN."
)
@click.option("--port", type=click.IntRange(0, 65535), default=8420, show_default=True, help="0 takes a free one.")
@click.option(
    "--allow-host",
    "names",
    metavar="NAME",
    multiple=True,
    help="A name by which people reach it. Can be repeated. Default: MEMTRIAL_ALLOW_HOSTS, with commas between.",
)
@chat_options
@where_options
def command(host: str, port: int, names: tuple[str, ...], **options: Any) -> None:
    """Start the review app: trials, approvals, the memory over time, a chat and waiting actions."""
    from memtrial_memory.internal import missing_extra

    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise missing_extra("`memtrial serve`", "serve")
    from memtrial.model_choice import chosen_model
    from memtrial.web.access import Access
    from memtrial.web.rendering import load_templates
    from memtrial.web.server import home_page, listen, server_for
    from memtrial.web.site import open_site
    from memtrial_agents.core.secrets import resolve_secret

    allowed = ",".join(names) or os.environ.get("MEMTRIAL_ALLOW_HOSTS", "")
    token = resolve_secret(os.environ.get("MEMTRIAL_TOKEN", "").strip())
    access = Access.of(host, allowed.replace(",", " ").split(), token)
    model = chosen_model(options.pop("model"), options["suite"], options.pop("price"))
    with listen(host, port) as listener, open_site(access, model, **options) as site:
        # Before the address is printed, so that it answers as soon as it is opened.
        with lasting_imports():
            load_templates()
            server = server_for(site)
        database = site.reader.namespace.database
        say(f"Serving {database.product} at {database.location}. Ctrl-C stops it.")
        reviewers = site.sign_in.roster.reviewers.values()
        ways = ["a reviewer's token"] * any(not each.revoked_at for each in reviewers) + ["MEMTRIAL_TOKEN"] * bool(
            token
        )
        say(f"Open {home_page(listener)}{' and sign in with ' * bool(ways)}{' or '.join(ways)}", bold=True)
        if reviewers and not ways:
            warn("Every reviewer has been revoked, so nobody can sign in. Add one with `memtrial reviewers add`.")
        with suppress(KeyboardInterrupt):
            server.run([listener])
