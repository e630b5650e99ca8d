"""Trials of memory systems: python benchmarks/systems.py luck|history"""

import json
import sys
import tempfile
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median

import click
from measuring import measure

import memtrial

_FACTS = ("city", "pet", "plan", "bank")
_SUITE = """
cases = "cases.csv"
history = "history.jsonl"
[fields]
value = "text"
[memory]
scope = { user_id = "user" }
top_k = 4
[agents.reader]
type = "python"
target = "agent.py:answer"
answer_key = "cases.csv"
version = "1"
"""
_AGENT = """
def answer(request):
    facts = dict(entry.text.split(" is ", 1) for entry in request.entries if " is " in entry.text)
    return {"value": facts.get(request.case["question"], "unknown")}
"""
# It keeps so little, and works so fast, that what is measured is memtrial.
_WRITER = """
import random

class Writer:
    def __init__(self, options, folder):
        self.loses, self.facts = options["loses"], {}

    def add(self, session, scope):
        for message in session.messages:
            if " is " in message.content and random.random() >= self.loses:
                self.facts[message.content.split()[0]] = message.content

    def search(self, query, scope, k):
        return self.entries(scope)[:k]

    def entries(self, scope):
        return list(self.facts.values())

    def close(self):
        pass
"""
_TRIAL = """
import pathlib, resource, sys, memtrial
assert memtrial.run(".", *sys.argv[1:]).gate == "pass"
pathlib.Path("kilobytes").write_text(str(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss))
"""
_SMALL_TALK = (
    "Thanks for waiting while we looked into order {}, which left the warehouse on time and should arrive soon."
)


def write_suite(folder: Path, users: int, conversations: int) -> None:
    """Each user tells four facts in the first conversation, and has a case for each."""
    cases = "".join(f"{fact}{user},u{user},{fact},{fact}-{user}\n" for user in range(users) for fact in _FACTS)
    files = {"memtrial.toml": _SUITE, "agent.py": _AGENT, "writer.py": _WRITER}
    for name, text in (files | {"cases.csv": f"id,user,question,value\n{cases}"}).items():
        (folder / name).write_text(text)
    with (folder / "history.jsonl").open("w") as history:
        for number in range(conversations):
            time = (datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=number)).isoformat()
            for user in range(users):
                facts = [f"{fact} is {fact}-{user}" for fact in _FACTS]
                said = [_SMALL_TALK.format(f"{user}-{number}-{at}") for at in range(10)] if number else facts
                messages = [{"id": f"{user}-{number}-{at}", "role": "user", "content": t} for at, t in enumerate(said)]
                print(json.dumps({"user_id": f"u{user}", "time": time, "messages": messages}), file=history)


def write_writers(folder: Path, loses: tuple[float, float], deterministic: bool) -> list[Path]:
    """The option `copy` does nothing but make them two systems."""
    top = f'type = "python"\ntarget = "writer.py:Writer"\ndeterministic = {json.dumps(deterministic)}\n'
    paths = [folder / f"{name}.system.toml" for name in ("old", "new")]
    for copy, path in enumerate(paths):
        path.write_text(f"{top}options = {{ copy = {copy}, loses = {loses[copy]} }}\n")
    return paths


@click.group()
def main() -> None:
    pass


@main.command()
@click.option("--trials", default=200, show_default=True)
@click.option("--loses", default=0.3, show_default=True, help="The treatment's share. The control loses 0.3.")
@click.option("--one-build", is_flag=True, help="Declare both writers deterministic, which they are not.")
def luck(trials: int, loses: float, one_build: bool) -> None:
    """How often a writer that loses facts at random fails the gate against another."""
    gates, calls = Counter[str](), []
    for _ in range(trials):
        with tempfile.TemporaryDirectory() as name:
            write_suite(folder := Path(name), users=6, conversations=1)
            trial = memtrial.run(folder, *write_writers(folder, (0.3, loses), one_build), db=f"{name}/store.db")
        gates[trial.gate.value] += 1
        calls.append(trial.calls.made)
        print(f"{len(calls)} trials: {dict(gates)}, with a median of {median(calls):,.0f} calls", flush=True)


@main.command()
@click.option("--conversations", "sizes", multiple=True, default=(100, 1000), show_default=True, help="For each user.")
@click.option("--users", default=20, show_default=True)
@click.option("--engine", is_flag=True, help="Make the control memtrial's own engine, which stores every message.")
def history(sizes: tuple[int, ...], users: int, engine: bool) -> None:
    """The time and memory of a whole trial, in a process of its own, as the history grows."""
    print("| Conversations | File | Wall | CPU | memtrial's memory | Largest process |\n|---|---|---|---|---|---|")
    for size in sizes:
        with tempfile.TemporaryDirectory() as name:
            write_suite(folder := Path(name), users, size)
            old, new = write_writers(folder, (0, 0), deterministic=True)
            if engine:
                old.write_text('type = "memtrial"')
            if (run := measure(sys.executable, "-c", _TRIAL, old, new, cwd=folder)).exit_code:
                raise click.ClickException("A harmless change should pass.")
            own = int((folder / "kilobytes").read_text()) / 1024
            file = f"{(folder / 'history.jsonl').stat().st_size / 1e6:.1f} MB"
            took = f"{run.wall:.1f} s | {run.cpu:.1f} s | {own:.0f} MB | {run.megabytes:.0f} MB"
            print(f"| {users * size:,} | {file} | {took} |", flush=True)


if __name__ == "__main__":
    main()
