"""One claim of one action, from recovery to settlement. Handlers run only between its transactions."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from memtrial_memory.awaiting import await_if_needed
from memtrial_memory.effects import transitions
from memtrial_memory.effects.authorise import authorise
from memtrial_memory.effects.calls import Redact, as_note, as_result, call
from memtrial_memory.effects.handlers import Declined, Handler, KeyReused, Prepared, TryAgain
from memtrial_memory.effects.journal import Journal
from memtrial_memory.effects.leases import Fenced, Lease, fenced_journal, renew
from memtrial_memory.effects.records import Reason, Receipt, Step, StepKind
from memtrial_memory.effects.telemetry import Telemetry
from memtrial_memory.engine import Engine
from memtrial_memory.errors import InputError, StoreError
from memtrial_memory.log.texts import as_json
from memtrial_memory.records import Action

log = logging.getLogger("memtrial.effects")


class Point(StrEnum):
    """Moments at which a test can kill or stop a worker. It holds no transaction at any of them."""

    CLAIMED = "claimed"
    RECOVERING = "recovering"  # all is ready for recovery's transaction
    BUILT = "built"  # the handler has made the request, and there is no receipt
    PREPARED = "prepared"
    DISPATCHED = "dispatched"  # on the record, and about to be sent
    ANSWERED = "answered"  # the handler has returned, and nothing is recorded


@dataclass(frozen=True)
class WorkerSettings:
    """What a worker's attempts share."""

    engine: Engine
    name: str
    lease: float
    timeout: float
    redact: Redact
    telemetry: Telemetry
    at_point: Callable[[Point, Action], object]


class ActionAttempt:
    def __init__(self, settings: WorkerSettings, handler: Handler, lease: Lease) -> None:
        self._settings = settings
        self._handler = handler
        self._lease = lease
        self._action = lease.found.action
        self._renewed_at = time.time()

    def run(self) -> Step | None:
        """The last step that it committed, or None if the action was taken from it."""
        try:
            with self._settings.telemetry.span("action", self._lease):
                return self._run()
        except Fenced as refusal:
            log.warning("%s This worker has stopped working on it.", refusal)
            return None

    def _run(self) -> Step:
        span, lease, found = self._settings.telemetry.span, self._lease, self._lease.found
        self._at_point(Point.CLAIMED)
        if found.receipt or found.attempts:
            with span("recover", lease, found.state.window):
                if (step := self._recover()).kind not in (StepKind.RESEND, StepKind.REPLAN):
                    return step
        if not found.receipt:
            with span("prepare", lease, "W1"):
                if (step := self._prepare()).kind != StepKind.PREPARED:
                    return step
        with span("dispatch", lease, "W2") as enter_window:
            self._at_point(Point.PREPARED)
            step, receipt = self._dispatch()
            if step.kind != StepKind.DISPATCHED:
                return step
            enter_window("W3")
            self._at_point(Point.DISPATCHED)
            # By the wall clock, which goes on while a machine sleeps. It can only bring on one more check.
            if abs(time.time() - self._renewed_at) > self._settings.lease / 2:
                self._renew()
            answer = self._call(lambda: self._handler.send(receipt.request, receipt.idempotency_key))
        with span("settle", lease, "W4"):
            self._at_point(Point.ANSWERED)
            return self._settle(answer)

    def _recover(self) -> Step:
        found, settings, rebuilt = self._lease.found, self._settings, None
        receipt = found.receipt
        if receipt and found.decision_stands and not receipt.erased and not transitions.person_said_resend(found):
            built = self._call(self._build)
            if (error := built.exception()) and not isinstance(error, Declined):
                return self._postpone(error)
            rebuilt = None if error else built.result()
        embedded = self._call(lambda: settings.engine.query(transitions.situation_of(found).query))
        if error := embedded.exception():  # the memory may hold a warning, so nothing is resent without it
            return self._postpone(error)
        query = embedded.result()
        self._at_point(Point.RECOVERING)
        return self._commit(
            "recover", lambda journal: transitions.recover(journal, settings.engine, query, rebuilt, settings.timeout)
        )

    def _prepare(self) -> Step:
        built = self._call(self._build)
        if isinstance(error := built.exception(), Declined):
            return self._decline(error)
        if error:
            return self._postpone(error)
        self._at_point(Point.BUILT)
        try:
            return self._commit("prepare", lambda journal: authorise(journal, built.result()))
        except InputError as too_long:  # the request fits a receipt, but not together with its objections
            return self._postpone(too_long)

    def _build(self) -> Prepared:
        prepared = await_if_needed(self._handler.prepare(self._action))
        if not isinstance(prepared, Prepared):
            raise InputError(f"The handler's prepare must return a Prepared, not {type(prepared).__name__}.")
        if self._settings.redact(body := as_json(prepared.request, "request")) != body:
            raise InputError("The request holds a secret, which would reach its receipt. Add secrets in send.")
        return prepared

    def _dispatch(self) -> tuple[Step, Receipt]:
        receipts = []

        def work(journal: Journal) -> Step:
            receipts.append(journal.execution.receipt)
            return transitions.dispatch(journal, self._settings.timeout)

        step = self._commit("dispatch", work)
        assert receipts[-1]  # what is sent, and its key, only ever come from the stored row
        return step, receipts[-1]

    def _settle(self, answer: Future[Any]) -> Step:
        error = answer.exception()
        if error is None:
            result = as_result(answer.result(), self._settings.redact)
            return self._commit("settle", lambda journal: transitions.settle(journal, result))
        if isinstance(error, KeyReused):
            note = as_note(error, self._settings.redact)
            return self._commit("settle", lambda journal: journal.escalate(Reason.REQUEST_DIFFERS, note))
        return self._decline(error) if isinstance(error, Declined) else self._postpone(error)

    def _decline(self, error: Declined) -> Step:
        note = as_note(error, self._settings.redact)
        return self._commit("settle", lambda journal: transitions.decline(journal, note))

    def _postpone(self, error: BaseException) -> Step:
        note, pause = as_note(error, self._settings.redact), error.retry_after if isinstance(error, TryAgain) else None
        return self._commit("postpone", lambda journal: transitions.postpone(journal, note, pause))

    def _commit(self, operation: str, work: Callable[[Journal], Step]) -> Step:
        settings, started = self._settings, time.time()
        step = settings.engine.change(
            operation, lambda change: work(fenced_journal(change, self._lease, settings.lease)), actor=settings.name
        )
        self._renewed_at = started
        settings.telemetry.committed(self._lease, step)
        return step

    def _call(self, function: Callable[[], object]) -> Future[Any]:
        def keep_lease() -> None:
            with suppress(Fenced, StoreError):  # the next write will find out
                self._renew()

        return call(function, self._settings.timeout, keep_lease, self._settings.lease / 3)

    def _renew(self) -> None:
        namespace, started = self._settings.engine.namespace, time.time()
        namespace.database.write(lambda tx: renew(tx, namespace.id, self._lease, self._settings.lease), durable=False)
        self._renewed_at = started

    def _at_point(self, point: Point) -> None:
        self._settings.at_point(point, self._action)
