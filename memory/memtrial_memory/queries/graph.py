"""Beliefs, and the beliefs, decisions and actions that were built on them, whether or not they still stand."""

from collections.abc import Sequence
from dataclasses import dataclass

from memtrial_memory.beliefs.cascade import Links, links_in_view
from memtrial_memory.beliefs.reading import Reader
from memtrial_memory.beliefs.spans import spans_by_id
from memtrial_memory.clock import FOREVER
from memtrial_memory.log.users import user_column
from memtrial_memory.records import Action, Belief, Decision

_MOST_GENERATIONS = 8
_MOST_NODES = 60
_CHILDREN = (
    "SELECT child_id FROM links WHERE relation = 'because' AND parent_id = ? ORDER BY seq DESC LIMIT ?",
    "SELECT id FROM actions WHERE decision_id = ? ORDER BY seq DESC LIMIT ?",
)


@dataclass(frozen=True)
class Graph:
    """Related beliefs, decisions and actions, with the links that show which rests on which."""

    beliefs: tuple[Belief, ...]
    decisions: tuple[Decision, ...]
    actions: tuple[Action, ...]
    edges: tuple[tuple[str, str], ...]
    """The ids of each parent and child."""
    complete: bool
    """False if there was too much to draw. The newest dependents are then kept."""


def graph(reader: Reader, id: str) -> Graph:
    """From a belief and its neighbouring generations, or through a decision or an action's decision."""
    subject = reader.get(id)
    walk = _Walk(reader)
    if isinstance(subject, Belief):
        roots = _generations(reader, subject)
        walk.nodes |= dict.fromkeys(roots)
        walk.links = links_in_view(reader, roots)
        for root in sorted(roots, key=subject.id.__ne__):  # the subject has first call on the room
            walk.descend(root)
    else:
        decision = subject.decision_id if isinstance(subject, Action) else subject.id
        sql = "SELECT parent_id FROM links WHERE relation = 'because' AND child_id = ? ORDER BY ordinal"
        parents = [parent for (parent,) in reader.tx.rows(sql, decision)]
        shown = parents[: _MOST_NODES // 2]
        walk.nodes |= dict.fromkeys([*shown, decision, subject.id])
        walk.edges += ((parent, decision) for parent in shown)
        walk.complete = shown == parents
        walk.descend(decision)
    ids = list(walk.nodes)
    return Graph(
        tuple(reader.beliefs_by_id(ids)),
        tuple(reader.decisions_by_id(ids)),
        tuple(reader.actions_by_id(ids)),
        tuple(walk.edges),
        walk.complete,
    )


class _Walk:
    """Depth first, so that a decision which fits is drawn with its actions."""

    def __init__(self, reader: Reader) -> None:
        self.nodes: dict[str, None] = {}
        self.edges: list[tuple[str, str]] = []
        self.complete = True
        self.links: Links | None = None
        self._reader = reader

    def descend(self, parent: str) -> None:
        for sql in _CHILDREN:
            for child in self._children(sql, parent):
                if child in self.nodes:
                    self.edges.append((parent, child))
                elif len(self.nodes) < _MOST_NODES:
                    self.nodes[child] = None
                    self.edges.append((parent, child))
                    self.descend(child)
                else:
                    self.complete = False

    def _children(self, sql: str, parent: str) -> list[str]:
        reader = self._reader
        if self.links is not None and sql == _CHILDREN[0]:
            ids = [link[2] for link in sorted(self.links.get(parent, ()), key=lambda link: -link[0])]
        else:
            ids = [child for (child,) in reader.tx.rows(sql, parent, FOREVER if reader.user else _MOST_NODES)]
        if not reader.user:
            return ids
        seen = reader.visible(ids)
        return [id for id in ids if id in seen][:_MOST_NODES]


def _generations(reader: Reader, belief: Belief) -> Sequence[str]:
    sql = f"""SELECT id FROM beliefs WHERE key_text_id = ? AND {user_column(reader.tx)} = ?
              AND generation BETWEEN ? AND ? ORDER BY generation"""
    (span,), reach = spans_by_id(reader.tx, reader.namespace_id, [belief.id]), _MOST_GENERATIONS // 2
    rows = reader.tx.rows(sql, *span.rivalry[:2], belief.generation - reach, belief.generation + reach)
    return [id for (id,) in rows] or [belief.id]
