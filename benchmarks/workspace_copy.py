"""What a coding agent's copy of a large project costs, against `cp -a`: python benchmarks/workspace_copy.py

Both copy into TMPDIR. They take turns to go first, so that other work on the machine slows them alike.
"""

import asyncio
import os
import random
import shutil
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import median

import click

from memtrial_agents.workspace.copies import Workspaces
from memtrial_agents.workspace.source import Source
from memtrial_agents.workspace.spec import WorkspaceSpec
from memtrial_memory.internal import parse_markdown

_MEMORY = parse_markdown("# Rules\n\n- Run the tests.\n", "AGENTS.md")
_PLAIN, _COPY = "cp -a", "A run's copy, ready for the agent"


class Stopwatch:
    def __init__(self) -> None:
        self.wall: dict[str, list[float]] = defaultdict(list)
        self.cpu: dict[str, list[float]] = defaultdict(list)
        self._started = (0.0, 0.0)

    def start(self) -> None:
        self._started = (time.perf_counter(), _cpu())

    def stop(self, step: str) -> None:
        self.wall[step].append(time.perf_counter() - self._started[0])
        self.cpu[step].append(_cpu() - self._started[1])

    @contextmanager
    def timing(self, step: str) -> Iterator[None]:
        self.start()
        yield
        self.stop(step)


def _cpu() -> float:
    """With that of child processes."""
    return sum(os.times()[:4])


def write_project(folder: Path, files: int) -> int:
    """Text files, 20 to a folder, of which most are small and a few large. Returns their bytes."""
    chance, size = random.Random(0), 0
    for number in range(files):
        path = folder / f"package{number // 500}/part{number // 20}/file{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        size += path.write_text(chance.randbytes(int(chance.lognormvariate(7.5, 1))).hex("\n", 40))
    return size


def plain_copy(project: Path, watch: Stopwatch) -> None:
    with watch.timing(_PLAIN):
        subprocess.run(["cp", "-a", project, project.with_name("copy")], check=True)
    shutil.rmtree(project.with_name("copy"))


async def run_copy(workspaces: Workspaces, watch: Stopwatch) -> None:
    watch.start()
    async with workspaces.copy(_MEMORY, {}) as workspace:
        watch.stop(_COPY)
        (workspace.path / "package0/part0/file0.py").write_text("Edited.\n")
        with watch.timing("Finding what the agent changed"):
            changes = await workspace.changes()
        assert changes.changed_files == ["package0/part0/file0.py"]
        watch.start()
    watch.stop("Deleting the copy")


@click.command()
@click.option("--files", default=10_000)
@click.option("--rounds", default=10)
def main(files: int, rounds: int) -> None:
    watch = Stopwatch()
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder, "project")
        print(f"{files:,} files, {write_project(project, files) / 1e6:.0f} MB. Medians of {rounds} rounds.")
        with watch.timing("Once a trial: hashing the project and keeping an original"):
            spec, source = WorkspaceSpec("."), Source(project, ".", "")
            workspaces = Workspaces(replace(spec, digest=source.digest(source.copied(spec))), project)
        with closing(workspaces):
            for turn in range(2 * rounds):
                if turn % 4 in (0, 3):
                    plain_copy(project, watch)
                else:
                    asyncio.run(run_copy(workspaces, watch))
    for name in watch.wall:
        print(f"{median(watch.wall[name]):6.2f} s wall {median(watch.cpu[name]):6.2f} s CPU  {name}")
    for clock, seconds in {"Wall": watch.wall, "CPU": watch.cpu}.items():
        ratios = [ours / plain for ours, plain in zip(seconds[_COPY], seconds[_PLAIN], strict=True)]
        print(f"{clock}: {median(ratios):.2f} times cp -a, from {min(ratios):.2f} to {max(ratios):.2f}")


if __name__ == "__main__":
    main()
