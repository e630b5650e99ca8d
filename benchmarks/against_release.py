"""Two installed copies of memtrial, side by side: python benchmarks/against_release.py OLD NEW

OLD and NEW are the `memtrial` programs of two environments. MEMTRIAL_DATA must hold BANKING77.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median

import click
import overhead
import scale
from measuring import Measured, measure

_EDIT = ("run", "--control", "control.md", "--treatment", "treatment.md", "--json", "r.json", "--html", "r.html")
_SAME = ("trial", "gate", "control", "treatment", "alarms", "cases")


def compare_verdicts(old: str, new: str) -> None:
    """NEW must return the trial that OLD stored, by replaying its runs. Then it makes one of its own."""
    script, data = Path(__file__).parents[1] / "datasets/banking77.py", Path(os.environ["MEMTRIAL_DATA"], "banking77")
    reports = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name, "suite")
        subprocess.run([sys.executable, script, data, folder], check=True, stdout=subprocess.DEVNULL)
        for command in ([old, *_EDIT], [new, *_EDIT], [new, *_EDIT, "--fresh"]):
            measure(*command, cwd=folder)
            reports.append(json.loads((folder / "r.json").read_text()))
    stored, replayed, fresh = reports
    # A later release may add members to a case.
    replayed["cases"] = [{name: case[name] for name in stored["cases"][0]} for case in replayed["cases"]]
    if replayed["calls"]["made"] or any(stored[part] != replayed[part] for part in _SAME):
        raise click.ClickException("The stored trial did not replay to the same verdicts.")
    changed = sum(was["verdict"] != now["verdict"] for was, now in zip(stored["cases"], fresh["cases"], strict=True))
    print(
        f"Trial {stored['trial']} ({stored['gate']}, {stored['calls']['made']:,} calls) replayed to the same verdicts."
    )
    print(f"A new trial ({fresh['gate']}, {fresh['calls']['made']:,} calls) changed {changed} of them.")


def compare_times(
    name: str, write: Callable[[Path], object], words: Sequence[str], programs: Sequence[str], rounds: int
) -> None:
    results: dict[str, list[Measured]] = {program: [] for program in programs}
    for number in range(rounds):
        for program in programs[:: 1 if number % 2 else -1]:  # in turn, since a virtual machine's speed drifts
            with tempfile.TemporaryDirectory() as folder:
                write(Path(folder))
                results[program].append(measure(program, *words, cwd=Path(folder)))
    if len(codes := {each.exit_code for own in results.values() for each in own}) > 1 or max(codes) > 1:
        raise click.ClickException(f"{name}: the exit codes were {codes}.")
    old, new = (Measured(0, *map(median, list(zip(*own, strict=True))[1:])) for own in results.values())
    print(
        f"| {name} | {old.wall:.3f} s | {new.wall:.3f} s | {old.cpu:.3f} s | {new.cpu:.3f} s "
        f"| {old.megabytes:.0f} MB | {new.megabytes:.0f} MB |",
        flush=True,
    )


@click.command()
@click.argument("programs", nargs=2, type=click.Path(exists=True, dir_okay=False, resolve_path=True))
@click.option("--rounds", default=11, show_default=True)
def main(programs: tuple[str, str], rounds: int) -> None:
    compare_verdicts(*programs)
    os.environ.update(OPENAI_BASE_URL=overhead.Model().url, OPENAI_API_KEY="none")
    print("\n| Job | Wall: old | New | CPU: old | New | Memory: old | New |\n|---|---|---|---|---|---|---|")
    compare_times("`--help`", Path.exists, ["--help"], programs, 5 * rounds)
    compare_times("2,000 model calls", overhead.write_job, overhead.RUN, programs, rounds)
    compare_times("10,000 instant runs", lambda folder: scale.write_suite(folder, 1000), _EDIT, programs, rounds)


if __name__ == "__main__":
    main()
