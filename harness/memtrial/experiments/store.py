"""The table of experiments. It only says which trials belong together: each trial is whole by itself."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from memtrial.trials.store.search import has_words
from memtrial_memory import InputError, Memory
from memtrial_memory.internal import FOREVER, Row, Transaction, content_hash


class ExperimentHead(NamedTuple):
    id: str
    ran_at: int
    trials: Sequence[str]
    labels: Sequence[str]
    """The control's, and then one for each trial's treatment."""
    command: str
    """The one that resumes it."""


class ExperimentStore:
    def __init__(self, memory: Memory) -> None:
        self._database, self._namespace_id = memory.namespace.database, memory.namespace.id

    def require_table(self) -> None:
        self._database.require_column("experiments", "plan_hash", "an experiment")

    def add(self, plan_hash: str, trials: Sequence[str], labels: Sequence[str], command: str) -> ExperimentHead:
        now = self._database.read(lambda tx: tx.next_stamp("experiments", "ran_at", self._namespace_id))
        head = ExperimentHead(content_hash("experiment", sorted(trials))[:12], now, trials, labels, command)
        row = (self._namespace_id, head.id, head.ran_at, plan_hash, json.dumps(trials), json.dumps(labels), command)
        sql = "INSERT INTO experiments VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
        self._database.write(lambda tx: tx.execute(sql, *row))
        return head

    def named(self, id: str) -> ExperimentHead | None:
        """By its id, or the start of that."""
        is_id = re.fullmatch("[0-9a-f]{4,12}", id)
        found = self._heads("AND id BETWEEN ? AND ?", id.ljust(12, "0"), id.ljust(12, "f")) if is_id else []
        if len({head.id for head in found}) > 1:
            raise InputError(f"More than one experiment's id starts with {id}. Give more of it.")
        return next(iter(found), None)

    def with_plan(self, plan_hash: str) -> ExperimentHead | None:
        """The latest."""
        return next(iter(self._heads("AND plan_hash = ?", plan_hash)), None)

    def latest(self, limit: int, offset: int, search: str) -> list[ExperimentHead]:
        """Each once, however often it was run. `search` looks in its labels, and in its id and its trials'."""
        matches, params = has_words(search, ("id", "trial_ids"), [("labels", "{}")])
        last_run = "SELECT MAX(ran_at) FROM experiments e WHERE e.namespace_id = ? AND e.id = experiments.id"
        return self._heads(f"AND ran_at = ({last_run}) {matches}", self._namespace_id, *params, page=(limit, offset))

    def by_trial(self) -> dict[str, ExperimentHead]:
        """For each trial that belongs to any, the latest."""
        return {trial: head for head in reversed(self._heads()) for trial in head.trials}

    def _heads(
        self, condition: str = "", *params: object, page: tuple[int, int] = (FOREVER, 0)
    ) -> list[ExperimentHead]:
        sql = f"""SELECT id, ran_at, trial_ids, labels, command FROM experiments
                  WHERE namespace_id = ? {condition} ORDER BY ran_at DESC LIMIT ? OFFSET ?"""

        def read(tx: Transaction) -> list[Row]:
            return tx.rows(sql, self._namespace_id, *params, *page) if tx.has_column("experiments", "plan_hash") else []

        return [
            ExperimentHead(id, ran_at, json.loads(trials), json.loads(labels), command)
            for id, ran_at, trials, labels, command in self._database.read(read)
        ]
