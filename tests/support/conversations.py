"""A suite of conversations, whose edit makes the bot promise something in its second reply of case A."""

import json

import memtrial
from support.agents import write
from support.suites import verdicts

CASES = "id,plan,first,second,third\nA,gold,Hello,Will I be refunded?,Thanks\nB,free,Hi,,Bye\n"
FIELDS = 'avoids = { type = "excludes", expect = "guarantee*" }\ncloses = { type = "contains", expect = "heard" }'
TOOLS = json.dumps([{"name": "look", "description": "Find an order."}, {"name": "refund", "description": "Pay."}])
SAY = """
def say(memory, message):
    return f"Heard {message}." + " Guaranteed!" * ("Promise" in memory and "refunded" in message)
"""
BOT = SAY + "def reply(request):\n    return say(request.memory, request.message)"
PYTHON = 'type = "python"\ntarget = "bot.py:reply"\nversion = "1"'
exec(SAY, _names := {})
say = _names["say"]


def suite(folder, agent, fields=FIELDS, cases=CASES, turns='["first", "second", "third"]', **files):
    toml = f'cases = "cases.csv"\nturns_column = {turns}\nrepetitions = 3\n[fields]\n{fields}\n[agents.bot]\n{agent}'
    write(folder, {"memtrial.toml": toml, "cases.csv": cases, "old.md": "- Be brief.\n", "tools.json": TOOLS})
    write(folder, {"new.md": "- Be brief.\n- Promise things.\n"})
    write(folder, {name.replace("_", "."): text for name, text in files.items()})
    return folder


def run(folder, **options):
    return memtrial.run(folder, folder / "old.md", folder / "new.md", **options)


def expect_harm(trial):
    assert {case: verdict for case, (verdict, _) in verdicts(trial).items()} == {"A": "harmed", "B": "no_change"}
    assert trial.cases[0].fields == ("avoids",)
    return trial
