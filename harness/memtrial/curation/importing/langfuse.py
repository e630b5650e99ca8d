"""Langfuse's traces and observations, from its API, its downloads and its exports to blob storage."""

from collections.abc import Iterator

from memtrial.curation.importing.spans import KINDS, STEP, TOOL, Span, tool_call
from memtrial.curation.importing.values import Record, first, folded, objects_in, seconds
from memtrial.files.cells import as_text

_OF_A_TRACE = {"sessionid", "projectid", "observations", "htmlpath", "bookmarked", "release"}


def is_langfuse(record: Record) -> bool:
    names = folded(record).keys()
    return names >= {"id", "traceid", "starttime"} or (
        names >= {"id", "timestamp", "input"} and bool(names & _OF_A_TRACE)
    )


def langfuse_spans(written: Record) -> Iterator[Span]:
    """A trace counts as the span above its observations."""
    record = folded(written)
    own, name = as_text(record.get("id")), as_text(record.get("name"))
    is_trace = "starttime" not in record
    trace = own if is_trace else as_text(record.get("traceid"))
    kind = STEP if is_trace else KINDS.get(as_text(record.get("type")).lower(), STEP)
    yield Span(
        trace,
        "trace" if is_trace else own,
        "" if is_trace else as_text(record.get("parentobservationid")) or "trace",
        name,
        kind,
        seconds(first(record, "starttime", "timestamp")) or 0,
        record.get("input"),
        record.get("output"),
        as_text(record.get("sessionid")),
        failed=not is_trace and record.get("level") == "ERROR",  # a trace's level is its worst observation's
        call=tool_call(name, record.get("input")) if kind == TOOL else None,
    )
    for observation in objects_in(record.get("observations")):
        yield from langfuse_spans({"traceId": trace, "startTime": None, **observation})
