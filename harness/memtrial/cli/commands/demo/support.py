"""A support desk's memory gets a plausible edit, which is caught, blamed and mended."""

import contextlib
import shlex
import shutil
from pathlib import Path

import memtrial
from memtrial.cli.fixes import print_blame, print_proposal
from memtrial.cli.output import say
from memtrial.cli.summary import print_trial
from memtrial.files.text import display_name
from memtrial.files.writing import write_atomic

_FILES = ("memtrial.toml", "datasets/tickets.csv", "answer_keys", "agents/examples", "memory/examples")
_CURRENT, _SHORTCUT, _SYMPTOM = (f"memory/examples/{name}.md" for name in ("current", "shortcut", "symptom"))


def run_demo(folder: Path) -> None:
    _copy_files(folder)
    shown = display_name(folder)
    db = f"sqlite:///{folder / '.memtrial' / 'memtrial.db'}"  # never the user's own store
    say("Two agents at an online shop's support desk, triage and support, share one memory.")
    say("They are small programs that match words, not language models. The tickets are model-written.")
    with contextlib.chdir(folder):
        _step(
            "1. An edit that describes the symptom of a known issue", f"run --control {_CURRENT} --treatment {_SYMPTOM}"
        )
        passed = memtrial.run(control=_CURRENT, treatment=_SYMPTOM, db=db, progress=True)
        print_trial(passed)

        _step("2. A plausible shortcut for the same issue", f"run --control {_CURRENT} --treatment {_SHORTCUT}")
        failed = memtrial.run(control=_CURRENT, treatment=_SHORTCUT, db=db, progress=True)
        print_trial(failed)

        _step("3. Which sentence did the harm?", "blame")
        print_blame(memtrial.blame(failed, db=db, progress=True))

        _step("4. An edit that keeps the help", "propose")
        proposal = memtrial.propose(failed, db=db, progress=True)
        print_proposal(proposal)

        reports = {"symptom": passed, "shortcut": memtrial.load(failed.id, db=db), "proposal": proposal.trial}
        for name, trial in reports.items():
            write_atomic(Path("reports", f"{name}.html"), trial.to_html())
        write_atomic(Path("reports", "proposal.patch"), proposal.patch or b"")

    _step("5. Nothing ships by itself")
    say("Open the reports in a browser:")
    for name, trial in reports.items():
        say(f"  {shown}/reports/{name}.html ({trial.gate})")
    say(f"The edit to the file is in {shown}/reports/proposal.patch. A person who agrees would run:")
    say(f'  cd {shlex.quote(shown)} && memtrial promote {proposal.trial.id} --reason "Keeps the help, drops the harm"')
    say(f"Or review and approve it in a browser: cd {shlex.quote(shown)} && memtrial serve")
    say("To try your own agent, start with: memtrial init")


def _step(title: str, command: str = "") -> None:
    say(f"\n{title}", bold=True, colour="cyan")
    if command:
        say(f"$ memtrial {command}\n", colour="cyan")


def _copy_files(folder: Path) -> None:
    package = Path(memtrial.__file__).parent
    home = package / "demo_files" if (package / "demo_files").is_dir() else package.parents[1]  # a wheel, or a checkout
    for name in _FILES:
        (folder / name).parent.mkdir(exist_ok=True)
        if (home / name).is_dir():
            shutil.copytree(home / name, folder / name, ignore=shutil.ignore_patterns("__pycache__", "banking77.py"))
        else:
            shutil.copyfile(home / name, folder / name)
