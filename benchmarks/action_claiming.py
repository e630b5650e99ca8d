"""The cost of a claim with 100 finished actions, and with 100,000.

Each size has a database of its own, and their claims alternate, so both meet the same noise. The finished actions are
written in bulk, but through the log, and with the statuses, receipt and steps that a worker would leave.
"""

import argparse
import statistics
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from engine.stores import load_note, store
from memtrial_memory import Memory
from memtrial_memory.effects import Actions, Policy, leases, transitions
from memtrial_memory.effects.journal import Journal
from memtrial_memory.log.changes import Change, Fields
from memtrial_memory.log.namespace import new_id

_BATCH = 5000
_STEPS = ("claimed", "prepared", "dispatched", "done")


def fill(memory: Memory, finished: int, pending: int) -> None:
    policy_id = Actions(memory).set_policy("refund", Policy()).id
    decision_id = memory.decide("Refund them all.").id

    def finish(count: int, change: Change) -> None:
        text_id, at = change.text_id("{}"), {"recorded_at": change.now}
        action = {"decision_id": decision_id, "name": "refund", "arguments_text_id": text_id, "status": "pending", **at}
        ids = change.insert("actions", *[action] * count)
        for status in ("in_flight", "done"):
            change.update("actions", ids, {"status": status}, status)
        receipt = {"policy_id": policy_id, "request_text_id": text_id, "request_hash": new_id(), "amounts": "{}", **at}
        change.insert("receipts", *({"action_id": id, **receipt} for id in ids))
        for number, kind in enumerate(_STEPS, 1):
            step: Fields = {"number": number, "kind": kind, **at}
            change.insert("action_steps", *({"action_id": id, **step} for id in ids))

    for start in range(0, finished, _BATCH):
        memory.engine.change("fill", partial(finish, min(_BATCH, finished - start)))
    for order in range(pending):
        memory.plan(decision_id, "refund", {"order": order})


def one_claim(memory: Memory) -> tuple[float, float]:
    """Milliseconds to find the next action, and for the whole transaction that claims it."""
    engine = memory.engine
    search = _milliseconds(lambda: engine.read(lambda r: leases.next_due(r.tx, r.namespace_id, ["refund"])))
    held: list[leases.Lease | None] = []
    whole = _milliseconds(lambda: held.append(engine.change("claim", lambda c: leases.claim(c, ["refund"], 60))))
    (lease,) = filter(None, held)
    engine.change("settle", lambda change: transitions.settle(Journal(change, lease.action_id, lease.fence), None))
    return search, whole


def _milliseconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return (time.perf_counter() - started) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--db", nargs="+", choices=["sqlite", "postgres"], default=["sqlite", "postgres"])
    parser.add_argument("--finished", type=int, nargs="+", default=[100, 100_000])
    parser.add_argument("--claims", type=int, default=100)
    options = parser.parse_args()
    for kind in options.db:
        with ExitStack() as stack:
            urls = [stack.enter_context(store(kind)) for _ in options.finished]
            memories = [stack.enter_context(Memory.open(url, namespace=uuid.uuid4().hex)) for url in urls]
            for memory, finished in zip(memories, options.finished, strict=True):
                fill(memory, finished, options.claims)
            rounds = [[one_claim(memory) for memory in memories] for _ in range(options.claims)]
        for finished, times in zip(options.finished, zip(*rounds, strict=True), strict=True):
            search, whole = map(statistics.median, zip(*times, strict=True))
            print(f"{kind}, {finished:,} finished: search {search:.2f} ms, claim {whole:.2f} ms ({load_note()})")


if __name__ == "__main__":
    main()
