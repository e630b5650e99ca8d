"""Getting traces into Phoenix. It says yes once a span is queued and may still lose it, so each is read back."""

import time
from collections.abc import Iterator

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

from memtrial.publishing.connection import Connection
from memtrial.publishing.grades import check_results
from memtrial.publishing.sending import PublishError
from memtrial.publishing.spans import ROOT, SpanMaker, Trace, traces_of
from memtrial.results import Trial
from memtrial.runner.progress import ShowProgress
from memtrial.wording import plural

_WINDOW = 120  # traces on their way at once, so that the server's queue stays far from full
_WINDOW_SPANS = 2000
_SPANS_A_QUERY = 90
_ANNOTATIONS_A_REQUEST = 200
_SENDINGS = 3
_POLL_SECONDS = 0.4
_SEARCH_AFTER_SECONDS = 2


class TracePublisher:
    def __init__(self, connection: Connection, trial: Trial, project: str) -> None:
        self._connection = connection
        self._project = project
        self._maker = SpanMaker(trial, project)
        self._traces = traces_of(trial)
        self._holders: set[str] = set()
        """The ids of the projects that have turned out to hold any of these traces."""

    def publish(self, report: ShowProgress) -> int:
        """Returns how many traces had to be sent."""
        sent = done = 0
        for window in self._windows():
            absent = self._absent(window, everywhere=not done)
            sent += len(absent)
            self._deliver(absent)
            self._annotate(window)
            report("Sending traces", done := done + len(window), len(self._traces))
        return sent

    def _windows(self) -> Iterator[list[Trace]]:
        start = spans = 0
        for end, trace in enumerate(self._traces, 1):
            spans += len(trace.span_ids)
            if spans >= _WINDOW_SPANS or end - start == _WINDOW or end == len(self._traces):
                yield self._traces[start:end]
                start, spans = end, 0

    def _annotate(self, traces: list[Trace]) -> None:
        """Phoenix stores these before it answers, and each replaces the span's earlier one of that name."""
        annotations = [
            {
                "span_id": trace.span_ids[ROOT],
                "name": name,
                "annotator_kind": "CODE",
                "result": {"label": label, "score": score, "explanation": self._maker.clean(explanation)},
            }
            for trace in traces
            for name, label, score, explanation in check_results(trace.case, trace.run)
        ]
        for start in range(0, len(annotations), _ANNOTATIONS_A_REQUEST):
            body = {"data": annotations[start : start + _ANNOTATIONS_A_REQUEST]}
            self._connection.post("v1/span_annotations", body, sync=True)

    def _deliver(self, traces: list[Trace]) -> None:
        for _ in range(_SENDINGS):
            for _, spans in self._maker.batches(traces):
                content, headers = encode_spans(spans).SerializeToString(), {"Content-Type": "application/x-protobuf"}
                self._connection.request("POST", "v1/traces", content=content, headers=headers)
            if not (traces := self._await(traces)):
                return
        raise PublishError(
            f"Phoenix at {self._connection.address} accepted {plural(len(traces), 'trace')} {_SENDINGS} times, "
            "and has not stored them. It may be overloaded."
        )

    def _await(self, traces: list[Trace]) -> list[Trace]:
        """Those still absent once no more arrive."""
        last_arrival = time.monotonic()
        while traces:
            time.sleep(_POLL_SECONDS)
            idle = time.monotonic() - last_arrival
            stalled = idle > self._connection.timeout / _SENDINGS
            before, traces = traces, self._absent(traces, everywhere=stalled or idle > _SEARCH_AFTER_SECONDS)
            if len(traces) < len(before):
                last_arrival = time.monotonic()
            elif stalled:
                break
        return traces

    def _absent(self, traces: list[Trace], everywhere: bool) -> list[Trace]:
        """A trace stays in the project that first saw it: another suite's, or that of an agent with its own spans."""
        projects = sorted(self._holders)
        if everywhere or not projects:
            listed = sorted(self._connection.pages("v1/projects"), key=lambda project: project["name"] != self._project)
            projects = [project["id"] for project in listed if everywhere or project["name"] == self._project]
        for project in projects:
            stored = self._stored_spans(project, traces)
            self._holders.update([project] if stored else ())
            traces = [trace for trace in traces if not stored.issuperset(trace.span_ids.values())]
        return traces

    def _stored_spans(self, project: str, traces: list[Trace]) -> set[str]:
        stored: set[str] = set()
        ids = [span for trace in traces for span in trace.span_ids.values()]
        for start in range(0, len(ids), _SPANS_A_QUERY):
            spans = self._connection.pages(f"v1/projects/{project}/spans", span_id=ids[start : start + _SPANS_A_QUERY])
            stored.update(span["context"]["span_id"] for span in spans)
        return stored
