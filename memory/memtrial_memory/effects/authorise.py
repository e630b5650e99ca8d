"""The transaction before anything leaves the process: the decision, the policy, and then the receipt."""

from collections.abc import Iterator, Mapping

from memtrial_memory.beliefs.reading import Reader
from memtrial_memory.effects.handlers import Prepared
from memtrial_memory.effects.journal import Journal
from memtrial_memory.effects.records import Reason, Step, StepKind
from memtrial_memory.effects.recovery import as_text
from memtrial_memory.hashing import canonical_json
from memtrial_memory.log.changes import Change, seal
from memtrial_memory.log.texts import as_json, find_text_id, from_json
from memtrial_memory.records import ActionStatus, Belief, BeliefStatus


def authorise(journal: Journal, prepared: Prepared) -> Step:
    """Commit the receipt, or else block the action or hold it for approval."""
    change, execution = journal.change, journal.execution
    if not execution.decision_stands:
        return journal.add(StepKind.BLOCKED, ActionStatus.BLOCKED)
    body, subject = as_json(prepared.request, "request"), _subject(journal)
    objections = [
        *_over_limits(journal.policy.limits, prepared.amounts),
        *_repeats(journal, subject),
        *_doubts(change, execution.decision.id),
    ]
    if objections and not _approved(journal, body, prepared, objections):
        shown = {"request": from_json(body), "amounts": prepared.amounts, "objections": objections}
        return journal.add(
            StepKind.HELD, ActionStatus.NEEDS_PERSON, reason=Reason.POLICY, note=" ".join(objections), data=shown
        )
    assert journal.pinned
    request_text_id = change.text_id(body)
    receipt = {
        "action_id": execution.action.id,
        "policy_id": journal.pinned.id,
        "request_text_id": request_text_id,
        "request_hash": request_hash(change, body),
        "amounts": canonical_json(prepared.amounts),
        "subject_text_id": change.text_id(subject),
        "recorded_at": journal.now,
    }
    change.insert("receipts", receipt)
    return journal.add(StepKind.PREPARED, ActionStatus.IN_FLIGHT)


def request_hash(change: Change, body: str) -> str | None:
    """None for a request that was never stored, and so is in no receipt."""
    text_id = find_text_id(change.tx, change.namespace_id, body)
    found = change.tx.row("SELECT salt FROM texts WHERE namespace_id = ? AND id = ?", change.namespace_id, text_id)
    return seal(found[0], body) if found else None


def _over_limits(limits: Mapping[str, int], amounts: Mapping[str, int]) -> Iterator[str]:
    for unit, limit in limits.items():
        if unit not in amounts:
            yield f"The limit is in {unit}, and the handler gave no amount in {unit}."
        elif amounts[unit] > limit:
            yield f"{amounts[unit]:,} {unit} is over the limit of {limit:,}."


def _approved(journal: Journal, body: str, prepared: Prepared, objections: list[str]) -> bool:
    """An approval covers the request and the objections that the person was shown, and no others."""
    steps = journal.execution.steps
    shown = (steps[step.number - 2] for step in steps if step.kind == StepKind.APPROVED)
    return any(
        as_json(held.data["request"], "request") == body
        and held.data["amounts"] == prepared.amounts
        and set(objections) <= set(held.data["objections"])
        for held in shown
        if held.kind == StepKind.HELD and held.data
    )


def _subject(journal: Journal) -> str | None:
    action, names = journal.execution.action, journal.policy.once_per
    if not names or not isinstance(action.arguments, dict) or any(action.arguments.get(n) is None for n in names):
        return None
    return as_json([action.name, {name: as_text(action.arguments[name]) for name in names}], "subject")


def _repeats(journal: Journal, subject: str | None) -> Iterator[str]:
    """An agent that restarts and plans the same thing again gets a new action, and with it a new key."""
    change, names = journal.change, ", ".join(journal.policy.once_per)
    if names and not subject:
        yield f"The policy allows one for each {names}, which the arguments do not give."
    elif subject and (text_id := find_text_id(change.tx, change.namespace_id, subject)):
        sql = """SELECT action_id,
                 (SELECT status FROM actions a WHERE a.namespace_id = r.namespace_id AND a.id = r.action_id),
                 (SELECT 1 FROM action_steps s WHERE s.namespace_id = r.namespace_id AND s.action_id = r.action_id
                  AND s.kind = 'done' LIMIT 1)
                 FROM receipts r WHERE subject_text_id = ? ORDER BY seq DESC"""
        rows = change.tx.rows(sql, text_id)
        # 0.1.0 let a person cancel an action that the provider had confirmed.
        undone = (ActionStatus.FAILED, ActionStatus.CANCELLED)
        if earlier := [id for id, status, confirmed in rows if confirmed or status not in undone]:
            yield f"The action {earlier[0][:12]} already has a receipt for the same {names}."


def doubtful_beliefs(reader: Reader, decision_id: str) -> list[Belief]:
    """These leave a decision valid, but no new one could be made on them."""
    sql = "SELECT parent_id, relation FROM links WHERE child_id = ? ORDER BY ordinal"
    parents = [id for id, relation in reader.tx.rows(sql, decision_id) if relation == "because"]
    doubtful = (BeliefStatus.DISPUTED, BeliefStatus.EXPIRED)
    return [each for each in reader.beliefs_by_id(parents) if each.quarantined or each.status in doubtful]


def _doubts(change: Change, decision_id: str) -> Iterator[str]:
    for belief in doubtful_beliefs(Reader.of(change), decision_id):
        state = "quarantined" if belief.quarantined else belief.status
        yield f"The decision rests on the {belief.kind} {belief.id[:12]}, which is {state}."
