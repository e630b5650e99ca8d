"""False alarms, detection and calls, by simulation: python benchmarks/verdicts.py [--times N] [--seed N]"""

import itertools
import random
from collections.abc import Mapping
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial
from statistics import fmean

import click
from simulated_agents import BROKEN, SOLID, Played, pass_rates, play

from memtrial.verdicts.case import Outcome, Rules
from memtrial.verdicts.schedule import Call
from memtrial.verdicts.words import Arm, Gate, Verdict

PLAIN_CALLS = 10
QUICK = Rules(quick=True)


def false_alarms(trials: int, seed: int, cases: int, flaky: float, agents: int, fields: int) -> float:
    rng = random.Random(f"{seed} {cases} {flaky} {agents} {fields}")
    failed = 0
    for _ in range(trials):
        rates = [
            rate for each in zip(*(pass_rates(rng, cases, flaky) for _ in range(agents)), strict=True) for rate in each
        ]
        failed += play(rng, rates, rates, agents=agents, fields=fields).gate is Gate.FAIL
    return failed / trials


def one_case_falls(trials: int, seed: int, to: float, fields: int = 1, quick: bool = False) -> tuple[float, float]:
    """How often that very case is called harmed, among 100 with 30% flaky, and the calls against the plain ten."""
    rng = random.Random(f"{seed} {to} {fields} {quick}")
    suites = (pass_rates(rng, 100, 0.3) for _ in range(trials))
    played = [play(rng, rates, [to, *rates[1:]], fields=fields, rules=Rules(quick=quick)) for rates in suites]
    return fmean(each.findings[0].verdict is Verdict.HARMED for each in played), _calls(played)


def all_a_little_worse(trials: int, seed: int, quick: bool = False) -> tuple[float, float]:
    """Every pass rate loses a tenth of itself, but for five broken cases, which are fixed."""
    rng = random.Random(f"{seed} thin {quick}")
    played = []
    for _ in range(trials):
        rates = pass_rates(rng, 100, 0.3)
        assert rates[-5:] == [BROKEN] * 5
        played.append(play(rng, rates, [0.9 * rate for rate in rates[:-5]] + [SOLID] * 5, rules=Rules(quick=quick)))
    return fmean(each.gate is Gate.FAIL for each in played), _calls(played)


def second_edit(trials: int, seed: int) -> tuple[float, float]:
    """Two harmless edits with --quick and 10% flaky, the second reusing the control's runs. Its alarms and calls."""
    rng = random.Random(f"{seed} second")
    played = []
    for _ in range(trials):
        rates = pass_rates(rng, 100, 0.1)
        first = play(rng, rates, rates, rules=QUICK)
        played.append(play(rng, rates, rates, rules=QUICK, stored=partial(_control_run, first)))
    return fmean(each.gate is Gate.FAIL for each in played), _calls(played)


def _control_run(first: Played, call: Call) -> Outcome | None:
    outcome = first.screening.get(call) if call.arm is Arm.CONTROL else None
    return outcome and outcome._replace(reused=True)


def _calls(played: list[Played]) -> float:
    return fmean(each.calls / (PLAIN_CALLS * len(each.findings)) for each in played)


def print_detection(pool: Executor, trials: int, seed: int) -> None:
    rows = [
        ("One case falls to 20%", pool.submit(one_case_falls, trials, seed, 0.2)),
        ("The same with four fields", pool.submit(one_case_falls, trials, seed, 0.2, 4)),
        ("The same with --quick", pool.submit(one_case_falls, trials, seed, 0.2, quick=True)),
        ("One case falls to 50%", pool.submit(one_case_falls, trials, seed, 0.5)),
        ("The same with --quick", pool.submit(one_case_falls, trials, seed, 0.5, quick=True)),
        ("All 10% worse, five fixed", pool.submit(all_a_little_worse, trials, seed)),
        ("The same with --quick", pool.submit(all_a_little_worse, trials, seed, quick=True)),
        ("A harmless second edit, --quick and reuse", pool.submit(second_edit, trials, seed)),
    ]
    print("| Edit | Caught | Calls |\n|---|---|---|")
    for name, future in rows:
        print("| {} | {:.1%} | {:.2f}× |".format(name, *future.result()), flush=True)


def print_false_alarms(pool: Executor, trials: Mapping[int, int], seed: int) -> None:
    """`trials` are for each number of cases."""
    shapes = ((1, 1), (1, 4), (3, 1), (3, 4))
    cells = {
        (cases, flaky): [pool.submit(false_alarms, trials[cases], seed, cases, flaky, *shape) for shape in shapes]
        for cases, flaky in itertools.product(trials, (0.1, 0.3, 1.0))
    }
    print("| Cases | Flaky | 1 agent, 1 field | 1 agent, 4 fields | 3 agents, 1 field | 3 agents, 4 fields |")
    print("|---|---|---|---|---|---|")
    for (cases, flaky), futures in cells.items():
        print(f"| {cases} | {flaky:.0%} |", *(f"{future.result():.1%} |" for future in futures), flush=True)


@click.command()
@click.option("--times", default=1, show_default=True, help="Multiplies the number of trials.")
@click.option("--seed", default=0, show_default=True)
def main(times: int, seed: int) -> None:
    with ProcessPoolExecutor() as pool:
        print_detection(pool, 1000 * times, seed)
        print()
        print_false_alarms(pool, {23: 1000 * times, 100: 400 * times, 500: 200 * times}, seed)


if __name__ == "__main__":
    main()
