"""A worker's transactions after `authorise`. Each is given a journal whose fence has been checked."""

import random

from memtrial_memory.beliefs.reading import Reader
from memtrial_memory.effects.authorise import request_hash
from memtrial_memory.effects.handlers import Prepared
from memtrial_memory.effects.journal import Journal
from memtrial_memory.effects.leases import release_lease
from memtrial_memory.effects.reading import HAS_RECEIPT, WAITING
from memtrial_memory.effects.records import Execution, Reason, Step, StepKind
from memtrial_memory.effects.recovery import Situation, applies, choose, plain_arguments, warning_filter
from memtrial_memory.engine import Engine
from memtrial_memory.log.changes import Change
from memtrial_memory.log.texts import as_json
from memtrial_memory.log.users import decisions_user
from memtrial_memory.recall.search import Query
from memtrial_memory.records import ActionStatus, Kind

_WARNINGS_KEPT = 5
_FIRST_PAUSE = 1.0
_LONGEST_PAUSE = 300.0
_LONGEST_ASKED_PAUSE = 3600.0


def situation_of(execution: Execution, **facts: bool) -> Situation:
    action = execution.action
    return Situation(action.name, execution.state, plain_arguments(action.arguments), **facts)


def person_said_resend(execution: Execution) -> bool:
    """A person's word is good for one dispatch."""
    said = [step.data for step in execution.steps if step.kind in (StepKind.RECONCILED, StepKind.DISPATCHED)]
    return said[-1:] == ["resend"]


def recover(journal: Journal, engine: Engine, query: Query, rebuilt: Prepared | None, timeout: float) -> Step:
    """`rebuilt` is the request that the handler would make now. Recall runs under the head, like any quarantine."""
    change, execution = journal.change, journal.execution
    if not execution.receipt and not execution.decision_stands:
        return journal.add(StepKind.BLOCKED, ActionStatus.BLOCKED, window=execution.state.window)
    digest = request_hash(change, as_json(rebuilt.request, "request")) if rebuilt else None
    situation = situation_of(
        execution,
        decision_fell=not execution.decision_stands,
        erased=journal.erased,
        request_differs=bool(execution.receipt and execution.receipt.request_hash != digest),
        key_expired=journal.key_may_expire(timeout),
        out_of_attempts=execution.attempts > journal.policy.max_attempts,
        person_said_resend=person_said_resend(execution),
    )
    # Only warnings are searched, so no number of reassuring memories can crowd one out.
    kinds, where = (Kind.BELIEF, Kind.EPISODE), warning_filter(situation.state)
    reader = Reader(
        change.tx,
        change.namespace_id,
        user=decisions_user(change.tx, change.namespace_id, execution.action.decision_id),
    )
    hits = engine.search.run(reader, query, _WARNINGS_KEPT, kinds, where, situation.scope)
    evidence = {hit.id: round(hit.score, 4) for hit in hits if applies(hit.metadata, situation)}
    choice = choose(situation, [hit.metadata for hit in hits])
    if choice.reason:
        return journal.escalate(choice.reason, evidence=evidence)
    return journal.add(choice.kind, window=situation.state.window, evidence=evidence)


def dispatch(journal: Journal, timeout: float) -> Step:
    """The last check before sending. The worker may have stalled for any length of time since its last."""
    execution = journal.execution
    if journal.erased:
        return journal.escalate(Reason.ERASED)
    if not execution.decision_stands:
        return journal.escalate(Reason.DECISION_FELL)
    if execution.count(StepKind.DISPATCHED) and journal.key_may_expire(timeout) and not person_said_resend(execution):
        return journal.escalate(Reason.KEY_EXPIRED)
    return journal.add(StepKind.DISPATCHED)


def settle(journal: Journal, result: object) -> Step:
    if journal.execution.decision_stands:
        return journal.add(StepKind.DONE, ActionStatus.DONE, data=result)
    journal.add(StepKind.DONE, data=result)
    return journal.escalate(Reason.DECISION_FELL)


def decline(journal: Journal, why: str) -> Step:
    """A refusal speaks for its own call. An earlier one, whose answer was lost, may have gone through."""
    execution = journal.execution
    if not execution.receipt and not execution.decision_stands:
        return journal.add(StepKind.BLOCKED, ActionStatus.BLOCKED)
    if execution.count(StepKind.DISPATCHED) > 1:
        return journal.escalate(Reason.DECLINED_RESEND, why)
    return journal.add(StepKind.FAILED, ActionStatus.FAILED, note=why)


def postpone(journal: Journal, why: str, at_least: float | None) -> Step:
    execution = journal.execution
    if not execution.decision_stands:
        if execution.receipt:
            return journal.escalate(Reason.DECISION_FELL, why)
        return journal.add(StepKind.BLOCKED, ActionStatus.BLOCKED)
    if execution.attempts >= journal.policy.max_attempts:
        return journal.escalate(Reason.ATTEMPTS, why)
    backoff = min(_FIRST_PAUSE * 2 ** (execution.attempts - 1), _LONGEST_PAUSE) * random.uniform(0.5, 1)
    release_lease(journal, max(backoff, min(at_least or 0, _LONGEST_ASKED_PAUSE)))
    return journal.add(StepKind.POSTPONED, note=why)


def actions_to_block(reader: Reader) -> list[str]:
    """What is left behind: erasure blocks only pending actions, and the cascade knows nothing of leases."""
    held = f"""SELECT id FROM actions r WHERE namespace_id = ? AND {WAITING} AND NOT {HAS_RECEIPT} AND 'invalid' =
               (SELECT status FROM decisions d WHERE d.namespace_id = r.namespace_id AND d.id = r.decision_id)"""
    leased = """SELECT action_id FROM leases l WHERE namespace_id = ? AND 'blocked' =
                (SELECT status FROM actions a WHERE a.namespace_id = l.namespace_id AND a.id = l.action_id)
                AND expires_at <= ?"""
    tx, namespace_id = reader.tx, reader.namespace_id
    return [id for (id,) in (*tx.rows(held, namespace_id), *tx.rows(leased, namespace_id, tx.now()))]


def block_actions(change: Change) -> None:
    for id in actions_to_block(Reader.of(change)):
        Journal(change, id, change.seq).add(StepKind.BLOCKED, ActionStatus.BLOCKED)
