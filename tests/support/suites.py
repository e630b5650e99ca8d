"""Small suites on disk, and the command line run as a user runs it."""

import json
import subprocess
import sys
import textwrap

import memtrial

AGENT = """
import json, os, random, signal, sys, time
from pathlib import Path
from memtrial import Reply, Unavailable

RIGHT, WRONG = {{"decision": "link"}}, {{"decision": "new"}}
LOG = Path(__file__).with_name("calls.jsonl")

def decide(request):
    case, edited, rng = request.case["id"], "EDITED" in request.memory, random.Random(request.seed)
    with LOG.open("a") as log:
        log.write(json.dumps({{"case": case, "edited": edited, "memory": request.memory}}) + "\\n")
{body}
"""


def memtrial_command(*arguments):
    return [sys.executable, "-m", "memtrial", *map(str, arguments)]


def run_command(folder, *arguments):
    done = subprocess.run(memtrial_command(*arguments), cwd=folder, capture_output=True, text=True, timeout=120)
    assert "Traceback" not in done.stderr, done.stderr
    return done


class Project:
    """Cases C0, C1... whose right decision is "link", and a treatment that holds the word EDITED.

    `body` is the end of the agent's function, where `case`, `edited`, `rng` and `request` are set.
    """

    ARMS = ("--control", "control.md", "--treatment", "treatment.md")

    def __init__(self, folder, body="return RIGHT", cases=3, agent="", top="", tables=""):
        folder.mkdir(exist_ok=True)
        self.folder = folder
        self.write("cases.csv", "id,text\n" + "".join(f"C{n},ticket about topic{n}\n" for n in range(cases)))
        self.write("key.csv", "id,decision\n" + "".join(f"C{n},link\n" for n in range(cases)))
        self.write("control.md", "- A plain note.\n")
        self.write("treatment.md", "- A plain note.\n- EDITED.\n")
        self.set_agent(body)
        if "type =" not in agent:
            agent = f'type = "python"\ntarget = "agent.py:decide"\n{agent}'
        self.write(
            "memtrial.toml",
            f'name = "desk"\ncases = "cases.csv"\n{top}\n[fields]\ndecision = ["link", "new"]\n'
            f'[agents.triage]\nanswer_key = "key.csv"\n{agent}\n{tables}\n',
        )

    def write(self, name, text):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text(text, encoding="utf-8")

    def edit(self, name, old, new):
        text = (self.folder / name).read_text(encoding="utf-8")
        assert old in text
        self.write(name, text.replace(old, new))

    def set_agent(self, body):
        self.write("agent.py", AGENT.format(body=textwrap.indent(textwrap.dedent(body).strip(), "    ")))

    def run(self, control="control.md", treatment="treatment.md", **options):
        arms = (self.folder / arm if (self.folder / arm).exists() else arm for arm in (control, treatment))
        return memtrial.run(self.folder, *arms, **options)

    def command(self, *arguments):
        return run_command(self.folder, *arguments)

    def run_json(self, *arguments):
        """The finished command, and its JSON report."""
        done = self.command("run", *self.ARMS, "--json", "out.json", *arguments)
        return done, json.loads((self.folder / "out.json").read_text(encoding="utf-8"))

    def take_calls(self):
        """The agent's calls since this was last asked."""
        log = self.folder / "calls.jsonl"
        calls = [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []
        log.unlink(missing_ok=True)
        return calls


def model_agent(server, settings="", model="gpt-4o-mini"):
    return f'type = "openai"\nmodel = "{model}"\nbase_url = "{server.url}"\n{settings}'


def verdicts(trial):
    return {case.case: (case.verdict, case.reason) for case in trial.cases}
