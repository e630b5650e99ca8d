"""Finding the conversations in files, whose formats are told apart by their content, or in a Phoenix project."""

import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from memtrial.curation.importing import otlp, transcripts
from memtrial.curation.importing.langfuse import is_langfuse, langfuse_spans
from memtrial.curation.importing.messages import Conversation
from memtrial.curation.importing.phoenix import is_phoenix_span, phoenix_span
from memtrial.curation.importing.sessions import conversations_of
from memtrial.curation.importing.spans import Span
from memtrial.curation.importing.values import Record, folded
from memtrial.files import limits
from memtrial.files.json_text import parse_json_values
from memtrial.files.tables import JSON_SUFFIXES, looks_like_json, parse_table
from memtrial.files.text import ZIP_START, Decoder, display_name, read_bytes, require_size, unfenced
from memtrial_memory import InputError

MOST_PHOENIX_SPANS = 50_000
_SUFFIXES = (*JSON_SUFFIXES, ".csv", ".tsv", ".xlsx", ".pb", ".binpb", ".gz")
_WRAPPERS = ("data", "spans", "trace", "traces", "observations", "session", "conversations", "items", "results")
# Phoenix's table has the span's id as its index and again as a column, and pandas saves both.
_INDEX_OF_SPANS = re.compile(r'\A"?context\.span_id"?(?=.*context\.span_id)')
_EXPECTED = (*transcripts.ROLE_COLUMNS, "content", "messages", "context.trace_id", "input", "output")


@dataclass
class Recordings:
    """All that has been read so far. A trace may be spread over several files."""

    spans: list[Span] = field(default_factory=list)
    transcripts: list[Conversation] = field(default_factory=list)
    left_out: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By noun and reason."""
    whole_since: float = 0
    """A conversation that starts before this may have lost its beginning."""

    def read_phoenix(self, newest_first: Iterable[Record]) -> None:
        spans = []
        for record in newest_first:
            spans.append(phoenix_span(record))
            if len(spans) == MOST_PHOENIX_SPANS:
                self.whole_since = sorted(span.started for span in spans)[len(spans) // 10]
                break
        self.spans += spans

    def read_path(self, path: Path, decoder: Decoder, sheet: str | None = None) -> None:
        if not path.is_dir():
            if not self._read_file(path, decoder, sheet):
                raise InputError(
                    f"{display_name(path)} holds no traces or chat messages. Give spans from Phoenix or OpenTelemetry, "
                    "an export from Langfuse, lists of messages, or a table with the columns conversation, role and "
                    "content. For a table of one request a row, use `memtrial cases sample`."
                )
            return
        files = [file for file in sorted(path.rglob("*")) if file.suffix.lower() in _SUFFIXES and file.is_file()]
        for file in files:
            if not file.stat().st_size or not self._read_file(file, decoder, sheet):
                self.left_out["file", "with no traces or messages"] += 1

    def conversations(self) -> list[Conversation]:
        return [*conversations_of(self.spans, self.left_out), *transcripts.without_snapshots(self.transcripts)]

    def _read_file(self, path: Path, decoder: Decoder, sheet: str | None) -> bool:
        name, before = display_name(path), len(self.spans) + len(self.transcripts)
        values = _values(_unpacked(read_bytes(path), name), name, decoder, sheet)
        unknown = self._read_values(values, name)
        is_understood = len(self.spans) + len(self.transcripts) > before
        if is_understood and unknown:
            self.left_out["record", "in no known format"] += unknown
        return is_understood

    def _read_values(self, values: Iterable[tuple[str, Any]], name: str) -> int:
        """Returns how many were not understood."""
        rows: list[tuple[str, Any]] = []
        unknown = 0
        for place, value in values:
            if isinstance(value, list):
                unknown += self._read_values(((f"{place}, item {at}", each) for at, each in enumerate(value, 1)), place)
            elif not isinstance(value, dict):
                unknown += 1
            elif folded(value).keys() & otlp.BATCHES:
                self.spans += otlp.otlp_spans(value)
            elif otlp.is_otlp_span(value):
                self.spans.append(otlp.otlp_span(value))
            elif is_phoenix_span(value):
                self.spans.append(phoenix_span(value))
            elif is_langfuse(value):
                self.spans += langfuse_spans(value)
            elif transcripts.is_message(value) or (rows and "type" in value):
                rows.append((place, value))
            elif request := transcripts.logged_request(value, place):
                self.spans.append(request)
            elif conversation := transcripts.whole_transcript(value, place):
                self.transcripts.append(conversation)
            elif inner := [(place, value[key]) for key in _WRAPPERS if isinstance(value.get(key), list | dict)]:
                unknown += self._read_values(inner, place)
            else:
                unknown += 1
        self.transcripts += transcripts.from_message_rows(rows, name)
        return unknown


def _unpacked(data: bytes, name: str) -> bytes:
    if not data.startswith(b"\x1f\x8b"):
        return data
    try:
        data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(limits.FILE_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise InputError(f"{name} is a damaged or incomplete gzip file. Download it again.") from None
    require_size(len(data), limits.FILE_BYTES, f"{name}, once unpacked,")
    return data


def _values(data: bytes, name: str, decoder: Decoder, sheet: str | None) -> Iterator[tuple[str, Any]]:
    """Each top-level value or row, with its place."""
    if requests := otlp.protobuf_requests(data):
        yield from ((name, request) for request in requests)
        return
    if name.lower().endswith((".pb", ".binpb")):
        raise InputError(f"{name} is not OTLP traces in protobuf, or is cut short. Export it again, uncompressed.")
    if not data.startswith(ZIP_START):
        text = unfenced(decoder.decode(data, name))
        if name.lower().endswith(JSON_SUFFIXES) or looks_like_json(text):
            values = parse_json_values(text, name)
            yield from ((f"{name}, line {line}" if len(values) > 1 else name, value) for line, value in values)
            return
        data = _INDEX_OF_SPANS.sub("index", text, 1).encode()
    table = parse_table(data, name, decoder, sheet=sheet, expect=_EXPECTED)
    yield from ((table.where(row), row.cells) for row in table.rows)
