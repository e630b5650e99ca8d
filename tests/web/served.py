"""The review app on a real socket, and a store with something for each of its pages."""

import pkgutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from datetime import timedelta
from importlib import import_module

import httpx
from fastapi import APIRouter

import memtrial
from memtrial.web import routes
from memtrial.web.access import Access
from memtrial.web.server import home_page, listen, server_for
from memtrial.web.site import open_site
from memtrial_memory import Memory
from memtrial_memory.effects import Actions, KeyReused, Policy, Prepared, Worker
from support.report_trials import MARKUP
from support.suites import Project

TOKEN = "a-token-of-some-length"
LATENCY = "Latency began after deployment 742."
OLD_RULE = "Refunds go to billing."

_AGENT = f"""
    said = {MARKUP!r} + json.dumps(WRONG if "BAD" in request.memory and case == "C1" else RIGHT)
    return WRONG if case == "C0" and "GOOD" not in request.memory else said
"""


class Served:
    def __init__(self, site, address):
        self.site, self.address, self.memory = site, address, site.writer
        self.client = httpx.Client(base_url=address, trust_env=False, timeout=60)

    def get(self, route, status=200, /, **query):
        return self._answer(self.client.get(f"api/v1/{route}", params=query), status)

    def post(self, route, status=200, /, **body):
        return self._answer(self.client.post(f"api/v1/{route}", json=body), status)

    def _answer(self, response, status):
        assert response.status_code == status, response.text
        return response.json()


@contextmanager
def serving(url, folder, model=None, daily_cap=1.0, token=None, names=()):
    access = Access.of("127.0.0.1", names, token)
    with listen("127.0.0.1", 0) as listener, open_site(access, model, daily_cap, folder, url) as site:
        server, served = server_for(site), Served(site, home_page(listener))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        while thread.is_alive() and not server.started:
            time.sleep(0.005)
        try:
            with served.client:
                yield served
        finally:
            server.should_exit = True
            thread.join()


def every_route():
    for module in pkgutil.iter_modules(routes.__path__):
        found = vars(import_module(f"{routes.__name__}.{module.name}"))
        for name, router in found.items():
            for route in router.routes if isinstance(router, APIRouter) else ():
                yield "/api/v1" * (name != "pages") + route.path


def propose(url, folder):
    """A failed trial and the proposal that mends it. Both edit a rule on which a production decision rests."""
    project = Project(folder, _AGENT, cases=3, agent='version = "1"')
    project.write("key.csv", "id,decision,role\nC0,link,help\nC1,link,\nC2,link,\n")
    project.edit("cases.csv", "ticket about topic1", '"{}"'.format(MARKUP.replace('"', '""')))
    project.write("control.md", f"- {OLD_RULE}\n")
    project.write("treatment.md", f"- Refunds go to finance.\n- This is GOOD. This is BAD. {MARKUP}\n")
    failed = project.run(db=url)
    with Memory.open(url) as memory:
        memory.release(failed.control)
        (rule,) = memory.beliefs()
        decision = memory.decide(f"Send ticket 7 to billing. {MARKUP}", because=[rule], agent=MARKUP)
        memory.plan(decision.id, "forward", {"ticket": 7})
    return failed, memtrial.propose(failed, db=url).trial, decision


def incident(memory):
    belief = memory.believe("latency.cause", LATENCY, evidence="Pager note, 02:10.", source="on-call")
    decision = memory.decide("Roll back 742.", because=[belief.id], agent="ops")
    return belief, decision, memory.plan(decision.id, "rollback", {"deployment": 742})


class _Refunds:
    def prepare(self, action):
        return Prepared(action.arguments, {"cents": action.arguments["cents"]})

    def send(self, request, key):
        if request["order"] == "reused":
            raise KeyReused(f"The key is known. {MARKUP}")
        return {"refund": MARKUP}


def waiting_actions(memory):
    """One over its limit, one that needs reconciling, and one that is done."""
    Actions(memory).set_policy("refund", Policy(limits={"cents": 50_000}, key_lifetime=timedelta(hours=24)))
    belief = memory.believe("orders.double_charges", "Some orders were charged twice on Monday.")
    planned = [
        memory.plan(
            memory.decide(f"Refund order {order}.", because=[belief]).id,
            "refund",
            {"order": order, "cents": cents, "note": MARKUP},
        ).id
        for order, cents in (("1042", 90_000), ("reused", 30_000), ("1044", 1200))
    ]
    Worker(memory, {"refund": _Refunds()}).sweep()
    return planned


def marked_up(memory):
    """Markup in every text that a belief, its evidence and a dispute can hold."""
    belief = memory.believe(MARKUP, MARKUP, evidence=MARKUP, source=MARKUP, metadata={MARKUP: MARKUP})
    derived = memory.believe("derived", f"So, {MARKUP}", because=[belief])
    decision = memory.decide(MARKUP, because=[derived], agent=MARKUP, inputs={MARKUP: MARKUP}, output=MARKUP)
    action = memory.plan(decision.id, "page", {"to": MARKUP})
    memory.believe("office.city", "The office is in Porto.", source="handbook")
    memory.dispute("office.city", f"The office is in Lisbon. {MARKUP}", source=MARKUP)
    return belief, decision, action


def fuzz(url, folder, address, examples, phases):
    """Run Schemathesis, mostly with real ids so that requests get past the first lookup."""
    trials = [trial.id for trial in propose(url, folder)[:2]]
    with Memory.open(url) as memory:
        ids = [each.id for each in (*incident(memory), *marked_up(memory))] + waiting_actions(memory)
    (folder / "schemathesis.toml").write_text(
        f"""
        dictionaries = {{ ids.values = {ids}, trials.values = {trials} }}
        [parameters]
        "path.id" = {{ dictionary = "ids", probability = 0.7 }}
        "path.trial" = {{ dictionary = "trials", probability = 0.7 }}
        """
    )
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{address}api/openapi.json", "--checks", checks]
    command += ["--phases", phases, "--max-examples", str(examples), "--seed", "1", "--generation-database", "none"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=3000)
