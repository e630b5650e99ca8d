"""Workers refund while they are killed, stopped or cut off at random. A stop or a cut outlasts their lease.

A cut is in a worker's own cable to the database, to the provider, or in both. It holds traffic back or loses it.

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
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from multiprocessing.process import BaseProcess
from typing import Any
from urllib.parse import urlsplit

from engine.cable import Cable, Cut

from engine.stores import load_note, store, store_argument
from memtrial.demos.provider import Provider
from memtrial_agents.http_handler import HttpHandler
from memtrial_memory import Memory, StoreError
from memtrial_memory.effects import Actions, Policy, StepKind, Worker

_PROVIDER_TIMEOUT, _DATABASE_TIMEOUT = 1.5, 5.0  # in leases
_SLOWEST_ANSWER = 0.05
_LONGEST_RUN = 1800
_FAULTS = {"kill": 0.6, "stop": 0.1, "cut": 0.3}

# Workers are forked from a process that has done the imports, or the run would be mostly start-up.
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(
    ["memtrial_agents.http_handler", "memtrial_memory.db.cockroach", "memtrial_memory.embedders.vectors"]
)


class Refunds(HttpHandler):
    """Every receipt names the provider itself, and each worker reaches it by its own cable."""

    def __init__(self, provider_url: str, cable_url: str, fresh_keys: bool) -> None:
        super().__init__(f"{provider_url}/refunds", amounts={"cents": "cents"})
        self._route = f"{cable_url}/refunds"
        self._fresh_keys = fresh_keys

    async def send(self, request: Any, key: str) -> object:
        key = uuid.uuid4().hex if self._fresh_keys else key
        return await HttpHandler(self._route).send(request | {"url": self._route}, key)


def work(url: str, namespace: str, provider_url: str, cable_url: str, fresh_keys: bool, lease: float) -> None:
    logging.disable(logging.WARNING)  # with so short a lease, takeovers are routine
    handlers = {"refund": Refunds(provider_url, cable_url, fresh_keys)}
    # One that is cut off as it starts gives up, and is started again.
    with suppress(StoreError), Memory.open(url, namespace=namespace, timeout=_DATABASE_TIMEOUT * lease) as memory:
        Worker(memory, handlers, lease=lease, timeout=_PROVIDER_TIMEOUT * lease).run(poll=0.1)


def cut_for(cables: Sequence[Cable], holds: bool, seconds: float) -> list[Cut]:
    mend = ExitStack()
    cuts = [mend.enter_context(cable.cut(holds)) for cable in cables]
    threading.Timer(seconds, mend.close).start()
    return cuts


def stop_for(worker: BaseProcess, seconds: float) -> None:
    """As in a long pause of its machine. It then goes on as if it still held its action."""

    def send(number: int) -> None:
        if worker.pid and worker.is_alive():
            os.kill(worker.pid, number)

    send(signal.SIGSTOP)
    threading.Timer(seconds, send, [signal.SIGCONT]).start()


def chaos(url: str, options: argparse.Namespace, fresh_keys: bool) -> bool:
    """Returns whether the run showed what it should."""
    namespace, chance = uuid.uuid4().hex, random.Random(options.seed)
    with Provider() as provider, Memory.open(url, namespace=namespace) as memory, ExitStack() as stack:
        provider.before_acting = provider.after_acting = lambda _: time.sleep(random.uniform(0, _SLOWEST_ANSWER / 2))
        actions = Actions(memory)
        actions.set_policy("refund", Policy(limits={"cents": 50_000}))
        decision = memory.decide("Refund them all.", because=[memory.believe("outage", "Every order failed.")])
        for order in range(options.actions):
            memory.plan(decision.id, "refund", {"order": order, "cents": 30_000})

        # A file has no cable, and nor has a server on another machine.
        ends = {"provider": provider.url} | ({"database": url} if urlsplit(url).hostname == "127.0.0.1" else {})
        cables = [{end: stack.enter_context(Cable(ends[end])) for end in ends} for _ in range(options.workers)]

        def start(own: dict[str, Cable]) -> BaseProcess:
            route = own["database"].url if "database" in own else url
            arguments = (route, namespace, provider.url, own["provider"].url, fresh_keys, options.lease)
            process = _processes.Process(target=work, args=arguments, daemon=True)
            process.start()
            return process

        # Faults are spread by progress, so that a faster machine gets no fewer.
        marks = sorted((chance.uniform(0, 0.9 * options.actions) for _ in range(options.faults)), reverse=True)
        started, workers = time.monotonic(), [start(own) for own in cables]
        faults: Counter[str] = Counter()
        partitions: list[list[Cut]] = []
        try:
            while actions.counts()["refund"].outstanding and time.monotonic() - started < _LONGEST_RUN:
                time.sleep(chance.uniform(0, 0.1))
                workers = [each if each.is_alive() else start(own) for each, own in zip(workers, cables, strict=True)]
                while marks and len(provider.ledger) > marks[-1]:
                    marks.pop()
                    time.sleep(chance.uniform(0, 0.02))
                    victim, seconds = chance.randrange(len(workers)), chance.uniform(1.2, 2) * options.lease
                    (fault,) = chance.choices(list(_FAULTS), list(_FAULTS.values()))
                    is_in_time = workers[victim].is_alive() and len(provider.ledger) < options.actions
                    if fault == "cut":
                        away = sorted(chance.sample(list(ends), chance.randint(1, len(ends))))
                        partitions.append(
                            cut_for([cables[victim][end] for end in away], chance.random() < 0.5, seconds)
                        )
                        fault = f"cut from the {' and '.join(away)}"
                    elif fault == "stop":
                        stop_for(workers[victim], seconds)
                    else:
                        workers[victim].kill()
                        workers[victim].join()
                        workers[victim] = start(cables[victim])
                    faults[fault] += is_in_time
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
        f"{duplicates} duplicated, {lost} lost, {misrecorded} misrecorded; "
        f"{dict(Counter(str(one.action.status) for one in executions))} of {options.actions:,}; "
        f"{faults.total():,} faults {dict(sorted(faults.items()))}, "
        f"{sum(any(cut.caught_traffic for cut in cuts) for cuts in partitions)} cuts caught traffic; "
        f"{len(provider.received):,} requests, "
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
    for name, default in (("actions", 1000), ("workers", 8), ("faults", 1000), ("seed", 0)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--lease", type=float, default=1, help="Seconds. A busy machine needs longer.")
    options, sound = parser.parse_args(), []
    for kind in options.db:
        with store(kind) as url:
            sound += [chaos(url, options, fresh_keys) for fresh_keys in (False, True)]
    sys.exit(not all(sound))


if __name__ == "__main__":
    main()
