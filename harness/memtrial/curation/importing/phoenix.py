"""Phoenix's spans: from its REST API, or a row of the table that it exports."""

from memtrial.curation.importing.spans import Span, flattened, span_of
from memtrial.curation.importing.values import Record, an_object, decoded, first, objects_in
from memtrial.files.cells import as_text

_WHOLE = ("attributes.input.value", "attributes.output.value")


def is_phoenix_span(record: Record) -> bool:
    return "context.trace_id" in record or "trace_id" in an_object(record.get("context"))


def phoenix_span(record: Record) -> Span:
    context = an_object(record.get("context"))
    attributes = dict(an_object(record.get("attributes")))
    for column, cell in record.items():
        if column.startswith("attributes."):
            attributes[column.removeprefix("attributes.")] = cell if column in _WHOLE else decoded(cell)
    if (kind := record.get("span_kind")) and kind != "UNKNOWN":
        attributes["openinference.span.kind"] = kind
    trace, own = (context.get(name) or record.get(f"context.{name}") for name in ("trace_id", "span_id"))
    return span_of(
        [as_text(each).removeprefix("0x") for each in (trace, own, record.get("parent_id"))],
        as_text(record.get("name")),
        record.get("start_time"),
        first({**an_object(record.get("status")), **record}, "status_code") == "ERROR",
        dict(flattened(attributes)),
        objects_in(record.get("events")),
    )
