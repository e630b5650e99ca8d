"""What a store can hold since 0.2.0: users, experiments, ablations, builds, conversations, workspaces and reviewers."""

import json

import pytest

import memtrial
from memtrial.reviewers import Reviewers
from memtrial_memory import Memory
from memtrial_memory.adapters.anthropic import MemoryTool
from memtrial_memory.adapters.langgraph import MemtrialStore

_SYSTEM = 'type = "python"\ntarget = "writer.py:Writer"\ndeterministic = true\n[options]\nkeep = "{}"\n'
_NOTES = "- Refunds go to billing.\n- The canteen closes at three.\n"
SUITE = {
    "talk.toml": """name = "talk"
cases = "talk.csv"
turns_column = ["first", "second"]
groups = ["product"]
repetitions = 3
reuse_days = 36500
untested = "block"
[fields]
says = { type = "contains", expect = "billing" }
avoids = { type = "excludes", expect = "guarantee*" }
look_ups = { type = "count", path = "tool_calls.look_up", max = 2 }
[agents.bot]
type = "python"
target = "bot.py:reply"
placebo = true
version = "1"
""",
    "talk.csv": "id,product,first,second\n"
    + "".join(f"T{number},{'lamp' if number < 4 else 'desk'},Hello,Who refunds?\n" for number in range(20)),
    "bot.py": """from memtrial import Reply, ToolCall


def reply(request):
    promises = "firm date" in request.memory and request.case["product"] == "lamp"
    is_tipped = request.case["id"] == "T19" and len(request.entries) > 2 and "firm date" not in request.memory
    text = "Nobody." if is_tipped or "billing" not in request.memory else "Ask billing."
    return Reply(text + " I guarantee it." * promises, tool_calls=[ToolCall("look_up", {})], cost=0)
""",
    "notes.md": _NOTES,
    "brief.md": f"{_NOTES}- Be brief.\n",
    "firm.md": f"{_NOTES}- Give a firm date.\n",
    "system.toml": """name = "system"
cases = "system.csv"
history = "history.jsonl"
reuse_days = 36500
[fields]
city = "text"
[memory]
scope = { user_id = "customer" }
[agents.desk]
type = "python"
target = "writer.py:answer"
answer_key = "system.csv"
version = "1"
""",
    "system.csv": "id,customer,question,city,evidence\nA,ana,Where?,Porto,m2\n",
    "history.jsonl": "".join(
        json.dumps({"user_id": "ana", "time": time, "messages": [{"id": id, "role": "user", "content": city}]}) + "\n"
        for id, time, city in (("m1", "2026-01-03", "Lisbon"), ("m2", "2026-02-20", "Porto"))
    ),
    "writer.py": """class Writer:
    def __init__(self, options, folder):
        self.keep, self.said = options["keep"], []

    def add(self, session, scope):
        self.said += [{"text": f"Lives in {each.content}", "sources": [each.id]} for each in session.messages]

    def search(self, query, scope, k):
        return self.entries(scope)

    def entries(self, scope):
        return self.said[-1:] if self.keep == "last" else self.said[:1]


def answer(request):
    return {"city": request.entries[0].text.split()[-1]}
""",
    "last.system.toml": _SYSTEM.format("last"),
    "first.system.toml": _SYSTEM.format("first"),
    "coding.toml": """name = "coding"
cases = "tasks.csv"
repetitions = 2
reuse_days = 36500
[fields]
kept = { type = "excludes", path = "$changed_files", expect = "generated.txt" }
done = { type = "command", command = ["test", "-s", "notes.txt"] }
[memory]
delivery = "files"
workspace = "repo"
file = "AGENTS.md"
[agents.coder]
type = "command"
command = ["sh", "-c", "cp AGENTS.md notes.txt; if grep -q firm AGENTS.md; then echo 2 > generated.txt; fi"]
version = "1"
""",
    "tasks.csv": "id,task\nnotes,Copy the notes.\n",
    "repo/generated.txt": "1\n",
}
_USERS = ("ana", "bo")


def prune_a_trial(url):
    """First, since it prunes every trial that is there."""
    trial = memtrial.run(".", "none", "control.md", db=url)
    memtrial.prune(older_than=0, db=url)
    return trial.id


def results(suite, url):
    """A result of each new kind. Given a store that has them, it makes no call."""
    return {
        "Experiment": memtrial.experiment(
            suite / "talk.toml", suite / "notes.md", [suite / "brief.md", suite / "firm.md"], db=url
        ),
        "Ablation": memtrial.ablate(suite / "talk.toml", suite / "notes.md", db=url),
        "Trial of systems": memtrial.run(
            suite / "system.toml", suite / "last.system.toml", suite / "first.system.toml", db=url
        ),
        "Trial in a workspace": memtrial.run(suite / "coding.toml", suite / "notes.md", suite / "firm.md", db=url),
    }


def _trials(found):
    return [*found["Experiment"].trials, found["Trial of systems"], found["Trial in a workspace"]]


def fill(suite, url):
    """Returns what to ask of the store later."""
    memtrial.accept(results(suite, url)["Trial in a workspace"], cases=["notes"], reason="It may.", db=url)
    found = results(suite, url)
    fragile, harmed, stale, accepted = _trials(found)
    assert [case.case for case in fragile.cases if case.reason == "fragile"] == ["T19"]
    assert [(group.by, group.value) for group in harmed.groups if group.verdict == "harmed"] == [("product", "lamp")]
    assert (stale.diagnoses["desk", "A"].stage, accepted.gate) == ("stale", "pass")
    with Memory.open(url, language="english") as memory:
        for user in _USERS:
            view = memory.scoped(user_id=user)
            view.decide("Warn the kitchen.", because=[view.believe("allergy", f"{user} is allergic.")])
        MemtrialStore(memory, user_at=1).put(("memories", "ana"), "drink", {"text": "Likes tea."})
        MemoryTool(view).call({"command": "create", "path": "/memories/orders.md", "file_text": "17 was late.\n"})
        reviewers = Reviewers(memory)
        tokens = [reviewers.add("Reader", "read"), reviewers.add("Revoked", "approve")]
        reviewers.revoke("Revoked")
    return {"trials": [each.id for each in _trials(found)], "experiment": found["Experiment"].id, "tokens": tokens}


def answers(url, asked):
    with memtrial.Project.open(db=url) as project, Memory.open(url) as memory:
        views = [memory.scoped(user_id=user) for user in _USERS]
        return {
            "figures": project.find_experiment(asked["experiment"]).figures,
            "users": [[view.history("allergy"), view.decisions()] for view in views],
            "stemmed": [hit.key for hit in views[0].recall("allergies", k=1, strengthen=False)],
            "item": MemtrialStore(memory, user_at=1).get(("memories", "ana"), "drink").value,
            "file": MemoryTool(views[1]).call({"command": "view", "path": "/memories/orders.md"}).endswith("late."),
        }


def goes_on(suite, url, asked, is_export):
    found = results(suite, url)
    assert [(each.id, each.calls.made) for each in _trials(found)] == [(id, 0) for id in asked["trials"]]
    assert found["Ablation"].calls_made == 0
    assert [each.verdict for each in found["Ablation"].entries] == ["needed", "unneeded"]
    with pytest.raises(memtrial.NotFoundError, match="pruned"):
        memtrial.load(asked["pruned"], db=url)
    with Memory.open(url) as memory:
        signed_in = map(Reviewers(memory).roster().with_token, asked["tokens"])
        assert [each and each.name for each in signed_in] == [None if is_export else "Reader", None]
