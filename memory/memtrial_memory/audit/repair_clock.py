"""Bringing a namespace back to the true time, after it believed a clock that was ahead.

It is one more change in the chain. It moves the wrong dates to the present, and undoes what the clock did to statuses.
Nothing that has fallen stands again, since someone may have decided afresh and acted on that.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from memtrial_memory.audit.tables import namespaced_tables
from memtrial_memory.beliefs.past import spans_as_of
from memtrial_memory.beliefs.reading import Reader
from memtrial_memory.beliefs.spans import Rivalry, Span, spans_by_id, spans_reaching
from memtrial_memory.beliefs.status_changes import invalidate_dependents, set_status, supersede
from memtrial_memory.clock import DAY, NEVER, from_micros
from memtrial_memory.db import Database
from memtrial_memory.engine import Engine
from memtrial_memory.log.changes import Change
from memtrial_memory.log.rewinds import record_rewind, well_dated
from memtrial_memory.records import CURRENT, BeliefStatus

_WRITTEN_AT = ("recorded_at", "affirmed_at")
_SPAN_EDGES = ("valid_from", "answers_until")
"""These come from the clock only if the caller gave no date."""


@dataclass(frozen=True)
class ClockRepair:
    """What `Memory.repair_clock` did, or would do in a dry run. It is false when nothing is dated in the future."""

    now: datetime
    changes: int = 0
    """How many were dated after `now`."""
    restored: tuple[str, ...] = ()
    """The beliefs that had ended too soon, and hold again."""
    fallen: tuple[str, ...] = ()
    """The beliefs, decisions and actions that fell with those, or rested on a value that began too soon."""

    def __bool__(self) -> bool:
        return bool(self.changes)


class _DryRunError(Exception):
    """Undoes the transaction."""

    def __init__(self, repair: ClockRepair) -> None:
        self.repair = repair


def repair_clock(engine: Engine, dry_run: bool) -> ClockRepair:
    def work(change: Change) -> ClockRepair:
        repair = _repair(change, engine.namespace.database)
        if dry_run:
            raise _DryRunError(repair)
        return repair

    try:
        return engine.change("repair_clock", work)
    except _DryRunError as undone:
        return undone.repair


def _repair(change: Change, database: Database) -> ClockRepair:
    tx, namespace_id, now = change.tx, change.namespace_id, change.tx.stamp()
    dated = f"FROM changes WHERE namespace_id = ? {well_dated(tx, namespace_id)}"
    misdated = tx.rows(f"SELECT seq, stamp {dated} AND stamp > ? ORDER BY seq", namespace_id, now)
    if not misdated:
        return ClockRepair(from_micros(now))
    first = misdated[0][0]
    last_sound = tx.rows(f"SELECT MAX(stamp) {dated} AND seq < ?", namespace_id, first)[0][0] or 0
    start = max(now - len(misdated), last_sound + 1)
    change.now = start + len(misdated)
    record_rewind(change, first)
    _redate(change, database, first, {stamp: start + place for place, (_, stamp) in enumerate(misdated)}, last_sound)

    changed = "SELECT id FROM beliefs WHERE namespace_id = ? AND changed_seq >= ? AND kind = 'belief'"
    before = spans_by_id(tx, namespace_id, [id for (id,) in tx.rows(changed, namespace_id, first)])
    disputed = {span.id for span in spans_as_of(Reader.of(change), before, first - 1) if span.status == "disputed"}
    postponed = [span for span in before if span.valid_from > change.now and span.answers_until > NEVER]
    for span in postponed:
        _reopen(change, span, BeliefStatus.SCHEDULED)
    restored = [id for slot in {span.rivalry for span in before} for id in _restore(change, slot, disputed)]
    for span in postponed:
        if span.status != BeliefStatus.SCHEDULED:
            invalidate_dependents(change, span.id)
    return ClockRepair(from_micros(now), len(misdated), tuple(sorted(restored)), _fallen(change, first, restored))


def _redate(change: Change, database: Database, first: int, dates: Mapping[int, int], last_sound: int) -> None:
    tx, now = change.tx, change.now
    for table in (table for table in namespaced_tables(tx, database) if table.logged):
        for column in (column for column in (*_WRITTEN_AT, *_SPAN_EDGES) if column in table.columns):
            sql = f"SELECT id, {column} FROM {table.name} WHERE namespace_id = ? AND changed_seq >= ? AND {column} > ?"
            for id, wrong in tx.rows(sql, change.namespace_id, first, now):
                if table.name == "receipts":  # a key must not look younger than it is, or it could be sent too late
                    change.update(table.name, [id], {column: last_sound}, "redated")
                elif wrong in dates or column in _WRITTEN_AT:
                    change.update(table.name, [id], {column: dates.get(wrong, now)}, "redated")
    leases = "UPDATE leases SET expires_at = ? WHERE namespace_id = ? AND expires_at > ?"
    tx.execute(leases, now, change.namespace_id, now + DAY)


def _restore(change: Change, slot: Rivalry, disputed: Collection[str]) -> list[str]:
    """Give the present to whatever answers for it. Returns those that had lost it."""
    spans = [span for span in spans_reaching(change.tx, slot, change.now) if span.covers(change.now)]
    if not spans:
        return []
    winner = max(spans, key=lambda span: span.rank)
    if winner.status == BeliefStatus.DISPUTED:
        return []
    sides = [span for span in spans if span.id in disputed and winner.id in disputed]
    if len(sides) < 2:
        sides = [winner]
        supersede(change, spans, winner)
    for side in sides:
        _reopen(change, side, BeliefStatus.DISPUTED if len(sides) > 1 else BeliefStatus.ACTIVE)
    return [side.id for side in sides if side.status not in CURRENT]


def _reopen(change: Change, span: Span, status: BeliefStatus) -> None:
    if span.answers_until != span.valid_to:
        change.update("beliefs", [span.id], {"answers_until": span.valid_to}, "redated")
    if span.status != status:
        set_status(change, span, status, "restored")


def _fallen(change: Change, first: int, restored: Sequence[str]) -> tuple[str, ...]:
    sql = """SELECT row_id FROM events WHERE namespace_id = ? AND seq >= ? AND event IN ('invalidated', 'blocked')
             AND cause_id IN (...)"""
    earlier = (id for (id,) in change.tx.rows_in(sql, change.namespace_id, first, among=restored))
    return tuple(sorted({*earlier, *change.rows_with("invalidated", "blocked")}))
