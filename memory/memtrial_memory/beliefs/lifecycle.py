"""Believing, supporting, contradicting, retracting and disputing."""

from collections.abc import Sequence

from memtrial_memory.beliefs.claims import DEFAULT_CONFIDENCE, Claim, EvidenceInput, metadata_json, valid_span
from memtrial_memory.beliefs.decisions import link, require_active
from memtrial_memory.beliefs.reading import Reader
from memtrial_memory.beliefs.spans import Span, answering, span_boundaries, spans_by_id, spans_reaching
from memtrial_memory.beliefs.status_changes import (
    generation_row,
    latest_generation,
    set_status,
    supersede,
    superseded_until,
    withdraw,
)
from memtrial_memory.clock import to_micros
from memtrial_memory.errors import ConflictError, InputError, excerpt
from memtrial_memory.log.changes import Change
from memtrial_memory.log.namespace import new_id
from memtrial_memory.records import CURRENT, WITHDRAWN, BeliefStatus, Kind, Stance


def believe(
    change: Change,
    claim: Claim,
    grounds: EvidenceInput,
    because: Sequence[str] = (),
    *,
    dispute: bool = False,
    follows: str | None = None,
) -> str:
    """Reinforce the belief that already says this, or add a generation. Returns its id."""
    start, stop = valid_span(claim, change.now)
    parents = require_active(change, because)
    metadata = metadata_json(claim.metadata)
    change.store(claim.key, claim.text, metadata, grounds.text, grounds.source)
    key_id, text_id = str(change.text_id(claim.key)), str(change.text_id(claim.text))
    slot = text_id if is_multi_valued(change, key_id) else ""
    spans = spans_reaching(change.tx, key_id, slot, min(start, change.now))
    holders = answering(spans, change.now)
    metadata_id = holders[-1].metadata_text_id if claim.metadata is None and holders else change.text_id(metadata)

    alike = {
        span.id
        for span in spans
        if span.text_id == text_id and (claim.metadata is None or span.metadata_text_id == metadata_id)
    }
    if repeated := _winner_throughout(spans, alike, start, stop):
        reinforce(change, repeated, grounds, claim.confidence)
        return repeated.id

    generation, latest_id = latest_generation(change, key_id)
    if claim.metadata is None and not holders and latest_id and not slot:
        (latest,) = spans_by_id(change.tx, change.namespace_id, [latest_id])
        metadata_id = None if latest.status == BeliefStatus.ERASED else latest.metadata_text_id
    new = _first_span(change, claim)._replace(slot=slot, metadata_text_id=metadata_id, generation=generation + 1)
    new = _assign_status(change, new, spans, holders, dispute)
    if new.status in CURRENT and holders:
        latest_id = holders[-1].id
        # A value may be worked out from the one that it replaces, but not from what has just fallen with that.
        require_active(change, [parent for parent in parents if parent not in {holder.id for holder in holders}])
    row = generation_row(change, new, change.text_id(grounds.source), follows or latest_id)
    change.insert("beliefs", row, event="learned")
    grounds.record(change, new.id, Stance.TAUGHT)
    link(change, new.id, parents, "because")
    return new.id


def believe_all(change: Change, claims: Sequence[Claim], grounds: EvidenceInput) -> list[str]:
    """As `believe` for each in turn. A key's first belief has no rival, so those are written together."""
    change.store(*(text for claim in claims for text in (claim.key, claim.text, metadata_json(claim.metadata))))
    key_ids = [change.text_id(claim.key) for claim in claims]
    used = "SELECT key_text_id FROM beliefs WHERE generation = 1 AND key_text_id IN (...)"
    declared = "SELECT id FROM multi_valued_keys WHERE namespace_id = ?"
    taken = {id for (id,) in (*change.tx.rows_in(used, among=key_ids), *change.tx.rows(declared, change.namespace_id))}
    firsts: dict[int, Span] = {}
    for place, (claim, key_id) in enumerate(zip(claims, key_ids, strict=True)):
        if key_id not in taken:
            taken.add(key_id)
            firsts[place] = _assign_status(change, _first_span(change, claim), (), (), dispute=False)
    rows = (generation_row(change, span, change.text_id(grounds.source), None) for span in firsts.values())
    change.insert("beliefs", *rows, event="learned")
    change.insert(
        "evidence", *(grounds.row(change, span.id, Stance.TAUGHT) for span in firsts.values()), event="taught"
    )
    return [
        firsts[place].id if place in firsts else believe(change, claim, grounds) for place, claim in enumerate(claims)
    ]


def reinforce(change: Change, span: Span, grounds: EvidenceInput, confidence: float = DEFAULT_CONFIDENCE) -> None:
    """Repeats are rarely independent, so each removes only half of the doubt that fresh evidence would."""
    raised = round(span.confidence + (1 - span.confidence) * confidence / 2, 6)
    fields = {"confidence": max(raised, span.confidence), "affirmed_at": change.now}
    change.update("beliefs", [span.id], fields, "reinforced")
    grounds.record(change, span.id, Stance.SUPPORTED)


def support(change: Change, belief_id: str, grounds: EvidenceInput) -> str:
    """Reinforce a belief, or, if it was withdrawn, believe its text afresh."""
    span = _span(change, belief_id)
    if span.status not in WITHDRAWN:
        reinforce(change, span, grounds)
        return span.id
    old = Reader.of(change).belief(span.id)
    if old.kind != Kind.BELIEF:
        raise ConflictError(f"The {old.kind} {span.id[:12]} is {old.status}. Record a new one.")
    keeps_start = not to_micros(old.valid_from) <= change.now < span.valid_to  # it is about another time
    claim = Claim(
        old.key, old.text, DEFAULT_CONFIDENCE, old.valid_from if keeps_start else None, old.valid_to, old.metadata
    )
    return believe(change, claim, grounds, follows=span.id)


def contradict(change: Change, belief_id: str, grounds: EvidenceInput) -> str:
    return _withdraw(change, belief_id, grounds, BeliefStatus.REVISED, Stance.CONTRADICTED)


def retract(change: Change, belief_id: str, grounds: EvidenceInput) -> str:
    return _withdraw(change, belief_id, grounds, BeliefStatus.RETRACTED, Stance.RETRACTED)


def resolve(change: Change, winner_id: str, grounds: EvidenceInput) -> str:
    """End a dispute. The other sides are revised."""
    winner = _span(change, winner_id)
    if winner.status != BeliefStatus.DISPUTED:
        raise ConflictError(f"The belief {winner.id[:12]} is {winner.status}, so there is no dispute for it to win.")
    for side in spans_reaching(change.tx, winner.key_text_id, winner.slot, change.now):
        if side.status == BeliefStatus.DISPUTED and side.id != winner.id:
            _withdraw(change, side.id, grounds, BeliefStatus.REVISED, Stance.RESOLVED)
    grounds.record(change, winner.id, Stance.RESOLVED)
    return winner.id


def set_quarantine(change: Change, belief_id: str, grounds: EvidenceInput, quarantined: bool) -> str:
    span = _span(change, belief_id)
    if bool(span.quarantined) != quarantined:
        stance = Stance.QUARANTINED if quarantined else Stance.UNQUARANTINED
        change.update("beliefs", [span.id], {"quarantined": int(quarantined)}, stance)
        grounds.record(change, span.id, stance)
    return span.id


def declare_multi_valued(change: Change, key: str) -> None:
    key_id = str(change.text_id(key))
    if is_multi_valued(change, key_id):
        return
    spans = spans_reaching(change.tx, key_id, "", change.now)
    held = [span for span in spans if span.status != BeliefStatus.SUPERSEDED]
    if any(span.status != BeliefStatus.ACTIVE for span in spans):
        raise ConflictError(
            f'"{excerpt(key)}" is disputed or has a value for a later time. Settle that before it can hold several.'
        )
    change.insert("multi_valued_keys", {"id": key_id}, event="declared")
    for span in held:
        change.update("beliefs", [span.id], {"slot": span.text_id}, "declared")


def is_multi_valued(change: Change, key_text_id: str) -> bool:
    sql = "SELECT 1 FROM multi_valued_keys WHERE namespace_id = ? AND id = ?"
    return change.tx.row(sql, change.namespace_id, key_text_id) is not None


def _first_span(change: Change, claim: Claim) -> Span:
    """The claim as its key's first generation, with no status yet."""
    key_id, text_id = str(change.text_id(claim.key)), str(change.text_id(claim.text))
    metadata_id, (start, stop) = change.text_id(metadata_json(claim.metadata)), valid_span(claim, change.now)
    return Span(new_id(), key_id, "", text_id, metadata_id, "", float(claim.confidence), start, stop, stop, 1, 0)


def _winner_throughout(spans: Sequence[Span], alike: set[str], start: int, stop: int) -> Span | None:
    """The last of the `alike` spans to answer, if one of them answers at every moment of [start, stop)."""
    winner = None
    for moment in span_boundaries(spans, start, stop) if alike else ():
        winner = next((span for span in answering(spans, moment) if span.id in alike), None)
        if winner is None:
            break
    return winner


def _assign_status(change: Change, new: Span, spans: Sequence[Span], holders: Sequence[Span], dispute: bool) -> Span:
    """Give a new span its status. If it is now the current value, supersede or dispute the others."""
    if new.valid_from > change.now:
        return new._replace(status=BeliefStatus.SCHEDULED)
    if not new.covers(change.now):
        overtaken = holders and holders[-1].rank > new.rank
        return new._replace(status=BeliefStatus.SUPERSEDED if overtaken else BeliefStatus.EXPIRED)
    if holders and not new.slot and (dispute or (len(holders) > 1 and new.rank > holders[-1].rank)):
        if len(holders) == 1:
            set_status(change, holders[0], BeliefStatus.DISPUTED, "disputed", new.id)
        # What was superseded stays so, even if a side that began before it goes on to win.
        for span in spans:
            if span.status == BeliefStatus.SUPERSEDED and span.covers(change.now):
                change.update("beliefs", [span.id], {"answers_until": holders[-1].valid_from}, "superseded")
        return new._replace(status=BeliefStatus.DISPUTED)
    if holders and holders[-1].rank > new.rank:
        until = holders[-1].valid_from if len(holders) > 1 else superseded_until(new, holders[-1])
        return new._replace(status=BeliefStatus.SUPERSEDED, answers_until=until)
    supersede(change, spans, new)
    return new._replace(status=BeliefStatus.ACTIVE)


def _withdraw(change: Change, belief_id: str, grounds: EvidenceInput, status: BeliefStatus, stance: Stance) -> str:
    span = _span(change, belief_id)
    if span.status not in WITHDRAWN:
        withdraw(change, span, status)
    grounds.record(change, span.id, stance)
    return span.id


def _span(change: Change, belief_id: str) -> Span:
    _, whole_id = Reader.of(change).find(belief_id, "beliefs")
    (span,) = spans_by_id(change.tx, change.namespace_id, [whole_id])
    if span.status == BeliefStatus.ERASED:
        raise InputError(f"The belief {whole_id[:12]} has been erased, so nothing more can be said of it.")
    return span
