"""The files that `memtrial init` writes: a starter suite, and a workflow that gates pull requests."""

import os
from collections.abc import Mapping
from pathlib import Path

from memtrial.files.text import display_name
from memtrial_memory import InputError

_STARTER = Path(__file__).parent.parent / "starter"


def starter_files(folder: Path) -> dict[Path, bytes]:
    return {folder / path.name: path.read_bytes() for path in sorted(_STARTER.iterdir()) if path.is_file()}


def write_new(files: Mapping[Path, bytes], advice: str) -> None:
    """Write all of them or none, and never over another file."""
    if taken := [display_name(path) for path in files if os.path.lexists(path)]:
        verb = "exists" if len(taken) == 1 else "exist"
        raise InputError(f"{', '.join(taken)} already {verb}, so nothing was written. {advice}")
    written: list[Path] = []
    for path, content in files.items():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                written.append(path)
                file.write(content)
        except OSError as error:
            for own in written:
                own.unlink()
            in_the_way = next((parent for parent in path.parents if parent.is_file()), None)
            cause = f"{display_name(in_the_way)} is a file, not a folder" if in_the_way else error.strerror
            raise InputError(f"Cannot write {display_name(path)}: {cause}.") from error
