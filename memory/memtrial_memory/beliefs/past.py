"""What was true at one time, as known at another; and how two moments differ."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from memtrial_memory.beliefs.reading import Reader
from memtrial_memory.beliefs.spans import Rivalry, Span, answering, span_boundaries, span_columns, spans_by_id
from memtrial_memory.clock import FOREVER
from memtrial_memory.db import Row
from memtrial_memory.log.rewinds import well_dated
from memtrial_memory.log.texts import read_texts
from memtrial_memory.log.users import user_column, user_of
from memtrial_memory.records import Belief, BeliefStatus

_REPLAYED = {"slot", "status", "confidence", "answers_until", "quarantined"}


class Beliefs(list[Belief]):
    """A list of beliefs, sorted by key."""

    served_by: Literal["rows", "system time"] = "rows"
    total: int = 0
    """How many there are before `offset` and `limit`."""


class Period(NamedTuple):
    """The moments from `start` up to `stop`."""

    start: int
    stop: int

    @classmethod
    def at(cls, moment: int) -> "Period":
        return cls(moment, moment + 1)


class BeliefFilter(NamedTuple):
    key: str | None = None
    containing: str = ""
    limit: int = FOREVER
    offset: int = 0


@dataclass(frozen=True)
class Revision:
    """A key's belief before and after it changed."""

    before: Belief
    after: Belief

    @property
    def key(self) -> str:
        return self.after.key


@dataclass(frozen=True)
class Diff:
    """How the beliefs changed between two times. It is false when they did not."""

    learned: list[Belief]
    revised: list[Revision]
    retired: list[Belief]
    """As they were at the first moment."""
    reinforced: list[Revision]
    """The same text with another confidence."""

    def __bool__(self) -> bool:
        return bool(self.learned or self.revised or self.retired or self.reinforced)


def seq_at(reader: Reader, moment: int) -> int:
    """The last change that had been made by then."""
    if moment >= reader.overdue.at:
        return FOREVER
    sql = f"""SELECT seq FROM changes WHERE namespace_id = ? AND stamp <= ? {well_dated(reader.tx, reader.namespace_id)}
              ORDER BY stamp DESC LIMIT 1"""
    return int((reader.tx.row(sql, reader.namespace_id, moment) or (0,))[0])


def beliefs_at(reader: Reader, valid_at: int, seq: int, wanted: BeliefFilter) -> Beliefs:
    tx, namespace_id = reader.tx, reader.namespace_id
    key_ids = None if wanted.key is None else [reader.key_id(wanted.key) or ""]
    spans = _winners(reader, Period.at(valid_at), seq, key_ids)
    # Making a Belief costs far more than its span, so only those on the page are made.
    if words := wanted.containing.casefold().split():
        texts = read_texts(tx, namespace_id, (id for span in spans for id in (span.key_text_id, span.text_id)))
        said = ((span, f"{texts[span.key_text_id]} {texts[span.text_id]}".casefold()) for span in spans)
        spans = [span for span, text in said if all(word in text for word in words)]
    total = len(spans)
    if wanted.offset or total > wanted.limit:
        keys = read_texts(tx, namespace_id, (span.key_text_id for span in spans))
        spans.sort(key=lambda span: (keys[span.key_text_id], span.generation, span.user_text_id))
        spans = spans[wanted.offset :][: wanted.limit]
    spans.sort(key=lambda span: (span.generation, span.user_text_id))
    found = Beliefs(sorted(as_beliefs(reader, spans), key=lambda belief: belief.key))
    found.total = total
    return found


def diff_between(reader: Reader, first: int, last: int) -> Diff:
    """Only a key that was written to since, or that has a span with an edge in between, can differ."""
    seqs = seq_at(reader, first), seq_at(reader, last)
    edges = " OR ".join(f"{edge} BETWEEN ? AND ?" for edge in ("valid_from", "valid_to", "answers_until"))
    own, user = reader.own("beliefs")
    sql = f"""SELECT key_text_id FROM beliefs WHERE namespace_id = ? AND kind = 'belief' AND seq <= ?
              AND (changed_seq > ? OR {edges}) {own}"""
    key_ids = {id for (id,) in reader.tx.rows(sql, reader.namespace_id, seqs[1], seqs[0], *(first, last) * 3, *user)}
    overdue = spans_by_id(reader.tx, reader.namespace_id, list(reader.overdue.answers_until))
    key_ids.update(filter(None, (span.key_text_id for span in overdue)))
    sides = (_winners(reader, Period.at(at), seq, list(key_ids)) for at, seq in zip((first, last), seqs, strict=True))
    return diff_of_spans(reader, *sides)


def diff_of_spans(reader: Reader, before: Sequence[Span], after: Sequence[Span]) -> Diff:
    # This leaves out the other values of a key that holds many, but no side of a dispute that changed.
    changed = {span.rivalry for span in set(before).symmetric_difference(after)}
    sides = ([span for span in spans if span.rivalry in changed] for spans in (before, after))
    return diff(*(as_beliefs(reader, sorted(spans, key=lambda span: span.generation)) for spans in sides))


def winners_beside(reader: Reader, period: Period, seq: int, belief_ids: Sequence[str]) -> list[Span]:
    """What answers for these beliefs' keys, among their own users' beliefs. Every user may have the same key."""
    pair = f"key_text_id, {user_column(reader.tx)}"
    beside = f"({pair}) IN (SELECT {pair} FROM beliefs WHERE namespace_id = ? AND id IN (...))"
    sql, bounds = _may_answer_sql(reader, period, seq)
    rows = reader.tx.rows_in(f"{sql} AND {beside}", *bounds, reader.namespace_id, among=belief_ids)
    return _answering_rows(reader, list(set(rows)), period, seq)


def may_answer(period: Period, seq: int) -> tuple[str, list[int]]:
    """A clause for the rows that can have answered in a period, as known after change `seq`, and its parameters."""
    clause = "AND seq <= ? AND valid_from < ? AND valid_to > ? AND (answers_until > ? OR changed_seq > ?)"
    return clause, [seq, period.stop, period.start, period.start, seq]


def _may_answer_sql(reader: Reader, period: Period, seq: int) -> tuple[str, list[object]]:
    clause, bounds = may_answer(period, seq)
    return f"SELECT changed_seq, {span_columns(reader.tx)} FROM beliefs WHERE kind = 'belief' {clause}", [*bounds]


def _winners(reader: Reader, period: Period, seq: int, key_ids: Sequence[str] | None) -> list[Span]:
    (sql, bounds), (own, user) = _may_answer_sql(reader, period, seq), reader.own("beliefs")
    if key_ids is None:
        rows = reader.tx.rows(f"{sql} {own} AND namespace_id = ?", *bounds, *user, reader.namespace_id)
    else:
        rows = list(reader.tx.rows_in(f"{sql} {own} AND key_text_id IN (...)", *bounds, *user, among=key_ids))
    return _answering_rows(reader, rows, period, seq)


def _answering_rows(reader: Reader, rows: Sequence[Row], period: Period, seq: int) -> list[Span]:
    # A row that has not changed since `seq` can be judged as it stands. The others are replayed first.
    spans = [Span(*row[1:]) for row in rows if row[0] <= seq]
    spans += spans_as_of(reader, [Span(*row[1:]) for row in rows if row[0] > seq], seq)
    if seq == FOREVER:
        spans = [reader.overdue.applied(span) for span in spans]
    slots: dict[Rivalry, list[Span]] = {}
    for span in spans:
        slots.setdefault(span.rivalry, []).append(span)
    if period == Period.at(period.start):
        return [span for rivals in slots.values() for span in answering(rivals, period.start)]
    edges = ((rivals, moment) for rivals in slots.values() for moment in span_boundaries(rivals, *period))
    return list(dict.fromkeys(span for rivals, moment in edges for span in answering(rivals, moment)))


def spans_as_of(reader: Reader, spans: Sequence[Span], seq: int) -> list[Span]:
    """The spans as they stood after change `seq`."""
    by_id = {span.id: span for span in spans}
    sql = "SELECT seq, ordinal, row_id, event, fields FROM events WHERE seq <= ? AND row_id IN (...)"
    events = sorted(reader.tx.rows_in(sql, seq, among=list(by_id)))
    # A belief can be reinforced thousands of times, and each time overwrites the last.
    reinforced = {id: (at, ordinal) for at, ordinal, id, event, _ in events if event == "reinforced"}
    for at, ordinal, id, event, fields in events:
        if event != "reinforced" or reinforced[id] == (at, ordinal):
            then = {column: value for column, value in json.loads(fields).items() if column in _REPLAYED}
            by_id[id] = by_id[id]._replace(**then)
    return list(by_id.values())


def as_beliefs(reader: Reader, spans: Sequence[Span]) -> list[Belief]:
    """The beliefs in the state that their spans give."""
    beliefs = reader.beliefs_by_id([span.id for span in spans])
    return [_in_state(belief, span) for belief, span in zip(beliefs, spans, strict=True)]


def diff(before: Iterable[Belief], after: Iterable[Belief]) -> Diff:
    old, new = _by_key(before), _by_key(after)
    found = Diff([], [], [], [])
    for key in sorted(old.keys() | new.keys()):
        was, now = old.get(key, {}), new.get(key, {})
        kept = (Revision(was[text], belief) for text, belief in now.items() if text in was)
        found.reinforced.extend(pair for pair in kept if pair.before.confidence != pair.after.confidence)
        gone = [belief for text, belief in was.items() if text not in now]
        come = [belief for text, belief in now.items() if text not in was]
        if gone and come and not come[-1].multi_valued:
            found.revised.append(Revision(gone.pop(), come.pop()))
        found.learned.extend(come)
        found.retired.extend(gone)
    return found


def _in_state(belief: Belief, span: Span) -> Belief:
    state = (span.status, span.confidence, bool(span.quarantined))
    if state == (belief.status, belief.confidence, belief.quarantined):
        return belief
    return replace(belief, status=BeliefStatus(span.status), confidence=span.confidence, quarantined=state[2])


def _by_key(beliefs: Iterable[Belief]) -> dict[tuple[str, str], dict[str, Belief]]:
    keyed: dict[tuple[str, str], dict[str, Belief]] = {}
    for belief in beliefs:
        keyed.setdefault((belief.key, user_of(belief.metadata)), {})[belief.text] = belief
    return keyed
