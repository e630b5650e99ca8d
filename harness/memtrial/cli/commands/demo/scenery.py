"""What the demos that run trials share."""

import shutil
from collections.abc import Iterable
from pathlib import Path

import memtrial
from memtrial.cli.output import say


def step(title: str, command: str = "") -> None:
    say(f"\n{title}", bold=True, colour="cyan")
    if command:
        say(f"$ memtrial {command}\n", colour="cyan")


def own_store(folder: Path) -> str:
    """Never the user's own."""
    return f"sqlite:///{folder / '.memtrial' / 'memtrial.db'}"


def copy_files(places: Iterable[tuple[str, Path]]) -> None:
    """Each is a file or folder of the repository, and where it goes."""
    package = Path(memtrial.__file__).parent
    home = package / "demo_files" if (package / "demo_files").is_dir() else package.parents[1]  # a wheel, or a checkout
    unwanted = shutil.ignore_patterns("__pycache__", ".memtrial", "banking77.py")
    for name, place in places:
        place.parent.mkdir(exist_ok=True)
        if (home / name).is_dir():
            shutil.copytree(home / name, place, ignore=unwanted, dirs_exist_ok=True)
        else:
            shutil.copyfile(home / name, place)
