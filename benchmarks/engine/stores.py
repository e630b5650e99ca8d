"""Throwaway stores and the public data."""

import argparse
import csv
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]


def store_argument(parser: argparse.ArgumentParser, *default: str) -> None:
    parser.add_argument(
        "--db", nargs="+", default=list(default), help="sqlite or postgres for a throwaway store, or the URL of yours."
    )


@contextmanager
def store(kind: str) -> Iterator[str]:
    if kind == "sqlite":
        with tempfile.TemporaryDirectory() as folder:
            yield f"sqlite:///{folder}/store.db"
    elif kind == "postgres":
        with postgres() as server:
            yield server.url
    else:
        yield kind


@contextmanager
def postgres() -> Iterator[Any]:
    """The tests' server, with durable commits, and with memory enough to hold the largest benchmark."""
    sys.path.append(str(ROOT / "tests"))
    support = import_module("support.postgres")
    programs = support.find_postgres() or sys.exit(support.HOW_TO_INSTALL)
    with support.PostgresServer(programs, "-c shared_buffers=1GB -c maintenance_work_mem=1GB") as server:
        yield server


def kill_and_restart(server: Any) -> None:
    """SIGKILL every process of a PostgreSQL that this program started, then let it recover."""
    psutil = import_module("psutil")
    pid_file = server.data / "postmaster.pid"
    postmaster = psutil.Process(int(pid_file.read_text().split()[0]))
    postmaster.suspend()  # so that it starts no more
    processes = [*postmaster.children(), postmaster]
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            while process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.01)
    pid_file.unlink()  # a process that nobody has reaped yet would look like its owner
    server.start()


def public_file(name: str) -> Path:
    folder = os.environ.get("MEMTRIAL_DATA") or sys.exit("Set MEMTRIAL_DATA to the folder of public data sets.")
    return Path(folder, name)


def public_rows(name: str) -> list[dict[str, str]]:
    with public_file(name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def load_note() -> str:
    return f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}"
