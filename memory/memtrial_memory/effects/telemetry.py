"""Spans and metrics, through OpenTelemetry's global providers. They carry names and ids, and none of a user's words."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from weakref import WeakSet

from opentelemetry import metrics, trace
from opentelemetry.metrics import CallbackOptions, Observation

from memtrial_memory.effects.leases import Fenced, Lease
from memtrial_memory.effects.records import Counts, Step, StepKind
from memtrial_memory.errors import StoreError

_NAMESPACE, _NAME, _WINDOW = "memtrial.namespace", "memtrial.action.name", "memtrial.crash_window"
_STEP, _REASON = "memtrial.action.step", "memtrial.action.reason"

_tracer = trace.get_tracer("memtrial.effects")
_meter = metrics.get_meter("memtrial.effects")
_steps = _meter.create_counter("memtrial.actions.steps", "{step}", "Steps that workers committed.")
_escalated = _meter.create_counter("memtrial.actions.escalated", "{action}", "Actions that were handed to a person.")
_fenced = _meter.create_counter("memtrial.actions.fenced", "{write}", "Writes refused after a takeover.")


class Telemetry:
    """One worker's. The gauges cover its whole namespace for as long as it lasts."""

    def __init__(self, namespace: str, counts: Callable[[], Mapping[str, Counts]]) -> None:
        self.namespace = namespace
        self.counts = counts
        _watched.add(self)

    @contextmanager
    def span(self, phase: str, lease: Lease, window: str | None = None) -> Iterator[Callable[[str], None]]:
        """`window` is the one that a crash in this phase would fall in, until it or a step names another."""
        attributes = {**self._labels(lease), "memtrial.action.id": lease.action_id}
        with _tracer.start_as_current_span(
            f"memtrial.{phase}", attributes=attributes, record_exception=False, set_status_on_exception=False
        ) as span:
            span.set_attribute("memtrial.fence", lease.fence)
            if window:
                span.set_attribute(_WINDOW, window)
            try:
                yield lambda entered: span.set_attribute(_WINDOW, entered)
            except Fenced:
                span.set_status(trace.StatusCode.ERROR, "fenced")
                if window:
                    window = "W6" if phase == "prepare" else "W5"
                    span.set_attribute(_WINDOW, window)
                    _fenced.add(1, {**self._labels(lease), _WINDOW: window})
                raise
            except Exception as error:
                span.set_status(trace.StatusCode.ERROR, type(error).__name__)
                raise

    def committed(self, lease: Lease, step: Step) -> None:
        said = {name: str(value) for name, value in ((_REASON, step.reason), (_WINDOW, step.window)) if value}
        span = trace.get_current_span()
        span.set_attributes({_STEP: step.kind.value, **said})
        if step.evidence:
            span.set_attribute("memtrial.recovery.evidence", list(step.evidence))
        if step.kind in (StepKind.FAILED, StepKind.POSTPONED, StepKind.ESCALATE):
            span.set_status(trace.StatusCode.ERROR, step.kind.value)
        _steps.add(1, {**self._labels(lease), _STEP: step.kind.value})
        if step.reason:
            _escalated.add(1, {**self._labels(lease), **said})

    def _labels(self, lease: Lease) -> dict[str, str]:
        return {_NAMESPACE: self.namespace, _NAME: lease.found.action.name}


_watched: WeakSet[Telemetry] = WeakSet()


def _gauge(name: str, field: str, description: str) -> None:
    def observe(options: CallbackOptions) -> Iterator[Observation]:
        seen = set()
        for telemetry in list(_watched):
            if telemetry.namespace not in seen:
                with suppress(StoreError):  # no figure is better than a false zero
                    for action, counts in telemetry.counts().items():
                        yield Observation(getattr(counts, field), {_NAMESPACE: telemetry.namespace, _NAME: action})
                    seen.add(telemetry.namespace)

    _meter.create_observable_gauge(f"memtrial.actions.{name}", [observe], "{action}", description)


_gauge("outstanding", "outstanding", "Actions that are pending or in flight.")
_gauge("stuck", "stuck", "Outstanding actions that should have finished by now.")
_gauge("awaiting_approval", "approval", "Actions that wait for a person, with nothing sent.")
_gauge("awaiting_reconciliation", "reconciliation", "Actions with a receipt that wait for a person.")
