"""Workers refund while they are killed, or stopped for longer than their lease, at random.

Then the provider's own ledger is counted.
The control is the same run with a fresh key for each attempt. It exits 1 unless only the control has duplicates.
"""

import argparse
import logging
import multiprocessing
import os
import random
import signal
import sys
import threading
import time
import uuid
from collections import Counter
from multiprocessing.process import BaseProcess
from typing import Any

from engine.stores import load_note, store, store_argument
from memtrial.demos.provider import Provider
from memtrial_agents.http_handler import HttpHandler
from memtrial_memory import Memory
from memtrial_memory.effects import Actions, Policy, StepKind, Worker

_LEASE = 1.0
_SLOWEST_ANSWER = 0.05
_LONGEST_RUN = 900

# Workers are forked from a process that has done the imports, or the run would be mostly start-up.
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(
    ["memtrial_agents.http_handler", "memtrial_memory.db.cockroach", "memtrial_memory.embedders.vectors"]
)


class FreshKeys(HttpHandler):
    async def send(self, request: Any, key: str) -> object:
        return await super().send(request, uuid.uuid4().hex)


def work(url: str, namespace: str, provider_url: str, fresh_keys: bool) -> None:
    logging.disable(logging.WARNING)  # with so short a lease, takeovers are routine
    handler = (FreshKeys if fresh_keys else HttpHandler)(f"{provider_url}/refunds", amounts={"cents": "cents"})
    with Memory.open(url, namespace=namespace) as memory:
        Worker(memory, {"refund": handler}, lease=_LEASE).run(poll=0.1)


def stop_for(worker: BaseProcess, seconds: float) -> None:
    """To the database and the provider it is cut off. It then goes on as if it still held its action."""

    def send(number: int) -> None:
        if worker.pid and worker.is_alive():
            os.kill(worker.pid, number)

    send(signal.SIGSTOP)
    threading.Timer(seconds, send, [signal.SIGCONT]).start()


def chaos(url: str, options: argparse.Namespace, fresh_keys: bool) -> bool:
    """Returns whether the run showed what it should."""
    namespace, chance = uuid.uuid4().hex, random.Random(options.seed)
    with Provider() as provider, Memory.open(url, namespace=namespace) as memory:
        provider.before_acting = provider.after_acting = lambda _: time.sleep(random.uniform(0, _SLOWEST_ANSWER / 2))
        actions = Actions(memory)
        actions.set_policy("refund", Policy(limits={"cents": 50_000}))
        decision = memory.decide("Refund them all.", because=[memory.believe("outage", "Every order failed.")])
        for order in range(options.actions):
            memory.plan(decision.id, "refund", {"order": order, "cents": 30_000})

        def start() -> BaseProcess:
            process = _processes.Process(target=work, args=(url, namespace, provider.url, fresh_keys), daemon=True)
            process.start()
            return process

        # Kills are spread by progress, so that a faster machine gets no fewer.
        marks = sorted((chance.uniform(0, 0.9 * options.actions) for _ in range(options.kills)), reverse=True)
        started, workers, kills = time.monotonic(), [start() for _ in range(options.workers)], 0
        stops = 0
        try:
            while actions.counts()["refund"].outstanding and time.monotonic() - started < _LONGEST_RUN:
                time.sleep(chance.uniform(0, 0.1))
                while marks and len(provider.ledger) > marks[-1]:
                    marks.pop()
                    time.sleep(chance.uniform(0, 0.02))
                    victim = chance.randrange(len(workers))
                    if chance.random() < options.stopped:
                        stops += len(provider.ledger) < options.actions
                        stop_for(workers[victim], chance.uniform(1.2, 2) * _LEASE)
                        continue
                    kills += workers[victim].is_alive() and len(provider.ledger) < options.actions
                    workers[victim].kill()
                    workers[victim].join()
                    workers[victim] = start()
        finally:
            for worker in workers:
                worker.kill()
                worker.join()
        seconds, executions = time.monotonic() - started, actions.latest(limit=None)
        memory.verify()

    paid = Counter(entry.body["order"] for entry in provider.ledger)
    duplicates, lost = paid.total() - len(paid), options.actions - len(paid)
    done = [one for one in executions if one.action.status == "done"]
    payer = {f"op_{number}": entry.body["order"] for number, entry in enumerate(provider.ledger, 1)}
    misrecorded = sum(payer[one.result["id"]] != one.action.arguments["order"] for one in done)
    recoveries = (StepKind.REPLAN, StepKind.RESEND, StepKind.ESCALATE)
    windows = Counter(str(step.window) for one in executions for step in one.steps if step.kind in recoveries)
    print(
        f"{memory.namespace.database.product}, {'a fresh key each attempt' if fresh_keys else 'keys from receipts'}: "
        f"{duplicates} duplicated, {lost} lost, {misrecorded} misrecorded; {len(done):,} of {options.actions:,} done; "
        f"{kills} kills, {stops} stops, {len(provider.received):,} requests, "
        f"recoveries {dict(sorted(windows.items()))}; "
        f"{seconds:.0f} s ({load_note()})",
        flush=True,
    )
    if fresh_keys:
        return duplicates > 0
    return not (duplicates or lost or misrecorded) and len(done) == options.actions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    store_argument(parser, "sqlite", "postgres")
    for name, default in (("actions", 1000), ("workers", 8), ("kills", 1000), ("seed", 0)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--stopped", type=float, default=0.2, help="The share of kills that are stops instead.")
    options, sound = parser.parse_args(), []
    for kind in options.db:
        with store(kind) as url:
            sound += [chaos(url, options, fresh_keys) for fresh_keys in (False, True)]
    sys.exit(not all(sound))


if __name__ == "__main__":
    main()
