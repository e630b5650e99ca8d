"""A worker is killed just after a refund goes through, and the customer is still refunded once."""

import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

from memtrial.cli.executions import print_steps
from memtrial.cli.output import say
from memtrial.demos.handler import PROVIDER_VARIABLE
from memtrial.demos.provider import Provider
from memtrial.files.text import display_name
from memtrial_memory import Action, Belief, Memory, MemtrialError
from memtrial_memory.effects import Actions, Policy

_LEASE = 1.0
_AUDIENCE = 40_000
_LEDGER = "ledger.jsonl"
_HANDLERS = f"""from pathlib import Path

from memtrial.demos.handler import StandInHandler

LEDGER = Path(__file__).absolute().with_name("{_LEDGER}")


def handlers(memory):
    # For a real provider: memtrial_agents.HttpHandler("https://.../refunds", amounts={{"cents": "cents"}})
    return {{
        "refund": StandInHandler("/refunds", ledger=LEDGER, amounts={{"cents": "cents"}}),
        "mailing": StandInHandler("/mailings", ledger=LEDGER, amounts={{"recipients": "len(to)"}}),
    }}
"""


def run_demo(folder: Path) -> None:
    with Provider(folder / _LEDGER) as provider, Memory.open(folder / "store.db", actor="agent") as memory:
        (folder / "handlers.py").write_text(_HANDLERS, encoding="utf-8")
        demo = _RefundDemo(folder, provider, memory)
        refund = demo.plan()
        demo.crash(refund)
        demo.recover(refund)
        demo.repeat()
        demo.mailing()
        say(f"\nThe log of all this is whole: {memory.verify().changes} changes, chained by hashes.")
    db = shlex.quote(f"sqlite:///{display_name(folder / 'store.db')}")
    say(f"To list the two actions that wait: memtrial actions list --waiting --db {db}")
    say(f"To approve or reject them in a browser: memtrial serve --db {db}")
    handlers = shlex.quote(display_name(folder / "handlers.py"))
    say(f"To carry out those that you approve: memtrial worker {handlers} --once --db {db}")
    say(f"The provider adds a line to {display_name(folder / _LEDGER)} each time that it acts.")


class _RefundDemo:
    def __init__(self, folder: Path, provider: Provider, memory: Memory) -> None:
        self._folder = folder
        self._provider = provider
        self._memory = memory
        self._actions = Actions(memory)
        self._workers = 0

    def plan(self) -> Action:
        say("1. An agent decides on a refund", bold=True)
        self._actions.set_policy("refund", Policy(limits={"cents": 50_000}, once_per=["order"]))
        self._actions.set_policy("mailing", Policy(limits={"recipients": 5_000}))
        refund = self._plan_refund()
        say("Order 1042 was charged twice, so it plans a refund of $300. Policy allows $500, once for each order.")
        say("The provider is a stand-in on this machine, with a ledger of its own.")
        return refund

    def crash(self, refund: Action) -> None:
        say("\n2. The worker dies at the worst moment", bold=True)
        with self._start_worker() as worker:

            def kill(request: object) -> None:
                worker.kill()
                worker.wait()

            self._provider.after_acting = kill
            _, errors = worker.communicate()
        self._provider.after_acting = lambda request: None
        execution = self._actions.get(refund.id)
        if not self._provider.ledger or not execution.receipt:
            raise MemtrialError(f"The demo's worker ended before it reached the provider. {errors}")
        say(f"The provider paid, and the worker (process {worker.pid}) was killed before it heard the answer.")
        say(f"The store says {execution.action.status}, and has a receipt with the exact request and its key.")
        self._ledger()

    def recover(self, refund: Action) -> None:
        say("\n3. Another worker recovers it", bold=True)
        time.sleep(_LEASE)
        self._sweep()
        execution = self._actions.get(refund.id)
        print_steps(execution.steps)
        say("W3/W4 is a crash after sending: the record cannot tell whether the provider acted, so it sends again.")
        keys = {request.key for request in self._provider.received}
        say(f"Requests that the provider got: {len(self._provider.received)}. Keys among them: {len(keys)}.")
        say(f"The action is {execution.action.status}, with the first result: {execution.result['id']}.")
        self._ledger()

    def repeat(self) -> None:
        say("\n4. The agent restarts, and plans the same refund again", bold=True)
        self._stopped(self._plan_refund())

    def mailing(self) -> None:
        say(f"\n5. A mailing to {_AUDIENCE:,} people", bold=True)
        belief = self._memory.believe("billing.bug", "A billing bug charged some orders twice.", evidence="order 1042")
        to = [f"c{number}@example.com" for number in range(_AUDIENCE)]
        say("It costs next to nothing, so no limit in money would stop it. Its limit is in recipients.")
        self._stopped(self._plan(belief, "Apologise to every customer.", "mailing", {"subject": "Sorry", "to": to}))

    def _plan_refund(self) -> Action:
        belief = self._memory.believe("order.1042", "Order 1042 was charged twice.", evidence="card statement")
        return self._plan(belief, "Refund the second charge.", "refund", {"order": "1042", "cents": 30_000})

    def _plan(self, belief: Belief, decision: str, name: str, arguments: object) -> Action:
        return self._memory.plan(self._memory.decide(decision, because=[belief]).id, name, arguments)

    def _stopped(self, action: Action) -> None:
        self._sweep()
        execution = self._actions.get(action.id)
        say(f"It waits for {execution.waiting_for}: {execution.steps[-1].summary}", colour="yellow")
        self._ledger()

    def _ledger(self) -> None:
        refunds = [entry.body["cents"] for entry in self._provider.ledger if entry.path == "/refunds"]
        mailings = len(self._provider.ledger) - len(refunds)
        say(
            f"The provider's ledger: refunds {len(refunds)} (${sum(refunds) / 100:,.2f}), mailings {mailings}.",
            colour="green",
        )

    def _sweep(self) -> None:
        with self._start_worker() as worker:
            _, errors = worker.communicate()
        if worker.returncode:
            raise MemtrialError(f"The demo's worker failed. {errors}")

    def _start_worker(self) -> subprocess.Popen[str]:
        self._workers += 1
        command = [sys.executable, "-m", "memtrial", "worker", "--once", "--lease", str(_LEASE)]
        command += ["--db", "store.db", "--namespace", "default", "--name", f"worker-{self._workers}"]
        environment = {**os.environ, "OTEL_SDK_DISABLED": "true"}  # a made-up refund must not set off real alerts
        environment[PROVIDER_VARIABLE] = self._provider.url
        return subprocess.Popen(
            command, cwd=self._folder, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )
