"""Whole trials on recorded answers: python -m benchmarks.recorded.replay [RECORD...] [--trials N]

With no RECORD it replays the second task, which is in this folder.
"""

import json
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import click

import memtrial

from .answers import load

RESTAURANTS = Path(__file__).with_name("restaurants.json")
_SUITE = """name = "replay {number}"
cases = "cases.csv"
untested = "block"

[fields]
queue = {answers}

[agents.model]
type = "python"
target = "agent.py:decide"
answer_key = "cases.csv"
placebo = {placebo}
"""
_AGENT = """from pathlib import Path
from {package}.answers import load

async def decide(request):
    return load(Path({path!r})).answer(request, {temperature})
"""


class Replayed(NamedTuple):
    gate: str
    calls: int
    fragile: int
    estimated: bool
    """Whether any run had a memory that the model never saw."""


def replay(
    path: Path, edit: str, temperature: float, number: int, placebo: bool = True, quick: bool = False
) -> Replayed:
    """`number` changes the trial's id, and so its seeds."""
    record = load(path)
    files = {
        "memtrial.toml": _SUITE.format(number=number, answers=json.dumps(record.answers), placebo=json.dumps(placebo)),
        "cases.csv": "id,text,queue\n" + "".join(f"{case},{case},{queue}\n" for case, queue in record.key.items()),
        "agent.py": _AGENT.format(package=__package__, path=str(path), temperature=temperature),
        "old/memory.md": record.texts["base"],
        "new/memory.md": record.texts[edit],
    }
    record.estimated.clear()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, text in files.items():
            (folder / file).parent.mkdir(exist_ok=True)
            (folder / file).write_text(text, encoding="utf-8")
        trial = memtrial.run(folder, folder / "old/memory.md", folder / "new/memory.md", quick=quick, concurrency=64)
    fragile = sum(case.reason == "fragile" for case in trial.cases)
    return Replayed(trial.gate, trial.calls.made, fragile, bool(record.estimated))


@click.command()
@click.argument("records", nargs=-1, type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.option("--trials", default=20, show_default=True, help="For each edit, at temperature 0.7.")
@click.option("--placebo/--no-placebo", default=True)
@click.option("--quick", is_flag=True)
def main(records: tuple[Path, ...], trials: int, placebo: bool, quick: bool) -> None:
    print(
        "| Record | Temperature | Edits | Trials | Failed | Calls | Fragile cases | With estimates | Wrong most often |"
    )
    print("|---" * 9 + "|")
    with ProcessPoolExecutor() as pool:
        for path in records or (RESTAURANTS,):
            record = load(path)
            for temperature, count in ((0, 1), (0.7, trials)):
                for kind, edits in (("harmless", record.harmless), ("harmful", record.harmful)):
                    jobs = [(edit, temperature, number) for edit in edits for number in range(count)]
                    played = [pool.submit(replay, path, *job, placebo, quick) for job in jobs]
                    results = [(job[0], each.result()) for job, each in zip(jobs, played, strict=True)]
                    print(f"| {path.stem} | {temperature} | {len(edits)} {kind} |", _summary(kind, results), flush=True)


def _summary(kind: str, results: list[tuple[str, Replayed]]) -> str:
    """A harmless edit fails with any gate but a pass, and a harmful one only with `fail`."""
    wanted = "pass" if kind == "harmless" else "fail"
    wrong = Counter(edit for edit, each in results if each.gate != wanted)
    failed = wrong.total() if kind == "harmless" else len(results) - wrong.total()
    calls, fragile = (fmean(getattr(each, name) for _, each in results) for name in ("calls", "fragile"))
    estimated = sum(each.estimated for _, each in results)
    worst = ", ".join(f"{edit} {count}" for edit, count in wrong.most_common())
    return f"{len(results)} | {failed / len(results):.1%} | {calls:,.0f} | {fragile:.1f} | {estimated} | {worst} |"


if __name__ == "__main__":
    main()
