"""A support desk's memory gets a plausible edit, which is caught, blamed and mended."""

import contextlib
import shlex
from pathlib import Path

import memtrial
from memtrial.cli.commands.demo.address import play_scene
from memtrial.cli.commands.demo.scenery import copy_files, own_store, step
from memtrial.cli.fixes import print_blame, print_proposal
from memtrial.cli.output import say
from memtrial.cli.summary import print_trial
from memtrial.files.text import display_name
from memtrial.files.writing import write_atomic

_FILES = ("memtrial.toml", "datasets/tickets.csv", "answer_keys", "agents/examples", "memory/examples")
_CURRENT, _SHORTCUT, _SYMPTOM = (f"memory/examples/{name}.md" for name in ("current", "shortcut", "symptom"))


def run_demo(folder: Path) -> None:
    copy_files((name, folder / name) for name in _FILES)
    shown = display_name(folder)
    db = own_store(folder)
    say("Two agents at an online shop's support desk, triage and support, share one memory.")
    say("They are small programs that match words, not language models. The tickets are model-written.")
    with contextlib.chdir(folder):
        step(
            "1. An edit that describes the symptom of a known issue", f"run --control {_CURRENT} --treatment {_SYMPTOM}"
        )
        passed = memtrial.run(control=_CURRENT, treatment=_SYMPTOM, db=db, progress=True)
        print_trial(passed)

        step("2. A plausible shortcut for the same issue", f"run --control {_CURRENT} --treatment {_SHORTCUT}")
        failed = memtrial.run(control=_CURRENT, treatment=_SHORTCUT, db=db, progress=True)
        print_trial(failed)

        step("3. Which sentence did the harm?", "blame")
        print_blame(memtrial.blame(failed, db=db, progress=True))

        step("4. An edit that keeps the help", "propose")
        proposal = memtrial.propose(failed, db=db, progress=True)
        print_proposal(proposal)

        reports = {"symptom": passed, "shortcut": memtrial.load(failed.id, db=db), "proposal": proposal.trial}
        for name, trial in reports.items():
            write_atomic(Path("reports", f"{name}.html"), trial.to_html())
        write_atomic(Path("reports", "proposal.patch"), proposal.patch or b"")

    step("5. Another shop, and a change to the writer of its memory")
    reports["address"] = play_scene(folder / "address", folder / "reports" / "address.html")

    step("6. Nothing ships by itself")
    say("Open the reports in a browser:")
    for name, trial in reports.items():
        say(f"  {shown}/reports/{name}.html ({trial.gate})")
    say(f"The edit from step 4 is in {shown}/reports/proposal.patch. A person who agrees would run:")
    say(f'  cd {shlex.quote(shown)} && memtrial promote {proposal.trial.id} --reason "Keeps the help, drops the harm"')
    say(f"Or review and approve it in a browser: cd {shlex.quote(shown)} && memtrial serve")
    say("To try your own agent, start with: memtrial init")
