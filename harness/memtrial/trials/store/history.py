"""The store's trials as one transaction sees them, and whether a later trial has answered a failure."""

import json
from collections.abc import Mapping, Sequence
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

from memtrial.grading.checks.base import Check, Graded
from memtrial.grading.checks.tests import WholeRunTest
from memtrial.grading.field_type import FieldType, GraderError
from memtrial.grading.grade import wrong_fields
from memtrial.grading.grade_run import answer_of
from memtrial.grading.transcript import Transcript
from memtrial.suite.keys import KeyRow
from memtrial.trials import format1
from memtrial.trials.conclusion import Conclusion
from memtrial.trials.runs import Run
from memtrial.trials.store.runs import RunStore
from memtrial.verdicts.case import GroupName
from memtrial.verdicts.words import Gate, Reason, Status, Verdict
from memtrial_memory import Memory
from memtrial_memory.internal import Transaction

# A trial that is being resumed has no gate, but keeps the verdicts that it last reached.
_TRIALS = """SELECT t.id, t.control_id, t.treatment_id, v.entry_count, t.updated_at,
        CASE WHEN t.gate IS NOT NULL THEN t.gate WHEN EXISTS (
            SELECT 1 FROM trial_cases c WHERE c.namespace_id = t.namespace_id AND c.trial_id = t.id
            AND c.verdict = 'harmed') THEN 'fail' ELSE 'undecided' END
    FROM trials t JOIN versions v ON v.namespace_id = t.namespace_id AND v.id = t.treatment_id
    WHERE t.namespace_id = ? ORDER BY t.updated_at DESC"""
_CASES = """SELECT t.agent, c.body, t.ordinal, t.answer_key, t.verdict, t.reason, t.changed_fields
    FROM trial_cases t JOIN cases c ON c.namespace_id = t.namespace_id AND c.id = t.case_hash
    WHERE t.namespace_id = ? AND t.trial_id = ?"""
_ALWAYS_WRONG = (Reason.BASELINE_WRONG, Reason.STILL_WRONG)

Place = tuple[str, str]
"""An agent's name and a case's id."""


class PastTrial(NamedTuple):
    id: str
    control: str
    treatment: str
    entry_count: int
    """Of the treatment."""
    updated_at: int
    gate: Gate


class _PastCase(NamedTuple):
    ordinal: int
    key_json: str
    verdict: str | None
    reason: str | None
    changed_fields: int | None


class History:
    """Make one for each transaction. It reads each thing once."""

    def __init__(self, memory: Memory, tx: Transaction) -> None:
        self._tx, self._namespace_id = tx, memory.namespace.id
        self._runs = RunStore(memory.namespace)
        self.trials = {
            row[0]: PastTrial._make((*row[:5], Gate(row[5]))) for row in tx.rows(_TRIALS, self._namespace_id)
        }
        """Newest first."""
        self.version = lru_cache(maxsize=4)(lambda version_id: memory.versions.get_in(tx, version_id))
        self._cases, self._fields = cache(self._read_cases), cache(self._read_fields)

    def entry_count(self, version_id: str) -> int:
        sql = "SELECT entry_count FROM versions WHERE namespace_id = ? AND id = ?"
        return int(self._tx.rows(sql, self._namespace_id, version_id)[0][0])

    def is_whole(self, trial_id: str) -> bool:
        return format1.read_settings(self._column("frozen", trial_id)).whole_suite

    def tests_a_system(self, trial_id: str) -> bool:
        return format1.tests_a_system(self._column("frozen", trial_id))

    @cached_property
    def systems(self) -> set[str]:
        """Each trial that may test a system, in one query. A prompt could hold the same words."""
        sql = "SELECT id FROM trials WHERE namespace_id = ? AND frozen LIKE ?"
        return {id for (id,) in self._tx.rows(sql, self._namespace_id, '%"tests_a_system"%')}

    def findings(self, trial_id: str) -> object:
        """What a trial found, for a digest. Running it again can change that, and leave its gate."""
        found = self._conclusion(trial_id)
        return found and (found.counts, found.alarms, found.accepted_gaps, [each.verdict for each in found.groups])

    def is_pruned(self, trial_id: str) -> bool:
        return self._tx.has_column("trials", "pruned_at") and bool(self._column("pruned_at", trial_id))

    def untested(self, trial_id: str) -> tuple[str, ...]:
        conclusion = self._conclusion(trial_id)
        return tuple(conclusion.untested) if conclusion else ()

    def accepted(self, trial_id: str) -> tuple[Place, ...]:
        conclusion = self._conclusion(trial_id)
        return tuple((agent, case) for agent, case in conclusion.accepted) if conclusion else ()

    def accepted_harms(self, trial_id: str) -> tuple[tuple[Place, ...], tuple[tuple[str, str], ...]]:
        """The cases, and the groups by agent and label. A group stands for those of its cases that are not harmed."""
        conclusion = self._conclusion(trial_id)
        groups = [each for each in conclusion.groups if each.accepted] if conclusion else []
        groups = [each for each in groups if each.verdict is Verdict.HARMED]
        members = {ordinal for group in groups for ordinal in group.ordinals}
        cases = self._cases(trial_id).items() if groups else ()
        unharmed = {place for place, case in cases if case.ordinal in members and case.verdict != Verdict.HARMED}
        return (
            tuple(place for place in self.accepted(trial_id) if place not in unharmed),
            tuple((group.agent, GroupName(group.by, group.value).label) for group in groups),
        )

    def answers(self, passed: PastTrial, failed: PastTrial, control_shipped: bool) -> bool:
        """Whether `passed` explains away all the harm that `failed` found. Merely not finding it again does not."""
        then, now = self._cases(failed.id), self._cases(passed.id)
        accepted = {*self.accepted(passed.id), *self.accepted(failed.id)}

        def is_settled(place: Place) -> bool:
            is_later = place in now and passed.updated_at > failed.updated_at
            return place in accepted or (is_later and self._is_regraded(passed, failed, place))

        def is_no_loss(place: Place) -> bool:
            """Production gets the case wrong already, or the edit does not reach it."""
            is_other_edit = control_shipped and passed.control != failed.control
            return is_other_edit and place in now and now[place].reason in (*_ALWAYS_WRONG, Reason.UNAFFECTED)

        harmed = [place for place, case in then.items() if case.verdict == Verdict.HARMED]
        # A harmed suite or group names no case, so it rests on those of its cases whose runs differed.
        steady = (*_ALWAYS_WRONG, Reason.STABLE, Reason.UNAFFECTED)
        conclusion = self._conclusion(failed.id)
        alarms = [
            [place for place, case in then.items() if place[0] == agent and case.reason not in steady]
            for agent in (conclusion.alarms if conclusion else ())
        ]
        places = {case.ordinal: place for place, case in then.items()}
        groups = [
            [places[ordinal] for ordinal in group.ordinals if then[places[ordinal]].reason not in steady]
            for group in (conclusion.harmed_groups if conclusion else ())
        ]
        return (
            bool(harmed or alarms or groups)
            and all(is_no_loss(place) or is_settled(place) for place in harmed)
            and all(own and (all(map(is_no_loss, own)) or any(map(is_settled, own))) for own in alarms)
            and all(2 * sum(is_no_loss(place) or is_settled(place) for place in own) > len(own) for own in groups)
        )

    def _is_regraded(self, passed: PastTrial, failed: PastTrial, place: Place) -> bool:
        then, now = (self._cases(trial.id)[place] for trial in (failed, passed))
        old_key, new_key = (KeyRow.from_json(case.key_json).expected for case in (then, now))
        old_fields, new_fields = (self._fields(trial.id)[place[0]] for trial in (failed, passed))
        rules = {field.name: _grading_rule(field) for field in new_fields}
        if all(
            old_key.get(field.name) == new_key.get(field.name) and _grading_rule(field) == rules.get(field.name)
            for index, field in enumerate(old_fields)
            if (then.changed_fields or -1) >> index & 1
        ):
            return False
        replies = [run for run in self._runs.with_treatment(self._tx, failed.id, then.ordinal) if run.wrong]
        readable = [field for field in new_fields if not isinstance(field, WholeRunTest)]
        tests = new_key.keys() - {field.name for field in readable}
        by_tests = sum(1 << index for index, field in enumerate(old_fields) if field.name in tests)
        if any(run.wrong & by_tests for run in replies):  # no user's code runs here, so the later trial must show it
            ids = {run.result.id for run in replies}
            again = [run for run in self._runs.with_treatment(self._tx, passed.id, now.ordinal) if run.result.id in ids]
            if again:
                return 2 * sum(not run.passed for run in again) <= len(again)

        def is_still_wrong(run: Run) -> bool:
            # A ban on a secret would pass once the secret is blanked.
            is_hidden = not run.attempt.can_be_graded and any(isinstance(field, Check) for field in readable)
            if run.status is Status.CRASHED or run.wrong & by_tests or is_hidden:
                return True
            answer = answer_of(readable, new_key, Graded(Transcript.of(run.attempt), {}))
            return bool(wrong_fields(readable, new_key, answer))

        try:
            still_wrong = sum(map(is_still_wrong, replies))
        except GraderError:  # the field's plug-in is not installed, so the change alone must do
            return True
        return bool(replies) and 2 * still_wrong <= len(replies)  # pruned replies cannot be graded again

    def _read_cases(self, trial_id: str) -> Mapping[Place, _PastCase]:
        rows = self._tx.rows(_CASES, self._namespace_id, trial_id)
        return {(agent, json.loads(body)["id"]): _PastCase(*rest) for agent, body, *rest in rows}

    def _read_fields(self, trial_id: str) -> Mapping[str, Sequence[FieldType]]:
        return {name: agent.fields for name, agent in format1.read_agents(self._column("frozen", trial_id)).items()}

    def _conclusion(self, trial_id: str) -> Conclusion | None:
        stored = self._column("conclusion", trial_id)
        return format1.read_conclusion(stored) if stored else None

    def _column(self, name: str, trial_id: str) -> str:
        sql = f"SELECT {name} FROM trials WHERE namespace_id = ? AND id = ?"
        return self._tx.rows(sql, self._namespace_id, trial_id)[0][0] or ""


def _grading_rule(field: FieldType) -> object:
    return field.model_dump(mode="json", exclude={"description"})
