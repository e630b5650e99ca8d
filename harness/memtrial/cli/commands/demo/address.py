"""A change to the writer of a memory makes an agent send parcels to customers' old addresses."""

import contextlib
from pathlib import Path

import memtrial
from memtrial.cli.commands.demo.scenery import copy_files, own_store, step
from memtrial.cli.fixes import print_blame
from memtrial.cli.output import say
from memtrial.cli.summary import print_trial
from memtrial.files.text import display_name
from memtrial.files.writing import write_atomic

_CURRENT, _LEANER = "current.system.toml", "leaner.system.toml"


def run_demo(folder: Path) -> None:
    step("A change to the writer of a memory")
    play_scene(folder, report := folder / "report.html")
    say(f"\nOpen the report in a browser: {display_name(report)}")


def play_scene(folder: Path, report: Path) -> memtrial.Trial:
    copy_files([("datasets/address", folder)])
    say("Here nobody edits the memory. A writer takes notes from customers' conversations, and an agent reads them.")
    say("To save tokens, someone has it skip duplicate notes and retrieve fewer. Both are small programs, not models.")
    db = own_store(folder)
    with contextlib.chdir(folder):
        say(f"$ memtrial run --control {_CURRENT} --treatment {_LEANER} --blame\n", colour="cyan")
        trial = memtrial.run(control=_CURRENT, treatment=_LEANER, db=db, progress=True)
        print_trial(trial)
        say()
        print_blame(memtrial.blame(trial, db=db, progress=True))
        write_atomic(report, memtrial.load(trial.id, db=db).to_html())
    return trial
