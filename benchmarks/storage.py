"""What an edit adds to the store, and what `scope` costs: python benchmarks/storage.py [--memtrial PROGRAM]

Name another release's program to compare with it. Times are CPU seconds.
"""

import subprocess
import tempfile
from pathlib import Path

import click
from measuring import MEMTRIAL, measure

_SUITE = """
name = "storage"
cases = "cases.csv"
[fields]
decision = ["link", "new"]
[agents.instant]
type = "python"
target = "agent.py:decide"
answer_key = "key.csv"
version = "1"
[memory]
"""
_AGENT = 'def decide(request):\n    return {"decision": "link" if request.memory else "new"}\n'
_ENTRIES, _EDITS = 5000, 10


def write_suite(folder: Path, cases: int, delivery: str) -> None:
    files = {
        "memtrial.toml": _SUITE + delivery,
        "agent.py": _AGENT,
        "cases.csv": "id,text,user\n" + "".join(f"{n},A ticket about topic{n},u{n}\n" for n in range(cases)),
        "key.csv": "id,decision\n" + "".join(f"{n},link\n" for n in range(cases)),
    }
    for name, text in files.items():
        (folder / name).write_text(text)


def growth(program: str, folder: Path) -> None:
    """Each trial's treatment is the next one's control. Recall gives every case the edited line, so all run."""
    write_suite(folder, 100, 'query = "text"\n')
    store, sizes = folder / ".memtrial/memtrial.db", []
    for edit in range(_EDITS + 1):
        for name, edited in (("old.md", edit), ("new.md", edit + 1)):
            lines = (f"- Issue topic{n} is {'fixed' if n < edited else 'open'}.\n" for n in range(_ENTRIES))
            (folder / name).write_text("".join(lines))
        assert measure(program, "run", "--control", "old.md", "--treatment", "new.md", cwd=folder).exit_code == 0
        sizes.append(store.stat().st_size)
    print(f"Growth an edit, {_ENTRIES:,} entries and 100 cases: {(sizes[-1] - sizes[0]) / _EDITS / 1e6:.2f} MB")
    subprocess.run([MEMTRIAL, "prune", "--older-than", "0"], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    print(f"Pruned by this release: from {sizes[-1] / 1e6:.1f} MB to {store.stat().st_size / 1e6:.1f} MB")


def scope(program: str, folder: Path, size: int, mixed: bool) -> None:
    """Each case has one entry of its own, and shares `size` others. One case's entry is edited."""
    write_suite(folder, size, 'scope = { user_id = "user" }\n')
    shared = [f"Known issue {n}: exports over 10 MB time out.," for n in range(size)]
    own = [f"Customer {n} prefers email.,u{n}" for n in range(size)]
    rows = [row for pair in zip(shared, own, strict=True) for row in pair] if mixed else shared + own
    text = "text,user_id\n" + "\n".join(rows) + "\n"
    (folder / "old.csv").write_text(text)
    (folder / "new.csv").write_text(text.replace("email", "the phone", 1))
    run = (program, "run", "--control", "old.csv", "--treatment", "new.csv")
    dry, whole = measure(*run, "--dry-run", cwd=folder), measure(*run, "--html", "report.html", cwd=folder)
    assert dry.exit_code == whole.exit_code == 0
    layout = "alternating" if mixed else "shared first"
    print(f"Scope, {size:,} cases, {layout}: --dry-run {dry.cpu:.1f} s, run and report {whole.cpu:.1f} s")


@click.command()
@click.option("--memtrial", "program", default=MEMTRIAL)
def main(program: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        growth(program, Path(folder))
    for size, mixed in ((500, False), (1000, False), (2000, False), (1000, True)):
        with tempfile.TemporaryDirectory() as folder:
            scope(program, Path(folder), size, mixed)


if __name__ == "__main__":
    main()
