"""Timing a whole command as its user meets it, from the start of its process to the end."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

MEMTRIAL = str(Path(sys.executable).with_name("memtrial"))


class Measured(NamedTuple):
    exit_code: int
    wall: float
    cpu: float
    megabytes: float


def measure(*command: object, cwd: Path | None = None) -> Measured:
    """For Linux, where the peak memory comes in kilobytes."""
    started = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), cwd=cwd, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    wall = time.perf_counter() - started
    return Measured(process.returncode, wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
