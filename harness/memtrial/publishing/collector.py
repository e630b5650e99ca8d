"""Sending traces to any OTLP collector, over HTTP. The store remembers which it has accepted."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import requests
from google.protobuf import json_format
from google.protobuf.message import DecodeError
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace.export import SpanExportResult

from memtrial.publishing.destinations import collector_address
from memtrial.publishing.sending import PublishError, Sent
from memtrial.publishing.spans import SpanMaker, traces_of
from memtrial.results import Trial
from memtrial.runner.progress import ShowProgress
from memtrial.suite.config import CollectorSettings
from memtrial.wording import plural, public
from memtrial_agents.core.secrets import redactor, resolve_secrets
from memtrial_memory import InputError
from memtrial_memory.internal import Namespace, content_hash, excerpt


def publish_to_collector(
    trial: Trial, settings: CollectorSettings, namespace: Namespace, timeout: float, report: ShowProgress, again: bool
) -> Sent:
    url = collector_address(settings)
    protocol = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL")
    if protocol == "grpc" and settings.url.startswith("env:OTEL_"):
        raise InputError(
            f"{settings.url[4:]} names a gRPC collector, and memtrial sends OTLP over HTTP. "
            "Give its HTTP address, usually on port 4318, as url in the suite's [collector]."
        )
    published, traces = _PublishedTraces(namespace, url), traces_of(trial)
    accepted = set() if again else published.among([trace.id for trace in traces])
    unsent = [trace for trace in traces if trace.id not in accepted]
    responses = _Responses(public(url))
    headers = resolve_secrets(settings.headers) or None
    exporter = OTLPSpanExporter(url, headers=headers, timeout=timeout, session=responses.session)
    done = len(traces) - len(unsent)
    with _exporter_log() as logged:
        try:
            for batch, spans in SpanMaker(trial, trial.plan.name).batches(unsent):
                result = exporter.export(spans)
                responses.check()
                if result is not SpanExportResult.SUCCESS:
                    why = excerpt(redactor()(" ".join(logged[-2:]).replace(url, public(url))), 300).rstrip(".")
                    raise PublishError(f"The collector at {public(url)} did not take the traces: {why}.")
                published.add([trace.id for trace in batch])
                report("Sending traces", done := done + len(batch), len(traces))
        finally:
            exporter.shutdown()  # type: ignore[no-untyped-call]
    if responses.rejected:  # they are recorded all the same, since OTLP forbids sending them again unasked
        why = excerpt(redactor()(responses.why_rejected), 300).rstrip(".") or "it gave no reason"
        raise PublishError(
            f"The collector at {public(url)} rejected {plural(responses.rejected, 'span')}: {why}. "
            f"Only `memtrial publish {trial.id} --again` sends them again."
        )
    return Sent(public(url), len(unsent))


class _Responses:
    """What the collector really answered. The exporter takes a redirect for a success, and reads no body."""

    def __init__(self, address: str) -> None:
        self.rejected = 0
        self.why_rejected = ""
        self.session = requests.Session()
        self._address = address
        self._unread: list[requests.Response] = []
        self.session.hooks["response"].append(lambda response, **options: self._unread.append(response))

    def check(self) -> None:
        unread, self._unread = self._unread, []
        for response in (response for response in unread if response.ok):
            kind = response.headers.get("Content-Type", "")
            if response.status_code >= 300 or "html" in kind:
                how = "redirects" if response.status_code >= 300 else "answers with a web page"
                raise PublishError(
                    f"The collector at {self._address} did not take the traces: it {how} "
                    f"(HTTP {response.status_code}). Give the final address, and any login in headers."
                )
            answer = ExportTraceServiceResponse()
            with suppress(DecodeError, json_format.ParseError):  # such as a plain "OK"
                if "json" in kind:
                    json_format.Parse(response.text, answer, ignore_unknown_fields=True)
                else:
                    answer.ParseFromString(response.content)
            if answer.partial_success.rejected_spans > 0:
                self.rejected += answer.partial_success.rejected_spans
                self.why_rejected = self.why_rejected or answer.partial_success.error_message


class _PublishedTraces:
    def __init__(self, namespace: Namespace, url: str) -> None:
        self._database = namespace.database
        self._key = (namespace.id, content_hash(url))

    def among(self, run_ids: Sequence[str]) -> set[str]:
        sql = "SELECT run_id FROM published_traces WHERE namespace_id = ? AND collector = ? AND run_id IN (...)"
        return self._database.read(lambda tx: {run_id for (run_id,) in tx.rows_in(sql, *self._key, among=run_ids)})

    def add(self, run_ids: Sequence[str]) -> None:
        sql = "INSERT INTO published_traces VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
        self._database.write(lambda tx: tx.execute_many(sql, [(*self._key, run_id) for run_id in sorted(run_ids)]))


@contextmanager
def _exporter_log() -> Iterator[list[str]]:
    """The exporter says why it failed only in its log."""
    messages: list[str] = []

    def keep(record: logging.LogRecord) -> bool:
        messages.append(record.getMessage())
        return False

    logger = logging.getLogger(OTLPSpanExporter.__module__)
    logger.addFilter(keep)
    try:
        yield messages
    finally:
        logger.removeFilter(keep)
