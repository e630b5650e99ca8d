"""Freeing the runs of old trials. Their verdicts, reviews and versions stay."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

from memtrial.trials.store import WHOLE
from memtrial.trials.store.lease import TrialLease, clear_expired_leases
from memtrial_agents.systems.retrieval import read_retrieval
from memtrial_memory import InputError, Memory
from memtrial_memory.internal import DAY, ForbiddenError, Transaction, compact_versions, lock_head

_ROWS_A_TRANSACTION = 2000
_OF_TRIAL = "FROM runs WHERE namespace_id = ? AND trial_id = ?"
# They quote users' memories, and erasure finds a user's through the runs.
_BLANK_DIAGNOSES = "UPDATE trial_notes SET body = 'null' WHERE namespace_id = ? AND trial_id = ? AND kind = 'diagnoses'"
_OLD_ABLATION_RUNS = "FROM ablation_runs WHERE namespace_id = ? AND graded_at < ?"


@dataclass(frozen=True)
class Pruned:
    """What `prune` freed, or in a dry run would free."""

    trials: Sequence[str]
    """The ids of the trials whose runs were deleted."""
    runs: int
    kept: Sequence[str]
    """The ids of old trials that stay whole, because a review or a ref needs them or they are running."""
    entries: int = 0
    """Rows of versions that now share their entries with another version. A dry run does not count them."""
    bytes: int | None = None
    """How much smaller an SQLite store is. None in a dry run, and on a server, which reuses the space itself."""
    warnings: Sequence[str] = ()
    builds: int = 0
    """The old builds of memory systems that no remaining trial rests on."""
    ablation_runs: int = 0
    """The old runs of ablations' searches that were deleted."""


def prune_trials(memory: Memory, older_than: float, dry_run: bool) -> Pruned:
    if isinstance(older_than, bool) or not isinstance(older_than, int | float) or not 0 <= older_than <= 100_000:
        raise InputError(f"The age to prune at must be a number of days from 0 to 100,000, not {older_than!r}.")
    now = memory.namespace.database.read(lambda tx: tx.stamp())
    return _Pruner(memory, now - int(older_than * DAY)).run(dry_run)


class _Pruner:
    """A trial is marked first and emptied afterwards, so a later prune finishes what a killed one began."""

    def __init__(self, memory: Memory, before: int) -> None:
        self._memory = memory
        self._namespace = memory.namespace
        self._database = memory.namespace.database
        self._before = before

    def run(self, dry_run: bool) -> Pruned:
        database, namespace_id = self._database, self._namespace.id
        database.require_column("trial_leases", "holder", "pruning")
        old, needed = database.read(lambda tx: (self._old(tx), self._needed(tx)))
        due = [trial for trial in old if trial not in needed]
        if dry_run:
            trials = [*database.read(self._half_pruned), *due]
            count = f"SELECT count(*) {_OF_TRIAL}"
            runs = database.read(lambda tx: sum(tx.rows(count, namespace_id, trial)[0][0] for trial in trials))
            builds = database.read(lambda tx: self._unused_builds(tx, trials))
            kept = [trial for trial in old if trial in needed]
            return Pruned(
                trials, runs, kept, builds=len(builds), ablation_runs=database.read(self._count_ablation_runs)
            )

        size = database.file_bytes()
        trials = database.read(self._half_pruned)
        marked = {trial: self._mark(trial, old[trial]) for trial in due}
        trials += (trial for trial in due if marked[trial])
        runs = sum(map(self._delete_runs, trials))
        self._delete_blocks()
        self._delete_published()
        builds = self._delete_builds()
        database.write(lambda tx: clear_expired_leases(tx, namespace_id))
        entries, ablation_runs, warnings = 0, 0, []
        try:
            ablation_runs = self._delete_ablation_runs()
        except ForbiddenError:
            warnings.append("Old runs of ablations stay, since this role may not delete from ablation_runs.")
        try:
            entries = compact_versions(self._namespace)
        except ForbiddenError:
            warnings.append("Old versions could share their entries too, if the tables' owner ran `memtrial prune`.")
        if size is not None and not database.scrub():
            warnings.append("The store's file could not shrink, since it is in use or the disk is full. Prune again.")
        freed = None if size is None else max(size - (database.file_bytes() or 0), 0)
        kept = [trial for trial in old if not marked.get(trial)]
        return Pruned(trials, runs, kept, entries, freed, warnings, len(builds), ablation_runs)

    def _old(self, tx: Transaction) -> dict[str, str]:
        """Each one's id, with its hash of calls."""
        sql = """SELECT id, calls_hash FROM trials WHERE namespace_id = ? AND pruned_at IS NULL AND updated_at < ?
                 ORDER BY updated_at"""
        return dict(tx.rows(sql, self._namespace.id, self._before))

    def _needed(self, tx: Transaction) -> set[str]:
        namespace_id, now = self._namespace.id, tx.now()
        held = list(self._memory.versions.refs_in(tx).values())
        whole = "SELECT id FROM trials t WHERE namespace_id = ? AND pruned_at IS NULL AND"
        leased = "SELECT calls_hash FROM trial_leases WHERE namespace_id = ? AND expires_at > ?"
        lately = "SELECT 1 FROM runs r WHERE r.namespace_id = t.namespace_id AND r.trial_id = t.id AND r.started_at > ?"
        # With no conclusion and no lease it was killed, or else its process is frozen or from an older release.
        unconcluded = f"{whole} conclusion IS NULL AND (updated_at > ? OR EXISTS ({lately}))"
        rows = [
            *tx.rows("SELECT trial_id FROM reviews WHERE namespace_id = ?", namespace_id),
            *tx.rows_in(f"{whole} treatment_id IN (...)", namespace_id, among=held),
            *tx.rows(unconcluded, namespace_id, now - DAY, now - DAY),
            *tx.rows(f"{whole} calls_hash IN ({leased})", namespace_id, namespace_id, now),
        ]
        return self._with_mended(tx, {trial for (trial,) in rows})

    def _with_mended(self, tx: Transaction, needed: set[str]) -> set[str]:
        """A proposal that stays is reviewed beside the failed trial that it mends."""
        sql = """SELECT n.trial_id, n.body, t.updated_at FROM trial_notes n
                 JOIN trials t ON t.namespace_id = n.namespace_id AND t.id = n.trial_id
                 WHERE n.namespace_id = ? AND n.kind = 'proposal' AND t.pruned_at IS NULL"""
        proposals = tx.rows(sql, self._namespace.id)
        mends = {trial: json.loads(body)["mends"] for trial, body, _ in proposals}
        staying = needed | {trial for trial, _, updated_at in proposals if updated_at >= self._before}
        while staying := {mends[trial] for trial in staying & mends.keys()} - needed:
            needed = needed | staying
        return needed

    def _mark(self, trial_id: str, calls_hash: str) -> bool:
        """Under the trial's lease, so that no command is resuming it or taking its runs."""
        key = (self._namespace.id, trial_id)
        sql = """UPDATE trials SET pruned_at = COALESCE(pruned_at, ?) WHERE namespace_id = ? AND id = ?
                 AND updated_at < ?"""

        def mark(tx: Transaction) -> bool:
            lock_head(tx, self._namespace.id)  # so that it comes wholly before or after a review
            if tx.row("SELECT 1 FROM reviews WHERE namespace_id = ? AND trial_id = ?", *key):
                return False
            if is_marked := bool(tx.execute(sql, tx.stamp(), *key, self._before)):
                tx.execute(_BLANK_DIAGNOSES, *key)
            return is_marked

        with TrialLease(self._namespace, calls_hash).held(wait=False) as alone:
            return alone and self._database.write(mark)

    def _half_pruned(self, tx: Transaction) -> list[str]:
        sql = """SELECT id FROM trials t WHERE namespace_id = ? AND pruned_at IS NOT NULL
                 AND EXISTS (SELECT 1 FROM runs r WHERE r.namespace_id = t.namespace_id AND r.trial_id = t.id)"""
        return [trial for (trial,) in tx.rows(sql, self._namespace.id)]

    def _delete_runs(self, trial_id: str) -> int:
        key = (self._namespace.id, trial_id)
        first_cases = f"SELECT ordinal {_OF_TRIAL} ORDER BY ordinal LIMIT {_ROWS_A_TRANSACTION}"
        sql = f"DELETE {_OF_TRIAL} AND ordinal <= (SELECT max(ordinal) FROM ({first_cases}) batch)"
        return sum(iter(lambda: self._database.write(lambda tx: tx.execute(sql, *key, *key)), 0))

    def _count_ablation_runs(self, tx: Transaction) -> int:
        if not tx.has_column("ablation_runs", "run_key"):
            return 0
        return int(tx.rows(f"SELECT count(*) {_OLD_ABLATION_RUNS}", self._namespace.id, self._before)[0][0])

    def _delete_ablation_runs(self) -> int:
        if not self._database.read(self._count_ablation_runs):
            return 0
        key = (self._namespace.id, self._before)
        oldest = f"SELECT graded_at {_OLD_ABLATION_RUNS} ORDER BY graded_at LIMIT {_ROWS_A_TRANSACTION}"
        sql = f"DELETE {_OLD_ABLATION_RUNS} AND graded_at <= (SELECT max(graded_at) FROM ({oldest}) batch)"
        return sum(iter(lambda: self._database.write(lambda tx: tx.execute(sql, *key, *key)), 0))

    def _delete_blocks(self) -> None:
        """Those of the versions that only pruned trials compare. The whole block stays, since notes hang from it."""
        namespace_id = self._namespace.id
        used = """SELECT 1 FROM trials t WHERE t.namespace_id = ? AND t.pruned_at IS NULL
                  AND (t.control_id = {0} OR t.treatment_id = {0})"""
        unused = f"""SELECT id FROM versions v WHERE namespace_id = ? AND NOT EXISTS ({used.format("v.id")})
                     AND EXISTS (SELECT 1 FROM blocks b
                                 WHERE b.namespace_id = ? AND b.version_id = v.id AND b.id <> ?)"""
        of_version = "FROM blocks WHERE namespace_id = ? AND version_id = ?"
        sql = f"DELETE {of_version} AND id IN (SELECT id {of_version} AND id <> ? LIMIT {_ROWS_A_TRANSACTION})"

        def delete(tx: Transaction, version: str) -> int:
            lock_head(tx, namespace_id)  # a new trial holds it while it stores its blocks
            if tx.row(used.format("?"), namespace_id, version, version):
                return 0
            return tx.execute(sql, namespace_id, version, namespace_id, version, WHOLE)

        for (version,) in self._database.read(lambda tx: tx.rows(unused, *[namespace_id] * 3, WHOLE)):
            while self._database.write(partial(delete, version=version)):
                pass

    def _unused_builds(self, tx: Transaction, emptied: Collection[str] = ()) -> list[str]:
        """A trial that is unfinished may have paid for builds that none of its runs has used yet."""
        namespace_id = self._namespace.id
        if not tx.has_column("builds", "hits"):
            return []
        sql = """SELECT id, control_id, treatment_id FROM trials
                 WHERE namespace_id = ? AND pruned_at IS NULL AND NOT finished"""
        systems = {arm for trial, *arms in tx.rows(sql, namespace_id) if trial not in emptied for arm in arms}
        sql = "SELECT id, system_id FROM builds WHERE namespace_id = ? AND built_at < ?"
        unused = {id for id, system in tx.rows(sql, namespace_id, self._before) if system not in systems}
        sql = "SELECT trial_id, retrieval FROM runs WHERE namespace_id = ? AND retrieval IS NOT NULL"
        for trial, retrieval in tx.stream(sql, namespace_id) if unused else ():
            if trial not in emptied:
                unused.discard(read_retrieval(retrieval).build)
        return sorted(unused)

    def _delete_builds(self) -> list[str]:
        """One at a time, since each may be large. One that has just been made again stays."""
        sql = "DELETE FROM builds WHERE namespace_id = ? AND id = ? AND built_at < ?"

        def delete(tx: Transaction, id: str) -> int:
            return tx.execute(sql, self._namespace.id, id, self._before)

        unused = self._database.read(self._unused_builds)
        return [id for id in unused if self._database.write(partial(delete, id=id), durable=False)]

    def _delete_published(self) -> None:
        """The record of having sent a run's trace, once no trial has the run."""
        namespace_id = self._namespace.id
        gone = """SELECT collector, run_id FROM published_traces WHERE namespace_id = ?
                  EXCEPT SELECT c.collector, r.id FROM runs r,
                  (SELECT DISTINCT collector FROM published_traces WHERE namespace_id = ?) c WHERE r.namespace_id = ?"""
        rows = [(namespace_id, *row) for row in self._database.read(lambda tx: tx.rows(gone, *[namespace_id] * 3))]
        sql = "DELETE FROM published_traces WHERE namespace_id = ? AND collector = ? AND run_id = ?"

        def delete(tx: Transaction, start: int) -> None:
            tx.execute_many(sql, rows[start : start + _ROWS_A_TRANSACTION])

        for start in range(0, len(rows), _ROWS_A_TRANSACTION):
            self._database.write(partial(delete, start=start))
