"""OpenTelemetry's own format for traces, as JSON or protobuf."""

import base64
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from memtrial.curation.importing.spans import Span, span_of
from memtrial.curation.importing.values import Record, an_object, first, folded, objects_in
from memtrial.files.cells import as_text

BATCHES = ("resourcespans", "batches")
_FIRST_FIELD = b"\n"  # the tag with which a request in protobuf starts
_LENGTH_BYTES = 4


def otlp_spans(request: Record) -> Iterator[Span]:
    for batch in objects_in(first(folded(request), *BATCHES)):
        for scope in objects_in(first(folded(batch), "scopespans", "instrumentationlibraryspans")):
            yield from map(otlp_span, objects_in(scope.get("spans")))


def is_otlp_span(record: Record) -> bool:
    """Phoenix's API lists them with no request around them."""
    return folded(record).keys() >= {"traceid", "spanid", "starttimeunixnano"}


def otlp_span(record: Record) -> Span:
    span = folded(record)
    return span_of(
        [_hex(span.get(name)) for name in ("traceid", "spanid", "parentspanid")],
        as_text(span.get("name")),
        span.get("starttimeunixnano"),
        an_object(span.get("status")).get("code") in (2, "STATUS_CODE_ERROR"),
        _attributes(span.get("attributes")),
        [
            {"name": event.get("name"), "attributes": _attributes(event.get("attributes"))}
            for event in objects_in(span.get("events"))
        ],
    )


def protobuf_requests(data: bytes) -> list[Record]:
    """One request, or several that each follow their length, as the collector writes them. None for any other file."""
    if _FIRST_FIELD not in (data[:1], data[_LENGTH_BYTES : _LENGTH_BYTES + 1]):
        return []

    from google.protobuf.json_format import MessageToDict
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    with suppress(DecodeError):
        pieces = [data] if data.startswith(_FIRST_FIELD) else _framed(data)
        requests = [ExportTraceServiceRequest.FromString(piece) for piece in pieces]
        # Text that opens with an empty line can pass for a message of unknown fields.
        return [MessageToDict(each) for each in requests if any(batch.scope_spans for batch in each.resource_spans)]
    return []


def _framed(data: bytes) -> list[bytes]:
    pieces, end = [], 0
    while end < len(data):
        start = end + _LENGTH_BYTES
        end = start + int.from_bytes(data[end:start])
        if not start < end <= len(data):
            return []
        pieces.append(data[start:end])
    return pieces


def _hex(written: Any) -> str:
    """OTLP's JSON has ids in hex, and protobuf's own JSON has them in base64."""
    text = as_text(written)
    with suppress(ValueError):
        return base64.b64decode(text).hex() if text.endswith("=") else text.lower()
    return text


def _attributes(pairs: Any) -> dict[str, Any]:
    return {as_text(pair.get("key")): _value(pair.get("value")) for pair in objects_in(pairs)}


def _value(typed: Any) -> Any:
    for kind, value in folded(an_object(typed)).items():
        if value is None:  # Phoenix names every kind, and fills in one
            continue
        if kind == "arrayvalue":
            return [_value(member) for member in objects_in(an_object(value).get("values"))]
        if kind == "kvlistvalue":
            return _attributes(an_object(value).get("values"))
        with suppress(ValueError, TypeError, OverflowError):
            return int(value) if kind == "intvalue" else value
    return None
