import itertools
import shlex
import shutil
import sys
from importlib import import_module
from pathlib import Path

import click

from memtrial.cli.output import say

_STORIES = ("support", "refund", "incident", "address")


@click.command()
@click.argument("story", type=click.Choice(_STORIES), default=_STORIES[0])
@click.option(
    "--folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="A new or empty folder to work in. Default: one under ./memtrial-demo.",
)
def command(story: str, folder: Path | None) -> None:
    """See memtrial at work, with no key, account or server.

    support (the default): a harmful edit is caught, blamed and mended. refund: a worker dies mid-refund.
    incident: a belief is contradicted, and the rollback that rested on it is blocked. address: support's last scene
    alone, in which a change to the writer of a memory sends parcels to old addresses.
    """
    if folder is None:  # never one that exists, since its files may have been edited since
        names = itertools.chain([story], (f"{story}-{number}" for number in itertools.count(2)))
        folder = next(path for name in names if not (path := Path("memtrial-demo", name)).exists())
    elif folder.exists() and any(folder.iterdir()):
        raise click.BadParameter(f"{folder} is not empty. Name a new folder.", param_hint="--folder")
    folder.mkdir(parents=True, exist_ok=True)
    import_module(f"{__name__}.{story}").run_demo(folder.absolute())
    activate = Path(sys.prefix, "bin", "activate")
    if activate.exists() and not shutil.which("memtrial"):  # as after `make demo`
        say(f"\nmemtrial is not on your PATH. Before those commands, run: . {shlex.quote(str(activate))}", bold=True)
