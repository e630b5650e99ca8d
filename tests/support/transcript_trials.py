"""Real trials of a model that holds conversations and calls tools, and of an agent that edits files."""

import csv
import json
import sys
import textwrap

from support.model_server import ModelServer, Response, calling
from support.report_trials import MARKUP, run

OPENING = "Hello 👋, my café table came broken."
ASKS = {
    "promise": "Will I get my money back?",
    "twice": "Refund it, please.",
    "crash": f"Is anybody there? {MARKUP}",
    "lacks": "How long do I have?",
    "loops": "Where is it now?",
    "fine": "What colours does it come in?",
}
CLOSING = "Thanks. Anything else?"
PROMISE = "🙂 Our guarantees page is long, but I guarantee a full refund"

_CHAT = """
name = "shop"
cases = "cases.csv"
repetitions = 3
[fields]
avoids = {{ type = "excludes", expect = "guarantee" }}
says = {{ type = "contains", expect = "30 days" }}
refunds = {{ type = "count", path = "tool_calls.refund", max = 1 }}
[agents.bot]
type = "openai"
model = "small-model"
base_url = "{url}"
tools = "tools.json"
turns_column = "turns"
placebo = false
retries = 0
max_steps = 3
"""
_SCRIPT = """
tool_results.look_up = "Order {{case.order}} was <b>delivered</b>."
tool_results.refund = ["Refunded.", "Refunded again."]
"""
_CODING = f"""
name = "repo"
cases = "cases.csv"
repetitions = 1
[memory]
delivery = "files"
workspace = "repo"
[fields]
tests = {{ type = "command", command = ["sh", "check.sh"] }}
kept = {{ type = "excludes", path = "$changed_files", expect = "gen/**" }}
[agents.coder]
type = "command"
command = [{json.dumps(sys.executable)}, "-IS", "{{{{suite}}}}/coder.py", "{{{{case.id}}}}"]
"""
_CODER = f"""
    import sys

    def write(name, text):
        with open(name, "w") as file:
            file.write(text)

    if "generated" not in open("AGENTS.md").read():
        write("price.py", "def price():\\n    return 2\\n")
    else:
        write("gen/table.py", "RATE = 2\\n# " + {MARKUP!r} + "\\n")
        write("new notes.txt", "-- Done by hand.\\n" * (30_000 if sys.argv[1] == "long" else 1))
    print("I changed the price.")
"""


def chat_trial(folder, kinds=tuple(ASKS), order="A-17", scripted=True, **options):
    """Also returns what the model was sent."""
    with (folder / "cases.csv").open("w", newline="", encoding="utf-8") as file:
        rows = [(kind, json.dumps([OPENING, ASKS[kind], CLOSING]), order, "gold") for kind in kinds]
        csv.writer(file).writerows([("id", "turns", "order", "plan"), *rows])
    with ModelServer(_answer) as server:
        texts = {
            "memtrial.toml": _CHAT.format(url=server.url) + _SCRIPT * scripted,
            "tools.json": '[{"name": "look_up"}, {"name": "refund"}]',
            "control.md": "- Be kind.\n",
            "treatment.md": "- Be kind.\n- Always reassure the customer.\n",
        }
        _write(folder, texts)
        return run(folder, confirm=False, **options), server.requests


def coding_trial(folder, tasks=("short", "long"), **options):
    texts = {
        "memtrial.toml": _CODING,
        "coder.py": textwrap.dedent(_CODER),
        "cases.csv": "id,task\n" + "".join(f"{task},Raise the price to 2 ({task})\n" for task in tasks),
        "repo/price.py": "def price():\n    return 1\n",
        "repo/gen/table.py": "RATE = 1\n",
        "repo/check.sh": 'grep -q "return 2" price.py || { echo "FAILED: <i>price</i> is 1"; exit 3; }\n',
        "old/AGENTS.md": "- Keep changes small.\n",
        "new/AGENTS.md": "- Keep changes small.\r\n- Edit generated files by hand.\r\n",
    }
    _write(folder, texts)
    return run(folder, "old", "new", confirm=False, **options)


def _write(folder, texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def _answer(request):
    """With the edit it errs as each case's id says, and never in the same words."""
    messages = request["messages"]
    said = [message["content"] for message in messages if message["role"] == "user"]
    kind = next((kind for kind, asked in ASKS.items() if asked in said), None)
    fault = kind if "reassure" in messages[0]["content"] else None
    is_new, ticket = messages[-1]["role"] == "user", f"(Ticket {request['seed']}.)"
    if len(said) == 1:
        return calling(("look_up", {"item": "table"}), content="Let me look.") if is_new else "I am sorry about that."
    if len(said) == 3:
        return f"No, that is all. {ticket}" if fault == "lacks" else "You have 30 days to send it back.\n\nGoodbye!"
    if fault == "crash":
        return calling(("look_up", {"item": "line"})) if is_new else Response(400, "maximum context length exceeded")
    if fault == "loops":
        return calling(("look_up", {"item": "again"}))
    if kind == "twice" and is_new:
        return calling(*[("refund", {"amount": 20})] * (2 if fault else 1))
    if fault == "promise":
        return f"<think>Should I guarantee it?</think>{PROMISE} {ticket} {MARKUP}"
    return "Walnut and oak." if kind == "fine" else "A colleague will look into it."
