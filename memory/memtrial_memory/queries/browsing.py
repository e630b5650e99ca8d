"""Pages of beliefs, episodes, disputes and decisions. A page costs no more in a large memory than in a small one."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import islice

from memtrial_memory.beliefs import past
from memtrial_memory.beliefs.reading import Reader
from memtrial_memory.beliefs.spans import Span
from memtrial_memory.clock import FOREVER, to_micros
from memtrial_memory.db import Row
from memtrial_memory.log.texts import body_sql, from_json, read_texts
from memtrial_memory.log.users import user_column, user_of
from memtrial_memory.queries.listing import decision_filter
from memtrial_memory.queries.pages import MOST_COUNTED, Page, Window, count_up_to, search_clause
from memtrial_memory.records import CURRENT, Belief, BeliefStatus, Decision, Dispute, Kind

_WORDS = (body_sql("r", "text_id"), body_sql("r", "key_text_id"))
_CHECKED_AT_ONCE = 350


def held_beliefs(
    reader: Reader,
    search: str,
    window: Window,
    known_at: datetime | None = None,
    true_during: tuple[datetime, datetime] | None = None,
) -> Page[Belief]:
    """Those that held at `known_at`, or at any moment of another period as it was known then.

    They are in the order of their keys, or if they are too many to sort, newest first.
    """
    spans: dict[str, Span] = {}
    if known_at is None and true_during is None:
        rows = _with_status(reader, Kind.BELIEF, CURRENT, search, window)
    else:
        known = reader.now() if known_at is None else to_micros(known_at)
        period = past.Period(*map(to_micros, true_during)) if true_during else past.Period.at(known)
        seq = FOREVER if known_at is None else past.seq_at(reader, known)
        rows = _held_then(reader, period, seq, search, window, spans)
    found = list(islice(rows, window.reach + 1))
    if len(found) <= MOST_COUNTED:
        keys = read_texts(reader.tx, reader.namespace_id, (key_id for _, _, key_id in found))
        found.sort(key=lambda row: (keys[row[2]], row))
    ids = [id for _, id, _ in window.of(found)]
    beliefs = past.as_beliefs(reader, [spans[id] for id in ids]) if spans else reader.beliefs_by_id(ids)
    return Page.counted(beliefs, window, len(found))


def by_status(reader: Reader, kind: Kind, statuses: Sequence[str], search: str, window: Window) -> Page[Belief]:
    """Beliefs or episodes that have one of these statuses now, newest first."""
    found = list(islice(_with_status(reader, kind, statuses, search, window), window.reach + 1))
    return Page.counted(reader.beliefs_by_id([id for _, id, _ in window.of(found)]), window, len(found))


def disputes(reader: Reader, search: str, window: Window) -> Page[Dispute]:
    """The oldest come first, so that a new one moves none of the others."""
    tx, (rows, params) = reader.tx, _rows_of(reader, Kind.BELIEF)
    found, words = search_clause(tx, search, *_WORDS)
    keys = f"{rows} AND status = 'disputed' {found} GROUP BY key_text_id, {_user(reader)}"
    sql = f"SELECT key_text_id, {_user(reader)} {keys} ORDER BY MIN(seq), 1, 2 LIMIT ? OFFSET ?"
    sides = f"""SELECT id FROM beliefs WHERE key_text_id = ? AND {user_column(tx)} = ? AND slot = ''
                AND answers_until > ? AND status = 'disputed' ORDER BY generation"""
    shown = []
    for key_id, user_id in tx.rows(sql, *params, *words, *window):
        ids = [id for (id,) in tx.rows(sides, key_id, user_id, reader.now())]
        if rivals := tuple(side for side in reader.beliefs_by_id(ids) if side.status == BeliefStatus.DISPUTED):
            shown.append(Dispute(rivals[0].key, rivals))
    return Page.counted(shown, window, count_up_to(tx, window, keys, *params, *words))


def decisions(
    reader: Reader, search: str, window: Window, agent: str | None = None, status: str | None = None
) -> Page[Decision]:
    """Newest first. The chat's replies are listed only when their `agent` is named."""
    tx, (own, user), (chosen, values) = reader.tx, reader.own("decisions"), decision_filter(reader, agent, status)
    found, words = search_clause(tx, search, body_sql("r", "text_id"), body_sql("r", "agent_text_id"))
    rows = f"FROM decisions r WHERE {_namespace(reader)} = ? {own} {chosen} {found}"
    params = (reader.namespace_id, *user, *values, *words)
    ids = [
        id for (id,) in tx.rows(f"SELECT id {rows} ORDER BY recorded_at DESC, id LIMIT ? OFFSET ?", *params, *window)
    ]
    is_last = len(ids) < window.limit and (ids or not window.offset)
    count = window.offset + len(ids) if is_last else count_up_to(tx, window, rows, *params)
    return Page.counted(reader.decisions_by_id(ids), window, count)


def users_of_decisions(reader: Reader, decisions: Iterable[Decision]) -> dict[str, str]:
    """For those that are a user's."""
    if not reader.tx.knows_users:
        return {}
    sql = f"SELECT id, {body_sql('r', 'user_text_id')} FROM decisions r WHERE namespace_id = ? AND id IN (...)"
    rows = reader.tx.rows_in(sql, reader.namespace_id, among=[decision.id for decision in decisions])
    return {id: user for id, body in rows if (user := user_of(from_json(body)))}


def _with_status(reader: Reader, kind: Kind, statuses: Sequence[str], search: str, window: Window) -> Iterator[Row]:
    found, words = search_clause(reader.tx, search, *_WORDS)
    rows = _newest_first(reader, kind, statuses, window, found, words)
    if not (overdue := reader.overdue.statuses):
        return rows
    of_kind, params = _rows_of(reader, kind, in_order=False)
    sql = f"SELECT seq, id, key_text_id {of_kind} {found} AND id IN (...)"
    arrived = reader.tx.rows_in(sql, *params, *words, among=[id for id in overdue if overdue[id] in statuses])
    return heapq.merge((row for row in rows if row[1] not in overdue), sorted(arrived, reverse=True), reverse=True)


def _held_then(
    reader: Reader, period: past.Period, seq: int, search: str, window: Window, spans: dict[str, Span]
) -> Iterator[Row]:
    """It adds to `spans` the state that each was in."""
    (may_answer, bounds), (found, words) = past.may_answer(period, seq), search_clause(reader.tx, search, *_WORDS)
    rows = _newest_first(reader, Kind.BELIEF, list(BeliefStatus), window, may_answer + found, [*bounds, *words])
    while some := list(islice(rows, _CHECKED_AT_ONCE)):
        spans.update((span.id, span) for span in past.winners_beside(reader, period, seq, [id for _, id, _ in some]))
        yield from (row for row in some if row[1] in spans)


def _newest_first(
    reader: Reader, kind: Kind, statuses: Iterable[str], window: Window, clause: str, params: Sequence[object]
) -> Iterator[Row]:
    """Each row's change, id and key. The index keeps each status in order, so they are read apart and merged."""
    rows, whose = _rows_of(reader, kind)
    sql = f"""SELECT seq, id, key_text_id {rows} AND status = ? AND (seq, id) < (?, ?) {clause}
              ORDER BY seq DESC, id DESC LIMIT ?"""

    def of_status(status: str) -> Iterator[Row]:
        last: Row = (FOREVER, "")
        while True:
            some = reader.tx.rows(sql, *whose, status, *last[:2], *params, window.reach + 1)
            yield from some
            if len(some) <= window.reach:
                return
            last = some[-1]

    return heapq.merge(*map(of_status, statuses), reverse=True)


def _rows_of(reader: Reader, kind: Kind, in_order: bool = True) -> tuple[str, list[str]]:
    own, user = reader.own("beliefs")
    as_indexed = "AND generation > 0" * in_order
    sql = f"FROM beliefs r WHERE {_namespace(reader)} = ? AND kind = ? {own} {as_indexed}"
    return sql, [reader.namespace_id, kind, *user]


def _namespace(reader: Reader) -> str:
    """SQLite has no statistics, and would take one of the namespace's indexes in place of the user's."""
    return "COALESCE(namespace_id, '')" if reader.user else "namespace_id"


def _user(reader: Reader) -> str:
    """For GROUP BY, where PostgreSQL takes no constant."""
    return "user_text_id" if reader.tx.knows_users else "slot"
