"""Changes that a wrong clock dated in the future. They stay in the chain, and a later change disowns their dates."""

import json

from memtrial_memory.db import Transaction
from memtrial_memory.log.changes import Change

_EVENT = "rewound"


def record_rewind(change: Change, first_misdated: int) -> None:
    change.log("heads", [change.namespace_id], {"first_misdated": first_misdated}, _EVENT)


def well_dated(tx: Transaction, namespace_id: str) -> str:
    """More of a WHERE clause on `changes`. What it leaves out counts as having happened at the rewind."""
    rewinds = tx.rows("SELECT seq, fields FROM events WHERE row_id = ? AND event = ?", namespace_id, _EVENT)
    spans = ((int(json.loads(fields)["first_misdated"]), seq - 1) for seq, fields in rewinds)
    return "".join(f" AND seq NOT BETWEEN {first} AND {last}" for first, last in spans)
