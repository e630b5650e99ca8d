"""Start three CockroachDB nodes on loopback, run the contract suite, kill the node in use, and check every row.

It needs `cockroach` (25.4 or later) on PATH. With MEMTRIAL_TEST_COCKROACH_URL, it only runs the suite, on that cluster.
It was written from CockroachDB's documentation and has not been run.
"""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg

from .stores import ROOT
from .writers import report

_NODES = 3
_START_SECONDS = 120
# A cluster otherwise reports its use to the vendor.
_QUIET = {"COCKROACH_SKIP_ENABLING_DIAGNOSTIC_REPORTING": "true", "COCKROACH_SKIP_UPDATE_CHECK": "true"}


@contextmanager
def cluster(program: str, folder: Path) -> Iterator[tuple[list[str], list[subprocess.Popen[bytes]]]]:
    ports = _free_ports(2 * _NODES)
    addresses = [f"127.0.0.1:{port}" for port in ports[:_NODES]]
    with ExitStack() as stack:
        nodes = []
        for number, address in enumerate(addresses):
            log = stack.enter_context((folder / f"node{number}.log").open("wb"))
            command = [
                program,
                "start",
                "--insecure",
                f"--store={folder / f'node{number}'}",
                f"--listen-addr={address}",
            ]
            command += [f"--http-addr=127.0.0.1:{ports[_NODES + number]}", f"--join={','.join(addresses)}"]
            nodes.append(
                stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | _QUIET))
            )
            stack.callback(nodes[-1].kill)
        try:
            init = [program, "init", "--insecure", f"--host={addresses[0]}"]
            subprocess.run(init, check=True, timeout=_START_SECONDS, env=os.environ | _QUIET)
        except subprocess.SubprocessError as error:
            sys.exit(
                f"The cluster did not start: {error}\n{(folder / 'node0.log').read_text(errors='replace')[-2000:]}"
            )
        for address in addresses:
            _wait_until(address, "SELECT true", "a node to answer")
        yield addresses, nodes


def main() -> None:
    suite = [sys.executable, "-m", "pytest", "-k", "cockroach", *(sys.argv[1:] or ["tests/engine"])]
    if os.environ.get("MEMTRIAL_TEST_COCKROACH_URL"):
        sys.exit(subprocess.run(suite, cwd=ROOT, check=False).returncode)
    program = shutil.which("cockroach") or sys.exit(
        "cockroach is not on PATH. Install CockroachDB 25.4 or later, or name a cluster: make test-cockroach URL=..."
    )
    with tempfile.TemporaryDirectory() as folder, cluster(program, Path(folder)) as (addresses, nodes):
        settings = {"MEMTRIAL_TEST_COCKROACH_URL": _url(addresses[0])}
        failed = subprocess.run(suite, cwd=ROOT, env=os.environ | settings, check=False).returncode
        url = _url(*addresses)  # the driver takes the first host that answers, so every writer is on node 0
        report("CockroachDB", url, 25)
        copied = "SELECT bool_and(array_length(replicas, 1) >= 3) FROM [SHOW CLUSTER RANGES]"
        _wait_until(addresses[0], copied, "every range to be on all three nodes", 600)
        report("CockroachDB, the node in use killed midway", url, 25, nodes[0].kill)
    sys.exit(failed)


def _url(*addresses: str) -> str:
    return f"postgresql://root@{','.join(addresses)}/defaultdb?sslmode=disable"


def _wait_until(address: str, question: str, what: str, seconds: float = _START_SECONDS) -> None:
    deadline, last = time.monotonic() + seconds, "no"
    while time.monotonic() < deadline:
        try:
            with psycopg.connect(_url(address), connect_timeout=5, autocommit=True) as connection:
                if connection.execute(question).fetchone() == (True,):
                    return
        except psycopg.OperationalError as error:
            last = str(error)
        time.sleep(1)
    sys.exit(f"Waited {seconds} s for {what}. The last answer was: {last}")


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


if __name__ == "__main__":
    main()
