"""The table of runs."""

from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from typing import Any

from memtrial.grading.grade_run import only_read_values
from memtrial.runner.results import CallResult
from memtrial.trials.plan import Plan
from memtrial.trials.runs import Origin, Run
from memtrial.verdicts.calls import Call
from memtrial.verdicts.words import Arm, Phase, Status
from memtrial_agents.core.attempt import Attempt, Tokens
from memtrial_memory.internal import Namespace, Row, Transaction

_PLACE = "namespace_id, trial_id, version_id, block_id, reuse_key"
_COLUMNS = (
    "ordinal, phase, number, arm, status, wrong_fields, origin, id, seed, started_at, attempts, seconds, reply, "
    "tool_calls, reasoning, model, cost, read_memory, "
    "input_tokens, output_tokens, reasoning_tokens, cached_tokens, cache_write_tokens"
)
_LATER_COLUMNS = ("answer", "details", "retrieval")
_OF_TRIAL = "FROM runs WHERE namespace_id = ? AND trial_id = ?"
_OF_CALL = f"{_OF_TRIAL} AND ordinal = ? AND phase = ? AND number = ? AND arm = ?"
_ROWS_A_TRANSACTION = 2000
_REUSABLE = (Phase.SCREEN, Phase.RECHECK, Phase.PLACEBO)
# Looking a member up by its value is slow enough to show over 100,000 rows.
_MEMBERS: dict[str, Any] = {member.value: member for member in (*Phase, *Arm, *Status, *Origin)}
_ENDINGS: dict[str, Any] = {
    "answered": "answered",
    "malformed": "answered",
    "cut_off": "answered",
    "crashed": "crashed",
    "missing": "unavailable",
}


class RunStore:
    def __init__(self, namespace: Namespace) -> None:
        self._database = namespace.database
        self._namespace_id = namespace.id

    def of_trial(self, trial_id: str) -> list[Run]:
        rows = self._database.read(
            lambda tx: tx.rows(f"SELECT {_selected(self._found_in(tx))} {_OF_TRIAL}", self._namespace_id, trial_id)
        )
        replies: dict[str, str] = {}
        return [_run(rows.pop(), replies) for _ in range(len(rows))]

    def save(self, trial_id: str, plan: Plan, runs: Sequence[Run]) -> list[Run]:
        """Returns what the store now holds. If two processes work on one trial, the first reply to a call stands."""
        columns = ", ".join((_PLACE, _COLUMNS, *self._later_columns))
        width = columns.count(",") + 1
        add = f"INSERT INTO runs ({columns}) VALUES ({', '.join('?' * width)}) ON CONFLICT DO NOTHING"
        find = f"SELECT {self._columns} {_OF_CALL}"

        def insert(tx: Transaction, batch: Sequence[Run]) -> Sequence[Run]:
            if tx.execute_many(add, [self._row(trial_id, plan, run)[:width] for run in batch]) == len(batch):
                return batch
            return [_run(tx.rows(find, self._namespace_id, trial_id, *_call(run.call))[0], {}) for run in batch]

        saved: list[Run] = []
        for start in range(0, len(runs), _ROWS_A_TRANSACTION):
            batch = runs[start : start + _ROWS_A_TRANSACTION]
            saved += self._database.write(partial(insert, batch=batch), durable=False)
        return saved

    def discard(self, trial_id: str, calls: Iterable[Call]) -> None:
        if rows := [(self._namespace_id, trial_id, *_call(call)) for call in calls]:
            self._database.write(lambda tx: tx.execute_many(f"DELETE {_OF_CALL}", rows))

    def reusable(self, reuse_keys: Sequence[str], since: int) -> dict[tuple[str, int], CallResult]:
        """The latest run for each reuse key and repetition."""
        sql = f"""SELECT reuse_key, {self._columns} FROM runs
                  WHERE namespace_id = ? AND started_at > ? AND reuse_key IN (...)"""

        def find(tx: Transaction) -> dict[tuple[str, int], CallResult]:
            latest: dict[tuple[str, int], CallResult] = {}
            replies: dict[str, str] = {}
            for row in tx.rows_in(sql, self._namespace_id, since, among=reuse_keys):
                run = _run(row[1:], replies)
                slot = (row[0], run.call.number)
                if slot not in latest or latest[slot].started_at < run.result.started_at:
                    latest[slot] = run.result
            return latest

        return self._database.read(find)

    def recent(self, suite: str, agent: str) -> list[CallResult]:
        """Some of the replies that an agent gave in the latest of a suite's trials that called it."""
        trials = "SELECT id FROM trials WHERE namespace_id = ? AND name = ? ORDER BY updated_at DESC LIMIT 20"
        replies = f"""SELECT {self._columns} {_OF_TRIAL} AND status = 'answered' AND ordinal IN (
                      SELECT ordinal FROM trial_cases WHERE namespace_id = ? AND trial_id = ? AND agent = ?)
                      LIMIT 500"""

        def find(tx: Transaction) -> list[CallResult]:
            for (trial_id,) in tx.rows(trials, self._namespace_id, suite):
                if rows := tx.rows(replies, *(self._namespace_id, trial_id) * 2, agent):
                    return [_run(row, {}).result for row in rows]
            return []

        return self._database.read(find)

    def with_treatment(self, tx: Transaction, trial_id: str, ordinal: int) -> list[Run]:
        """Of one case."""
        columns = _selected(self._found_in(tx))
        sql = f"SELECT {columns} {_OF_TRIAL} AND ordinal = ? AND arm = 'treatment'"
        return [_run(row, {}) for row in tx.rows(sql, self._namespace_id, trial_id, ordinal)]

    def require_room_for(self, plan: Plan) -> None:
        """Without its details or its answer, such a run would be graded otherwise when it is read again."""
        if "details" not in self._later_columns and any(
            agent.settings.turns_column or agent.workspace or not only_read_values(agent.fields)
            for agent in plan.agents.values()
        ):
            self._database.require_column("runs", "details", "a trial with conversations, workspaces or checks")

    @cached_property
    def _later_columns(self) -> tuple[str, ...]:
        """A store of 0.1.0 lacks these until its owner upgrades it, and can be used all the same."""
        return self._database.read(self._found_in)

    def _found_in(self, tx: Transaction) -> tuple[str, ...]:
        return tuple(name for name in _LATER_COLUMNS if tx.has_column("runs", name))

    @property
    def _columns(self) -> str:
        return _selected(self._later_columns)

    def _row(self, trial_id: str, plan: Plan, run: Run) -> Row:
        item, result, attempt = plan.items[run.call.subject], run.result, run.attempt
        block = item.block(run.call.arm)  # a placebo is rebuilt from it
        reusable = run.origin is Origin.MADE and run.call.phase in _REUSABLE and not result.is_missing
        reuse_key = item.reuse_key_for(run.call) if reusable and item.agent.known else None
        return (
            *(self._namespace_id, trial_id, block.version.id, block.id, reuse_key, *_call(run.call)),
            *(run.status.value, run.wrong, run.origin.value),
            *(result.id, result.seed, result.started_at, result.attempts),
            *(attempt.seconds, attempt.text, attempt.tool_calls, attempt.reasoning, attempt.model, attempt.cost),
            *(
                attempt.read_memory,
                *attempt.tokens,
                run.answer_json,
                attempt.details or None,
                attempt.retrieval or None,
            ),
        )


def _selected(present: Sequence[str]) -> str:
    return ", ".join((_COLUMNS, *(name if name in present else "NULL" for name in _LATER_COLUMNS)))


def _call(call: Call) -> Row:
    return call.subject, call.phase.value, call.number, call.arm.value


def _run(row: Row, texts: dict[str, str]) -> Run:
    """`texts` lets equal replies share one string."""
    ordinal, phase, number, arm, status, wrong, origin, run_id, seed, started_at, attempts = row[:11]
    seconds, reply, tool_calls, reasoning, model, cost, read_memory = row[11:18]
    reply, answer = texts.setdefault(reply, reply), row[23] and texts.setdefault(row[23], row[23])
    read_memory = None if read_memory is None else bool(read_memory)
    tokens = Tokens(*row[18:23])
    attempt = Attempt(_ENDINGS[status], seconds, reply, tool_calls, reasoning, tokens, model, cost, read_memory)
    if status == "cut_off" or row[24]:
        attempt = attempt._replace(cut_off=status == "cut_off", details=texts.setdefault(row[24] or "", row[24] or ""))
    if row[25]:
        attempt = attempt._replace(retrieval=texts.setdefault(row[25], row[25]))
    result = CallResult(run_id, seed, started_at, attempts, attempt)
    call = Call(ordinal, _MEMBERS[phase], number, _MEMBERS[arm])
    return Run(call, _MEMBERS[status], wrong, _MEMBERS[origin], result, answer)
