"""What rests on a belief. One walk serves both the preview and the change, so the two cannot disagree."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from memtrial_memory.beliefs.reading import Reader
from memtrial_memory.beliefs.spans import NOTHING_OVERDUE, Overdue, spans_by_id
from memtrial_memory.clock import NEVER
from memtrial_memory.db import Row, Transaction
from memtrial_memory.log.changes import Change, Fields
from memtrial_memory.records import CURRENT, ActionStatus, BeliefStatus, DecisionStatus, Impact

# A belief in any other status has already taken down what rested on it.
_STANDING = (*CURRENT, BeliefStatus.SCHEDULED, BeliefStatus.EXPIRED)
_STARTED = (ActionStatus.IN_FLIGHT, ActionStatus.NEEDS_PERSON, ActionStatus.DONE)
_LINKS = """SELECT l.seq, parent_id, child_id,
        (SELECT status FROM beliefs b WHERE b.namespace_id = l.namespace_id AND b.id = l.child_id),
        (SELECT status FROM decisions d WHERE d.namespace_id = l.namespace_id AND d.id = l.child_id)
    FROM links l WHERE relation = 'because' AND"""

Links = Mapping[str, Sequence[Row]]
"""By parent. Each starts with its change, its parent and its child."""


@dataclass
class Downstream:
    beliefs: list[str] = field(default_factory=list)
    decisions: list[str] = field(default_factory=list)
    pending: list[str] = field(default_factory=list)
    started: list[str] = field(default_factory=list)
    edges: list[tuple[str, str]] = field(default_factory=list)

    def impact(self, reader: Reader) -> Impact:
        turns = "SELECT id FROM turns WHERE namespace_id = ? AND id IN (...)"
        replies = {id for (id,) in reader.tx.rows_in(turns, reader.namespace_id, among=self.decisions)}
        replies -= {parent for parent, _ in self.edges}  # one that an action rests on is more than talk
        decisions = reader.decisions_by_id(self.decisions)
        found = Impact(
            tuple(reader.beliefs_by_id(self.beliefs)),
            tuple(decision for decision in decisions if decision.id not in replies),
            tuple(reader.actions_by_id(self.pending)),
            tuple(reader.actions_by_id(self.started)),
            tuple((parent, child) for parent, child in self.edges if child not in replies),
            tuple(decision for decision in decisions if decision.id in replies),
        )
        if not reader.user:
            return found
        children = [child for _, child in found.edges]
        hidden = set(children) - reader.visible(children)
        return replace(found, edges=tuple(edge for edge in found.edges if hidden.isdisjoint(edge)))


def blast_radius(reader: Reader, ids: Sequence[str]) -> Impact:
    roots = [reader.find(id, "beliefs")[1] for id in ids]
    return downstream(reader.tx, roots, reader.overdue, links_in_view(reader, roots)).impact(reader)


def links_in_view(reader: Reader, roots: Sequence[str]) -> Links | None:
    """For a view that walks down from a shared belief, on which every other user may have built too. Else None.

    They are found from below: from the user's own records and the shared beliefs, up through all that those rest on.
    """
    tx, namespace_id = reader.tx, reader.namespace_id
    if not reader.user or all(span.user_text_id for span in spans_by_id(tx, namespace_id, roots)):
        return None
    shared = "SELECT id FROM beliefs WHERE namespace_id = ? AND kind = 'belief' AND user_text_id = '' AND status"
    visible = f"""SELECT id FROM beliefs WHERE user_text_id = ? AND user_text_id <> ''
                  UNION ALL SELECT id FROM decisions WHERE user_text_id = ?
                  UNION ALL {shared} IN ('active', 'disputed') UNION ALL {shared} NOT IN ('active', 'disputed')"""
    frontier = {id for (id,) in tx.rows(visible, reader.user_text_id, reader.user_text_id, namespace_id, namespace_id)}
    links: dict[str, list[Row]] = {}
    seen: set[str] = set()
    while frontier:
        seen |= frontier
        for row in tx.rows_in(f"{_LINKS} child_id IN (...)", among=list(frontier)):
            links.setdefault(row[1], []).append(row)
        frontier = links.keys() - seen
    return links


def downstream(
    tx: Transaction, roots: Sequence[str], overdue: Overdue = NOTHING_OVERDUE, only: Links | None = None
) -> Downstream:
    """Everything that still stands on these beliefs, nearest first. No link leaves a namespace."""

    def below(parents: Sequence[str]) -> Iterable[Row]:
        if only is None:
            return tx.rows_in(f"{_LINKS} parent_id IN (...)", among=parents)
        return (row for parent in parents for row in only.get(parent, ()))

    found, seen, frontier = Downstream(), set(roots), list(roots)
    while frontier:
        rows, frontier = sorted(below(frontier), key=lambda row: row[:3]), []
        for _, parent, child, as_belief, as_decision in rows:
            if overdue.statuses.get(child, as_belief or as_decision) in (*_STANDING, DecisionStatus.VALID):
                found.edges.append((parent, child))
                if child not in seen:
                    seen.add(child)
                    (frontier if as_belief else found.decisions).append(child)
        found.beliefs += frontier
    # One that waits for a person and has no receipt has sent nothing, so it can still be blocked.
    actions = """SELECT seq, id, decision_id, status, status = 'needs_person' AND
            (SELECT id FROM receipts r WHERE r.namespace_id = a.namespace_id AND r.action_id = a.id) IS NULL
        FROM actions a WHERE decision_id IN (...)"""
    for _, action, decision, status, unsent in sorted(tx.rows_in(actions, among=found.decisions)):
        if status == ActionStatus.PENDING or status in _STARTED:
            found.edges.append((decision, action))
            (found.pending if status == ActionStatus.PENDING or unsent else found.started).append(action)
    return found


def cascade(change: Change, root: str) -> list[str]:
    """Invalidate all that rests on a fallen belief and block its pending actions. Returns the beliefs among them."""
    found = downstream(change.tx, [root])
    invalid: Fields = {"status": BeliefStatus.INVALID, "answers_until": NEVER, "due_at": None}
    change.update("beliefs", found.beliefs, invalid, "invalidated", root)
    change.update("decisions", found.decisions, {"status": DecisionStatus.INVALID}, "invalidated", root)
    change.update("actions", found.pending, {"status": ActionStatus.BLOCKED}, "blocked", root)
    return found.beliefs
