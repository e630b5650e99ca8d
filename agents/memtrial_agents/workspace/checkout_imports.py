"""Whether a command in a copy would import the project from the checkout, as after `pip install -e`."""

import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from memtrial_agents.core.process import run_process

_FIND = """
import importlib.util, os, sys
checkout, starts_here, *names = sys.argv[1:]
if not starts_here and sys.path[0] == "":
    del sys.path[0]
for name in names:
    found = importlib.util.find_spec(name)
    place = os.path.realpath(found.origin) if found and found.has_location else ""
    if place.startswith(checkout + os.sep) and "site-packages" not in place:
        print(name)
"""


async def imported_from_checkout(
    command: Sequence[str], workspace: Path, environment: Mapping[str, str], checkout: Path
) -> list[str]:
    tops = [workspace, *(workspace / name for name in ("src", "lib", "python"))]
    names = {path.parent.name for top in tops for path in top.glob("*/__init__.py")}
    names |= {path.stem for top in tops for path in top.glob("*.py")}
    python, is_run_directly = _interpreter(command[0], workspace, environment)
    printed = bytearray()
    if python and names:
        arguments = [str(checkout), "yes" * is_run_directly, *sorted(filter(str.isidentifier, names))]
        with suppress(OSError):
            await run_process([python, "-c", _FIND, *arguments], workspace, environment, printed.extend, len)
    return printed.decode(errors="replace").split()


def _interpreter(program: str, workspace: Path, environment: Mapping[str, str]) -> tuple[str | None, bool]:
    """The Python that the program is, or that its first line names, or else the usual one."""
    found = shutil.which(str(workspace / program) if "/" in program else program, path=environment.get("PATH"))
    if found and Path(found).name.startswith("python"):
        return found, True
    with suppress(OSError), Path(found or "").open("rb") as file:
        if named := re.match(rb"#!\s*(/\S*/python[\w.]*)\s", file.readline(500)):
            return named[1].decode(errors="replace"), False
    return shutil.which("python3", path=environment.get("PATH")), False
