"""Blame on whole suites with planted causes: python benchmarks/planted_suites.py large | hard

Each try is a real trial and a real blame, of a Python agent. The edit adds the lines "Apply rule 0.", "Apply rule 1."
and so on, and each case's columns say which of them break it.
"""

import secrets
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import NamedTuple

import click

import memtrial
from memtrial.causes.findings import Cause

_CONTROL = "- Be kind.\n"
_AGENT = f"""
import random
from collections import Counter
from pathlib import Path

SEEN, BLAMING = Counter(), Path(__file__).with_name("blaming")

def decide(request):
    case, memory = request.case, request.memory
    causes = [cause.split("+") for cause in case["causes"].split()]
    broken = any(all(f"Apply rule {{rule}}." in memory for rule in cause) for cause in causes)
    prompt = (case["seed"], case["id"], memory)
    broken |= memory != {_CONTROL!r} and random.Random(repr(prompt)).random() < float(case["fragility"])
    SEEN[prompt] += 1  # so the draws do not depend on the order of the calls
    draw = random.Random(repr((prompt, SEEN[prompt], BLAMING.exists()))).random()
    return {{"label": case["label"] if draw < float(case["bad" if broken else "good"]) else "wrong"}}
"""
_SUITE = """
name = "planted"
cases = "cases.csv"
[fields]
label = ["a", "b", "wrong"]
[agents.desk]
type = "python"
target = "agent.py:decide"
answer_key = "key.csv"
placebo = true
"""


class Kind(NamedTuple):
    """Some cases that are all alike."""

    cases: int
    causes: str = ""
    """As in "3 7+8": rule 3 breaks them, and so do rules 7 and 8 together."""
    fragility: float = 0
    """The share of all other memories than the control that break them."""
    label: str = "a"


@dataclass(frozen=True)
class Result:
    blame: memtrial.Blame
    harmed: int
    exact: int
    """Harmed cases that are under all of their causes, and no other. A case with no cause must be under none."""
    misfiled: int
    """Cases that are under something that is not one of their causes."""

    @property
    def named(self) -> set[str]:
        return {_rules(cause) for cause in self.blame.causes}


def _rules(cause: Cause) -> str:
    return "+".join(change.text.removeprefix("Apply rule ").rstrip(".") for change in cause.changes)


def try_suite(kinds: Sequence[Kind], rules: int, good: float = 1, bad: float = 0, seed: int = 0) -> Result | None:
    """None if the trial passed, which leaves nothing to blame."""
    cases = {f"T{number}": kind for number, kind in enumerate(kind for kind in kinds for _ in range(kind.cases))}
    rows = (f"{id},{each.causes},{each.fragility},{each.label},{good},{bad},{seed}\n" for id, each in cases.items())
    files = {
        "cases.csv": "id,causes,fragility,label,good,bad,seed\n" + "".join(rows),
        "key.csv": "id,label\n" + "".join(f"{id},{kind.label}\n" for id, kind in cases.items()),
        "old.md": _CONTROL,
        "new.md": _CONTROL + "".join(f"- Apply rule {rule}.\n" for rule in range(rules)),
        "agent.py": _AGENT,
        "memtrial.toml": _SUITE,
    }
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8")
        trial = memtrial.run(folder, folder / "old.md", folder / "new.md")
        if trial.gate != "fail":
            return None
        (folder / "blaming").touch()
        blame = memtrial.blame(trial)
    filed = {id: {_rules(cause) for cause in blame.causes if id in cause.cases} for id in cases}
    truth = {id: set(kind.causes.split()) for id, kind in cases.items()}
    harmed = [case.case for case in trial.cases if case.verdict == "harmed"]
    exact = sum(filed[id] == truth[id] for id in harmed)
    return Result(blame, len(harmed), exact, sum(bool(filed[id] - truth[id]) for id in cases))


_CLEAR, _NOISY = (1.0, 0.0), (0.9, 0.3)
_LARGE_SUITES = {
    "100 cases, each with its own cause": ([Kind(1, str(rule)) for rule in range(100)], 100),
    "500 cases with one cause": ([Kind(500, "7")], 20),
    "480 with one cause, 20 with another": ([Kind(480, "7"), Kind(20, "13")], 20),
    "480 with one cause, 20 with that and another": ([Kind(480, "7"), Kind(20, "7 13")], 20),
    "480 with one cause, 20 that need it and another": ([Kind(480, "7"), Kind(20, "7+13")], 20),
    "10 causes, with 20 cases each": ([Kind(20, str(2 * rule)) for rule in range(10)], 20),
}
_HARD_SUITES = {
    "10 cases that any change breaks": ([Kind(10, fragility=1)], [_CLEAR, _NOISY]),
    "10 cases that 30% of changes break": ([Kind(10, fragility=0.3)], [_CLEAR, _NOISY]),
    "One cause behind 10 cases, 5 of them fragile": ([Kind(5, "7", 0.3), Kind(5, "7")], [_CLEAR, _NOISY]),
    "One cause behind a group of 12 in 120": ([Kind(12, "7", label="b"), Kind(108)], [(0.85, 0.6)]),
    "One cause behind all of 100 cases": ([Kind(100, "7")], [(0.85, 0.75)]),
}
_SEED = click.option("--seed", default=lambda: secrets.randbelow(10**6), type=int, help="Default: a fresh one.")


def _tries(kinds: Sequence[Kind], rules: int, good: float, bad: float, seeds: range) -> list[Result]:
    return [result for seed in seeds if (result := try_suite(kinds, rules, good, bad, seed))]


def _print_row(name: str, good: float, bad: float, figures: str, results: Sequence[Result]) -> None:
    calls = median([each.blame.calls_made for each in results] or [0])
    print(f"| {name} | {good:.0%} → {bad:.0%} | {figures} | {calls:,.0f} |", flush=True)


@click.group()
def main() -> None:
    pass


@main.command()
@click.option("--tries", default=2, show_default=True, help="For each row with noise.")
@_SEED
def large(tries: int, seed: int) -> None:
    """Many harmed cases: the calls, and whether each case is put under its own cause."""
    print(f"Seed {seed}\n\n| Suite | Pass rate | Exact | Misfiled | Median calls |\n|---|---|---|---|---|")
    for name, (kinds, rules) in _LARGE_SUITES.items():
        for good, bad in (_CLEAR, (0.99, 0.05), _NOISY):
            results = _tries(kinds, rules, good, bad, range(seed, seed + (tries if bad else 1)))
            harmed, misfiled = sum(each.harmed for each in results), sum(each.misfiled for each in results)
            figures = f"{sum(each.exact for each in results) / harmed:.1%} | {misfiled} of {harmed:,}"
            _print_row(name, good, bad, figures, results)


@main.command()
@click.option("--tries", default=30, show_default=True, help="For each row. Only trials that fail are blamed.")
@_SEED
def hard(tries: int, seed: int) -> None:
    """Fragile cases, and harm that is mild in each case: which sentences are named."""
    print(f"Seed {seed}\n\n| Suite | Pass rate | Cause named | Innocent named | Median calls |\n|---|---|---|---|---|")
    for name, (kinds, rates) in _HARD_SUITES.items():
        truth = {cause for kind in kinds for cause in kind.causes.split()}
        for good, bad in rates:
            results = _tries(kinds, 20, good, bad, range(seed, seed + tries))
            found = f"{sum(each.named >= truth for each in results)} of {len(results)}" if truth else "–"
            wrong = f"{sum(bool(each.named - truth) for each in results)} of {len(results)}"
            _print_row(name, good, bad, f"{found} | {wrong}", results)


if __name__ == "__main__":
    main()
