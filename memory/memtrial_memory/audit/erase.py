"""Erasure: the one exception to immutability. Rows stay, so the chain is whole, and their words go."""

import json
from bisect import bisect_left
from dataclasses import dataclass, replace

from memtrial_memory.audit import erase_builds
from memtrial_memory.audit.erase_builds import BuildTargets
from memtrial_memory.audit.erase_targets import EraseRequest, EraseTargets, find_targets
from memtrial_memory.audit.plain_columns import PlainColumns
from memtrial_memory.audit.tables import REBUILT, Table, namespaced_tables
from memtrial_memory.beliefs.claims import SHARED_KEY
from memtrial_memory.beliefs.reading import Reader
from memtrial_memory.beliefs.spans import spans_by_id
from memtrial_memory.beliefs.status_changes import withdraw
from memtrial_memory.db import Transaction
from memtrial_memory.engine import Engine
from memtrial_memory.entries import TOMBSTONE, version_id
from memtrial_memory.log.changes import Change, lock_head
from memtrial_memory.log.namespace import Namespace, new_id
from memtrial_memory.log.texts import find_text_ids, read_texts, store_texts
from memtrial_memory.log.users import user_of
from memtrial_memory.recall.index import Indexer
from memtrial_memory.records import ActionStatus, BeliefStatus, DecisionStatus
from memtrial_memory.versions import Versions, context_json
from memtrial_memory.versions.storage import erased_key

_OWNERS = ("id", "belief_id", "episode_id", "decision_id", "action_id")
_NAMES = (("beliefs", "key_text_id"), ("beliefs", "user_text_id"))
"""A belief shares these with its other generations."""
_SEARCH_TABLES = (*REBUILT, "vectors")
_DELETED_WITH_BLOCKS = ("runs", "trial_notes", "ablations")


@dataclass(frozen=True)
class Erasure:
    """What `Memory.erase` removed, or would remove in a dry run. It is false when nothing matched."""

    beliefs: tuple[str, ...]
    decisions: tuple[str, ...]
    actions: tuple[str, ...]
    versions: tuple[str, ...]
    texts_with_phrase: int
    remains_in: tuple[str, ...] = ()
    """Each table.column that still holds the phrase, such as the name of a change's actor.

    A dry run that reaches a version or a build leaves out trials' replies and notes, which may go with it.
    """
    scrubbed: bool = False
    """Whether the words are known to have left the database's files too."""
    builds: int = 0
    """How many of the memories that memory systems built were deleted."""
    trials: tuple[str, ...] = ()
    """The trials of memory systems that lost runs or diagnoses."""

    def __bool__(self) -> bool:
        in_trials = self.builds or self.trials
        return bool(self.beliefs or self.decisions or self.versions or self.texts_with_phrase or in_trials)


def erase(engine: Engine, request: EraseRequest, dry_run: bool) -> Erasure:
    namespace = engine.namespace

    def preview(reader: Reader) -> Erasure:
        targets, tables = find_targets(reader, request), _tables(reader.tx, namespace)
        built = BuildTargets(reader.tx, namespace.id, request, tables, engine.user)
        if not targets.phrase:
            return _with_builds(_summary(targets), built)
        plain = PlainColumns(reader.tx, namespace.id, targets.phrase)
        may_go = _DELETED_WITH_BLOCKS if targets.entries or targets.surroundings else ()
        remaining = plain.remaining_columns(tables, but=erase_builds.TABLES if built else may_go)
        return _with_builds(_summary(targets, plain.count_remarks(), remaining), built)

    def work(change: Change) -> Erasure:
        targets, tables = find_targets(Reader.of(change), request), _tables(change.tx, namespace)
        if built := BuildTargets(change.tx, namespace.id, request, tables, engine.user):
            built.delete(change)
        if _summary(targets) or targets.user_text_id:
            _Eraser(change, namespace, targets, tables).run()
        if not targets.phrase:
            return _with_builds(_summary(targets), built)
        plain = PlainColumns(change.tx, namespace.id, targets.phrase)
        return _with_builds(_summary(targets, plain.blank_remarks(), plain.remaining_columns(tables)), built)

    if dry_run:
        return engine.read(preview)
    return replace(engine.change("erase", work), scrubbed=namespace.database.scrub())


def delete_namespace(tx: Transaction, namespace: Namespace) -> None:
    if not tx.row("SELECT 1 FROM namespaces WHERE id = ?", namespace.id):
        return  # an earlier attempt committed
    lock_head(tx, namespace.id)
    Indexer(tx, namespace).clear()
    for table in reversed(namespaced_tables(tx, namespace.database)):
        if table.name not in REBUILT:
            tx.execute(f"DELETE FROM {table.name} WHERE namespace_id = ?", namespace.id)
    tx.execute("DELETE FROM namespaces WHERE id = ?", namespace.id)


def _tables(tx: Transaction, namespace: Namespace) -> list[Table]:
    return [table for table in namespaced_tables(tx, namespace.database) if table.name not in _SEARCH_TABLES]


def _summary(targets: EraseTargets, remarks: int = 0, remains_in: tuple[str, ...] = ()) -> Erasure:
    versions = {entry.version_id for entry in (*targets.entries, *targets.surroundings)}
    ids = (targets.beliefs, targets.decisions, targets.actions, versions)
    beliefs, decisions, actions, changed = (tuple(sorted(of_kind)) for of_kind in ids)
    return Erasure(beliefs, decisions, actions, changed, len(targets.texts) + remarks, remains_in)


def _with_builds(erasure: Erasure, built: BuildTargets) -> Erasure:
    return replace(erasure, builds=len(built.builds), trials=tuple(sorted(built.trials)))


class _Eraser:
    """A text is stored once and may serve unrelated rows. So the rows let go of it, and it goes when none is left."""

    def __init__(self, change: Change, namespace: Namespace, targets: EraseTargets, tables: list[Table]) -> None:
        self._change = change
        self._tx = change.tx
        self._namespace = namespace
        self._targets = targets
        self._tables = tables
        self._tombstone = new_id()
        self._detached_texts: set[str] = set()

    def run(self) -> None:
        self._tx.insert("texts", ["namespace_id", "id"], [(self._namespace.id, self._tombstone)])
        self._withdraw()
        for table in self._tables:
            self._detach(table)
        versions = self._entries()
        self._clear_texts(self._targets.texts | self._unused())
        for id in versions:
            remains = version_id(Versions(self._namespace).get_in(self._tx, id).entries)
            self._change.log("versions", [id], {"remains": remains}, "erased")

    def _withdraw(self) -> None:
        change, targets, namespace_id = self._change, self._targets, self._namespace.id
        beliefs = Reader(self._tx, namespace_id).beliefs_by_id(list(targets.beliefs))
        keys = {each.key for each in beliefs if each.key and targets.is_revealing(each.key, user_of(each.metadata))}
        spans = spans_by_id(self._tx, namespace_id, list(targets.beliefs))
        self._detached_texts.update(filter(None, (targets.user_text_id, *(span.user_text_id for span in spans))))
        self._detached_texts.update(find_text_ids(self._tx, namespace_id, keys).values())
        for id in sorted(targets.beliefs):
            withdraw(change, spans_by_id(self._tx, namespace_id, [id])[0], BeliefStatus.ERASED)
        for table, ids, was, now in (
            ("decisions", targets.decisions, DecisionStatus.VALID, DecisionStatus.INVALID),
            ("actions", targets.actions, ActionStatus.PENDING, ActionStatus.BLOCKED),
        ):
            sql = f"SELECT id FROM {table} WHERE status = ? AND namespace_id = ? AND id IN (...)"
            standing = [id for (id,) in self._tx.rows_in(sql, was, namespace_id, among=sorted(ids))]
            change.update(table, standing, {"status": now}, "erased")
        self._tx.execute_in(
            "DELETE FROM uses WHERE namespace_id = ? AND belief_id IN (...)", namespace_id, among=list(targets.beliefs)
        )

    def _detach(self, table: Table) -> None:
        """Point the texts of every row that belongs to an erased belief, decision or action at the tombstone."""
        erased_ids = self._targets.beliefs | self._targets.decisions | self._targets.actions
        owners = [column for column in _OWNERS if column in table.columns]
        for column in table.text_columns if owners else ():
            if (table.name, column) in _NAMES:
                continue
            filled = f"WHERE namespace_id = ? AND {column} IS NOT NULL"
            sql = f"SELECT {column}, {', '.join(owners)} FROM {table.name} {filled}"
            rows = [row for row in self._tx.stream(sql, self._namespace.id) if not erased_ids.isdisjoint(row[1:])]
            self._detached_texts.update(row[0] for row in rows)
            if table.logged:
                self._change.update(table.name, [row[1] for row in rows], {column: self._tombstone}, "erased")
                continue
            for place, owner in enumerate(owners, 1):
                sql = f"UPDATE {table.name} SET {column} = ? {filled} AND {owner} IN (...)"
                self._tx.execute_in(
                    sql, self._tombstone, self._namespace.id, among=list({row[place] for row in rows} & erased_ids)
                )

    def _entries(self) -> list[str]:
        """An entry that a version shares has no row there. Its base's row is a target too, and changes for both."""
        tx, namespace_id, phrase = self._tx, self._namespace.id, self._targets.phrase
        update = """UPDATE version_entries SET entry_key = ?, text_id = ?, context_id = ?
                    WHERE namespace_id = ? AND version_id = ? AND ordinal = ?"""
        ordinals: dict[str, list[int]] = {}
        for entry in self._targets.entries:
            revealing = SHARED_KEY.fullmatch(entry.key) or self._targets.is_revealing(entry.key, entry.user)
            key = erased_key(entry.ordinal) if revealing else entry.key
            tx.execute(update, key, self._tombstone, self._tombstone, namespace_id, entry.version_id, entry.ordinal)
            self._detached_texts.update((entry.text_id, entry.context_id))
        for entry in self._targets.surroundings if phrase else ():
            (body,) = read_texts(tx, namespace_id, [entry.context_id]).values()
            (context_id,) = store_texts(tx, namespace_id, [self._without_phrase(body)]).values()
            tx.execute(update, entry.key, entry.text_id, context_id, namespace_id, entry.version_id, entry.ordinal)
        for entry in (*self._targets.entries, *self._targets.surroundings):
            ordinals.setdefault(entry.version_id, []).append(entry.ordinal)
        for id, lost in ordinals.items():
            self._delete_blocks(id, sorted(lost))
        if any(table.name == "ablation_runs" for table in self._tables):  # their keys are hashes of these versions
            sql = "DELETE FROM ablation_runs WHERE namespace_id = ? AND version_id IN (...)"
            tx.execute_in(sql, namespace_id, among=sorted(ordinals))
        return sorted(ordinals)

    def _without_phrase(self, body: str) -> str:
        def cleared(text: str) -> str:
            return TOMBSTONE if self._targets.phrase and self._targets.phrase.is_in(text) else text

        context = json.loads(body)
        context |= {name: cleared(context[name]) for name in ("source", "before", "after")}
        return context_json(context | {"headings": list(map(cleared, context["headings"])), "erased": True})

    def _delete_blocks(self, version: str, ordinals: list[int]) -> None:
        """The replies of the runs that were given a block go with it."""
        blocks = self._tx.rows(
            "SELECT id, spans FROM blocks WHERE namespace_id = ? AND version_id = ?", self._namespace.id, version
        )
        covering = [
            id
            for id, spans in blocks
            if any(bisect_left(ordinals, start) < bisect_left(ordinals, stop) for start, stop in json.loads(spans))
        ]
        sql = "DELETE FROM blocks WHERE namespace_id = ? AND version_id = ? AND id IN (...)"
        self._tx.execute_in(sql, self._namespace.id, version, among=covering)

    def _unused(self) -> set[str]:
        unused = set(self._detached_texts)
        columns = [(table.name, column) for table in self._tables for column in table.text_columns]
        for table, column in (*columns, ("version_entries", "context_id"), ("multi_valued_keys", "id")):
            standing = "AND status <> 'erased'" if (table, column) in _NAMES else ""
            sql = f"SELECT DISTINCT {column} FROM {table} WHERE namespace_id = ? {standing}"
            held = self._tx.stream(sql, self._namespace.id)
            unused.difference_update(id for (id,) in held)
        return unused

    def _clear_texts(self, text_ids: set[str]) -> None:
        ids = sorted(text_ids)
        clear = "UPDATE texts SET digest = NULL, salt = NULL, body = NULL WHERE namespace_id = ? AND id IN (...)"
        self._tx.execute_in(clear, self._namespace.id, among=ids)
        self._tx.execute_in(
            "DELETE FROM vectors WHERE namespace_id = ? AND text_id IN (...)", self._namespace.id, among=ids
        )
        self._change.log("texts", [self._tombstone, *ids], {}, "erased")
