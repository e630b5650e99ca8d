"""Several treatments in one experiment and in separate trials, by simulation: python benchmarks/experiments.py"""

import random
from statistics import fmean
from typing import NamedTuple

import click
from simulated_agents import control_runs_of, pass_rates, play

from memtrial.verdicts.rules import Rules
from memtrial.verdicts.words import Gate, Verdict

CASES = 100


class Harmless(NamedTuple):
    failed: float
    """The share of commands in which any treatment fails."""
    undecided: float
    calls: float


def harmless(times: int, seed: int, treatments: int, flaky: float) -> Harmless:
    rng, rules = random.Random(f"{seed} {treatments} {flaky}"), Rules(treatments=treatments)
    failed, undecided, calls = [], [], []
    for _ in range(times):
        rates = pass_rates(rng, CASES, flaky)
        first = play(rng, rates, rates, rules=rules)
        lent = control_runs_of(first)
        played = [first, *(play(rng, rates, rates, rules=rules, stored=lent) for _ in range(treatments - 1))]
        gates = {each.gate for each in played}
        failed.append(Gate.FAIL in gates)
        undecided.append(Gate.UNDECIDED in gates and Gate.FAIL not in gates)
        calls.append(sum(each.calls for each in played))
    return Harmless(fmean(failed), fmean(undecided), fmean(calls))


def found(times: int, seed: int, treatments: int, to: float) -> float:
    """How often a case that falls from 99% is called harmed, by a treatment that borrows the control's runs."""
    rng, rules = random.Random(f"{seed} {treatments} {to}"), Rules(treatments=treatments)
    verdicts = []
    for _ in range(times):
        rates = pass_rates(rng, CASES, 0.3)
        stored = control_runs_of(play(rng, rates, rates, rules=rules)) if treatments > 1 else lambda call: None
        verdicts.append(play(rng, rates, [to, *rates[1:]], rules=rules, stored=stored).findings[0].verdict)
    return verdicts.count(Verdict.HARMED) / times


@click.command()
@click.option("--times", default=500, show_default=True, help="The experiments behind each figure.")
@click.option("--seed", default=0, show_default=True)
def main(times: int, seed: int) -> None:
    print("| Treatments | False alarms | All cases flaky | Undecided | Calls | Saved | Finds 99→20% | 99→50% |")
    print("|---" * 8 + "|")
    alone = 0.0
    for count in (1, 3, 10):
        usual, noisy = (harmless(times, seed, count, flaky) for flaky in (0.3, 1.0))
        alone = alone or usual.calls  # a separate trial screens the control for itself
        cells = [
            *(f"{share:.1%}" for share in (usual.failed, noisy.failed, usual.undecided)),
            f"{usual.calls:,.0f}",
            f"{1 - usual.calls / (count * alone):.0%}",
            *(f"{found(times, seed, count, to):.1%}" for to in (0.2, 0.5)),
        ]
        print(f"| {count} |", *(f"{cell} |" for cell in cells), flush=True)


if __name__ == "__main__":
    main()
