"""False alarms, detection and calls, by simulation: python benchmarks/verdicts.py [--times N] [--seed N]"""

import itertools
import random
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, ProcessPoolExecutor
from statistics import fmean
from typing import NamedTuple

import click
from simulated_agents import BROKEN, GROUPS, SOLID, Played, control_runs_of, pass_rates, play

from memtrial.verdicts.rules import Rules
from memtrial.verdicts.words import Gate, Verdict

PLAIN_CALLS = 10
PLAIN, QUICK = Rules(), Rules(quick=True)


class Result(NamedTuple):
    share: float
    calls: float
    """Against ten a case."""


def false_alarms(
    trials: int, seed: int, cases: int, flaky: float, agents: int, fields: int, rules: Rules = PLAIN, nth: int = 0
) -> tuple[float, float]:
    """The shares of harmless edits that fail, and that are left undecided."""
    rng = random.Random(f"{seed} {cases} {flaky} {agents} {fields} {rules.quick} {nth}")
    gates = []
    for _ in range(trials):
        suites = [pass_rates(rng, cases, flaky) for _ in range(agents)]
        rates = [rate for each in zip(*suites, strict=True) for rate in each]
        gates.append(play(rng, rates, rates, agents=agents, fields=fields, rules=rules, fails_every=nth).gate)
    return gates.count(Gate.FAIL) / trials, gates.count(Gate.UNDECIDED) / trials


def one_case_falls(
    trials: int,
    seed: int,
    to: float,
    rules: Rules = PLAIN,
    fields: int = 1,
    earlier: Rules | None = None,
    start: float = SOLID,
) -> Result:
    """Among 100 with 30% flaky. `earlier` are the rules of a harmless trial whose control runs it reuses."""
    rng = random.Random(f"{seed} {to} {fields} {rules.quick} {earlier}")
    played = []
    for _ in range(trials):
        rates = [start, *pass_rates(rng, 100, 0.3)[1:]]
        stored = control_runs_of(play(rng, rates, rates, rules=earlier)) if earlier else lambda call: None
        played.append(play(rng, rates, [to, *rates[1:]], fields=fields, rules=rules, stored=stored))
    return _result(played, _fails if to == SOLID else lambda each: each.findings[0].verdict is Verdict.HARMED)


def all_a_little_worse(trials: int, seed: int, rules: Rules = PLAIN) -> Result:
    """Every pass rate loses a tenth of itself, but for five broken cases, which are fixed."""
    rng = random.Random(f"{seed} thin {rules.quick}")
    played = []
    for _ in range(trials):
        rates = pass_rates(rng, 100, 0.3)
        assert rates[-5:] == [BROKEN] * 5
        played.append(play(rng, rates, [0.9 * rate for rate in rates[:-5]] + [SOLID] * 5, rules=rules))
    return _result(played, _fails)


def one_group_falls(trials: int, seed: int, rules: Rules = PLAIN) -> Result:
    """12 of 120 cases go from 85% to 60%. It counts only if that group is named."""
    rng = random.Random(f"{seed} group {rules.quick}")

    def group_of(case: int) -> int:
        return 0 if case < 12 else 1 + case % (GROUPS - 1)

    suites = (pass_rates(rng, 108, 0.3) for _ in range(trials))
    played = [play(rng, [0.85] * 12 + rest, [0.6] * 12 + rest, rules=rules, group_of=group_of) for rest in suites]
    return _result(played, lambda each: "0" in each.harmed_groups)


def five_reliable_cases() -> list[int]:
    """The runs that --quick takes for a harmless edit, for a second one, and for one that breaks a case."""
    rng, rates = random.Random(0), [1.0] * 5
    first = play(rng, rates, rates, rules=QUICK)
    second = play(rng, rates, rates, rules=QUICK, stored=control_runs_of(first))
    harmful = play(rng, rates, [0, *rates[1:]], rules=QUICK)
    assert (first.gate, second.gate, harmful.gate) == (Gate.PASS, Gate.PASS, Gate.FAIL)
    return [first.calls, second.calls, harmful.calls]


def _fails(played: Played) -> bool:
    return played.gate is Gate.FAIL


def _result(played: list[Played], counts: Callable[[Played], bool]) -> Result:
    return Result(fmean(map(counts, played)), fmean(each.calls / (PLAIN_CALLS * len(each.findings)) for each in played))


def print_detection(pool: Executor, trials: int, seed: int) -> None:
    ways = ((PLAIN, None), (QUICK, None), (QUICK, QUICK), (QUICK, PLAIN))
    falls = {"Harmless": SOLID, "One case falls to 20%": 0.2, "One case falls to 50%": 0.5}
    rows = {
        name: [pool.submit(one_case_falls, trials, seed, to, rules, 1, earlier) for rules, earlier in ways]
        for name, to in falls.items()
    }
    both = (PLAIN, QUICK)
    rows["To 20%, with four fields"] = [pool.submit(one_case_falls, trials, seed, 0.2, rules, 4) for rules in both]
    for to in (0.2, 0.5):
        rows[f"From 90% to {to:.0%}"] = [
            pool.submit(one_case_falls, trials, seed, to, rules, start=0.9) for rules in both
        ]
    rows["All a tenth worse, five fixed"] = [pool.submit(all_a_little_worse, trials, seed, rules) for rules in both]
    rows["A group falls from 85% to 60%"] = [pool.submit(one_group_falls, trials, seed, rules) for rules in both]
    print("| Edit | Default | --quick | --quick, after a quick trial | --quick, after a default one |")
    print("|---" * 5 + "|")
    for name, futures in rows.items():
        print(f"| {name} |", *("{:.1%} at {:.3f}× |".format(*future.result()) for future in futures), flush=True)
    print("\nFive reliable cases with --quick: {}, {} and {} runs.\n".format(*five_reliable_cases()))


def print_false_alarms(pool: Executor, trials: Mapping[int, int], seed: int) -> None:
    """`trials` are for each number of cases."""
    shapes = {
        "1 agent, 1 field": (1, 1, PLAIN, 0),
        "1 agent, 4 fields": (1, 4, PLAIN, 0),
        "3 agents, 1 field": (3, 1, PLAIN, 0),
        "3 agents, 4 fields": (3, 4, PLAIN, 0),
        "--quick": (1, 1, QUICK, 0),
        "Every second call wrong": (1, 1, PLAIN, 2),
        "Every third": (1, 1, PLAIN, 3),
    }
    cells = {
        (cases, flaky): [pool.submit(false_alarms, count, seed, cases, flaky, *shape) for shape in shapes.values()]
        for (cases, count), flaky in itertools.product(trials.items(), (0.1, 0.3, 1.0))
    }
    print("| Cases | Flaky |", *(f"{name} |" for name in shapes))
    print("|---" * (len(shapes) + 2) + "|")
    for (cases, flaky), futures in cells.items():
        print(f"| {cases} | {flaky:.0%} |", *(f"{future.result()[0]:.1%} |" for future in futures), flush=True)
    results = [future.result() for futures in cells.values() for future in futures]
    print(f"\nOn average {fmean(failed for failed, _ in results):.2%} fail. Left undecided:")
    for (cases, flaky), futures in cells.items():
        print(f"| {cases} | {flaky:.0%} |", *(f"{future.result()[1]:.1%} |" for future in futures))


@click.command()
@click.option("--times", default=1.0, show_default=True, help="Multiplies the number of trials.")
@click.option("--seed", default=0, show_default=True)
def main(times: float, seed: int) -> None:
    with ProcessPoolExecutor() as pool:
        print_detection(pool, round(1000 * times), seed)
        print_false_alarms(pool, {23: round(600 * times), 100: round(150 * times), 500: round(20 * times)}, seed)


if __name__ == "__main__":
    main()
