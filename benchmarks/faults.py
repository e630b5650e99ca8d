"""Whether a fault can hide a harm, or invent one: python benchmarks/faults.py [--harmful N] [--harmless N]"""

import signal
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from queue import SimpleQueue

import click
from fault_injection import FAULTS, Exits, Scenario, play
from forked_commands import Forker

from memtrial.verdicts.rules import Rules


@click.command()
@click.option("--harmful", default=2040, help="Trials of an edit with one clear harm.")
@click.option("--harmless", default=600, help="Trials of an edit that changes nothing.")
@click.option("--seed", default=0, help="The number of the first scenario.")
@click.option("--at-once", default=6, help="Trials that run side by side, since an outage is mostly waiting.")
def main(harmful: int, harmless: int, seed: int, at_once: int) -> None:
    scenarios = [Scenario.numbered(seed + number, True) for number in range(harmful)]
    scenarios += [Scenario.numbered(seed + number, False) for number in range(harmless)]
    exits: Counter[tuple[bool, str, int]] = Counter()
    missed = []
    idle: SimpleQueue[Forker] = SimpleQueue()

    def play_on_idle(scenario: Scenario) -> Exits:
        forker = idle.get()
        try:
            return play(scenario, forker)
        finally:
            idle.put(forker)

    with ExitStack() as stack, ThreadPoolExecutor(at_once) as pool:
        for _ in range(at_once):
            idle.put(stack.enter_context(Forker()))
        for scenario, played in zip(scenarios, pool.map(play_on_idle, scenarios), strict=True):
            exits[scenario.harmful, scenario.fault, played.with_fault] += 1
            if scenario.harmful and (played.with_fault not in (1, 3, -signal.SIGKILL) or played.afterwards != 1):
                missed.append(scenario)
                click.echo(f"Missed: {scenario} {played}")
    codes = sorted({0, 1, 3} | {code for _, _, code in exits})
    click.echo(f"{'':20}" + "".join(f"{'killed' if code == -signal.SIGKILL else f'exit {code}':>9}" for code in codes))
    for is_harmful, edit in ((True, "harmful"), (False, "harmless")):
        for fault in FAULTS:
            click.echo(f"{edit:10}{fault:10}" + "".join(f"{exits[is_harmful, fault, code]:9}" for code in codes))
    click.echo(f"{len(missed)} of {harmful} harms passed the gate, or were not found once the fault was gone.")
    invented = sum(exits[False, fault, 1] for fault in FAULTS)
    click.echo(
        f"{invented} of {harmless} harmless edits failed the gate, which promises at most {Rules().promise:.0%}."
    )
    sys.exit(bool(missed) or invented > Rules().promise * harmless)


if __name__ == "__main__":
    main()
