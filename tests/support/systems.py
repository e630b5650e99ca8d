"""A small suite whose arms are memory systems."""

import json

import memtrial
from support.agents import write

STORE = """
import json, os, random, time
from pathlib import Path
from memtrial import Unavailable

class Store:
    def __init__(self, options, folder):
        assert not list(folder.iterdir())
        self.options, self.facts = options, {}

    def add(self, session, scope):
        with Path(__file__).with_name("adds.jsonl").open("a") as log:
            log.write(json.dumps([scope, session.time.isoformat(), os.getpid()]) + "\\n")
        exec(self.options.get("on_add", ""))
        for message in session.messages:
            slot, _, value = message.content.partition(" is ")
            is_lost = slot == self.options.get("skip") or random.random() < self.options.get("lose", 0)
            if not is_lost and (self.options.get("keep") != "first" or slot not in self.facts):
                self.facts[slot] = {"text": f"{slot}: {value}", "sources": [message.id]}
        return self.options.get("usage")

    def search(self, query, scope, k):
        return [fact for slot, fact in self.facts.items() if slot != self.options.get("hide")][:k]

    def entries(self, scope):
        return None if self.options.get("unlisted") else list(self.facts.values())

    def close(self):
        pass
"""
AGENT = """
from memtrial import Reply

def answer(request):
    facts = dict(entry.text.split(": ") for entry in request.entries if ": " in entry.text)
    assert all(f"{slot}: {value}" in request.memory for slot, value in facts.items())
    return Reply({"city": "unknown" if "noise" in facts else facts.get("city", "unknown")}, cost=0)
"""
SUITE = """
cases = "cases.csv"
history = "history.jsonl"
{top}
[fields]
city = "text"

[memory]
scope = {{ user_id = "customer" }}

[agents.desk]
type = "python"
target = "agent.py:answer"
answer_key = "cases.csv"
version = "1"
"""


def conversation(user, day, *said):
    messages = [{"id": f"{user}-{day}-{at}", "role": "user", "content": text} for at, text in enumerate(said)]
    return {"user_id": user, "time": f"2026-01-{day:02}T09:00:00Z", "messages": messages}


# Ana has moved, and her later conversation comes first in the file. Cy has no case.
HISTORY = [
    conversation("ana", 20, "city is Porto"),
    conversation("ana", 3, "pet is cat", "city is Lisbon"),
    conversation("bo", 5, "city is Oslo"),
    conversation("cy", 6, "city is Rome"),
]
CASES = "id,customer,question,city,evidence\nA,ana,Where?,Porto,ana-20-0\nB,bo,Where?,Oslo,bo-5-0\n"
HARM_TO_A = {"A": ("harmed", "confirmed"), "B": ("no_change", "stable")}


class SystemProject:
    def __init__(self, folder, history=HISTORY, cases=CASES, top=""):
        self.folder = folder
        write(
            folder, {"store.py": STORE, "agent.py": AGENT, "cases.csv": cases, "memtrial.toml": SUITE.format(top=top)}
        )
        self.set_history(history)
        self.system("old")
        self.system("new", 'keep = "first"')

    def set_history(self, history):
        write(self.folder, {"history.jsonl": "".join(json.dumps(line) + "\n" for line in history)})

    def system(self, name, options="", top="deterministic = true"):
        text = f'type = "python"\ntarget = "store.py:Store"\n{top}\n[options]\n{options}\n'
        write(self.folder, {f"{name}.system.toml": text})

    @property
    def arms(self):
        return self.folder, self.folder / "old.system.toml", self.folder / "new.system.toml"

    def run(self, **options):
        return memtrial.run(*self.arms, **options)

    def take_adds(self):
        """Each call of `add` since this was last asked, as its scope, time and process."""
        log = self.folder / "adds.jsonl"
        adds = [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []
        log.unlink(missing_ok=True)
        return adds
