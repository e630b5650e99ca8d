"""Ending the processes that a Python agent was waiting for when its time ran out."""

import asyncio.subprocess
import os
import signal
import subprocess
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from types import FrameType

_KILL = getattr(signal, "SIGKILL", signal.SIGTERM)


def end_awaited_processes(frames: Iterable[FrameType]) -> None:
    """End each process that these frames wait on, with its descendants.

    A call that waits for a process to exit owns it. Any other child may be a server that the agent's runs share.
    """
    for frame in frames:
        if frame.f_code.co_name not in ("wait", "communicate"):
            continue
        process = frame.f_locals.get("self")
        if isinstance(process, subprocess.Popen | asyncio.subprocess.Process) and process.returncode is None:
            for pid in _process_tree(process.pid):
                with suppress(OSError):
                    os.kill(pid, _KILL)


def _process_tree(root: int) -> list[int]:
    """The process and, where there is a /proc, its descendants."""
    children: dict[int, list[int]] = defaultdict(list)
    for status in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, ValueError, IndexError):  # it has just ended
            parent = int(status.read_bytes().rpartition(b")")[2].split()[1])
            children[parent].append(int(status.parent.name))
    tree = [root]
    for pid in tree:
        tree.extend(children.pop(pid, ()))
    return tree
