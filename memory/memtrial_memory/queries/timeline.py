"""When the beliefs changed, and a page of how. Both follow the log's index, and never read all the beliefs."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from memtrial_memory.beliefs import past
from memtrial_memory.beliefs.reading import Reader
from memtrial_memory.beliefs.spans import Span, spans_by_id
from memtrial_memory.clock import FOREVER, from_micros, to_micros
from memtrial_memory.db import Row
from memtrial_memory.log.rewinds import well_dated
from memtrial_memory.queries import listing
from memtrial_memory.queries.pages import Page, Window, searched_words
from memtrial_memory.records import Belief

_LATEST, _SAMPLED, _NEARBY = 100, 50, 10
_COMPARED_AT_ONCE = 101
_OF_BELIEFS = "e.namespace_id = ? AND e.table_name = 'beliefs' AND e.event <> 'recorded'"  # as its index says


class BeliefChange(NamedTuple):
    name: Literal["learned", "revised", "retired", "reinforced"]
    belief: Belief
    before: Belief | None = None


def some_moments(reader: Reader, chosen: Sequence[datetime]) -> list[datetime]:
    """Of `Memory.moments`: the first, the latest, those around each chosen time, and an even sample of the rest."""
    if reader.user:
        moments = listing.moments(reader)
        places = [bisect_right(moments, each) for each in chosen]
        nearby = (each for place in places for each in moments[max(place - _NEARBY, 0) : place + _NEARBY])
        return sorted({*moments[: -_LATEST : len(moments) // _SAMPLED + 1], *moments[-_LATEST:], *nearby})
    found = _walk(reader, FOREVER, -1, _LATEST)
    if len(found) == _LATEST:
        latest_begin, (first,) = found[-1][0], _walk(reader, 0, 1, 1)
        found += [first, *_walk(reader, latest_begin, -((latest_begin - first[0]) // _SAMPLED + 1), _SAMPLED)]
        for seq in (past.seq_at(reader, to_micros(each)) for each in chosen):
            if seq < latest_begin + _NEARBY:
                found += [*_walk(reader, seq + 1, -1, _NEARBY), *_walk(reader, seq, 1, _NEARBY)]
    return [from_micros(stamp) for stamp in sorted({stamp for _, stamp in found})]


def changes_between(
    reader: Reader, start: datetime, end: datetime | None, search: str, window: Window
) -> Page[BeliefChange]:
    """What `Memory.diff` gives, as one list. Keys are compared a batch at a time, until the window is full."""
    words, found = [word.casefold() for word in searched_words(search)], []
    for diff, is_last in [(listing.diff(reader, start, end), True)] if reader.user else _diffs(reader, start, end):
        found += [change for change in _changes_in(diff) if _has_words(change, words)]
        if not is_last and len(found) > window.offset + window.limit:
            return Page(window.of(found), window, len(found) - 1, is_exact=False)
    return Page(window.of(found), window, len(found))


def _walk(reader: Reader, seq: int, stride: int, steps: int) -> list[Row]:
    """The number and time of changes to beliefs, each the nearest that is at least `stride` from the one before."""
    beyond, order = (">=", "ASC") if stride > 0 else ("<=", "DESC")
    step = f"""SELECT e.seq FROM events e WHERE {_OF_BELIEFS} AND e.seq {beyond} w.seq + ?
               {well_dated(reader.tx, reader.namespace_id)}
               AND (SELECT kind FROM beliefs b WHERE b.namespace_id = e.namespace_id AND b.id = e.row_id) = 'belief'
               ORDER BY e.seq {order} LIMIT 1"""
    sql = f"""WITH RECURSIVE walk (seq, steps) AS (
                  SELECT CAST(? AS BIGINT), 0
                  UNION ALL SELECT ({step}), steps + 1 FROM walk w WHERE seq IS NOT NULL AND steps < ?
              ) SELECT seq, (SELECT stamp FROM changes c WHERE c.namespace_id = ? AND c.seq = w.seq) FROM walk w
              WHERE steps > 0 AND seq IS NOT NULL ORDER BY steps"""
    return reader.tx.rows(sql, seq, reader.namespace_id, stride, steps, reader.namespace_id)


def _diffs(reader: Reader, start: datetime, end: datetime | None) -> Iterator[tuple[past.Diff, bool]]:
    """Each is of other keys, and comes with whether it is the last."""
    first, last = listing.diff_ends(reader, start, end)
    ends = [(past.Period.at(moment), past.seq_at(reader, moment)) for moment in (first, last)]
    compared: set[tuple[str, str]] = set()
    for spans, is_last in _touched(reader, ends[0][1], ends[1][1], last):
        new = {span.rivalry[:2]: span.id for span in spans if span.key_text_id and span.rivalry[:2] not in compared}
        compared.update(new)
        yield past.diff_of_spans(reader, *(past.winners_beside(reader, *at, [*new.values()]) for at in ends)), is_last


def _touched(reader: Reader, after_seq: int, last_seq: int, last: int) -> Iterator[tuple[list[Span], bool]]:
    """Rows whose keys may differ. What the clock did between two changes is logged by the second, or is still due."""
    tx, namespace_id = reader.tx, reader.namespace_id
    logged = f"""SELECT seq, ordinal, row_id FROM events e WHERE {_OF_BELIEFS} AND (seq, ordinal) > (?, ?) AND seq <= ?
                 AND (seq <= ? OR event IN ('activated', 'expired', 'superseded', 'invalidated', 'resolved'))
                 ORDER BY seq, ordinal LIMIT ?"""
    place: Row = (after_seq, FOREVER)
    while True:
        rows = tx.rows(logged, namespace_id, *place[:2], min(last_seq + 1, FOREVER), last_seq, _COMPARED_AT_ONCE)
        ids = [id for _, _, id in rows]
        if len(rows) < _COMPARED_AT_ONCE:
            break
        yield spans_by_id(tx, namespace_id, ids), False
        place = rows[-1]
    due = "SELECT id FROM beliefs WHERE namespace_id = ? AND due_at IS NOT NULL AND due_at <= ?"
    ids += [*(id for (id,) in tx.rows(due, namespace_id, last)), *reader.overdue.answers_until]
    yield spans_by_id(tx, namespace_id, ids), True


def _changes_in(diff: past.Diff) -> list[BeliefChange]:
    return [
        *(BeliefChange("learned", belief) for belief in diff.learned),
        *(BeliefChange("revised", pair.after, pair.before) for pair in diff.revised),
        *(BeliefChange("retired", belief) for belief in diff.retired),
        *(BeliefChange("reinforced", pair.after, pair.before) for pair in diff.reinforced),
    ]


def _has_words(change: BeliefChange, words: Sequence[str]) -> bool:
    said = f"{change.belief.key} {change.belief.text} {change.before.text if change.before else ''}"
    return not words or all(word in said.casefold() for word in words)
