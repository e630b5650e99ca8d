"""Recall quality on LoCoMo, BANKING77 and Hadoop's duplicate bug reports, through `Memory.recall`."""

import argparse
import json
import random
import re
import statistics
import uuid
from datetime import UTC, datetime
from itertools import chain

from memtrial.arms.embedding import caching_embedder
from memtrial_memory import Claim, Embedder, Memory

from .stores import public_file, public_rows, store, store_argument

_DATA = ["locomo", "hadoop", "banking77"]


def banking77(url: str, embedder: Embedder, seed: int, every: int = 1, language: str | None = None) -> float:
    """The share of test questions whose top hit, among ten examples of each intent, has their intent."""
    by_intent: dict[str, list[str]] = {}
    for row in public_rows("banking77/train.csv"):
        by_intent.setdefault(row["category"], []).append(row["text"])
    draw = random.Random(seed)
    examples = [(intent, text) for intent, texts in by_intent.items() for text in draw.sample(texts, 10)]
    intents = {f"example{number}": intent for number, (intent, _) in enumerate(examples)}  # no key holds its label
    questions = public_rows("banking77/test.csv")[::every]
    with Memory.open(url, namespace=uuid.uuid4().hex, embedder=embedder, language=language) as memory:
        memory.believe_all(Claim(key, text) for key, (_, text) in zip(intents, examples, strict=True))
        return statistics.mean(intents[memory.recall(row["text"], 1)[0].key] == row["category"] for row in questions)


def hadoop(url: str, embedder: Embedder, language: str | None = None) -> tuple[int, int, int]:
    """For how many duplicates an earlier report of the same bug is first, and in the top five; and of how many."""
    reports = public_rows("hadoop-bugs/reports.csv")
    reports.sort(key=lambda row: (datetime.strptime(row["created"], "%d/%b/%y %H:%M").replace(tzinfo=UTC), row["id"]))
    first = within_five = asked = 0
    earlier: list[Claim] = []
    with Memory.open(url, namespace=uuid.uuid4().hex, embedder=embedder, language=language) as memory:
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


def locomo(url: str, embedder: Embedder, language: str | None) -> list[list[float]]:
    """For each conversation and question, the share of its evidence among the top ten turns."""
    lines = public_file("locomo/questions.jsonl").read_text(encoding="utf-8").splitlines()
    questions = [each for each in map(json.loads, lines) if each["evidence"] and each["category"] < 5]
    shares: list[list[float]] = []
    for talk in json.loads(public_file("locomo/locomo10.json").read_text(encoding="utf-8")):
        sessions = (turns for name, turns in talk["conversation"].items() if re.fullmatch(r"session_\d+", name))
        turns = {f"turn{n:04}": turn for n, turn in enumerate(turn for session in sessions for turn in session)}
        shares.append([])
        with Memory.open(url, namespace=uuid.uuid4().hex, embedder=embedder, language=language) as memory:
            memory.believe_all(Claim(key, f"{turn['speaker']}: {turn['text']}") for key, turn in turns.items())
            for asked in (each for each in questions if each["conversation"] == talk["sample_id"]):
                found = {turns[hit.key]["dia_id"] for hit in memory.recall(asked["question"], 10, strengthen=False)}
                shares[-1].append(statistics.fmean(id in found for id in set(asked["evidence"])))
    return shares


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--embedder", default="hashed")
    parser.add_argument("--language")
    parser.add_argument("--only", nargs="+", choices=_DATA, default=_DATA)
    store_argument(parser, "sqlite")
    arguments = parser.parse_args()
    embedder = caching_embedder(arguments.embedder)
    for kind in arguments.db:
        with store(kind) as url:
            print(f"{kind.rpartition('@')[2]}, {embedder.name}, language {(language := arguments.language)}")
            if "locomo" in arguments.only:
                talks = locomo(url, embedder, language)
                whole, tuned, held = (statistics.fmean(chain(*part)) for part in (talks, talks[:5], talks[5:]))
                print(f"  LoCoMo {whole:.1%}: the first five {tuned:.1%}, the other five {held:.1%}", flush=True)
            if "hadoop" in arguments.only:
                first, five, asked = hadoop(url, embedder, language)
                print(f"  Hadoop recall@1 {first / asked:.1%}, @5 {five / asked:.1%} ({five} of {asked})", flush=True)
            if "banking77" in arguments.only:
                draws = [banking77(url, embedder, seed, language=language) for seed in range(5)]
                print(f"  BANKING77 10-shot {statistics.mean(draws):.1%} ({', '.join(f'{d:.1%}' for d in draws)})")


if __name__ == "__main__":
    main()
