"""The files that `memtrial init` writes: a starter suite, and a workflow that gates pull requests."""

import os
import re
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from memtrial.files.text import display_name
from memtrial.files.writing import write_atomic
from memtrial_memory import InputError

_STARTER = Path(__file__).parent.parent / "starter"


def starter_files(folder: Path) -> dict[Path, bytes]:
    return {folder / path.name: path.read_bytes() for path in sorted(_STARTER.iterdir()) if path.is_file()}


def filled(template: Path, values: Mapping[str, str]) -> str:
    """Its slots are written %{name}, since workflows and suites have their own uses for $ and braces."""
    return re.sub(r"%\{(\w+)\}", lambda slot: values[slot[1]], template.read_text(encoding="utf-8"))


def write_new(files: Mapping[Path, bytes], advice: str) -> None:
    """Write all of them or none, and never over another file."""
    if taken := [display_name(path) for path in files if os.path.lexists(path)]:
        verb = "exists" if len(taken) == 1 else "exist"
        raise InputError(f"{', '.join(taken)} already {verb}, so nothing was written. {advice}")
    with ExitStack() as undo:
        for path, content in files.items():
            write_atomic(path, content, overwrite=False)
            undo.callback(path.unlink)
        undo.pop_all()
