"""Record what a release promises: its interface, and stores that it wrote. Run it once, as a release is cut.

PYTHONPATH=tests python -m released.record    (with PostgreSQL as for the tests)
"""

import asyncio
import dataclasses
import gzip
import inspect
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir, suppress
from datetime import UTC, datetime, timedelta
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import click
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

import memtrial
from docs.reference import python_api
from memtrial.cli import cli
from memtrial.grading.field_type import FIELD_TYPES
from memtrial.mcp.server import make_server
from memtrial.options import RunOptions
from memtrial.suite.config import AgentSettings, Delivery, SuiteSettings
from memtrial.web.access import Access
from memtrial.web.app import create_app
from memtrial.web.site import open_site
from memtrial_agents import Chat, OpenAIModelConfig
from memtrial_agents.callers.agent_types import AGENT_TYPES
from memtrial_memory import Claim, Memory
from memtrial_memory.effects import Actions, Point, Policy, Prepared, Worker
from memtrial_memory.versions import Versions
from released import added_in_0_2
from support.model_server import ModelServer
from support.postgres import PostgresServer, create_database, find_postgres

HERE = Path(__file__).parent
SUITE = {
    "memtrial.toml": """name = "desk"
cases = "cases.csv"
reuse_days = 36500
[fields]
decision = ["link", "new"]
[agents.triage]
type = "python"
target = "agent.py:decide"
answer_key = "key.csv"
version = "1"
""",
    "every-kind.toml": """name = "every kind"
cases = "every-kind.csv"
[fields]
issue = { pattern = 'KI-\\d+', optional = true }
refund = { type = "number", tolerance = 0.01, path = "payment.refund" }
tags = { type = "set", values = ["a", "b"] }
urgent = "boolean"
due = { type = "date", format = "%d/%m/%Y" }
[memory]
delivery = "recall"
top_k = 2
embedder = "hashed"
[agents.openai]
type = "openai"
model = "small"
base_url = "http://127.0.0.1:9/v1"
prompt = "control.md"
price = { input = 1, output = 2 }
answer_key = "every-kind.csv"
[agents.bedrock]
type = "bedrock"
model = "large"
region = "us-east-1"
answer_key = "every-kind.csv"
[agents.command]
type = "command"
command = ["cat"]
answer_key = "every-kind.csv"
[agents.http]
type = "http"
url = "http://127.0.0.1:9/route"
body = { notes = "{{memory}}" }
answer_key = "every-kind.csv"
""",
    "every-kind.csv": "id,text,issue,refund,tags,urgent,due\nC0,Good or bad?,KI-1,9.5,a,yes,31/03/2026\n",
    "agent.py": """def decide(request):
    wrong = "BAD" in request.memory if request.case["id"] != "C0" else "GOOD" not in request.memory
    return {"decision": "new" if wrong else "link"}
""",
    "cases.csv": "id,text\nC0,Où est mon colis ?\nC1,Charged twice\nC2,返金\n",
    "key.csv": "id,decision,role,split\nC0,link,help,\nC1,link,,\nC2,link,,holdout\n",
    "control.md": "# Desk\n\n- Refunds go to billing.\n",
    "treatment.md": "# Desk\n\n- Refunds go to billing.\n- This is GOOD. This is BAD.\n",
}
_WORDING = ("headline", "warnings")  # free to improve
_INTERNAL = ("Trial.head", "Trial.plan", "Trial.conclusion", "Trial.notes", "CaseResult.item", "CaseResult.runs")


class Refunds:
    def __init__(self):
        self.keys = []

    def prepare(self, action):
        return Prepared(action.arguments, {"cents": action.arguments["cents"]})

    def send(self, request, key):
        self.keys.append(key)
        return {"paid": request["cents"]}


def write_suite(folder):
    for name, text in (SUITE | added_in_0_2.SUITE).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def answers(url, asked):
    """What a store says of the ids and keys in `asked`, as plain data."""
    added = asked.get("0.2.0", {})
    with Memory.open(url) as memory:
        reports = (json.loads(memtrial.load(id, db=url).to_json()) for id in asked["trials"] + added.get("trials", []))
        found = {
            "trials": [{name: part for name, part in each.items() if name not in _WORDING} for each in reports],
            "beliefs": memory.beliefs(valid_at=datetime(2015, 1, 1, tzinfo=UTC)),
            "histories": [memory.history(key) for key in asked["keys"]],
            "whys": [memory.why(id) for id in asked["ids"]],
            "executions": Actions(memory).latest(),
            "turns": Chat(memory).turns(),
            "live": [memory.versions.get("live").text, memory.versions.log("live")],
            "recalled": [hit.key for hit in memory.recall("Why the latency?", k=1, strengthen=False)],
            "changes": memory.changes(1000),
            "0.2.0": added and added_in_0_2.answers(url, added),
        }
    return to_jsonable_python(found)


def interface(folder):
    """For each promised name: its arguments in order, those that may also come in any order, and those it requires."""
    found = {}
    for module in map(import_module, python_api.MODULES):
        for name in module.__all__:
            found |= _python(f"{module.__name__}.{name}", getattr(module, name))
    for name in ("add", "get", "resolve", "list", "refs", "log", "set_ref"):
        found |= _python(f"memtrial_memory.Memory.versions.{name}", getattr(Versions, name))
    tables = {"": SuiteSettings, " agents": AgentSettings, " memory": Delivery}
    for name, table in (tables | {f" agents {kind}": table for kind, table in AGENT_TYPES.items()}).items():
        found |= _python(f"memtrial.toml{name}", table)
    for kind, table in FIELD_TYPES.items():
        found |= _python(f"memtrial.toml fields {kind}", table)
    first_types = [FIELD_TYPES[kind] for kind in ("text", "set", "number", "boolean", "date")]  # one class in 0.1.0
    settings = {name: about.is_required() for kind in first_types for name, about in kind.model_fields.items()}
    found["memtrial.toml fields"] = _signature([], settings)
    found |= _python("memtrial.run options", RunOptions) | _commands("memtrial", cli)
    with open_site(Access(), None, 1.0, folder, f"sqlite:///{folder / 'empty.db'}") as site:
        described = create_app(site).openapi()
        tools = asyncio.run(make_server(site.reader, site.writer).list_tools())
    for path, methods in described["paths"].items():
        for method, route in methods.items():
            given = {each["name"]: each["required"] for each in route.get("parameters", ())}
            body = route.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema")
            shape = described["components"]["schemas"][body["$ref"].rpartition("/")[2]] if body else {}
            found[f"{method.upper()} {path}"] = _signature([], given | _fields(shape))
    return found | {f"mcp {tool.name}": _signature([], _fields(tool.input_schema)) for tool in tools}


def _is_kept(name):
    """The API reference leaves out some members of public classes, and those may change."""
    owner, member = ("", "", *name.split("."))[-2:]
    return member in python_api.ONLY.get(owner, [member]) and member not in python_api.NOT_KEPT.get(owner, ())


def _fields(schema):
    return {name: name in schema.get("required", ()) for name in schema.get("properties", ())}


def _signature(in_order, required_by_name):
    return [in_order, sorted(required_by_name), sorted(name for name, needed in required_by_name.items() if needed)]


def _python(name, thing):
    if isinstance(thing, type) and issubclass(thing, BaseModel):
        return {name: _signature([], {field: about.is_required() for field, about in thing.model_fields.items()})}
    found = {name: _signature([], {})}
    with suppress(TypeError, ValueError):
        if not isinstance(thing, type) or issubclass(thing, Exception) or thing.__name__ in python_api.MADE_BY_USERS:
            given = [p for p in inspect.signature(thing).parameters.values() if not str(p).startswith(("*", "self"))]
            in_order = [p.name for p in given if p.kind is not p.KEYWORD_ONLY]
            found[name] = _signature(in_order, {p.name: p.default is p.empty for p in given})
    if isinstance(thing, type):
        fields = [field.name for field in dataclasses.fields(thing)] if dataclasses.is_dataclass(thing) else []
        inherited = (name for base in thing.__mro__ if base.__module__.startswith("memtrial") for name in vars(base))
        for member in {*vars(thing), *inherited, *fields}:
            if not member.startswith("_") and not f"{name}.{member}".endswith(_INTERNAL):
                value = getattr(thing, member, None)
                found |= _python(f"{name}.{member}", value if inspect.isroutine(value) else None)
    return found


def _commands(name, command):
    arguments = [param for param in command.params if isinstance(param, click.Argument)]
    flags = {flag: param.required for param in command.params for flag in (*param.opts, *param.secondary_opts)}
    found = {name: _signature([argument.name for argument in arguments], flags)}
    if isinstance(command, click.Group):
        context = click.Context(command)
        for inner in command.list_commands(context):
            found |= _commands(f"{name} {inner}", command.get_command(context, inner))
    return found


def _fill(url):
    """Something of every kind that a store holds. Returns what to ask of it later."""
    pruned = added_in_0_2.prune_a_trial(url)
    failed = memtrial.run(".", "control.md", "treatment.md", db=url)
    memtrial.blame(failed, db=url, holdout=True)
    proposal = memtrial.propose(failed, db=url).trial
    memtrial.reject(failed, db=url, reason="It harms C1.")
    memtrial.promote(proposal, db=url, reason="It keeps the help.")
    unfinished = memtrial.run(".", "none", "treatment.md", db=url, max_calls=4, fresh=True)
    never_called = memtrial.run("every-kind.toml", "control.md", "treatment.md", db=url, max_calls=0)
    with Memory.open(url) as memory:
        belief = memory.believe("latency.cause", "Latency began after deployment 742.", evidence="pager note")
        derived = memory.believe("rollback.wise", "Undoing 742 will help.", because=[belief])
        decision = memory.decide("Roll back 742.", because=[derived], recalled=memory.recall("refunds", at="live"))
        action = memory.plan(decision.id, "rollback", {"deployment": 742})
        memory.contradict(belief.id, evidence="Lock contention began before 742.")
        memory.support(belief.id, evidence="742 doubled the lock time.")
        years = (datetime(year, 1, 1, tzinfo=UTC) for year in (2010, 2020, 2999))
        memory.believe_all(Claim("office", f"Office {start.year}.", valid_from=start) for start in years)
        memory.declare_multi_valued("languages")
        memory.believe_all([Claim("languages", "中文"), Claim("languages", "العربية", metadata={"user_id": "7"})])
        memory.believe("plan", "Gold.", source="crm")
        memory.dispute("plan", "Silver.", source="invoice")
        memory.erase(memory.believe("card", "Ends in 4242.").id)
        memory.observe("The desk has moved.")
        Chat(memory).say("The deploy window is Friday. Remind me to rotate the keys.")
        with (
            ModelServer(lambda request: "Hello.") as server,
            Chat(memory, OpenAIModelConfig(model="gpt-4o-mini", base_url=server.url)) as chat,
        ):
            chat.say("Hello?")
        _leave_a_refund_in_flight(memory)
    keys = ["latency.cause", "office", "languages", "plan", "card"]
    ids = [each.id for each in (belief, derived, decision, action)]
    trials = [failed.id, proposal.id, unfinished.id, never_called.id]
    return {
        "trials": trials,
        "keys": keys,
        "ids": ids,
        "0.2.0": added_in_0_2.fill(Path.cwd(), url) | {"pruned": pruned},
    }


def _leave_a_refund_in_flight(memory):
    class CrashError(BaseException):
        pass

    def crash_on_the_last(point, action):
        if point is Point.ANSWERED and action.arguments["cents"] == 300:
            raise CrashError

    Actions(memory).set_policy("refund", Policy({"cents": 500}, once_per=["cents"], key_lifetime=timedelta(days=36500)))
    for cents in (100, 900, 300):
        memory.plan(memory.decide(f"Refund {cents}.").id, "refund", {"cents": cents})
    with suppress(CrashError):
        Worker(memory, {"refund": Refunds()}, name="worker", lease=1, at_point=crash_on_the_last).sweep()


def _record_store(url):
    Path("accepted.csv").unlink(missing_ok=True)
    asked = _fill(url)
    with Memory.open(url) as memory:
        head = memory.verify().head
    return {"asked": asked, "head": head, "answers": answers(url, asked)}


def main():
    target = HERE / version("memtrial")
    if target.exists():
        sys.exit(f"{target} records a release, and is never written again. Raise the version first.")
    os.environ.update(MEMTRIAL_USER="ops", AWS_EC2_METADATA_DISABLED="true")
    with tempfile.TemporaryDirectory() as name, chdir(name), PostgresServer(find_postgres()) as server:
        folder, (_, postgres) = Path(name), create_database(server.url)
        write_suite(folder)
        expected = {"sqlite": _record_store("sqlite:///store.db"), "postgres": _record_store(postgres)}
        with Memory.open("store.db") as memory:
            memory.export_to("export.jsonl")
        dump = subprocess.check_output([server.programs / "pg_dump", "--no-owner", postgres])
        too_new = rb"(?m)^(\\(un)?restrict|SET transaction_timeout) .*"  # for an older server or psql
        (folder / "postgres.sql").write_bytes(re.sub(too_new, b"", dump))
        (folder / "expected.json").write_text(json.dumps(expected), encoding="utf-8")
        promised = {name: each for name, each in interface(folder).items() if _is_kept(name)}
        target.mkdir()
        for file in ("store.db", "postgres.sql", "export.jsonl", "expected.json"):
            (target / f"{file}.gz").write_bytes(gzip.compress((folder / file).read_bytes(), mtime=0))
        write_suite(target / "suite")
        shutil.copy("accepted.csv", target / "suite")
    lines = (f"{json.dumps(name)}: {json.dumps(promised[name])}" for name in sorted(promised))
    (target / "interface.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
