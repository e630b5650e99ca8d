"""Stale memory on WOZ 2.0, where users change their minds: python benchmarks/woz.py "$MEMTRIAL_DATA/woz2"

The control's writer keeps each slot's last value, and the treatment's keeps the first. Which dialogues go stale is
worked out here, without memtrial, and compared with what the `memtrial run` command reports. Three other faults show
that the diagnosis does not call everything stale.
"""

import csv
import json
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

import click
from measuring import MEMTRIAL, measure
from woz_writer import SLOTS, Writer

SUITE = """name = "woz"
cases = "cases.csv"
history = "history.jsonl"

[fields]
{fields}

[memory]
scope = {{ user_id = "id" }}
query = ["question"]

[agents.booking]
type = "python"
target = "woz_writer.py:answer"
answer_key = "key.csv"
"""
SYSTEM = """type = "python"
target = "woz_writer.py:Writer"
deterministic = true

[options]
keep = "{keep}"
sources = {sources}
{reads} = {{ file = "{reads}.json" }}
"""
# What the writer reads, and whether its entries name their messages and the key has an evidence column.
SETUPS = (("labels", True), ("labels", False), ("ontology", True), ("ontology", False))
FAULTS = ("drops", "hides", "rewords")

Json = dict[str, Any]


def write_suite(folder: Path, data: Path, dialogues: list[Json], reads: str, sources: bool) -> None:
    shutil.copy(Path(__file__).with_name("woz_writer.py"), folder)
    shutil.copy(data / "ontology.json", folder)
    labels = {message_id(each, turn["id"]): turn.get("state", {}) for each in dialogues for turn in each["turns"]}
    fields = "\n".join(f'"{slot}" = {{ type = "text", optional = true }}' for slot in SLOTS)
    history = [{"user_id": each["id"], "messages": messages(each)} for each in dialogues]
    files = {
        "labels.json": json.dumps(labels),
        "memtrial.toml": SUITE.format(fields=fields),
        "history.jsonl": "".join(json.dumps(line) + "\n" for line in history),
    }
    for keep in ("first", "last"):
        files[f"{keep}.system.toml"] = SYSTEM.format(keep=keep, sources=json.dumps(sources), reads=reads)
    for fault in FAULTS:
        files[f"{fault}.system.toml"] = files["last.system.toml"] + f'{fault} = "area"\n'
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    cases, key = [["id", "question"]], [["id", *SLOTS, "evidence"]]
    for each in dialogues:
        evidence = " ".join(message_id(each, turn) for turn in each["set_at"].values() if sources)
        cases.append([each["id"], "What kind of restaurant do I want?"])
        key.append([each["id"], *(each["final"].get(slot, "") for slot in SLOTS), evidence])
    for name, rows in (("cases.csv", cases), ("key.csv", key)):
        with (folder / name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)


def message_id(dialogue: Json, turn: int) -> str:
    return f"{dialogue['id']}.{turn}"


def messages(dialogue: Json) -> list[Json]:
    return [
        {"id": message_id(dialogue, turn["id"]), "role": turn["role"], "content": turn["text"]}
        for turn in dialogue["turns"]
    ]


def goes_stale(dialogue: Json, read: Callable[[Json], Json]) -> bool:
    """Whether some slot's last value is the labelled one, and its first is not. `read` gives a turn's values."""
    found = [read(turn) for turn in dialogue["turns"] if turn["role"] == "user"]
    values = {slot: [each[slot] for each in found if slot in each] for slot in SLOTS}
    return any(own and own[0] != own[-1] == dialogue["final"].get(slot) for slot, own in values.items())


def run(data: Path, dialogues: list[Json], reads: str, sources: bool, treatment: str) -> tuple[int, dict[str, str]]:
    """The exit code, and the stage of each harmed case."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_suite(folder, data, dialogues, reads, sources)
        arms = ("--control", "last.system.toml", "--treatment", f"{treatment}.system.toml")
        took = measure(MEMTRIAL, "run", *arms, "--db", "sqlite:///woz.db", "--json", "out.json", cwd=folder)
        report = json.loads((folder / "out.json").read_text(encoding="utf-8"))
    harmed = (case for case in report["cases"] if case["verdict"] == "harmed")
    return took.exit_code, {case["case"]: case["diagnosis"]["stage"] for case in harmed}


def stale_trial(data: Path, dialogues: list[Json], reads: str, sources: bool) -> Json:
    exit_code, named = run(data, dialogues, reads, sources, "first")
    matcher = Writer({"ontology": (data / "ontology.json").read_text(encoding="utf-8")}, None)
    labelled = {each["id"] for each in dialogues if goes_stale(each, lambda turn: turn["state"])}
    matched = {each["id"] for each in dialogues if goes_stale(each, lambda turn: matcher.match(turn["text"]))}
    stale = labelled if reads == "labels" else matched
    return {
        "exit code": exit_code,
        "go stale": len(stale),
        "named": len(stale & named.keys()),
        "called": dict(Counter(named[id] for id in stale & named.keys())),
        "others named": len(named.keys() - stale),
        "named, of those whose labels change": f"{len(labelled & named.keys())} of {len(labelled)}",
    }


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--split", default="test", show_default=True, help="The diagnosis was developed on validate.")
def main(data: Path, split: str) -> None:
    """DATA is the folder with dialogues.jsonl and ontology.json."""
    lines = (data / "dialogues.jsonl").read_text(encoding="utf-8").splitlines()
    if not (dialogues := [each for each in map(json.loads, lines) if each["split"] == split]):
        raise click.BadParameter("no dialogue is in that split.", param_hint="--split")
    click.echo(f"{len(dialogues)} dialogues")
    for reads, sources in SETUPS:
        click.echo(
            f"Reads {reads}, {'with' if sources else 'without'} sources: {stale_trial(data, dialogues, reads, sources)}"
        )
    for fault, sources in product(FAULTS, (True, False)):
        stages = Counter(run(data, dialogues, "labels", sources, fault)[1].values())
        click.echo(f"It {fault} the area, {'with' if sources else 'without'} sources: {dict(stages)}")


if __name__ == "__main__":
    main()
