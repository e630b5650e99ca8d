"""The lists that `Memory` offers."""

from collections.abc import Iterable
from datetime import datetime
from itertools import groupby

from memtrial_memory.beliefs import past
from memtrial_memory.beliefs.reading import Reader
from memtrial_memory.beliefs.spans import spans_by_id
from memtrial_memory.clock import FOREVER, NEVER, from_micros, now_micros, to_micros
from memtrial_memory.engine import Engine
from memtrial_memory.errors import InputError, not_one_of
from memtrial_memory.log.rewinds import well_dated
from memtrial_memory.log.texts import find_text_id
from memtrial_memory.records import Action, ActionStatus, Belief, BeliefStatus, Decision, DecisionStatus, Dispute


def beliefs(
    engine: Engine, known_at: datetime | None, valid_at: datetime | None, wanted: past.BeliefFilter, system_time: bool
) -> past.Beliefs:
    known, valid = (None if moment is None else to_micros(moment) for moment in (known_at, valid_at))

    def read(reader: Reader) -> past.Beliefs:
        moment = reader.now() if valid is None else valid
        return past.beliefs_at(reader, moment, FOREVER if known is None else past.seq_at(reader, known), wanted)

    if system_time and known is not None and 0 < known < now_micros():
        namespace = engine.namespace
        found = namespace.database.read_as_of(known, lambda tx: read(Reader(tx, namespace.id, user=engine.user)))
        # An erased text is still in the database's own past, and must not be read from there.
        if found is not None and not engine.read(lambda reader: reader.last_erasure() > past.seq_at(reader, known)):
            found.served_by = "system time"
            return found
    return engine.read(read)


def diff(reader: Reader, start: datetime, end: datetime | None) -> past.Diff:
    return past.diff_between(reader, *diff_ends(reader, start, end))


def diff_ends(reader: Reader, start: datetime, end: datetime | None) -> tuple[int, int]:
    first = to_micros(start)
    last = max(first, reader.now()) if end is None else to_micros(end)
    if last < first:
        raise InputError(f"A diff runs forwards, but {end} is before {start}. Swap them.")
    return first, last


def moments(reader: Reader) -> list[datetime]:
    own, user = reader.own("beliefs")
    sql = f"""SELECT stamp FROM changes WHERE namespace_id = ? {well_dated(reader.tx, reader.namespace_id)} AND seq IN (
             SELECT e.seq FROM beliefs b JOIN events e ON e.row_id = b.id
             WHERE b.namespace_id = ? AND b.kind = 'belief' {own}) ORDER BY seq"""
    return [from_micros(stamp) for (stamp,) in reader.tx.rows(sql, reader.namespace_id, reader.namespace_id, *user)]


def disputes(reader: Reader) -> list[Dispute]:
    sides = reader.beliefs("AND status = 'disputed'")
    owners = {span.id: span.user_text_id for span in spans_by_id(reader.tx, reader.namespace_id, [s.id for s in sides])}
    sides.sort(key=lambda side: (side.key, owners[side.id], side.generation))
    return [Dispute(key, tuple(group)) for (key, _), group in groupby(sides, lambda side: (side.key, owners[side.id]))]


def episodes(reader: Reader, limit: int, pending: bool) -> list[Belief]:
    which = "awaiting = 'judge'" if pending else "key_text_id IS NULL AND kind = 'episode' AND status = 'active'"
    return reader.beliefs(f"AND {which} ORDER BY valid_from DESC, seq DESC LIMIT ?", checked_limit(limit))


def tasks(reader: Reader, done: bool) -> list[Belief]:
    status = BeliefStatus.DONE if done else BeliefStatus.ACTIVE
    return reader.beliefs("AND key_text_id IS NULL AND kind = 'task' AND status = ? ORDER BY valid_from", status)


def decisions(
    reader: Reader, agent: str | None, status: str | None, since: datetime | None, limit: int | None
) -> list[Decision]:
    clause, params = decision_filter(reader, agent, status)
    after = NEVER if since is None else to_micros(since)
    return reader.decisions(
        f"{clause} AND recorded_at >= ? ORDER BY recorded_at DESC, id LIMIT ?", *params, after, checked_limit(limit)
    )


def decision_filter(reader: Reader, agent: str | None, status: str | None) -> tuple[str, list[str]]:
    agent_id = None if agent is None else find_text_id(reader.tx, reader.namespace_id, agent) or ""
    clause, params = _equal(agent_text_id=agent_id, status=checked_status(status, DecisionStatus))
    if agent is None:  # the chat's replies are many, and are listed only when asked for
        clause += " AND NOT EXISTS (SELECT 1 FROM turns t WHERE t.namespace_id = r.namespace_id AND t.id = r.id)"
    return f"{clause} AND recorded_at > 0", params  # as its index says


def actions(reader: Reader, decision: str | None, status: str | None, limit: int | None) -> list[Action]:
    decision_id = None if decision is None else reader.find(decision, "decisions")[1]
    clause, params = _equal(decision_id=decision_id, status=checked_status(status, ActionStatus))
    return reader.actions(f"{clause} ORDER BY seq DESC, id LIMIT ?", *params, checked_limit(limit))


def checked_limit(limit: int | None) -> int:
    if limit is not None and (not isinstance(limit, int) or limit < 0):
        raise InputError(f"A limit is a whole number of 0 or more, not {limit!r}.")
    return FOREVER if limit is None else min(limit, FOREVER)


def checked_status(status: str | None, known: Iterable[str]) -> str | None:
    if status is not None and status not in list(known):
        raise InputError(f"The status {not_one_of(status, known)}")
    return status


def _equal(**values: str | None) -> tuple[str, list[str]]:
    given = {column: value for column, value in values.items() if value is not None}
    return "".join(f" AND {column} = ?" for column in given), list(given.values())
