"""How a belief's status changes: superseded by another, withdrawn, or started and ended by the clock."""

from collections.abc import Callable, Sequence

from memtrial_memory.beliefs.cascade import cascade
from memtrial_memory.beliefs.spans import Rivalry, Span, answering, spans_by_id, spans_reaching
from memtrial_memory.clock import FOREVER, NEVER
from memtrial_memory.log.changes import Change, Fields
from memtrial_memory.log.namespace import new_id
from memtrial_memory.log.users import user_column
from memtrial_memory.records import CURRENT, BeliefStatus, Kind


def generation_row(change: Change, span: Span, source_text_id: str | None, previous_id: str | None) -> Fields:
    return {
        **span._asdict(),
        "kind": Kind.BELIEF,
        "source_text_id": source_text_id,
        "previous_id": previous_id,
        "recorded_at": change.now,
        "affirmed_at": change.now,
        "due_at": _due_at(change, span, span.status),
        "awaiting": None,
    }


def ask_latest_generation(change: Change, key_text_id: str, user_text_id: str) -> Callable[[], tuple[int, str | None]]:
    sql = f"""SELECT generation, id FROM beliefs WHERE key_text_id = ? AND {user_column(change.tx)} = ?
              ORDER BY generation DESC LIMIT 1"""
    rows = change.tx.ask(sql, key_text_id, user_text_id)
    return lambda: next(iter(rows()), (0, None))


def superseded_until(loser: Span, winner: Span) -> int:
    """Until when a belief answers once another has the present. It outlives only a winner that ends first."""
    return loser.answers_until if winner.answers_until < loser.answers_until else winner.valid_from


def supersede(change: Change, spans: Sequence[Span], winner: Span) -> None:
    """Make way for the new winner among a slot's spans."""
    losers = [span for span in spans if span.covers(change.now) and span.rank < winner.rank]
    for loser in losers:
        fields: Fields = {
            "status": BeliefStatus.SUPERSEDED,
            "answers_until": superseded_until(loser, winner),
            "due_at": None,
        }
        if loser.status != BeliefStatus.SUPERSEDED or fields["answers_until"] != loser.answers_until:
            change.update("beliefs", [loser.id], fields, "superseded", winner.id)
    for loser in losers:
        if loser.status != BeliefStatus.SUPERSEDED:
            invalidate_dependents(change, loser.id)


def withdraw(change: Change, span: Span, status: BeliefStatus) -> None:
    """The belief was wrong, so it answers for no time at all."""
    fields: Fields = {"status": status, "answers_until": NEVER, "due_at": None, "awaiting": None}
    change.update("beliefs", [span.id], fields, status)
    invalidate_dependents(change, span.id)
    if span.key_text_id and span.status in CURRENT:
        _settle_slot(change, span.rivalry, span.valid_from)


def set_status(change: Change, span: Span, status: BeliefStatus, event: str, cause: str | None = None) -> None:
    change.update("beliefs", [span.id], {"status": status, "due_at": _due_at(change, span, status)}, event, cause)


def catch_up(change: Change) -> None:
    """Bring statuses up to the clock, where a span has opened or closed since the last change."""
    if change.due_at > change.now:
        return
    due = "SELECT id FROM beliefs WHERE namespace_id = ? AND due_at IS NOT NULL AND due_at <= ?"
    ids = [id for (id,) in change.tx.rows(due, change.namespace_id, change.now)]
    slots: dict[Rivalry, int] = {}
    for span in spans_by_id(change.tx, change.namespace_id, ids):
        slots[span.rivalry] = min(slots.get(span.rivalry, change.now), span.answers_until - 1)
    for rivalry, since in slots.items():
        _advance_slot(change, spans_reaching(change.tx, rivalry, since))
    soonest = "SELECT MIN(due_at) FROM beliefs WHERE namespace_id = ? AND due_at IS NOT NULL"
    change.due_at = change.tx.rows(soonest, change.namespace_id)[0][0] or FOREVER


def _advance_slot(change: Change, spans: Sequence[Span]) -> None:
    winners = answering(spans, change.now)
    for span in spans:
        if span.answers_until <= change.now and span.status in (*CURRENT, BeliefStatus.SCHEDULED):
            set_status(change, span, BeliefStatus.EXPIRED, "expired")
    if not winners:
        return
    winner = winners[-1]
    if len(winners) > 1:
        arrived = [span for span in spans if span.status == BeliefStatus.SCHEDULED]
        supersede(change, arrived, winner)
        return
    supersede(change, spans, winner)
    (winner,) = spans_by_id(change.tx, change.namespace_id, [winner.id])
    if winner.status in (BeliefStatus.SCHEDULED, BeliefStatus.DISPUTED):
        set_status(change, winner, BeliefStatus.ACTIVE, "activated")
    elif winner.status == BeliefStatus.SUPERSEDED:
        ended = max(span.answers_until for span in spans if span.answers_until <= change.now)
        _resume(change, winner, max(ended, winner.valid_from))


def _resume(change: Change, old: Span, start: int) -> None:
    """A temporary value has run out. The one beneath goes on as a new generation, with no dependents."""
    generation = ask_latest_generation(change, old.key_text_id, old.user_text_id)()[0] + 1
    new = old._replace(id=new_id(), status=BeliefStatus.ACTIVE, valid_from=start, generation=generation)
    change.update("beliefs", [old.id], {"answers_until": start}, "superseded", new.id)
    source = "SELECT source_text_id FROM beliefs WHERE namespace_id = ? AND id = ?"
    ((source_text_id,),) = change.tx.rows(source, change.namespace_id, old.id)
    change.insert("beliefs", generation_row(change, new, source_text_id, old.id), event="resumed")
    # It rests on what the old one did, and falls at once if any of that has fallen meanwhile.
    parents = """SELECT parent_id, ordinal, (SELECT status FROM beliefs b WHERE b.namespace_id = l.namespace_id
                 AND b.id = l.parent_id) FROM links l WHERE child_id = ?"""
    for parent, ordinal, status in change.tx.rows(parents, old.id):
        change.insert("links", {"parent_id": parent, "child_id": new.id, "relation": "because", "ordinal": ordinal})
        if status not in (*CURRENT, BeliefStatus.EXPIRED):
            withdraw(change, new, BeliefStatus.INVALID)
            return


def invalidate_dependents(change: Change, belief_id: str) -> None:
    # Only a slot with other beliefs still in it needs tidying, and most have none.
    same_user = "AND o.user_text_id = b.user_text_id" * change.tx.knows_users
    shared = f"""SELECT key_text_id, {user_column(change.tx)}, slot, valid_from FROM beliefs b
                 WHERE (SELECT 1 FROM beliefs o WHERE o.key_text_id = b.key_text_id {same_user} AND o.slot = b.slot
                 AND o.answers_until > ? LIMIT 1) = 1 AND namespace_id = ? AND id IN (...)"""
    fallen = cascade(change, belief_id)
    for *rivalry, since in list(change.tx.rows_in(shared, change.now, change.namespace_id, among=fallen)):
        _settle_slot(change, Rivalry(*rivalry), since)


def _settle_slot(change: Change, rivalry: Rivalry, since: int) -> None:
    """After a current belief is withdrawn: the last side of a dispute wins it, and nothing superseded comes back."""
    spans = [span for span in spans_reaching(change.tx, rivalry, change.now) if span.covers(change.now)]
    current = [span for span in spans if span.status in CURRENT]
    if len(current) == 1 and current[0].status == BeliefStatus.DISPUTED:
        set_status(change, current[0], BeliefStatus.ACTIVE, "resolved")
    for span in spans:
        if span.status == BeliefStatus.SUPERSEDED and all(span.rank > side.rank for side in current):
            change.update("beliefs", [span.id], {"answers_until": min(since, change.now)}, "superseded")


def _due_at(change: Change, span: Span, status: str) -> int | None:
    due = span.valid_from if status == BeliefStatus.SCHEDULED else span.valid_to if status in CURRENT else FOREVER
    change.due_at = min(change.due_at, due)
    return None if due == FOREVER else due
