"""The table of ablations: what each one found, less its patch."""

import json
from dataclasses import asdict, dataclass, fields
from datetime import datetime

from memtrial.ablation.record import AblatedEntry, AblationRecord, EntryEvidence
from memtrial.ablation.results import Ablation
from memtrial.arms.blocks import to_spans
from memtrial.results import as_trial
from memtrial.trials.store import WHOLE, TrialStore
from memtrial.trials.store.search import has_words
from memtrial.verdicts.words import Gate
from memtrial_memory import Memory, NotFoundError, Version
from memtrial_memory.internal import Row, Transaction, excerpt, from_micros, lock_head, new_id, storable

_NOT_IN_BODY = ("entries", "gate", "trial", "patch", "patch_folder")


@dataclass(frozen=True)
class AblationSummary:
    id: str
    suite: str
    memory: str
    """As it was named."""
    gate: Gate
    headline: str
    trial: str | None
    """Of the last smaller memory that was tried."""
    ran_at: datetime


class AblationStore:
    """A store that its owner has not upgraded keeps none."""

    def __init__(self, memory: Memory) -> None:
        self._memory, self._database, self._namespace_id = memory, memory.namespace.database, memory.namespace.id

    def add(self, ablation: AblationRecord, whole: Version) -> None:
        body = {each.name: getattr(ablation, each.name) for each in fields(ablation) if each.name not in _NOT_IN_BODY}
        body["entries"] = list(map(asdict, ablation.entries))
        block, id = (self._namespace_id, whole.id, WHOLE), new_id()[:12]
        names = (storable(ablation.suite), storable(ablation.memory))
        found = (ablation.gate.value, ablation.headline, ablation.trial and ablation.trial.id, json.dumps(body))

        def insert(tx: Transaction) -> None:
            lock_head(tx, self._namespace_id)  # so that it comes wholly before or after an erasure
            if self._memory.versions.remainder_in(tx, whole.id) != whole.id:
                return
            spans = json.dumps(to_spans(range(len(whole.entries))))
            tx.execute("INSERT INTO blocks VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING", *block, spans)
            now = tx.next_stamp("ablations", "ran_at", self._namespace_id)
            sql = f"INSERT INTO ablations VALUES ({'?, ' * 10}?) ON CONFLICT DO NOTHING"
            tx.execute(sql, self._namespace_id, id, now, whole.id, WHOLE, *names, *found)

        if self._database.read(_has_table):
            self._database.write(insert)

    def latest(self, limit: int, offset: int, search: str) -> list[AblationSummary]:
        matches, params = has_words(search, ("id", "suite", "label"))
        columns = "id, suite, label, gate, headline, trial_id, ran_at"
        rows = self._rows(columns, f"{matches} ORDER BY ran_at DESC LIMIT ? OFFSET ?", *params, limit, offset)
        return [
            AblationSummary(id, suite, label, Gate(gate), headline, trial, from_micros(ran_at))
            for id, suite, label, gate, headline, trial, ran_at in rows
        ]

    def read(self, id: str) -> Ablation:
        if not (rows := self._rows("gate, trial_id, body", "AND id = ?", storable(id))):
            raise NotFoundError(f'There is no ablation "{excerpt(id)}". One goes when a text of its memory is erased.')
        ((gate, trial_id, stored),), trials = rows, TrialStore(self._memory)
        body = json.loads(stored)
        entries = [
            AblatedEntry(**entry | {"evidence": [EntryEvidence(**each) for each in entry["evidence"]]})
            for entry in body.pop("entries")
        ]
        trial = as_trial(trials.read(trial_id)) if trial_id and trials.head(trial_id).pruned_at is None else None
        return Ablation(**body, entries=entries, gate=Gate(gate), trial=trial, patch=None, patch_folder=None)

    def _rows(self, columns: str, condition: str, *params: object) -> list[Row]:
        sql = f"SELECT {columns} FROM ablations WHERE namespace_id = ? {condition}"
        return self._database.read(lambda tx: tx.rows(sql, self._namespace_id, *params) if _has_table(tx) else [])


def _has_table(tx: Transaction) -> bool:
    return tx.has_column("ablations", "body")
