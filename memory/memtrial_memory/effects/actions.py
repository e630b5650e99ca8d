"""What people do with actions: set policies, see what waits, approve, reject and reconcile."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import timedelta

from memtrial_memory.beliefs import lifecycle
from memtrial_memory.beliefs.claims import Claim, EvidenceInput
from memtrial_memory.beliefs.reading import Reader
from memtrial_memory.effects import policies
from memtrial_memory.effects.journal import Journal
from memtrial_memory.effects.policies import Policy, PolicyVersion
from memtrial_memory.effects.reading import HAS_RECEIPT, WAITING, read_counts, read_execution, read_executions
from memtrial_memory.effects.records import Counts, Execution, ExecutionState, StepKind
from memtrial_memory.effects.recovery import ARGUMENT, as_text, warning_filter
from memtrial_memory.errors import ConflictError, InputError, not_one_of
from memtrial_memory.log.changes import Change
from memtrial_memory.log.namespace import new_id
from memtrial_memory.log.texts import checked
from memtrial_memory.memory import Memory
from memtrial_memory.queries.listing import checked_limit, checked_status
from memtrial_memory.records import ActionStatus, Belief

STUCK_AFTER = timedelta(minutes=5)
OUTCOMES = {
    "done": ActionStatus.DONE,
    "not_done": ActionStatus.CANCELLED,
    "resend": ActionStatus.IN_FLIGHT,
    "recover": ActionStatus.IN_FLIGHT,
}
_WAITING_FOR = {None: "", "approval": f"AND NOT {HAS_RECEIPT}", "reconciliation": f"AND {HAS_RECEIPT}"}


class Actions:
    """Lets a person set policies for actions, see which are waiting, and approve, reject or reconcile them.

    Each method is one transaction. `actor` is who the log names. `seen` is how many steps the action had when the
    person looked: if it has moved on since, the method raises ConflictError.
    """

    def __init__(self, memory: Memory) -> None:
        self._memory = memory

    def set_policy(self, name: str, policy: Policy, *, actor: str | None = None) -> PolicyVersion:
        """Set the policy for actions of this name. Those that a policy has already judged keep theirs."""
        _check_name(name)
        self._memory.engine.require_unscoped("A policy")
        if not isinstance(policy, Policy):
            raise InputError('A policy is a Policy, such as Policy(limits={"cents": 50000}).')
        return self._memory.engine.change(
            "policy", lambda change: policies.add_version(change, name, policy), actor=actor
        )

    def policy(self, name: str) -> PolicyVersion:
        """Return the current policy for actions of this name."""
        _check_name(name)
        return self._memory.engine.read(lambda reader: policies.current_policy(reader, name))

    def policies(self) -> list[PolicyVersion]:
        """List every version of every policy."""
        return self._memory.engine.read(lambda reader: policies.read_policies(reader, "ORDER BY name, version"))

    def get(self, id: str) -> Execution:
        """Return an action with its receipt and every step taken so far."""
        return self._memory.engine.read(lambda reader: read_execution(reader, reader.find(id, "actions")[1]))

    def latest(self, *, status: str | None = None, name: str | None = None, limit: int | None = 50) -> list[Execution]:
        """List the latest actions with their steps, newest first."""
        checked_status(status, ActionStatus)
        given = {column: checked(value, column) for column, value in (("status", status), ("name", name)) if value}
        clause = "".join(f"AND {column} = ? " for column in given)
        return self._find(f"{clause} ORDER BY seq DESC", limit, *given.values())

    def waiting(self, waiting_for: str | None = None, *, limit: int | None = None) -> list[Execution]:
        """List the actions that wait for a person, oldest first: for "approval", "reconciliation" or either."""
        if waiting_for not in _WAITING_FOR:
            raise InputError(f"What an action waits for: {not_one_of(str(waiting_for), filter(None, _WAITING_FOR))}")
        return self._find(f"AND {WAITING} {_WAITING_FOR[waiting_for]} ORDER BY seq", limit)

    def counts(self, stuck_after: timedelta = STUCK_AFTER) -> dict[str, Counts]:
        """Count the unfinished actions of each name."""
        self._memory.engine.require_unscoped("Counting actions")
        return self._memory.engine.read(lambda reader: read_counts(reader, stuck_after))

    def approve(self, id: str, *, note: str = "", actor: str | None = None, seen: int | None = None) -> Execution:
        """Approve an action that its policy held. If its request has changed since, it is held again."""

        def work(journal: Journal) -> None:
            _require(journal.execution, "approval")
            if not journal.execution.decision_stands:
                raise _invalid_decision_error(journal.execution, "Reject it")
            journal.add(StepKind.APPROVED, ActionStatus.PENDING, note=note)

        return self._act("approve", id, work, note, actor, seen)

    def reject(self, id: str, *, note: str = "", actor: str | None = None, seen: int | None = None) -> Execution:
        """Cancel an action that has no receipt, and so has sent nothing."""

        def work(journal: Journal) -> None:
            if journal.execution.action.status != ActionStatus.PENDING:
                _require(journal.execution, "approval")
            journal.add(StepKind.REJECTED, ActionStatus.CANCELLED, note=note)

        return self._act("reject", id, work, note, actor, seen)

    def reconcile(
        self,
        id: str,
        outcome: str,
        *,
        note: str = "",
        warning: str = "",
        actor: str | None = None,
        seen: int | None = None,
    ) -> Execution:
        """Settle an action whose outcome is unknown, after you have checked the provider's own records.

        `outcome` is "done", "not_done", or "resend" (not done, and still wanted).
        "recover" says nothing of those records. It hands the action back to recovery, with all of its checks.

        A `warning` is remembered, as by `warn`, for later crashes of this kind of action in the same state.
        """
        if outcome not in OUTCOMES:
            raise InputError(f"The outcome {not_one_of(str(outcome), OUTCOMES)}")
        if checked(warning, "warning", required=False):
            self._memory.engine.require_unscoped("A warning")

        def work(journal: Journal) -> None:
            execution = journal.execution
            _require(execution, "reconciliation")
            if outcome in ("not_done", "resend") and execution.count(StepKind.DONE):
                raise ConflictError(
                    f"The provider confirmed the action {execution.action.id[:12]}, so it was done. Reconcile it as "
                    "done. To reverse it, plan an action that does so."
                )
            if outcome == "resend" and journal.erased:
                raise ConflictError("Its request has been erased, so it cannot be resent. Reconcile it as it stands.")
            if outcome == "resend" and not execution.decision_stands:
                raise _invalid_decision_error(execution, "Reconcile it as done or not done")
            journal.add(StepKind.RECONCILED, OUTCOMES[outcome], note=note, data=outcome)
            if warning:
                claim = _warning(execution.action.name, execution.state, warning, {})
                lifecycle.believe(journal.change, claim, EvidenceInput(source=f"action {execution.action.id}"))

        return self._act("reconcile", id, work, note, actor, seen, warning)

    def warn(self, name: str, state: str, text: str, *, arguments: Mapping[str, object] | None = None) -> Belief:
        """Make later crashes of this action in this state go to a person. `arguments` narrows it to those values.

        The warning is an ordinary belief: quarantine or retract it, and it stops counting.
        """
        _check_name(name)
        self._memory.engine.require_unscoped("A warning")
        if state not in list(ExecutionState):
            raise InputError(f"The execution state {not_one_of(str(state), ExecutionState)}")
        claim = _warning(name, ExecutionState(state), text, arguments or {})
        return self._memory.believe_all([claim])[0]

    def _find(self, clause: str, limit: int | None, *params: object) -> list[Execution]:
        most = checked_limit(limit)
        return self._memory.engine.read(
            lambda reader: read_executions(reader, reader.actions(f"{clause} LIMIT ?", *params, most))
        )

    def _act(
        self,
        operation: str,
        id: str,
        work: Callable[[Journal], None],
        note: str,
        actor: str | None,
        seen: int | None,
        warning: str = "",
    ) -> Execution:
        checked(note, "note", required=False)

        def then_read(change: Change) -> Execution:
            reader = Reader.of(change)
            journal = Journal(change, reader.find(id, "actions")[1])
            action_id = journal.execution.action.id
            if seen not in (None, len(journal.execution.steps)):
                raise ConflictError(f"The action {action_id[:12]} has moved on since you saw it. Look at it again.")
            work(journal)
            after = read_execution(reader, action_id)
            # A step's actor is read from its change, which is written last.
            return replace(after, steps=(*after.steps[:-1], replace(after.steps[-1], actor=change.actor)))

        return self._memory.engine.change(operation, then_read, actor=actor, learning=[warning] if warning else [])


def _warning(name: str, state: ExecutionState, text: str, arguments: Mapping[str, object]) -> Claim:
    only = {ARGUMENT + argument: as_text(value) for argument, value in arguments.items()}
    return Claim(
        f"recovery.{name}.{state}.{new_id()[:8]}", text, metadata={**warning_filter(state), "action": name, **only}
    )


def _check_name(name: str) -> None:
    checked(name, "action's name", longest=100)


def _require(execution: Execution, waiting_for: str) -> None:
    if execution.waiting_for != waiting_for:
        now = f"waits for {execution.waiting_for}" if execution.waiting_for else f"is {execution.action.status}"
        raise ConflictError(f"The action {execution.action.id[:12]} does not wait for {waiting_for}: it {now}.")


def _invalid_decision_error(execution: Execution, advice: str) -> ConflictError:
    return ConflictError(
        f"The decision behind the action {execution.action.id[:12]} has fallen. {advice}, and decide again on the "
        "current beliefs."
    )
