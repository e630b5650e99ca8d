"""Blame against causes planted in a made-up memory: python benchmarks/planted_causes.py [--tries N] [--seed N]

The search, the sentence splitting and the building of versions are the product's own. The agent is a coin whose bias
depends on which sentences are in the text that it is given.
"""

import asyncio
import random
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean, median

import click

from memtrial.causes.edits import Edits
from memtrial.causes.job import describe
from memtrial.causes.probe import HarmProbe, Probe, Rates, StandIn, Subset
from memtrial.causes.search import Search
from memtrial.verdicts.calls import Outcome
from memtrial.verdicts.case import Subject, passes
from memtrial.verdicts.rules import Rules
from memtrial.verdicts.schedule import Schedule
from memtrial.verdicts.words import ARMS, Arm
from memtrial_memory import Version
from memtrial_memory.versions.markdown import parse_markdown

_KEPT_ENTRIES = 10
_SENTENCES = 3


@dataclass(frozen=True)
class Planted:
    text: str
    removed: bool

    def is_in_effect(self, memory: str) -> bool:
        return (self.text in memory) != self.removed


def make_memories(rng: random.Random, changes: int) -> tuple[Edits, list[list[Planted]]]:
    """Entries of three sentences: half of the changes add one, a quarter edit one, and a quarter remove one."""

    def sentence() -> str:
        return " ".join(f"W{rng.getrandbits(32):x}" for _ in range(5)) + "."

    old, new, plantable = [], [], []
    kinds = rng.choices(["added", "edited", "removed"], [2, 1, 1], k=changes) + ["kept"] * _KEPT_ENTRIES
    for kind in rng.sample(kinds, len(kinds)):
        before = [sentence() for _ in range(_SENTENCES)]
        after = list(before)
        if kind == "edited":
            after[rng.randrange(_SENTENCES)] = sentence()
        old += [] if kind == "added" else [before]
        new += [] if kind == "removed" else [after]
        if kind != "kept":
            plantable.append(
                [Planted(text, kind == "removed") for text in after if kind != "edited" or text not in before]
            )
    versions = (Version.of(parse_markdown("".join(f"- {' '.join(entry)}\n" for entry in side))) for side in (old, new))
    return Edits(*versions), plantable


def rates_from_a_trial(rng: random.Random, good: float, bad: float) -> Rates:
    """Blame starts from what a trial that found the harm saw, which flatters the gap, and not from the true rates."""
    while True:
        schedule = Schedule(
            [Subject("")], Rules(), lambda call: Outcome(rng.random() >= (good, bad)[call.arm is Arm.TREATMENT])
        )
        if schedule.found_harm:
            control, treatment = (schedule.cases[0].outcomes(arm) for arm in ARMS)
            return Rates.of(
                len(control) - passes(control), len(control), len(treatment) - passes(treatment), len(treatment)
            )


def try_blame(
    rng: random.Random, edits: Edits, rates: Rates, pass_rate: Callable[[str], float]
) -> tuple[set[frozenset[str]], int]:
    """The sentences of each cause that was named, and the calls."""
    rate_of = cache(lambda subset: pass_rate(edits.version(subset).text))

    async def is_wrong(subset: Subset | StandIn, case: int) -> bool:
        return rng.random() >= rate_of(subset)

    probe: HarmProbe = Probe(rates, is_wrong, rng)
    search = Search(edits.groups)
    asyncio.run(search.explain([probe]))
    named = {frozenset(change.text for change in describe(edits, cause)) for cause in search.causes_of(probe)}
    return named, probe.calls


def planted(
    rng: random.Random, changes: int, good: float, bad: float, shape: Sequence[int] = (1,)
) -> tuple[bool, bool, int]:
    """`shape` is each cause's number of sentences. Gives whether blame was exact, or wrong, and its calls."""
    edits, plantable = make_memories(rng, changes)
    chosen = [rng.choice(entry) for entry in rng.sample(plantable, sum(shape))]
    causes = [[chosen.pop() for _ in range(size)] for size in shape]

    def pass_rate(memory: str) -> float:
        return bad if any(all(part.is_in_effect(memory) for part in cause) for cause in causes) else good

    named, calls = try_blame(rng, edits, rates_from_a_trial(rng, good, bad), pass_rate)
    truth = {frozenset(part.text for part in cause) for cause in causes}
    return named == truth, bool(named - truth), calls


def ignores_memory(rng: random.Random) -> tuple[bool, int]:
    """An agent whose pass rate is anywhere from 20% to 90% whatever the memory, after a trial's false alarm."""
    rate = rng.uniform(0.2, 0.9)
    named, calls = try_blame(rng, make_memories(rng, 20)[0], rates_from_a_trial(rng, rate, rate), lambda memory: rate)
    return bool(named), calls


@click.command()
@click.option("--tries", default=200, show_default=True, help="For each row.")
@click.option("--seed", type=int, help="Default: a fresh one, which is printed.")
def main(tries: int, seed: int | None) -> None:
    seed = secrets.randbelow(10**6) if seed is None else seed
    rng = random.Random(seed)
    print(f"Seed {seed}\n\n| Cause | Changes | Pass rate | Exact | Wrong | Median calls |\n|---|---|---|---|---|---|")
    rows = [("One sentence", (1,), size) for size in (5, 20, 200)]
    for name, shape, size in [*rows, ("Two, only together", (2,), 20), ("Two, each alone", (1, 1), 20)]:
        for good, bad in ((0.99, 0.05), (0.9, 0.3)):
            exact, wrong, calls = zip(*(planted(rng, size, good, bad, shape) for _ in range(tries)), strict=True)
            figures = f"{fmean(exact):.1%} | {fmean(wrong):.1%} | {median(calls):.0f}"
            print(f"| {name} | {size} | {good:.0%} → {bad:.0%} | {figures} |", flush=True)
    named, calls = zip(*(ignores_memory(rng) for _ in range(tries)), strict=True)
    print(f"| None: the agent ignores memory | 20 | unchanged | – | {fmean(named):.1%} | {median(calls):.0f} |")


if __name__ == "__main__":
    main()
