"""Trials in the store: their frozen plans, verdicts and notes."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from memtrial.arms.blocks import Block, from_spans, to_spans
from memtrial.arms.rendering import Renderer
from memtrial.runner.results import Stop
from memtrial.sources.system import is_system
from memtrial.suite.cases import Case
from memtrial.suite.keys import KeyRow
from memtrial.trials import format1
from memtrial.trials.conclusion import Conclusion, conclude
from memtrial.trials.head import Invocation, TrialHead
from memtrial.trials.plan import Plan, PlannedCase, TrialSettings
from memtrial.trials.record import TrialRecord, assemble
from memtrial.trials.store.impact import with_words
from memtrial.trials.store.obstacles import standing_note
from memtrial.trials.store.runs import RunStore
from memtrial.trials.store.search import has_words
from memtrial.verdicts.decide import Finding
from memtrial.verdicts.words import Gate, Reason, Verdict
from memtrial_memory import InputError, Memory, NotFoundError, Version
from memtrial_memory.internal import Row, Transaction, advised, excerpt, from_micros, lock_head

WHOLE = "whole"
_COLUMNS = """namespace_id, id, name, control_id, treatment_id, calls_hash, grading_hash, frozen, invocation, finished,
              created_at, updated_at"""
_HEAD = "id, name, control_id, treatment_id, grading_hash, invocation, conclusion, created_at, updated_at"
# Each label lies between its own name and the next, in the order that format1 writes them.
_LABELS = (
    ("invocation", '%"control_label": "{}", "treatment_label": "%'),
    ("invocation", '%"treatment_label": "{}", "command": "%'),
)
_LOST_RUNS = "SELECT 1 FROM trial_notes WHERE namespace_id = ? AND trial_id = ? AND kind = 'erased'"


class TrialStore:
    def __init__(self, memory: Memory) -> None:
        self.runs = RunStore(memory.namespace)
        self._memory = memory
        self._database = memory.namespace.database
        self._namespace_id = memory.namespace.id

    def head(self, trial: str | None = None) -> TrialHead:
        """The trial with this id or start of an id, or else the latest."""
        if trial is None:
            if latest := self.latest(1):
                return latest[0]
            raise NotFoundError(f"There is no trial in {self._database.location} yet. `memtrial run` makes one.")
        is_id = re.fullmatch("[0-9a-f]{4,12}", trial)
        found = self._heads("AND id BETWEEN ? AND ?", trial.ljust(12, "0"), trial.ljust(12, "f")) if is_id else []
        if len(found) > 1:
            raise InputError(f"More than one trial's id starts with {trial}. Give more of it.")
        if not found:
            command, page = "`memtrial trials` lists them.", "The Trials page lists them."
            raise NotFoundError(advised(f'There is no trial "{excerpt(trial)}".', command_line=command, app=page))
        return found[0]

    def read(self, trial: str | None = None) -> TrialRecord:
        """The whole trial. One that has no conclusion yet is judged on its runs so far. A pruned one is refused."""
        head = self.head(trial)
        plan, runs = self._database.read(lambda tx: self._read_plan(tx, head)), self.runs.of_trial(head.id)
        _require_whole(self.head(head.id))  # afterwards, since it may have been pruned while it was read
        if head.conclusion:
            return assemble(head, plan, runs, head.conclusion, self._findings(head.id), self.notes(head.id))
        so_far = conclude(plan, runs, Stop("It is still running, or its process was killed."))
        return assemble(head, plan, runs, *so_far, self.notes(head.id))

    def latest(self, limit: int, offset: int = 0, search: str = "", gate: Gate | None = None) -> list[TrialHead]:
        """`search` looks in the suite's name, both memories' labels, and the ids of the trial and its versions."""
        matches, params = has_words(search, ("id", "name", "control_id", "treatment_id"), _LABELS)
        if gate:
            matches, params = f"{matches} AND COALESCE(gate, 'undecided') = ?", [*params, gate.value]
        return self._heads(f"{matches} ORDER BY updated_at DESC LIMIT ? OFFSET ?", *params, limit, offset)

    def with_same_calls(self, calls_hash: str) -> list[TrialHead]:
        """Newest first."""
        return self._heads("AND calls_hash = ? ORDER BY updated_at DESC", calls_hash)

    def lost_runs(self, trial_id: str) -> bool:
        """Whether erasure took runs that were given a system's hits."""
        return bool(self._database.read(lambda tx: tx.row(_LOST_RUNS, self._namespace_id, trial_id)))

    def has_first_method_trials(self) -> bool:
        sql = "SELECT 1 FROM trials WHERE namespace_id = ? AND frozen NOT LIKE ? LIMIT 1"
        return bool(self._database.read(lambda tx: tx.rows(sql, self._namespace_id, '%"method": 2}%')))

    def create(self, trial_id: str, plan: Plan, hashes: format1.PlanHashes, invocation: Invocation) -> None:
        namespace = self._namespace_id
        trial = (namespace, trial_id, plan.name, plan.control.id, plan.treatment.id, hashes.calls, hashes.grading)
        cases = {item.case_hash: item.case.columns for item in plan.items}
        blocks = {block for item in plan.items for block in (item.control, item.treatment)}
        blocks |= {Block(WHOLE, version, range(len(version.entries))) for version in (plan.control, plan.treatment)}

        def insert(tx: Transaction) -> None:
            now = tx.next_stamp("trials", "updated_at", namespace)
            sql = f"INSERT INTO trials ({_COLUMNS}) VALUES ({'?, ' * 9}FALSE, ?, ?) ON CONFLICT DO NOTHING"
            if not tx.execute(sql, *trial, format1.write_plan(plan), format1.write_invocation(invocation), now, now):
                return
            # Sorted, so that two trials lock the rows that they share in the same order.
            tx.execute_many(
                "INSERT INTO cases VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
                [(namespace, case_hash, json.dumps(cases[case_hash])) for case_hash in sorted(cases)],
            )
            tx.execute_many(
                "INSERT INTO trial_cases VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, NULL, NULL, NULL)",
                [(namespace, trial_id, ordinal, *_item_row(item)) for ordinal, item in enumerate(plan.items)],
            )
            lock_head(tx, namespace)  # or `prune` could delete a block that this trial finds already there
            tx.execute_many(
                "INSERT INTO blocks VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING",
                sorted((namespace, each.version.id, each.id, json.dumps(to_spans(each.ordinals))) for each in blocks),
            )

        self._database.write(insert)

    def update(
        self, trial_id: str, invocation: Invocation, conclusion: Conclusion | None, findings: Sequence[Finding] = ()
    ) -> None:
        """With no conclusion, the trial is marked as running."""
        key = (self._namespace_id, trial_id)
        state = (
            (conclusion.gate.value, format1.write_conclusion(conclusion), conclusion.finished)
            if conclusion
            else (None, None, False)
        )

        def write(tx: Transaction) -> None:
            now = tx.next_stamp("trials", "updated_at", self._namespace_id)
            tx.execute(
                """UPDATE trials SET gate = ?, conclusion = ?, finished = ?, invocation = ?, updated_at = ?
                   WHERE namespace_id = ? AND id = ?""",
                *(*state, format1.write_invocation(invocation), now, *key),
            )
            tx.execute_many(
                """UPDATE trial_cases SET verdict = ?, reason = ?, changed_fields = ?, evidence = ?
                   WHERE namespace_id = ? AND trial_id = ? AND ordinal = ?""",
                [
                    (finding.verdict.value, finding.reason.value, finding.changed, finding.evidence, *key, ordinal)
                    for ordinal, finding in enumerate(findings)
                ],
            )

        self._database.write(write)

    def settings(self, trial_id: str) -> TrialSettings:
        return format1.read_settings(self._database.read(lambda tx: self._frozen(tx, trial_id)))

    def _findings(self, trial_id: str) -> list[Finding]:
        rows = self._of_cases("verdict, reason, changed_fields, evidence", trial_id)
        return [
            Finding(Verdict(verdict), Reason(reason), changed, evidence) for verdict, reason, changed, evidence in rows
        ]

    def places(self, trial_id: str) -> list[tuple[str, str]]:
        """The agent and case hash at each ordinal."""
        return self._of_cases("agent, case_hash", trial_id)

    def notes(self, trial_id: str) -> dict[str, Any]:
        sql = "SELECT kind, body FROM trial_notes WHERE namespace_id = ? AND trial_id = ?"
        rows = self._database.read(lambda tx: tx.rows(sql, self._namespace_id, trial_id))
        notes = {kind: note for kind, body in rows if (note := json.loads(body)) is not None}
        notes |= standing_note(self._memory, trial_id)
        return notes | ({"impact": with_words(self._memory, notes["impact"])} if "impact" in notes else {})

    def set_note(self, trial_id: str, kind: str, body: object) -> None:
        sql = """INSERT INTO trial_notes SELECT namespace_id, id, ?, control_id, treatment_id, ?, ? FROM trials
                 WHERE namespace_id = ? AND id = ?
                 ON CONFLICT (namespace_id, trial_id, kind) DO UPDATE SET body = excluded.body"""
        self._database.write(lambda tx: tx.execute(sql, kind, WHOLE, json.dumps(body), self._namespace_id, trial_id))

    def _of_cases(self, columns: str, trial_id: str) -> list[Row]:
        sql = f"SELECT {columns} FROM trial_cases WHERE namespace_id = ? AND trial_id = ? ORDER BY ordinal"
        return self._database.read(lambda tx: tx.rows(sql, self._namespace_id, trial_id))

    def _heads(self, condition: str, *params: object) -> list[TrialHead]:
        def read(tx: Transaction) -> list[Row]:
            pruned_at = "pruned_at" if tx.has_column("trials", "pruned_at") else "NULL"
            sql = f"SELECT {_HEAD}, {pruned_at} FROM trials WHERE namespace_id = ? {condition}"
            return tx.rows(sql, self._namespace_id, *params)

        return [_head(row) for row in self._database.read(read)]

    def _frozen(self, tx: Transaction, trial_id: str) -> str:
        sql = "SELECT frozen FROM trials WHERE namespace_id = ? AND id = ?"
        return str(tx.rows(sql, self._namespace_id, trial_id)[0][0])

    def _read_plan(self, tx: Transaction, head: TrialHead) -> Plan:
        key = (self._namespace_id, head.id)
        frozen = self._frozen(tx, head.id)
        agents = format1.read_agents(frozen)
        control, treatment = (
            self._memory.versions.get_in(tx, version) for version in (head.control_id, head.treatment_id)
        )
        rows = tx.rows(
            """SELECT t.agent, t.case_hash, c.body, t.answer_key, t.copied, t.control_block, t.treatment_block
               FROM trial_cases t JOIN cases c ON c.namespace_id = t.namespace_id AND c.id = t.case_hash
               WHERE t.namespace_id = ? AND t.trial_id = ? ORDER BY t.ordinal""",
            *key,
        )
        own_stores = {name for name, agent in agents.items() if agent.retrieves}
        unrendered = {block_id for row in rows if row[0] in own_stores for block_id in row[5:]}
        old = self._read_blocks(tx, control, {row[5] for row in rows}, unrendered)
        new = self._read_blocks(tx, treatment, {row[6] for row in rows}, unrendered)
        in_files = cache(lambda block: replace(block, as_files=True))
        read_case, read_key = cache(lambda body: Case(json.loads(body))), cache(KeyRow.from_json)
        items = [
            PlannedCase(agents[agent], read_case(case), case_hash, read_key(row), old[before], new[after], bool(copied))
            for agent, case_hash, case, row, copied, before, after in rows
        ]
        items = [
            replace(item, control=in_files(item.control), treatment=in_files(item.treatment))
            if item.agent.workspace
            else item
            for item in items
        ]
        settings, control_delivery = format1.read_settings(frozen), format1.read_control_delivery(frozen)
        plan = Plan(
            head.name, settings, agents, control, treatment, items, control_delivery, format1.read_ignored(frozen)
        )
        return replace(plan, lost_runs=True) if plan.has_system and tx.row(_LOST_RUNS, *key) else plan

    def _read_blocks(self, tx: Transaction, version: Version, ids: set[str], unrendered: set[str]) -> dict[str, Block]:
        """One that erasure removed comes back empty."""
        sql = "SELECT id, spans FROM blocks WHERE namespace_id = ? AND version_id = ? AND id IN (...)"
        spans: dict[str, str] = dict(tx.rows_in(sql, self._namespace_id, version.id, among=list(ids)))
        renderer = Renderer(version)
        return {
            id: Block(
                id,
                version,
                from_spans(json.loads(spans.get(id, "[]"))),
                id not in unrendered and not is_system(version),
                renderer,
            )
            for id in ids
        }


def _require_whole(head: TrialHead) -> None:
    if head.pruned_at is not None:
        raise NotFoundError(
            f"Trial {head.id} was pruned on {from_micros(head.pruned_at):%Y-%m-%d}, so its runs are gone. "
            f"Its gate was: {head.gate}. To run it again: {head.invocation.exact_command}"
        )


def _item_row(item: PlannedCase) -> Iterable[object]:
    return item.agent.name, item.case_hash, item.key.to_json(), item.copied, item.control.id, item.treatment.id


def _head(row: Row) -> TrialHead:
    trial_id, name, control_id, treatment_id, grading_hash, invocation, concluded, *times = row
    latest, conclusion = format1.read_invocation(invocation), concluded and format1.read_conclusion(concluded)
    return TrialHead(trial_id, name, control_id, treatment_id, grading_hash, latest, conclusion, *times)
