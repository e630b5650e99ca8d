"""A store, a provider, and worker processes that a test can stop or kill at a named point."""

import multiprocessing
import os
import signal
import time

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from memtrial_agents.http_handler import HttpHandler
from memtrial_memory import Memory
from memtrial_memory.effects import Actions, Policy, Worker

LEASE = 0.15
PATIENCE = 60

_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(
    [
        "__main__",
        "pytest",
        "memtrial_agents.http_handler",
        "memtrial_memory.db.cockroach",
        "memtrial_memory.embedders.vectors",
        "opentelemetry.sdk.trace.export",
    ]
)


class Rig:
    def __init__(self, url, memory, provider):
        self.url, self.memory, self.provider = url, memory, provider
        self.actions = Actions(memory)
        self.actions.set_policy("refund", Policy(limits={"cents": 50_000}))
        self.started = []

    def plan(self, order="1042", cents=30_000, **more):
        self.belief = self.memory.believe(f"order.{order}", f"Order {order} was charged twice.")
        decision = self.memory.decide("Refund the second charge.", because=[self.belief])
        return self.memory.plan(decision.id, "refund", {"order": order, "cents": cents, **more}).id

    def start(self, stop_at=None, lease=LEASE, **options):
        """A worker process that sweeps. With `stop_at`, it is under SIGSTOP at that point when this returns."""
        process = Process(self.url, self.provider.url, stop_at, lease, options)
        self.started.append(process)
        if stop_at:
            process.wait_until_stopped()
        return process

    def crash(self, at):
        self.start(at).kill()
        self.outlast_lease()

    def sweep(self, **options):
        """Returns the window that each of its spans named."""
        return self.start(lease=30, **options).finish()

    def sweep_here(self, handler=None, **options):
        return Worker(self.memory, {"refund": handler or refund_handler(self.provider.url)}, **options).sweep()

    def outlast_lease(self):
        time.sleep(LEASE + 0.02)

    def skip_pauses(self):
        self.memory.namespace.database.write(lambda tx: tx.execute("UPDATE leases SET expires_at = 0"))

    def rows(self, sql):
        return self.memory.namespace.database.read(lambda tx: tx.rows(sql))

    def kinds(self, id):
        return " ".join(step.kind for step in self.actions.get(id).steps)

    def status(self, id):
        return self.actions.get(id).action.status


class Process:
    def __init__(self, *arguments):
        self._pipe, theirs = _processes.Pipe()
        self._process = _processes.Process(target=_work, args=(theirs, *arguments), daemon=True)
        self._process.start()
        theirs.close()

    def wait_until_stopped(self):
        assert self._receive() == "at the point"
        self.stop()

    def stop(self):
        os.kill(self._process.pid, signal.SIGSTOP)

    def wake(self):
        self._pipe.send("go on")
        os.kill(self._process.pid, signal.SIGCONT)
        return self

    def kill(self):
        self._process.kill()
        self._process.join(PATIENCE)

    def finish(self):
        windows = self._receive()
        self._process.join(PATIENCE)
        assert self._process.exitcode == 0
        return windows

    def _receive(self):
        assert self._pipe.poll(PATIENCE), "the worker went silent"
        return self._pipe.recv()


def refund_handler(provider_url, extra=None):
    return HttpHandler(
        f"{provider_url}/refunds", amounts={"cents": "cents"}, body=lambda arguments: arguments | (extra or {})
    )


def _work(pipe, url, provider_url, stop_at, lease, options):
    if skew := options.pop("clock_ahead", 0):
        real_time, real_ns = time.time, time.time_ns
        time.time, time.time_ns = lambda: real_time() + skew, lambda: real_ns() + skew * 10**9
    spans, tracing, waiting = InMemorySpanExporter(), TracerProvider(), [stop_at]
    tracing.add_span_processor(SimpleSpanProcessor(spans))
    trace.set_tracer_provider(tracing)

    def at_point(point, action=None):
        if point in waiting:
            waiting.clear()
            pipe.send("at the point")
            pipe.recv()

    with Memory.open(url) as memory:
        if stop_at == "inside a transaction":
            change = memory.engine.change
            memory.engine.change = lambda name, work, **more: change(
                name, lambda held: (work(held), name == "prepare" and at_point(stop_at))[0], **more
            )
        handlers = {"refund": refund_handler(provider_url, options.pop("extra", None))}
        Worker(memory, handlers, lease=lease, at_point=at_point, **options).sweep()
    named = [span for span in spans.get_finished_spans() if "memtrial.crash_window" in span.attributes]
    pipe.send({span.name.removeprefix("memtrial."): span.attributes["memtrial.crash_window"] for span in named})
