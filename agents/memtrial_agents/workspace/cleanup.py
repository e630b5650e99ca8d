"""Ending a workspace's processes and deleting it.

Run as a program, it waits for its standard input to close and then does both, so that even a memtrial that was killed
leaves nothing behind. For that it imports only the standard library.
"""

import os
import shutil
import signal
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

MARK = "MEMTRIAL_RUN_FOLDER"
"""A variable that every process of a run inherits, also one that leaves its process group."""
_MOST_SWEEPS = 50


def running_processes() -> set[int]:
    """Empty where there is no /proc. There only a process group can be ended."""
    with suppress(OSError):
        return {int(name) for name in os.listdir("/proc") if name.isdigit()}  # noqa: PTH208
    return set()


def end_processes(folder: Path, spared: Collection[int]) -> None:
    """Those that have the mark of this folder or of one in it, or that work there."""
    for _ in range(_MOST_SWEEPS):  # one may start another while it is being ended
        found = [pid for pid in running_processes().difference(spared, [os.getpid()]) if _belongs(pid, folder)]
        if not found:
            return
        for pid in found:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.01)


def delete(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():  # such as Go's read-only module cache
        for inner, folders, _ in os.walk(folder):
            for path in (Path(inner, name) for name in folders):
                with suppress(OSError):
                    if not path.is_symlink():
                        path.chmod(0o700)
        shutil.rmtree(folder, ignore_errors=True)


def _belongs(pid: int, folder: Path) -> bool:
    with suppress(OSError):
        for variable in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0"):
            if variable.startswith(f"{MARK}=".encode()):
                return Path(os.fsdecode(variable[len(MARK) + 1 :])).is_relative_to(folder)
        return Path(f"/proc/{pid}/cwd").readlink().is_relative_to(folder)
    return False


if __name__ == "__main__":
    older = set(map(int, sys.stdin.buffer.read().split()))
    end_processes(Path(sys.argv[1]), older)
    delete(Path(sys.argv[1]))
