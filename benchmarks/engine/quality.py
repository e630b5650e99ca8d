"""Recall quality on BANKING77 and on Hadoop's duplicate bug reports, through `Memory.recall`."""

import argparse
import random
import statistics
import uuid
from datetime import UTC, datetime

from memtrial.arms.embedding import caching_embedder
from memtrial_memory import Claim, Embedder, Memory

from .stores import public_rows, store, store_argument


def banking77(url: str, embedder: Embedder, seed: int, every: int = 1) -> float:
    """The share of test questions whose top hit, among ten examples of each intent, has their intent."""
    by_intent: dict[str, list[str]] = {}
    for row in public_rows("banking77/train.csv"):
        by_intent.setdefault(row["category"], []).append(row["text"])
    draw = random.Random(seed)
    examples = [(intent, text) for intent, texts in by_intent.items() for text in draw.sample(texts, 10)]
    intents = {f"example{number}": intent for number, (intent, _) in enumerate(examples)}  # no key holds its label
    questions = public_rows("banking77/test.csv")[::every]
    with Memory.open(url, namespace=uuid.uuid4().hex, embedder=embedder) as memory:
        memory.believe_all(Claim(key, text) for key, (_, text) in zip(intents, examples, strict=True))
        return statistics.mean(intents[memory.recall(row["text"], 1)[0].key] == row["category"] for row in questions)


def hadoop(url: str, embedder: Embedder) -> tuple[int, int, int]:
    """For how many duplicates an earlier report of the same bug is first, and in the top five; and of how many."""
    reports = public_rows("hadoop-bugs/reports.csv")
    reports.sort(key=lambda row: (datetime.strptime(row["created"], "%d/%b/%y %H:%M").replace(tzinfo=UTC), row["id"]))
    first = within_five = asked = 0
    earlier: list[Claim] = []
    with Memory.open(url, namespace=uuid.uuid4().hex, embedder=embedder) as memory:
        for report in reports:
            text = f"{report['title']}\n{report['body']}"
            if duplicates := {f"report{id}" for id in report["earlier_duplicates"].split()}:
                memory.believe_all(earlier)
                earlier = []
                keys = [hit.key for hit in memory.recall(text, 5)]
                first += keys[0] in duplicates
                within_five += not duplicates.isdisjoint(keys)
                asked += 1
            earlier.append(Claim(f"report{report['id']}", text))
    return first, within_five, asked


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--embedder", default="hashed")
    store_argument(parser, "sqlite")
    arguments = parser.parse_args()
    embedder = caching_embedder(arguments.embedder)
    for kind in arguments.db:
        with store(kind) as url:
            first, five, asked = hadoop(url, embedder)
            print(f"{kind.rpartition('@')[2]}, {embedder.name}")
            print(f"  Hadoop recall@1 {first / asked:.1%}, @5 {five / asked:.1%} ({five} of {asked})", flush=True)
            draws = [banking77(url, embedder, seed) for seed in range(5)]
            print(f"  BANKING77 10-shot {statistics.mean(draws):.1%} ({', '.join(f'{draw:.1%}' for draw in draws)})")


if __name__ == "__main__":
    main()
