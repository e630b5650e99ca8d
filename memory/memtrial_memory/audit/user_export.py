"""All that is held about one user, as JSON Lines for that person to read. It has no log, so it cannot be imported."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from datetime import datetime
from typing import Any

from memtrial_memory.beliefs.reading import Reader
from memtrial_memory.log.texts import body_sql, from_json

_RESULTS = f"""SELECT {body_sql("s", "data_text_id")} FROM action_steps s
               WHERE namespace_id = ? AND action_id = ? AND kind = 'done'"""


def users_records(reader: Reader) -> Iterator[object]:
    yield {"memtrial_export": "user", "user_id": reader.user}
    for belief in reader.beliefs("ORDER BY seq, id"):
        yield _plain(asdict(belief) | {"evidence": list(map(asdict, reader.evidence(belief.id)))})
    for decision in reader.decisions("ORDER BY seq"):
        sql = "SELECT parent_id FROM links WHERE child_id = ? AND relation = 'because' ORDER BY ordinal"
        because = [parent for (parent,) in reader.tx.rows(sql, decision.id)]
        yield _plain({"kind": "decision", **asdict(decision), "because": because})
    for action in reader.actions("ORDER BY seq"):
        (result,) = reader.tx.row(_RESULTS, reader.namespace_id, action.id) or (None,)
        yield _plain({"kind": "action", **asdict(action), "result": from_json(result)})


def _plain(record: dict[str, Any]) -> object:
    return json.loads(json.dumps(record, default=datetime.isoformat))
