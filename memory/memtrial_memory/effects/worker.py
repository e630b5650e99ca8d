"""The loop that claims actions and carries them out."""

import math
import os
import socket
import time
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from datetime import timedelta
from functools import partial

from memtrial_memory.effects import leases, transitions
from memtrial_memory.effects.actions import STUCK_AFTER, Actions
from memtrial_memory.effects.attempt import ActionAttempt, Point, WorkerSettings, log
from memtrial_memory.effects.calls import Redact
from memtrial_memory.effects.handlers import Handler
from memtrial_memory.effects.records import Step, StepKind
from memtrial_memory.effects.telemetry import Telemetry
from memtrial_memory.errors import InputError, StoreError, excerpt
from memtrial_memory.memory import Memory
from memtrial_memory.records import Action

_LONGEST_SECONDS = 86_400
_MOST_THREADS = 256


class Worker:
    """Carries out planned actions by calling their handlers. Many workers can share a namespace, from any machines.

    Others may take over an action `lease` seconds after this worker was last heard from. A handler has `timeout`
    seconds for each call. `redact` blanks secrets in errors and results. `on_step` is told how each attempt ended,
    and `at_point` is for crash tests.
    """

    def __init__(
        self,
        memory: Memory,
        handlers: Mapping[str, Handler],
        *,
        name: str | None = None,
        concurrency: int = 1,
        lease: float = 30,
        timeout: float = 60,
        stuck_after: timedelta = STUCK_AFTER,
        redact: Redact = str,
        on_step: Callable[[Action, Step], object] = lambda action, step: None,
        at_point: Callable[[Point, Action], object] = lambda point, action: None,
    ) -> None:
        self._handlers = _checked_handlers(handlers)
        if type(concurrency) is not int or not 1 <= concurrency <= _MOST_THREADS:
            raise InputError(f"concurrency is from 1 to {_MOST_THREADS}, not {concurrency!r}.")
        memory.engine.require_unscoped("A worker")
        actions = Actions(memory)
        for action_name in self._handlers:
            actions.policy(action_name)
        self._engine = memory.engine
        self._concurrency = concurrency
        self._on_step = on_step
        self._stopping = self._failing = False  # plain flags, since a signal handler must take no lock
        self._settings = WorkerSettings(
            memory.engine,
            name or f"{socket.gethostname()}:{os.getpid()}",
            _seconds(lease, "lease"),
            _seconds(timeout, "timeout"),
            redact,
            Telemetry(memory.namespace.name, partial(actions.counts, stuck_after)),
            at_point,
        )

    def sweep(self, max_seconds: float | None = None) -> Counter[StepKind]:
        """Carry out the actions that are due, and count how the attempts ended. None begins after `max_seconds`."""
        deadline = math.inf if max_seconds is None else time.monotonic() + _seconds(max_seconds, "max_seconds")
        return self._on_threads(lambda ends: self._drain(ends, deadline))

    def run(self, poll: float = 1) -> Counter[StepKind]:
        """Carry out actions until `stop`, looking every `poll` seconds when idle. It survives a database outage."""
        _seconds(poll, "poll")

        def work(ends: Counter[StepKind]) -> None:
            while self._keep_working():
                try:
                    self._drain(ends, math.inf)
                except StoreError as error:  # to the action in hand this is a crash, and it is recovered as one
                    log.warning("%s", error)
                wake = time.monotonic() + poll
                while self._keep_working() and time.monotonic() < wake:
                    time.sleep(min(poll, 0.1))

        return self._on_threads(work)

    def stop(self) -> None:
        """Ask the worker to finish its current attempts and stop. Any thread or signal handler may call it."""
        self._stopping = True

    def _on_threads(self, work: Callable[[Counter[StepKind]], None]) -> Counter[StepKind]:
        ends = [Counter[StepKind]() for _ in range(self._concurrency)]
        if self._concurrency == 1:
            work(ends[0])
            return ends[0]
        with ThreadPoolExecutor(self._concurrency, "memtrial-worker") as threads:
            try:
                for finished in as_completed([threads.submit(work, own) for own in ends]):
                    finished.result()
            except BaseException:
                self._failing = True
                threads.shutdown()
                self._failing = False
                raise
        return sum(ends, Counter())

    def _keep_working(self) -> bool:
        return not (self._stopping or self._failing)

    def _drain(self, ends: Counter[StepKind], deadline: float) -> None:
        while self._keep_working() and time.monotonic() < deadline and (lease := self._claim()):
            action = lease.found.action
            if step := ActionAttempt(self._settings, self._handlers[action.name], lease).run():
                ends[step.kind] += 1
                self._on_step(action, step)
        if self._engine.read(transitions.actions_to_block):
            self._engine.change("tidy", transitions.block_actions, actor=self._settings.name)

    def _claim(self) -> leases.Lease | None:
        names, settings = list(self._handlers), self._settings
        # An idle worker only reads, and so holds up nobody.
        if not self._engine.read(lambda reader: leases.next_due(reader.tx, reader.namespace_id, names)):
            return None
        return self._engine.change(
            "claim", lambda change: leases.claim(change, names, settings.lease), actor=settings.name
        )


def _checked_handlers(handlers: Mapping[str, Handler]) -> dict[str, Handler]:
    if not isinstance(handlers, Mapping) or not handlers or not all(isinstance(name, str) for name in handlers):
        raise InputError('A worker needs a handler for each name of action, such as {"refund": RefundHandler()}.')
    for name, handler in handlers.items():
        if isinstance(handler, type) or not all(callable(getattr(handler, m, None)) for m in ("prepare", "send")):
            raise InputError(
                f'The handler of "{excerpt(name)}" must be an object with the methods prepare(action) and '
                "send(request, key)."
            )
    return dict(handlers)


def _seconds(value: float, what: str) -> float:
    if not isinstance(value, int | float) or not 0 < value <= _LONGEST_SECONDS:
        raise InputError(f"{what} is a number of seconds above 0 and up to {_LONGEST_SECONDS:,}, not {value!r}.")
    return value
