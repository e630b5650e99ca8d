"""Printing what has been done with actions."""

import json
from collections.abc import Container, Mapping, Sequence

from memtrial.cli.output import print_table, say, short, table, when
from memtrial_memory import Action, Belief
from memtrial_memory.effects import Counts, Execution, Step, StepKind
from memtrial_memory.internal import excerpt

_LONGEST_SHOWN = 2000


def print_step(action: Action, step: Step) -> None:
    say(f"{short(action.id)} {action.name}: {step.kind}. {excerpt(step.summary, 300)}".rstrip())


def print_worker_summary(ends: Mapping[StepKind, int], left: Mapping[str, Counts], handled: Container[str]) -> None:
    """What a worker did, and all that it leaves unfinished."""
    say(", ".join(f"{count:,} {kind}" for kind, count in ends.items()) + "." if ends else "Nothing was due.")
    if later := sum(counts.outstanding for name, counts in left.items() if name in handled):
        say(f"Still to do, now or after a pause: {later:,}. See `memtrial actions list`.")
    for name, counts in left.items():
        if counts.outstanding and name not in handled:
            say(f'This worker has no handler for "{excerpt(name)}". Outstanding: {counts.outstanding:,}.')
    if waiting := sum(counts.approval + counts.reconciliation for counts in left.values()):
        say(f"Waiting for a person: {waiting:,}. See `memtrial actions list --waiting`.")


def print_executions(executions: Sequence[Execution]) -> None:
    rows = (
        (
            short(one.action.id),
            f"{one.action.recorded_at:%Y-%m-%d %H:%M}",
            one.action.name,
            _status(one),
            excerpt(_json(one.action.arguments), 50),
            excerpt(one.steps[-1].summary, 120) if one.steps else "",
        )
        for one in executions
    )
    table(["action", "planned (UTC)", "name", "status", "arguments", "why"], rows, "There are no such actions.")


def print_execution(execution: Execution, warnings: Sequence[Belief]) -> None:
    """`warnings` are those that its steps name, as they are now."""
    action, decision, receipt = execution.action, execution.decision, execution.receipt
    say(f"{action.name} {action.id}: {_status(execution)}", bold=True)
    lines = {"decision": f"{excerpt(decision.text, 300)} ({decision.status})", "arguments": _json(action.arguments)}
    if execution.policy:
        lines["policy"] = f"version {execution.policy.version}: {execution.policy.policy.summary}"
    if receipt:
        lines |= {"key": receipt.idempotency_key, "request": _json(receipt.request), "hash": receipt.request_hash}
    elif execution.waiting_for and (last := execution.steps[-1]).kind == StepKind.HELD and last.data:
        lines["held"] = _json(last.data["request"])
    if execution.count(StepKind.DONE):
        lines["result"] = _json(execution.result)
    for label, text in lines.items():
        cut = f"… ({len(text):,} characters; --json has all)" if len(text) > _LONGEST_SHOWN else ""
        say(f"  {label:<10}{text[:_LONGEST_SHOWN]}{cut}")
    for warning in warnings:
        state = "quarantined" if warning.quarantined else warning.status
        now = "" if state == "active" else f" (now {state})"
        say(f"  {'warning':<10}{short(warning.id)}{now}: {excerpt(warning.text, _LONGEST_SHOWN)}")
    if execution.steps:
        say()
        print_steps(execution.steps)


def print_steps(steps: Sequence[Step]) -> None:
    rows = []
    for step in steps:
        what = f"{step.kind}: {step.data}" if step.kind == StepKind.RECONCILED and step.data else step.kind
        why = excerpt(step.summary, 400)
        rows.append((step.number, when(step.recorded_at), step.actor, what, step.window or "", why))
    print_table(["step", "when (UTC)", "who", "what", "window", "why"], rows)


def _status(execution: Execution) -> str:
    return f"waits for {execution.waiting_for}" if execution.waiting_for else execution.action.status


def _json(value: object) -> str:
    return "[erased]" if value is None else json.dumps(value, ensure_ascii=False)
