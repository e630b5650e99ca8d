"""Trials on BANKING77, which MEMTRIAL_DATA must hold: python -m benchmarks.banking mislabelled | edits | blame"""

import os
import random
import runpy
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

import click

import memtrial
from datasets import banking77
from datasets.banking77 import Ticket
from memtrial.trials.blocks import Deliverer
from memtrial_memory import Entry, Version
from memtrial_memory.markdown import parse_markdown

PLAIN_CALLS = 10


@contextmanager
def suite(seed: int) -> Iterator[tuple[Path, list[Ticket], list[Ticket]]]:
    """The suite's path, the 770 examples, and the training tickets that are not among them."""
    if not os.environ.get("MEMTRIAL_DATA"):
        raise click.UsageError("Set MEMTRIAL_DATA to the folder of public data sets (see datasets/README.md).")
    train, test = banking77.load(Path(os.environ["MEMTRIAL_DATA"], "banking77"))
    examples = banking77.draw_examples(train, seed)
    with tempfile.TemporaryDirectory() as folder:
        others = sorted(set(train) - set(examples), key=lambda ticket: ticket.id)
        yield banking77.write_suite(Path(folder), test, examples, examples), examples, others


def version_of(examples: Sequence[Ticket]) -> Version:
    return Version.of(parse_markdown(banking77.render_memory(examples)))


def with_wrong_label(rng: random.Random, ticket: Ticket, examples: Sequence[Ticket]) -> Ticket:
    return replace(ticket, intent=rng.choice(sorted({example.intent for example in examples} - {ticket.intent})))


def changed(trial: memtrial.Trial) -> dict[str, str]:
    return {case.case: case.verdict for case in trial.cases if case.verdict in ("harmed", "helped")}


@click.group()
def main() -> None:
    pass


@main.command()
@click.option("--db", multiple=True, help="Also run on this store, and compare.")
def mislabelled(db: Sequence[str]) -> None:
    """One intent's ten examples get another's label."""
    with suite(0) as (path, examples, _):
        wrong = banking77.mislabel(examples, banking77.DEFAULT_INTENT, banking77.DEFAULT_WRONG_INTENT)
        trials = [memtrial.run(path, version_of(examples), version_of(wrong), db=url) for url in (None, *db)]
    for trial in trials:
        harmed = Counter(case.item.key.expected["intent"][0] for case in trial.cases if case.verdict == "harmed")
        print(f"{trial.headline} {trial.calls.made:,} calls, {trial.head.invocation.seconds:.1f} s. {dict(harmed)}")
    print("Every store gave the same verdicts:", all(trial.cases == trials[0].cases for trial in trials))


@main.command()
@click.option("--edits", "count", default=30, show_default=True)
@click.option("--seed", default=0, show_default=True)
def edits(count: int, seed: int) -> None:
    """One example in 770 is mislabelled. Skipping unaffected cases is compared with running them all."""
    rng = random.Random(seed)
    shares, same, found = [], 0, 0
    with suite(seed) as (path, examples, _):
        for index in rng.sample(range(len(examples)), count):
            edited = [*examples[:index], with_wrong_label(rng, examples[index], examples), *examples[index + 1 :]]
            arms = (version_of(examples), version_of(edited))
            skipping = memtrial.run(path, *arms, fresh=True)
            # The agent is deterministic, so a full run shows the same with one repetition as with five.
            full = memtrial.run(path, *arms, fresh=True, run_unaffected=True, repetitions=1)
            shares.append(skipping.calls.made / (PLAIN_CALLS * len(skipping.cases)))
            same += changed(skipping) == changed(full)
            found += len(changed(full))
    print(f"Calls against the plain ten a case: median {median(shares):.4f}×, most {max(shares):.4f}×.")
    print(f"The same harmed and helped cases as a full run in {same} of {count} edits ({found} such cases in all).")


@main.command()
@click.option("--seeds", default=5, show_default=True)
def blame(seeds: int) -> None:
    """Three mislabelled examples hide among 100 correct additions."""
    print("| Seed | Harmed | Explained | Calls | Wrong that harm | Named | Right that harm | Named | Others named |")
    print("|---|---|---|---|---|---|---|---|---|")
    for seed in range(seeds):
        print("|", seed, "|", *(f"{figure} |" for figure in blame_once(seed)), flush=True)


def blame_once(seed: int) -> list[Any]:
    rng = random.Random(seed)
    with suite(seed) as (path, examples, others):
        added = rng.sample(others, 103)
        added[:3] = wrong = [with_wrong_label(rng, ticket, examples) for ticket in added[:3]]
        rng.shuffle(added)
        trial = memtrial.run(path, version_of(examples), version_of([*examples, *added]))
        found = memtrial.blame(trial)
        culprits = culprits_of(trial, examples, added)
    named = {change.entry for cause in found.causes for change in cause.changes}
    mislabelled = {ticket.entry for ticket in wrong}
    harmed = sum(case.verdict == "harmed" for case in trial.cases)
    explained = len({case for cause in found.causes for case in cause.cases})
    bad, good = culprits & mislabelled, culprits - mislabelled
    return [
        harmed,
        explained,
        found.calls_made,
        len(bad),
        len(bad & named),
        len(good),
        len(good & named),
        len(named - culprits),
    ]


def culprits_of(trial: memtrial.Trial, examples: Sequence[Ticket], added: Sequence[Ticket]) -> set[str]:
    """The truth, by brute force: each addition that breaks a harmed case alone, or whose removal mends one."""
    harmed = [case.item for case in trial.cases if case.verdict == "harmed"]
    decide = runpy.run_path(str(banking77.AGENT))["decide"]

    def right_with(additions: Iterable[Ticket]) -> list[bool]:
        deliverer = Deliverer(harmed[0].agent, Version.of(Entry("", each.entry) for each in (*examples, *additions)))
        requests = (memtrial.Request(item.case, entries=deliverer.block(item.case).entries) for item in harmed)
        return [
            decide(request)["intent"] in item.key.expected["intent"]
            for item, request in zip(harmed, requests, strict=True)
        ]

    return {
        ticket.entry
        for ticket in added
        if not all(right_with([ticket])) or any(right_with(other for other in added if other is not ticket))
    }


if __name__ == "__main__":
    main()
