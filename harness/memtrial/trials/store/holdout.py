"""How much of a suite's held-out set has been used up."""

from collections.abc import Iterable

from memtrial.trials.plan import Plan
from memtrial.trials.store import TrialStore
from memtrial_memory.internal import Namespace, Transaction, now_micros


class Holdout:
    def __init__(self, namespace: Namespace, suite: str) -> None:
        self._database = namespace.database
        self._key = (namespace.id, suite)

    def spent(self) -> set[str]:
        """The ids of the held-out cases that a search has seen. They no longer test anything."""
        sql = "SELECT case_id FROM holdout_spent WHERE namespace_id = ? AND suite = ?"
        return {case_id for (case_id,) in self._database.read(lambda tx: tx.rows(sql, *self._key))}

    def spend(self, case_ids: Iterable[str]) -> None:
        rows = [(*self._key, case_id, now_micros()) for case_id in sorted(case_ids)]
        sql = "INSERT INTO holdout_spent VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
        self._database.write(lambda tx: tx.execute_many(sql, rows))

    def note_on(self, store: TrialStore, trial_id: str, plan: Plan) -> None:
        """Count this trial, once, if it runs a held-out case, and keep the count with it for its report."""
        held_out = [pair for pair in zip(plan.items, plan.subjects, strict=True) if pair[0].key.split == "holdout"]

        def count(tx: Transaction) -> int:
            if any(subject.affected for _, subject in held_out):
                tx.execute("INSERT INTO holdout_uses VALUES (?, ?, ?) ON CONFLICT DO NOTHING", *self._key, trial_id)
            sql = "SELECT count(*) FROM holdout_uses WHERE namespace_id = ? AND suite = ?"
            return int(tx.rows(sql, *self._key)[0][0])

        if held_out:
            spent = sorted(self.spent().intersection(item.case_id for item, _ in held_out))
            store.set_note(trial_id, "holdout", {"uses": self._database.write(count), "spent": spent})
