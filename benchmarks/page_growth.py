"""The Memory page over 1,000 beliefs and over 100,000: python benchmarks/page_growth.py [--keep FOLDER]

Each size has its own database and its own server process, and they are asked in turn. It fails if the page over the
large memory takes more than twice as long. Filling the stores takes some minutes, so --keep saves them for next time.
"""

import argparse
import shutil
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path

import httpx
import psycopg
from serve import fill, server

from engine.stores import load_note
from memtrial_memory import Memory
from memtrial_memory.db.vector_index import TABLE

_SIZES = (1000, 100_000)


@contextmanager
def sqlite_urls(folder: Path) -> Iterator[list[str]]:
    yield [f"sqlite:///{folder}/{size}.db" for size in _SIZES]


@contextmanager
def postgres_urls(folder: Path) -> Iterator[list[str]]:
    support, kept = import_module("support.postgres"), folder / "postgres"
    postgres = support.PostgresServer(
        support.find_postgres() or sys.exit(support.HOW_TO_INSTALL), "-c shared_buffers=1GB"
    )
    if not kept.exists():
        postgres.__enter__()
        for size in _SIZES:
            with psycopg.connect(postgres.url, autocommit=True) as connection:
                connection.execute(f"CREATE DATABASE postgres{size}")
            # Filling the vector index would take most of the time, and no page reads it.
            with Memory.open(f"{postgres.url}{size}") as memory:
                memory.namespace.database.write(lambda tx: tx.execute(f"DROP TABLE {TABLE}"))
        postgres.stop()
        shutil.move(postgres.data, kept)
    shutil.rmtree(postgres.data, ignore_errors=True)
    postgres.data = kept
    postgres.start()
    try:
        yield [f"{postgres.url}{size}" for size in _SIZES]
    finally:
        postgres._run("pg_ctl", "-m", "fast", "-w", "stop")


def addresses(url: str, size: int) -> dict[str, str]:
    with Memory.open(url) as memory:
        belief = (memory.history("latency.cause") or [fill(memory, size)])[0]
        batch = memory.history(f"order.{size - 1}")[0].recorded_at
    return {
        "Memory": "memory",
        "its tenth page": "memory?offset=450",
        "at an earlier moment": f"memory?at={batch:%Y-%m-%dT%H:%M:%S.%fZ}",
        "a belief": f"memory/{belief.id}",
        "a common word": "memory?q=depot",
        "a word that none has": "memory?q=zebra",
    }


def compare(urls: Sequence[str], rounds: int) -> bool:
    pages, ratios = [addresses(url, size) for url, size in zip(urls, _SIZES, strict=True)], []
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        servers = [stack.enter_context(server(url, folder)) for url in urls]
        client = stack.enter_context(httpx.Client(timeout=120, trust_env=False))
        for name in pages[0]:
            both = [home + own[name] for home, own in zip(servers, pages, strict=True)]
            times = [
                [client.get(address).raise_for_status().elapsed.total_seconds() * 1000 for address in both]
                for _ in range(rounds if name == "Memory" else rounds // 5 + 1)
            ]
            small, large = ((statistics.median(each), min(each)) for each in zip(*times, strict=True))
            ratios.append(large[0] / small[0])
            print(
                f"  {name:<22}{small[0]:7.1f} ms{large[0]:8.1f} ms{ratios[-1]:6.1f} times"
                f"   (fastest: {small[1]:.1f} and {large[1]:.1f} ms)",
                flush=True,
            )
    return bool(ratios[0] <= 2)


def main() -> None:
    stores = {"sqlite": sqlite_urls, "postgres": postgres_urls}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--db", nargs="+", choices=stores, default=list(stores))
    parser.add_argument("--keep", type=Path, help="A folder for the stores. By default they are thrown away.")
    parser.add_argument("--rounds", type=int, default=51)
    arguments, held = parser.parse_args(), True
    with tempfile.TemporaryDirectory() as temporary:
        folder = (arguments.keep or Path(temporary)).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o755)  # under root, PostgreSQL runs as another user
        for kind in arguments.db:
            with stores[kind](folder) as urls:
                print(f"{kind} ({load_note()}): medians at {_SIZES[0]:,} and {_SIZES[1]:,} beliefs", flush=True)
                held &= compare(urls, arguments.rounds)
    sys.exit(not held)


if __name__ == "__main__":
    main()
