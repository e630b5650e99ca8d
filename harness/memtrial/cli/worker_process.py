"""Setting up the process of `memtrial worker`: its handlers, its signals and where its telemetry goes."""

import os
import signal
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from memtrial.cli.supervisor import on_stop_signals
from memtrial_agents.core.secrets import redactor
from memtrial_agents.usercode.functions import UserCode, describe_exception
from memtrial_memory import InputError, Memory, MemtrialError
from memtrial_memory.effects import Handler, Worker
from memtrial_memory.internal import not_one_of

_EXPORTERS = ("otlp", "console", "none")
_Shutdown = Callable[[], object]


def load_handlers(code: UserCode, target: str, memory: Memory) -> Mapping[str, Handler]:
    if not target.rpartition(":")[2].isidentifier() or ":" not in target:
        target += ":handlers"
    location = target.rpartition(":")[0]
    if location.endswith(".py") and not Path(location).is_file():
        raise InputError(f"{location} does not exist. Name a Python file that has a function handlers(memory).")
    try:
        make = code.load(target)
        os.chdir(code.working_folder)  # the file may have moved there as it was imported
        handlers: Mapping[str, Handler] = make(memory)
    except MemtrialError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"{target} failed: {redactor()(describe_exception(error))}") from None
    return handlers


def stop_on_signals(worker: Worker) -> None:
    """A second signal interrupts at once, which is safe: it is one more crash."""

    stopping = False

    def stop(number: int) -> None:
        nonlocal stopping
        if stopping:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        stopping = True
        worker.stop()

    on_stop_signals(stop)


@contextmanager
def export_telemetry() -> Iterator[None]:
    """Export only what an OTEL_* variable asks for, and flush it at the end, while the store is still open."""
    traces, metrics = _exporter("TRACES"), _exporter("METRICS")
    with ExitStack() as stack:
        if traces != "none":
            stack.callback(_start_tracing(traces))
        if metrics != "none":
            stack.callback(_start_metrics(metrics))
        yield


def _exporter(signal_name: str) -> str:
    def otlp(setting: str) -> str | None:
        own, shared = f"OTEL_EXPORTER_OTLP_{signal_name}_{setting}", f"OTEL_EXPORTER_OTLP_{setting}"
        return os.environ.get(own) or os.environ.get(shared)

    if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return "none"
    variable = f"OTEL_{signal_name}_EXPORTER"
    name = os.environ.get(variable, "").strip().lower() or ("otlp" if otlp("ENDPOINT") else "none")
    if name not in _EXPORTERS:
        raise InputError(f"{variable}: {not_one_of(name, _EXPORTERS)}")
    if name == "otlp" and otlp("PROTOCOL") not in (None, "", "http/protobuf"):
        raise InputError("The worker exports OTLP over HTTP. Set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf.")
    return name


def _service() -> dict[str, str]:
    named = os.environ.get("OTEL_SERVICE_NAME") or "service.name=" in os.environ.get("OTEL_RESOURCE_ATTRIBUTES", "")
    return {} if named else {"service.name": "memtrial-worker"}


def _start_tracing(exporter: str) -> _Shutdown:
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter

    provider = TracerProvider(resource=Resource.create(_service()))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter() if exporter == "otlp" else ConsoleSpanExporter()))
    trace.set_tracer_provider(provider)
    return provider.shutdown


def _start_metrics(exporter: str) -> _Shutdown:
    from opentelemetry import metrics
    from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import ConsoleMetricExporter, PeriodicExportingMetricReader
    from opentelemetry.sdk.resources import Resource

    reader = PeriodicExportingMetricReader(OTLPMetricExporter() if exporter == "otlp" else ConsoleMetricExporter())
    provider = MeterProvider([reader], Resource.create(_service()))
    metrics.set_meter_provider(provider)
    return provider.shutdown
