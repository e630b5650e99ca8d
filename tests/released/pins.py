"""Record a release's trial ids, stored rows and pickled results. Run it once, with that release installed.

PYTHONPATH=tests python -m released.pins
"""

import base64
import dataclasses
import gzip
import json
import os
import pickle
import shutil
import sqlite3
import sys
import tempfile
from contextlib import chdir, closing
from importlib.metadata import version
from pathlib import Path

from pydantic_core import to_jsonable_python

import memtrial
import memtrial_agents
from memtrial.verdicts.rules import Rules
from memtrial_memory import Memory
from released import added_in_0_2
from released.record import write_suite

HERE = Path(__file__).parent
PINS = HERE / "pins"

# Every setting away from its default, since a default is left out of a hash.
_FILES = {
    "every-setting.toml": """name = "every setting"
cases = "tickets.csv"
date_column = "opened"
repetitions = 3
max_cost_rise = 0.5
[fields]
team = { values = ["billing", "technical"], description = "Who takes it" }
tags = { type = "set", pattern = '[a-z]+', optional = true, path = "tool_calls.*.name" }
amount = { type = "number", tolerance = 1 }
plain = { type = "text", tolerance = 0 }
[memory]
scope = { user_id = "customer" }
[agents.own_store]
type = "python"
target = "own.py:decide"
setup = "own.py:load"
teardown = "own.py:load"
depends = ["*.md"]
timeout = 7
retries = 1
concurrency = 2
requests_per_minute = 600
answer_key = "tickets.csv"
memory = { delivery = "agent", scope = {} }
[agents.openai]
type = "openai"
model = "small"
base_url = "http://127.0.0.1:9/v1"
temperature = 0.5
top_p = 1
max_tokens = 9
extra = { logprobs = true }
headers = { Team = "a" }
structured = "none"
tools = "tools.json"
price = { input = 1, output = 2, cached = 0.5 }
answer_key = "tickets.csv"
memory = { delivery = "recall", top_k = 1, query = "text", always = "rules.md" }
[agents.bedrock]
type = "bedrock"
model = "large"
region = "us-east-1"
structured = "tool"
answer_key = "tickets.csv"
[agents.command]
type = "command"
command = ["cat", "own.py"]
env = { MODE = "test" }
version = 2
answer_key = "tickets.csv"
[agents.http]
type = "http"
url = "http://127.0.0.1:9/route"
headers = { Team = "b" }
body = { question = "{{case.text}}", notes = "{{entries}}" }
answer_path = "result"
answer_key = "tickets.csv"
""",
    "tickets.csv": "id,text,customer,opened,team,tags,amount,plain,reviewed,note\n"
    'T1,Charged twice,ana,1 March 2026,billing|technical,"refund, mail",12.50,yes,no,Check\n'
    "T2,No signal,bo,2026-03-02,technical,,*,no,,\n",
    "own.py": "def decide(request):\n    return {}\n\n\ndef load(version):\n    return version\n",
    "tools.json": '[{"name": "refund", "description": "Pay back.", "parameters": {"type": "object"}}]',
    "users.csv": "key,text,user_id\ncard,Pays by card.,ana\nphone,Has an old phone.,bo\n",
}
_EDIT = ("memtrial.toml", "control.md", "treatment.md")
_TRIALS = {
    "plain": (_EDIT, {"concurrency": 1}),
    "quick": (_EDIT, {"quick": True, "repetitions": 7, "max_calls": 0}),
    "strict": (_EDIT, {"strict": True, "confirm": False, "run_unaffected": True, "max_calls": 0}),
    "a part": (_EDIT, {"cases": ["C1", "C2"], "split": "dev", "max_calls": 0}),
    "every kind": (("every-kind.toml", "none", "treatment.md"), {"max_calls": 0}),
    "every setting": (("every-setting.toml", "control.md", "users.csv"), {"max_calls": 0}),
    "one agent": (("every-setting.toml", "none", "users.csv"), {"agents": ["http"], "max_calls": 0}),
}
_TABLES = ("trials", "trial_cases", "cases", "blocks", "runs", "trial_notes")
_JSON_COLUMNS = ("frozen", "invocation", "conclusion", "answer_key", "body")
_VARIES = ("namespace_id", "created_at", "updated_at", "started_at", "seconds", "suite_path", "working_folder")


def copy_suite(folder):
    shutil.copytree(HERE / "0.1.0" / "suite", folder, dirs_exist_ok=True)
    for name, text in _FILES.items():
        (folder / name).write_text(text, encoding="utf-8")


def stored_trials():
    """For each trial, its id and its rows. It works in a folder that `copy_suite` has filled."""
    found = {}
    for number, (name, (arguments, options)) in enumerate(_TRIALS.items()):
        trial = memtrial.run(*arguments, db=f"{number}.db", **options)
        with closing(sqlite3.connect(f"{number}.db")) as database:
            database.row_factory = sqlite3.Row
            found[name] = {"id": trial.id, **{table: _rows(database, table) for table in _TABLES}}
    return found


def _rows(database, table):
    key = database.execute(f"SELECT group_concat(name) FROM pragma_table_info('{table}') WHERE pk").fetchone()[0]
    rows = [_steady(dict(row)) for row in database.execute(f"SELECT * FROM {table} ORDER BY {key}")]
    if table == "runs":  # a run's own id is random
        return [{**row, "id": len(row["id"])} for row in rows]
    return [row for row in rows if row.get("kind") != "warnings"]  # their wording is free to improve


def _steady(row):
    for column in row.keys() & _JSON_COLUMNS:
        if isinstance(value := json.loads(row[column] or "null"), dict) and column == "invocation":
            value = {name: part for name, part in value.items() if name not in _VARIES}
        row[column] = value
    return {column: value for column, value in row.items() if column not in _VARIES}


def described(thing):
    """What a program can see of a result, as plain data."""
    if isinstance(thing, memtrial.Experiment):
        return described([thing.id, thing.figures, thing.trials])
    if isinstance(thing, memtrial.Ablation):
        return [[entry.text, entry.verdict] for entry in thing.entries]
    if isinstance(thing, memtrial.Trial):
        report = json.loads(thing.to_json())
        return {name: part for name, part in report.items() if name not in ("headline", "warnings")}
    if isinstance(thing, list | tuple):
        return list(map(described, thing))
    if dataclasses.is_dataclass(thing):
        shown = (field.name for field in dataclasses.fields(thing) if field.repr)
        return {name: described(getattr(thing, name)) for name in shown}
    return to_jsonable_python(thing, fallback=str, bytes_mode="base64")


def _results():
    trial = memtrial.run(*_EDIT)
    results = {
        "Trial": trial,
        "Trial of every setting": memtrial.run("every-setting.toml", "control.md", "users.csv", max_calls=0),
        "Trial of every kind": memtrial.run("every-kind.toml", "none", "treatment.md", max_calls=0),
        "CaseResult": trial.cases[1],
        "changes": trial.changes,
        "Estimate": memtrial.estimate("memtrial.toml", "none", "control.md"),
        "Blame": memtrial.blame(trial),
        "Proposal": (proposal := memtrial.propose(trial)),
        "Review": memtrial.reject(trial, reason="It harms."),
        "Release": memtrial.promote(proposal.trial),
        "read_memory": memtrial.read_memory("users.csv"),
        "errors": [memtrial.PublishError("Down."), memtrial.NoProposalError("None.")],
        "Reply": memtrial.Reply({"team": "billing"}, tool_calls=[memtrial.ToolCall("refund", {"cents": 5})]),
        "models": [
            memtrial_agents.OpenAIModelConfig(model="small", price=memtrial_agents.Price(input=1, output=2)),
            memtrial_agents.BedrockModelConfig(model="large"),
        ],
    }
    with Memory.open(".memtrial/memtrial.db") as memory:
        belief = memory.believe("hours", "Open at nine.", evidence="The sign")
        memory.decide("Open the door.", because=[belief])
        results |= {"Why": memory.why(belief.id), "Health": memory.health(), "changes of a memory": memory.changes(2)}
        results |= {"Graph": memory.graph(belief.id), "refs": memory.versions.log("live")}
        results |= {"versions": memory.versions.list(1), "Turn": memtrial_agents.Chat(memory).say("Hello.")}
    write_suite(folder := Path("added").absolute())
    return results | added_in_0_2.results(folder, "added.db")


def main():
    target = PINS / f"{version('memtrial')}.json.gz"
    if target.exists():
        sys.exit(f"{target} records a release, and is never written again. Raise the version first.")
    os.environ.update(MEMTRIAL_USER="ops", AWS_EC2_METADATA_DISABLED="true")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        copy_suite(Path(folder))
        pickles = {
            name: {"pickle": base64.b64encode(pickle.dumps(thing)).decode(), "described": described(thing)}
            for name, thing in _results().items()
        }
        pinned = {"trials": stored_trials(), "pickles": pickles, "method": Rules.method}
    PINS.mkdir(exist_ok=True)
    target.write_bytes(gzip.compress(json.dumps(pinned).encode(), mtime=0))


if __name__ == "__main__":
    main()
