"""The app under 50 clients, beside an earlier commit: python benchmarks/serve_against.py [c8de165]

Each copy runs its own `serve.py load`, in turn, on a new store. It fails unless this copy's 99th percentile is at most
a third of the other's on each database.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from engine.stores import ROOT, load_note, store, store_argument


def slowest_percent(copy: Path, kind: str, seconds: int) -> float:
    packages = os.pathsep.join(str(copy / folder) for folder in ("harness", "agents", "memory"))
    with store(kind) as url:
        command = [sys.executable, str(copy / "benchmarks/serve.py"), "load", "--db", url, "--seconds", str(seconds)]
        done = subprocess.run(command, env=os.environ | {"PYTHONPATH": packages}, stdout=subprocess.PIPE, text=True)
    said = done.stdout.strip().splitlines()[-1].strip()
    print(f"  {'this copy' if copy == ROOT else copy.name:<10}{said}", flush=True)
    if done.returncode and copy == ROOT:
        sys.exit("A request failed, or a write was lost.")
    return float(re.findall(r"p99 ([\d.]+) s", said)[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("commit", nargs="?", default="c8de165")
    store_argument(parser, "sqlite", "postgres")
    parser.add_argument("--seconds", type=int, default=20)
    parser.add_argument("--rounds", type=int, default=2)
    arguments, held = parser.parse_args(), True
    with tempfile.TemporaryDirectory() as folder:
        earlier = Path(folder, "earlier")
        earlier.mkdir()
        archive = subprocess.check_output(["git", "archive", arguments.commit], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=earlier, check=True)
        for kind in arguments.db:
            print(f"{kind.partition(':')[0]} ({load_note()})", flush=True)
            results: dict[Path, list[float]] = {earlier: [], ROOT: []}
            for number in range(arguments.rounds):
                for copy in list(results)[:: -1 if number % 2 else 1]:  # in turn, since a machine's speed drifts
                    results[copy].append(slowest_percent(copy, kind, arguments.seconds))
            old, new = map(statistics.median, results.values())
            print(
                f"  99th percentile: {old:.2f} s at {arguments.commit}, {new:.2f} s now, which is {new / old:.2f} of it"
            )
            held &= new <= old / 3
    sys.exit(not held)


if __name__ == "__main__":
    main()
