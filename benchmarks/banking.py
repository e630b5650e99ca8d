"""Trials on BANKING77, which MEMTRIAL_DATA must hold: python -m benchmarks.banking mislabelled | edits | blame"""

import os
import random
import runpy
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import median

import click

import memtrial
from datasets import banking77
from datasets.banking77 import Ticket
from memtrial.arms.delivery import BlockBuilder
from memtrial.causes.edits import Edits
from memtrial.causes.findings import Cause
from memtrial_memory import Version
from memtrial_memory.versions.markdown import parse_markdown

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
    """Three mislabelled examples hide among 100 correct additions. What blame names is checked by brute force."""
    totals: Counter[str] = Counter()
    for seed in range(seeds):
        totals.update(counts := blame_once(seed))
        print(f"Seed {seed}: {list(counts.values())}", flush=True)
    print(*(f"| {name} | {count:,} |" for name, count in totals.items()), sep="\n")


def blame_once(seed: int) -> dict[str, int]:
    rng = random.Random(seed)
    with suite(seed) as (path, examples, others):
        added = rng.sample(others, 103)
        added[:3] = [with_wrong_label(rng, ticket, examples) for ticket in added[:3]]
        wrong = {ticket.entry for ticket in added[:3]}
        rng.shuffle(added)
        trial = memtrial.run(path, version_of(examples), version_of([*examples, *added]), quick=True)
        found = memtrial.blame(trial)
    harmed = {case.case: case.item for case in trial.cases if case.verdict == "harmed"}
    decide = runpy.run_path(str(banking77.AGENT))["decide"]
    edits = Edits(trial.plan.control, trial.plan.treatment)

    def broken_by(applied: Collection[int]) -> set[str]:
        builder = BlockBuilder(trial.plan.agents["classifier"], edits.version(applied))
        said = {
            id: decide(memtrial.Request(item.case.columns, entries=builder.view(item.case).entries))
            for id, item in harmed.items()
        }
        return {id for id, item in harmed.items() if said[id]["intent"] not in item.key.expected["intent"]}

    def is_true(cause: Cause) -> bool:
        needed = all(set(cause.cases) - broken_by(set(cause.edits) - {edit}) for edit in cause.edits)
        return needed and broken_by(cause.edits) >= set(cause.cases)

    edits_of = {change.entry.text: set(own) for change, own in zip(edits.changes, edits.of_change, strict=True)}
    got = {
        text: {id for id, item in harmed.items() if text in (each.text for each in item.treatment.entries)}
        for text in wrong
    }
    culprits = {text for text in wrong if got[text] - broken_by(edits.everything - edits_of[text])}
    named = {change.entry for cause in found.causes for change in cause.changes}
    return {
        "Harmed cases": len(harmed),
        "Those that the correct additions break without the mislabelled": len(
            broken_by(edits.everything.difference(*map(edits_of.__getitem__, wrong)))
        ),
        "Harmed cases explained": len({case for cause in found.causes for case in cause.cases}),
        "Calls": found.calls_made,
        "Mislabelled examples whose removal mends a case that received them": len(culprits),
        "Those that were named": len(culprits & named),
        "Correct additions named": len(named - wrong),
        "Causes named": len(found.causes),
        "Those that do not break their cases, or hold a needless sentence": sum(
            not is_true(cause) for cause in found.causes
        ),
    }


if __name__ == "__main__":
    main()
