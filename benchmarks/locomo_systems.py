"""memtrial's engine, Mem0 and LangGraph's store on LoCoMo, in one experiment: python -m benchmarks.locomo_systems

It needs the extras embeddings, mem0 and langgraph. Mem0's hybrid search also needs fastembed, spaCy and en_core_web_sm.
"""

import csv
import json
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from statistics import fmean
from typing import Any

import click

import memtrial
from memtrial.grading.checks.evidence import message_ids
from memtrial_agents.systems.base import Message
from memtrial_agents.systems.messages import likely_sources
from memtrial_agents.systems.retrieval import read_retrieval

SUITE = """\
cases = "cases.csv"
history = "history.jsonl"
repetitions = 1  # nothing here varies

[memory]
scope = { user_id = "conversation" }
query = ["question"]
top_k = 10

[agents.recall]
type = "retrieval"
answer_key = "key.csv"
"""
# The first is the control.
SYSTEMS = {
    "memtrial": 'type = "memtrial"\n[options]\nembedder = "minilm"\n',
    "mem0": 'type = "mem0"\n[options]\nembedder = "minilm"\ninfer = false\n',
    "langgraph": 'type = "langgraph"\n[options]\nembedder = "minilm"\n',
    "memtrial-hashed": 'type = "memtrial"\n',
    "memtrial-english": 'type = "memtrial"\n[options]\nembedder = "minilm"\nlanguage = "english"\n',
    "memtrial-hashed-english": 'type = "memtrial"\n[options]\nlanguage = "english"\n',
}
PACKAGES = ("memtrial", "mem0ai", "qdrant-client", "fastembed", "spacy", "en_core_web_sm", "langgraph-checkpoint")
CATEGORIES = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop"}  # the fifth has no true answers


def sessions(talk: Mapping[str, Any]) -> Iterator[tuple[str, datetime, list[Message]]]:
    conversation = talk["conversation"]
    for name in filter(re.compile(r"session_\d+").fullmatch, conversation):
        time = datetime.strptime(conversation[f"{name}_date_time"], "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC)
        yield (
            name,
            time,
            [Message(turn["dia_id"], "user", turn["text"], turn["speaker"]) for turn in conversation[name]],
        )


def write_suite(folder: Path, talks: Sequence[Mapping[str, Any]], questions: Sequence[Mapping[str, Any]]) -> None:
    history = (
        {"user_id": talk["sample_id"], "time": time.isoformat(), "messages": list(map(vars, messages))}
        for talk in talks
        for _, time, messages in sessions(talk)
    )
    files = {"memtrial.toml": SUITE, "history.jsonl": "".join(json.dumps(line) + "\n" for line in history)}
    for name, text in (files | {f"{name}.system.toml": text for name, text in SYSTEMS.items()}).items():
        (folder / name).write_text(text, encoding="utf-8")
    for name, columns in {"cases.csv": ["id", "conversation", "question"], "key.csv": ["id", "evidence"]}.items():
        with (folder / name).open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, columns, extrasaction="ignore")
            writer.writeheader()
            writer.writerows({**each, "evidence": " ".join(each["evidence"])} for each in questions)


def run_experiment(folder: Path) -> list[memtrial.Trial]:
    control, *treatments = (f"{name}.system.toml" for name in SYSTEMS)
    command = ["run", "--control", control, *(word for each in treatments for word in ("--treatment", each))]
    command += ["--json", "experiment.json", "--html", "experiment.html"]
    print("memtrial", *command, flush=True)
    if subprocess.run([sys.executable, "-m", "memtrial", *command], cwd=folder).returncode not in (0, 1):
        sys.exit("The experiment did not finish.")
    report = json.loads((folder / "experiment.json").read_text(encoding="utf-8"))
    return [memtrial.load(each["trial"], suite=folder) for each in report["treatments"]]


def print_recall(name: str, trial: memtrial.Trial, arm: str, questions: Mapping[str, Mapping[str, Any]]) -> None:
    """The gate asks for all of a question's evidence. Papers give the share of it, so this prints both."""
    shares = defaultdict(list)
    for case in trial.cases:
        run = next(run for run in case.runs if run.call.arm == arm)
        found = {id for hit in read_retrieval(run.attempt.retrieval).hits for id in hit.sources}
        question = questions[case.case]
        shares[CATEGORIES[question["category"]]].append(fmean(id in found for id in set(question["evidence"])))
    every = [share for own in shares.values() for share in own]
    parts = ", ".join(f"{category} {fmean(own):.1%}" for category, own in sorted(shares.items()))
    print(f"{name}: recall {fmean(every):.1%} of {len(every)} ({parts}); complete {fmean(s == 1 for s in every):.1%}")


def print_tracing(talks: Sequence[Mapping[str, Any]]) -> None:
    """LoCoMo's observations are facts that a model drew from a session, with their turns: what Mem0 would store."""
    named = right = wanted = facts = 0
    for talk in talks:
        for name, _, messages in sessions(talk):
            for text, cited in (fact for own in talk["observation"][f"{name}_observation"].values() for fact in own):
                truth = set(cited if isinstance(cited, list) else message_ids(cited))
                guess = set(likely_sources(text, messages))
                named, right, wanted = named + len(guess), right + len(guess & truth), wanted + len(truth)
                facts += 1
    print(f"Tracing {facts} facts: {right / wanted:.1%} of their turns named, and {right / named:.1%} of names right")


@click.command(help=__doc__)
@click.option("--data", envvar="MEMTRIAL_DATA", required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--conversations", default=10, help="Only the first so many.")
@click.option("--folder", type=click.Path(path_type=Path), help="Keep the suite and the reports here.")
def main(data: Path, conversations: int, folder: Path | None) -> None:
    talks = json.loads((data / "locomo/locomo10.json").read_text(encoding="utf-8"))[:conversations]
    lines = (data / "locomo/questions.jsonl").read_text(encoding="utf-8").splitlines()
    users = {talk["sample_id"] for talk in talks}
    questions = {
        each["id"]: each
        for each in map(json.loads, lines)
        if each["evidence"] and each["category"] in CATEGORIES and each["conversation"] in users
    }
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            print(package, metadata.version(package))
    print_tracing(talks)
    with tempfile.TemporaryDirectory() as temporary:
        (folder := folder or Path(temporary)).mkdir(parents=True, exist_ok=True)
        write_suite(folder, talks, list(questions.values()))
        trials = run_experiment(folder)
        arms = [(trials[0], "control"), *((trial, "treatment") for trial in trials)]
        for name, (trial, arm) in zip(SYSTEMS, arms, strict=True):
            print_recall(name, trial, arm, questions)


if __name__ == "__main__":
    main()
