"""Where each node of a graph goes: a column for each step from belief to action, and a row beside its first parent."""

from dataclasses import dataclass

from memtrial_memory import Action, Belief, Decision, Graph

Node = Belief | Decision | Action


@dataclass(frozen=True)
class Grid:
    columns: list[str]
    rows: list[list[Node | None]]
    parents: dict[str, list[str]]


def lay_out(graph: Graph) -> Grid:
    listed: list[Node] = [*graph.beliefs, *graph.decisions, *graph.actions]
    nodes = {node.id: node for node in listed}
    parents: dict[str, list[str]] = {id: [] for id in nodes}
    for parent, child in graph.edges:
        if parent in nodes and child in nodes:
            parents[child].append(parent)
    has_derived = any(parents[belief.id] for belief in graph.beliefs)
    columns = ["Belief", *["Derived belief"] * has_derived, "Decision", "Action"]
    rows: list[list[Node | None]] = []
    placed: set[str] = set()

    def place(node: Node, row: list[Node | None] | None) -> None:
        name = "Derived belief" if isinstance(node, Belief) and parents[node.id] else type(node).__name__
        column = columns.index(name)
        if row is None or any(row[column:]):
            rows.append([None] * len(columns))
            row = rows[-1]
        row[column] = node
        placed.add(node.id)
        for child in nodes.values():
            if child.id not in placed and node.id in parents[child.id]:
                place(child, row)

    for node in nodes.values():
        if not parents[node.id]:
            place(node, None)
    return Grid(columns, rows, parents)
