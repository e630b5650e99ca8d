"""Two installed copies of memtrial, side by side: python benchmarks/against_release.py OLD NEW

OLD and NEW are the `memtrial` programs of two environments. Their verdicts must be the same. MEMTRIAL_DATA must hold
BANKING77.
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
_SAME = ("trial", "gate", "control", "treatment", "alarms", "calls", "cases")


def demo_reports(program: str, folder: Path) -> list[Path]:
    """The two trials of the demo's own edits. Its proposal's trial follows from a search with random seeds."""
    subprocess.run([program, "demo", "--folder", folder], check=True, stdout=subprocess.DEVNULL)
    listed = subprocess.check_output([program, "trials"], cwd=folder, text=True).splitlines()[2:]
    trials = [line.split()[0] for line in listed if "as proposed" not in line]
    for trial in trials:
        measure(program, "report", trial, "--json", f"{trial}.json", cwd=folder)
    return [folder / f"{trial}.json" for trial in trials]


def banking_reports(program: str, folder: Path) -> list[Path]:
    script, data = Path(__file__).parents[1] / "datasets/banking77.py", Path(os.environ["MEMTRIAL_DATA"], "banking77")
    subprocess.run([sys.executable, script, data, folder], check=True, stdout=subprocess.DEVNULL)
    measure(program, *_EDIT, cwd=folder)
    return [folder / "r.json"]


def compare_verdicts(name: str, make_reports: Callable[[str, Path], list[Path]], programs: Sequence[str]) -> None:
    found = []
    for program in programs:
        with tempfile.TemporaryDirectory() as folder:
            reports = [json.loads(file.read_text()) for file in make_reports(program, Path(folder, "suite"))]
        found.append([{part: report[part] for part in _SAME} for report in reports])
    for old, new in zip(*found, strict=True):  # a later release may add members to a case
        new["cases"] = [{name: case[name] for name in old["cases"][0]} for case in new["cases"]]
    if not found[0] or found[0] != found[1]:
        raise click.ClickException(f"{name}: the trials differ.")
    trials = ", ".join(f"{each['trial']} ({each['gate']}, {len(each['cases']):,} cases)" for each in found[0])
    print(f"{name}: the same ids, calls and verdicts in {trials}.")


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
    compare_verdicts("The demo", demo_reports, programs)
    compare_verdicts("BANKING77", banking_reports, programs)
    os.environ.update(OPENAI_BASE_URL=overhead.Model().url, OPENAI_API_KEY="none")
    print("\n| Job | Wall: old | New | CPU: old | New | Memory: old | New |\n|---|---|---|---|---|---|---|")
    compare_times("`--help`", Path.exists, ["--help"], programs, 5 * rounds)
    compare_times("2,000 model calls", overhead.write_job, overhead.RUN, programs, rounds)
    compare_times("10,000 instant runs", lambda folder: scale.write_suite(folder, 1000), _EDIT, programs, rounds)


if __name__ == "__main__":
    main()
