"""Believing, supporting, contradicting, retracting and disputing."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from memtrial_memory.beliefs.claims import DEFAULT_CONFIDENCE, Claim, EvidenceInput, metadata_json, valid_span
from memtrial_memory.beliefs.decisions import link, require_active
from memtrial_memory.beliefs.owners import only_owner, owners_of
from memtrial_memory.beliefs.reading import Reader
from memtrial_memory.beliefs.spans import Rivalry, Span, answering, span_boundaries, spans_by_id, spans_reaching
from memtrial_memory.beliefs.status_changes import (
    ask_latest_generation,
    generation_row,
    set_status,
    supersede,
    superseded_until,
    withdraw,
)
from memtrial_memory.clock import to_micros
from memtrial_memory.entries import TOMBSTONE
from memtrial_memory.errors import ConflictError, InputError, excerpt
from memtrial_memory.hashing import content_hash
from memtrial_memory.log.changes import Change
from memtrial_memory.log.namespace import new_id
from memtrial_memory.log.users import SHARED, as_users, user_column, user_of, user_text
from memtrial_memory.records import CURRENT, WITHDRAWN, BeliefStatus, Kind, Stance


def believe(
    change: Change,
    claim: Claim,
    grounds: EvidenceInput,
    because: Sequence[str] = (),
    *,
    dispute: bool = False,
    follows: str | None = None,
    exact: bool = False,
    kept_source: str = "",
) -> str:
    """Reinforce the belief that already says this, or add a generation. Returns its id.

    A claim that names no user acts on the key's one owner. With `exact` it is about the shared belief alone, and
    its key is not trimmed. A new generation has `kept_source` if the evidence names no source.
    """
    claim = _as_stored(change, claim, exact)
    start, stop = valid_span(claim, change.now)
    parents = require_active(change, because)
    metadata = metadata_json(claim.metadata)
    user = change.user or user_of(claim.metadata)
    owner = user_text(user) if change.tx.knows_users else None
    change.store(claim.key, claim.text, metadata, owner, grounds.text, grounds.source)
    key_id, text_id = str(change.text_id(claim.key)), str(change.text_id(claim.text))
    if user or exact or claim.metadata is not None:
        user_id = change.user_text_id(user)
    else:
        user_id = only_owner(change.tx, claim.key, key_id, change.now)
    declared, latest = _ask_declared(change, key_id, user_id), ask_latest_generation(change, key_id, user_id)
    spans = spans_reaching(change.tx, Rivalry(key_id, user_id, ""), min(start, change.now))
    if slot := text_id if declared() else "":
        spans = spans_reaching(change.tx, Rivalry(key_id, user_id, slot), min(start, change.now))
    holders = answering(spans, change.now)
    metadata_id = holders[-1].metadata_text_id if claim.metadata is None and holders else change.text_id(metadata)

    alike = {
        span.id
        for span in spans
        if span.text_id == text_id and (claim.metadata is None or span.metadata_text_id == metadata_id)
    }
    if repeated := winner_throughout(spans, alike, start, stop):
        reinforce(change, repeated, grounds, claim.confidence)
        return repeated.id

    generation, latest_id = latest()
    if claim.metadata is None and not holders and latest_id and not slot:
        (last,) = spans_by_id(change.tx, change.namespace_id, [latest_id])
        metadata_id = None if last.status == BeliefStatus.ERASED else last.metadata_text_id
    new = _first_span(change, claim)._replace(
        slot=slot, metadata_text_id=metadata_id or user_id or None, generation=generation + 1, user_text_id=user_id
    )
    new = _assign_status(change, new, spans, holders, dispute)
    if new.status == BeliefStatus.ACTIVE and claim.metadata is not None and not (user_id or exact or spans):
        latest_id = _take_over(change, new) or latest_id
    if new.status in CURRENT and holders:
        latest_id = holders[-1].id
        # A value may be worked out from the one that it replaces, but not from what has just fallen with that.
        require_active(change, [parent for parent in parents if parent not in {holder.id for holder in holders}])
    row = generation_row(change, new, change.text_id(grounds.source or kept_source), follows or latest_id)
    change.insert("beliefs", row, event="learned")
    grounds.record(change, new.id, Stance.TAUGHT)
    link(change, new.id, parents, "because")
    return new.id


def believe_all(change: Change, claims: Sequence[Claim], grounds: EvidenceInput, exact: bool = False) -> list[str]:
    """As `believe` for each in turn. A key's first belief has no rival, so those are written together."""
    claims = [_as_stored(change, claim, exact) for claim in claims]
    users = [change.user or user_of(claim.metadata) for claim in claims]
    change.store(*(text for claim in claims for text in (claim.key, claim.text, metadata_json(claim.metadata))))
    change.store(*map(user_text, set(users) if change.tx.knows_users else ()))
    pairs = [(str(change.text_id(c.key)), change.user_text_id(user)) for c, user in zip(claims, users, strict=True)]
    taken = _used_keys(change, pairs)
    unscoped = {key for key, user in pairs if not user}
    declared = {
        id for (id,) in change.tx.rows("SELECT id FROM multi_valued_keys WHERE namespace_id = ?", change.namespace_id)
    }
    firsts: dict[int, Span] = {}
    for place, (key, user) in enumerate(pairs):
        # Whom a claim with no user means depends on the order, so such a key has at most one belief written early.
        pair = (key, SHARED if key in unscoped else user)
        if pair not in taken and (not declared or declared.isdisjoint((key, _declaration(key, user)))):
            firsts[place] = _assign_status(change, _first_span(change, claims[place]), (), (), dispute=False)
        taken.add(pair)
    rows = (generation_row(change, span, change.text_id(grounds.source), None) for span in firsts.values())
    change.insert("beliefs", *rows, event="learned")
    change.insert(
        "evidence", *(grounds.row(change, span.id, Stance.TAUGHT) for span in firsts.values()), event="taught"
    )
    return [
        firsts[place].id if place in firsts else believe(change, claim, grounds, exact=exact)
        for place, claim in enumerate(claims)
    ]


def _used_keys(change: Change, pairs: Sequence[tuple[str, str]]) -> set[tuple[str, str]]:
    """Those of these keys and users that have had a belief. With SHARED, anyone's counts."""
    keys_of: dict[str, list[str]] = {}
    for key, user in dict.fromkeys(pairs):
        keys_of.setdefault(user, []).append(key)
    used = set()
    for user, keys in keys_of.items():
        sql = (
            f"SELECT DISTINCT key_text_id FROM beliefs WHERE {'user_text_id = ? AND ' * bool(user)}key_text_id IN (...)"
        )
        used |= {(key, user) for (key,) in change.tx.rows_in(sql, *filter(None, [user]), among=keys)}
    return used


def _as_stored(change: Change, claim: Claim, exact: bool) -> Claim:
    if not exact and (key := Reader.of(change).stored_key(claim.key)) != claim.key:
        claim = replace(claim, key=key)
    if change.user and claim.metadata is not None:
        return replace(claim, metadata=as_users(claim.metadata, change.user))
    return claim


def _take_over(change: Change, shared: Span) -> str | None:
    """Metadata with no user, for a key that just one user holds, makes that user's belief everyone's."""
    owner, *others = owners_of(change.tx, shared.key_text_id, change.now)
    if others or owner == SHARED:
        return None
    spans = spans_reaching(change.tx, shared.rivalry._replace(user_text_id=owner), change.now)
    supersede(change, spans, shared._replace(generation=max((span.generation for span in spans), default=0) + 1))
    return next((span.id for span in answering(spans, change.now)), None)


def reinforce(change: Change, span: Span, grounds: EvidenceInput, confidence: float = DEFAULT_CONFIDENCE) -> None:
    """Repeats are rarely independent, so each removes only half of the doubt that fresh evidence would."""
    raised = round(span.confidence + (1 - span.confidence) * confidence / 2, 6)
    fields = {"confidence": max(raised, span.confidence), "affirmed_at": change.now}
    change.update("beliefs", [span.id], fields, "reinforced")
    grounds.record(change, span.id, Stance.SUPPORTED)


def support(change: Change, belief_id: str, grounds: EvidenceInput) -> str:
    """Reinforce a belief, or, if it was withdrawn, believe its text afresh."""
    span = own_span(change, belief_id)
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
    source = "" if old.source == TOMBSTONE else old.source
    return believe(change, claim, grounds, follows=span.id, exact=True, kept_source=source)


def contradict(change: Change, belief_id: str, grounds: EvidenceInput) -> str:
    return _withdraw(change, belief_id, grounds, BeliefStatus.REVISED, Stance.CONTRADICTED)


def retract(change: Change, belief_id: str, grounds: EvidenceInput) -> str:
    return _withdraw(change, belief_id, grounds, BeliefStatus.RETRACTED, Stance.RETRACTED)


def resolve(change: Change, winner_id: str, grounds: EvidenceInput) -> str:
    """End a dispute. The other sides are revised."""
    winner = own_span(change, winner_id)
    if winner.status != BeliefStatus.DISPUTED:
        raise ConflictError(f"The belief {winner.id[:12]} is {winner.status}, so there is no dispute for it to win.")
    for side in spans_reaching(change.tx, winner.rivalry, change.now):
        if side.status == BeliefStatus.DISPUTED and side.id != winner.id:
            _withdraw(change, side.id, grounds, BeliefStatus.REVISED, Stance.RESOLVED)
    grounds.record(change, winner.id, Stance.RESOLVED)
    return winner.id


def set_quarantine(change: Change, belief_id: str, grounds: EvidenceInput, quarantined: bool) -> str:
    span = own_span(change, belief_id)
    if bool(span.quarantined) != quarantined:
        stance = Stance.QUARANTINED if quarantined else Stance.UNQUARANTINED
        change.update("beliefs", [span.id], {"quarantined": int(quarantined)}, stance)
        grounds.record(change, span.id, stance)
    return span.id


def declare_multi_valued(change: Change, key: str, user: str = "") -> None:
    """For one user, or for all."""
    tx, key_id, user_id = change.tx, str(change.text_id(key)), change.user_text_id(change.user or user)
    if is_multi_valued(change, key_id, user_id):
        return
    sql = f"SELECT DISTINCT {user_column(tx)} FROM beliefs WHERE key_text_id = ?"
    users = [user_id] if user_id else [each for (each,) in tx.rows(sql, key_id)]
    spans = [span for each in users for span in spans_reaching(tx, Rivalry(key_id, each, ""), change.now)]
    if any(span.status != BeliefStatus.ACTIVE for span in spans):
        raise ConflictError(
            f'"{excerpt(key)}" is disputed or has a value for a later time. Settle that before it can hold several.'
        )
    change.insert("multi_valued_keys", {"id": _declaration(key_id, user_id)}, event="declared")
    for span in spans:
        change.update("beliefs", [span.id], {"slot": span.text_id}, "declared")


def is_multi_valued(change: Change | Reader, key_text_id: str, user_text_id: str) -> bool:
    return bool(_ask_declared(change, key_text_id, user_text_id)())


def _ask_declared(change: Change | Reader, key_text_id: str, user_text_id: str) -> Callable[[], object]:
    """The answer is true if the key is multi-valued."""
    sql = "SELECT 1 FROM multi_valued_keys WHERE namespace_id = ? AND id IN (?, ?)"
    return change.tx.ask(sql, change.namespace_id, key_text_id, _declaration(key_text_id, user_text_id))


def _declaration(key_text_id: str, user_text_id: str) -> str:
    return content_hash(key_text_id, user_text_id) if user_text_id else key_text_id


def _first_span(change: Change, claim: Claim) -> Span:
    """The claim as its key's first generation, with no status yet."""
    key_id, text_id = str(change.text_id(claim.key)), str(change.text_id(claim.text))
    metadata_id, (start, stop) = change.text_id(metadata_json(claim.metadata)), valid_span(claim, change.now)
    user_id, confidence = change.user_text_id(change.user or user_of(claim.metadata)), float(claim.confidence)
    metadata_id = metadata_id or user_id or None  # the user's text is itself metadata
    return Span(new_id(), key_id, "", text_id, metadata_id, "", confidence, start, stop, stop, 1, 0, user_id)


def winner_throughout(spans: Sequence[Span], alike: set[str], start: int, stop: int) -> Span | None:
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
    span = own_span(change, belief_id)
    if span.status not in WITHDRAWN:
        withdraw(change, span, status)
    grounds.record(change, span.id, stance)
    return span.id


def own_span(change: Change, belief_id: str) -> Span:
    _, whole_id = Reader.of(change).find(belief_id, "beliefs")
    (span,) = spans_by_id(change.tx, change.namespace_id, [whole_id])
    if change.user and span.user_text_id != change.user_text_id(change.user):
        raise InputError(f"The belief {whole_id[:12]} is shared by all users, so one user's view cannot change it.")
    if span.status == BeliefStatus.ERASED:
        raise InputError(f"The belief {whole_id[:12]} has been erased, so nothing more can be said of it.")
    return span
