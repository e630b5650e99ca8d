"""Why something was decided or believed, and the log of what happened."""

from dataclasses import dataclass, replace
from datetime import datetime

from memtrial_memory.beliefs.claims import split_key
from memtrial_memory.beliefs.decisions import ENTRY_ID
from memtrial_memory.beliefs.past import as_beliefs, spans_as_of
from memtrial_memory.beliefs.reading import Reader
from memtrial_memory.beliefs.spans import spans_by_id
from memtrial_memory.clock import FOREVER, from_micros
from memtrial_memory.log.texts import find_text_id, read_texts
from memtrial_memory.log.users import find_user, user_column
from memtrial_memory.records import Action, Belief, BeliefStatus, Decision, Evidence
from memtrial_memory.versions.storage import EntryRows, entry_user


@dataclass(frozen=True)
class Basis:
    """One of the reasons in a `Why`: a belief, or an entry of a version."""

    id: str
    key: str
    text: str
    then: Belief | None = None
    """The belief as it was at the time."""
    status_now: BeliefStatus | None = None
    evidence: tuple[Evidence, ...] = ()
    """What there was at the time."""
    episodes: tuple[Belief, ...] = ()
    """The messages or documents that taught it."""


@dataclass(frozen=True)
class Event:
    """One thing that happened to a stored row, such as a belief being superseded."""

    at: datetime
    actor: str
    table: str
    row_id: str
    event: str
    cause_id: str | None
    """The belief that brought it about."""


@dataclass(frozen=True)
class Why:
    """The explanation of a belief, decision or action, as `Memory.why` returns it."""

    subject: Belief | Decision | Action
    because: tuple[Basis, ...]
    recalled: tuple[Basis, ...]
    evidence: tuple[Evidence, ...]
    """The subject's own, if it is a belief."""
    events: tuple[Event, ...]
    """What has happened to the subject, oldest first."""


@dataclass(frozen=True)
class LoggedChange:
    """One transaction in the namespace's log, with the events that it caused."""

    number: int
    at: datetime
    operation: str
    actor: str
    hash: str
    events: tuple[Event, ...]


def why(reader: Reader, id: str) -> Why:
    subject = reader.get(id)
    because, recalled = reasons_of(reader, subject)
    evidence = reader.evidence(subject.id) if isinstance(subject, Belief) else []
    return Why(subject, because, recalled, tuple(evidence), tuple(reversed(events_of(reader, subject.id))))


def reasons_of(reader: Reader, subject: Belief | Decision | Action) -> tuple[tuple[Basis, ...], tuple[Basis, ...]]:
    """What it rests on, and what else was recalled. An action's reasons are those of its decision."""
    reasons: dict[str, list[Basis]] = {"because": [], "recalled": []}
    links = "SELECT relation, parent_id, seq FROM links WHERE child_id = ? ORDER BY ordinal"
    child_id = subject.decision_id if isinstance(subject, Action) else subject.id
    for relation, parent, seq in reader.tx.rows(links, child_id):
        if ENTRY_ID.fullmatch(parent):
            reasons[relation].append(_entry(reader, parent, seq))
        elif not reader.user or reader.beliefs_by_id([parent]):
            reasons[relation].append(_belief(reader, parent, seq))
    return tuple(reasons["because"]), tuple(reasons["recalled"])


def events_of(reader: Reader, id: str, limit: int = FOREVER, offset: int = 0) -> list[Event]:
    """Newest first."""
    life = """SELECT c.stamp, c.actor, table_name, row_id, event, cause_id FROM (
                  SELECT namespace_id, seq, ordinal, table_name, row_id, event, cause_id FROM events WHERE row_id = ?
                  ORDER BY seq DESC, ordinal DESC LIMIT ? OFFSET ?
              ) e JOIN changes c ON c.namespace_id = e.namespace_id AND c.seq = e.seq
              ORDER BY e.seq DESC, ordinal DESC"""
    events = [Event(from_micros(at), *rest) for at, *rest in reader.tx.rows(life, id, limit, offset)]
    if reader.user:  # another user's belief can bring down a shared one
        return [e if reader.beliefs_by_id([e.cause_id or ""]) else replace(e, cause_id=None) for e in events]
    return events


def log(reader: Reader, limit: int, before: int) -> list[LoggedChange]:
    sql = """SELECT seq, stamp, operation, actor, hash FROM changes WHERE namespace_id = ? AND seq < ?
             ORDER BY seq DESC LIMIT ?"""
    events = (
        "SELECT table_name, row_id, event, cause_id FROM events WHERE namespace_id = ? AND seq = ? ORDER BY ordinal"
    )
    changes = []
    for seq, stamp, operation, actor, hash in reader.tx.rows(sql, reader.namespace_id, before, limit):
        at = from_micros(stamp)
        happened = tuple(Event(at, actor, *row) for row in reader.tx.rows(events, reader.namespace_id, seq))
        changes.append(LoggedChange(seq, at, operation, actor, hash, happened))
    return changes


def _belief(reader: Reader, id: str, seq: int) -> Basis:
    (now,) = spans_by_id(reader.tx, reader.namespace_id, [id])
    (then,) = as_beliefs(reader, spans_as_of(reader, [now], seq))
    evidence = reader.evidence(id, seq)
    links = "SELECT parent_id FROM links WHERE child_id = ? ORDER BY ordinal"
    parents = [parent for (parent,) in reader.tx.rows(links, id)]
    cited = dict.fromkeys([*parents, *(item.episode_id for item in evidence if item.episode_id)])
    episodes = tuple(belief for belief in reader.beliefs_by_id(list(cited)) if belief.kind == "episode")
    status_now = BeliefStatus(reader.overdue.applied(now).status)
    return Basis(id, then.key, then.text, then, status_now, tuple(evidence), episodes)


def _entry(reader: Reader, id: str, seq: int) -> Basis:
    """With the belief that said the same, if there was one by then."""
    version, _, ordinal = id.partition(":")
    _, key, text_id, _ = EntryRows(reader.tx, reader.namespace_id).one(version, int(ordinal))
    (text,) = read_texts(reader.tx, reader.namespace_id, [text_id]).values()
    same = f"""SELECT id FROM beliefs WHERE key_text_id = ? AND {user_column(reader.tx)} = ? AND text_id = ?
               AND seq <= ? ORDER BY generation DESC LIMIT 1"""
    user = find_user(reader.tx, reader.namespace_id, entry_user(reader.tx, reader.namespace_id, version, int(ordinal)))
    key_id = find_text_id(reader.tx, reader.namespace_id, split_key(key)[0])
    belief = reader.tx.row(same, key_id or "", user, text_id, seq)
    return replace(_belief(reader, belief[0], seq), id=id) if belief else Basis(id, key, text)
