"""Erasing what memory systems made of users' histories: their builds, and the trial runs that were given their hits."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from memtrial_memory.audit.erase_targets import EraseRequest, Phrase
from memtrial_memory.audit.tables import Table
from memtrial_memory.db import Transaction
from memtrial_memory.log.changes import Change
from memtrial_memory.log.users import user_of

TABLES = ("builds", "runs", "trial_notes")
_NOTES = "FROM trial_notes WHERE namespace_id = ? AND kind = ?"


class BuildTargets:
    """A case loses all the runs of an arm or none, since those that were left would be no fair sample."""

    def __init__(
        self, tx: Transaction, namespace_id: str, request: EraseRequest, tables: Sequence[Table], user: str
    ) -> None:
        self._namespace_id, self._request, self._user = namespace_id, request, user
        self._phrase = Phrase(request.containing) if request.containing else None
        self.builds: list[str] = []
        self.trials: set[str] = set()
        """Those that lose runs or diagnoses."""
        self._arms: set[tuple[str, int, str]] = set()
        if (request.where or self._phrase) and any(table.name == "builds" for table in tables):
            self._find(tx)

    def __bool__(self) -> bool:
        return bool(self.builds or self.trials)

    def delete(self, change: Change) -> None:
        tx, namespace_id = change.tx, self._namespace_id
        tx.execute_in("DELETE FROM builds WHERE namespace_id = ? AND id IN (...)", namespace_id, among=self.builds)
        tx.execute_many(
            "DELETE FROM runs WHERE namespace_id = ? AND trial_id = ? AND ordinal = ? AND arm = ?",
            [(namespace_id, *arm) for arm in sorted(self._arms)],
        )
        # The mark tells reports why runs are missing. Every trial has a note of warnings, whose keys it borrows.
        mark = f"""INSERT INTO trial_notes SELECT namespace_id, trial_id, 'erased', control_id, treatment_id, block_id,
                   'true' {_NOTES} AND trial_id IN (...) ON CONFLICT DO NOTHING"""
        tx.execute_in(mark, namespace_id, "warnings", among=sorted({trial for trial, _, _ in self._arms}))
        tx.execute_in(f"DELETE {_NOTES} AND trial_id IN (...)", namespace_id, "diagnoses", among=sorted(self.trials))
        # A build's id is a hash of its user's history, so the log gets only their number.
        change.log("builds", [namespace_id] if self.builds else [], {"count": len(self.builds)}, "erased")
        change.log("trials", sorted(self.trials), {}, "erased")

    def _find(self, tx: Transaction) -> None:
        texts = "hits, stored" if self._phrase else "'{}', '{}'"
        sql = f"SELECT id, scope, {texts} FROM builds WHERE namespace_id = ?"
        for id, scope, *bodies in tx.stream(sql, self._namespace_id):
            if self._matches(json.loads(scope), map(json.loads, bodies)):
                self.builds.append(id)
        sql = "SELECT trial_id, ordinal, arm, retrieval FROM runs WHERE namespace_id = ? AND retrieval IS NOT NULL"
        for trial, ordinal, arm, body in tx.stream(sql, self._namespace_id):
            retrieval = json.loads(body)
            if self._matches(retrieval["scope"], retrieval["hits"]):
                self._arms.add((trial, ordinal, arm))
        self.trials = {trial for trial, _, _ in self._arms}
        for trial, body in tx.rows(f"SELECT trial_id, body {_NOTES}", self._namespace_id, "diagnoses"):
            if self._matches({}, (each.get("entry") for each in json.loads(body) or ())):
                self.trials.add(trial)

    def _matches(self, scope: Mapping[str, str], values: Iterable[Any]) -> bool:
        if self._user not in ("", user_of(scope)):
            return False
        if self._request.has(scope):
            return True
        return self._phrase is not None and any(map(self._phrase.is_in, _texts([scope, *values])))


def _texts(value: Any) -> Iterator[str]:
    """Without the names that memtrial gives to the parts."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _texts(member)
