"""Printing what has been done with actions."""

import json
from collections.abc import Sequence

from memtrial.cli.output import print_table, say
from memtrial_memory import Action
from memtrial_memory.effects import Execution, PolicyVersion, Step, StepKind
from memtrial_memory.errors import excerpt

_LONGEST_SHOWN = 2000


def print_step(action: Action, step: Step) -> None:
    say(f"{action.id[:12]} {action.name}: {step.kind}. {excerpt(step.summary, 300)}".rstrip())


def print_executions(executions: Sequence[Execution]) -> None:
    print_table(
        ["action", "planned (UTC)", "name", "status", "arguments", "why"],
        [
            [
                one.action.id[:12],
                f"{one.action.recorded_at:%Y-%m-%d %H:%M}",
                one.action.name,
                _status(one),
                excerpt(_json(one.action.arguments), 50),
                excerpt(one.steps[-1].summary, 120) if one.steps else "",
            ]
            for one in executions
        ],
    )


def print_execution(execution: Execution) -> None:
    action, decision, receipt = execution.action, execution.decision, execution.receipt
    say(f"{action.name} {action.id}: {_status(execution)}", bold=True)
    lines = {"decision": f"{excerpt(decision.text, 300)} ({decision.status})", "arguments": _json(action.arguments)}
    if execution.policy:
        lines["policy"] = f"version {execution.policy.version}: {describe_policy(execution.policy)}"
    if receipt:
        lines |= {"key": receipt.idempotency_key, "request": _json(receipt.request), "hash": receipt.request_hash}
    elif execution.waiting_for and (last := execution.steps[-1]).kind == StepKind.HELD and last.data:
        lines["held"] = _json(last.data["request"])
    if execution.count(StepKind.DONE):
        lines["result"] = _json(execution.result)
    for label, text in lines.items():
        cut = f"… ({len(text):,} characters; --json has all)" if len(text) > _LONGEST_SHOWN else ""
        say(f"  {label:<10}{text[:_LONGEST_SHOWN]}{cut}")
    if execution.steps:
        say()
        print_steps(execution.steps)


def print_steps(steps: Sequence[Step]) -> None:
    print_table(
        ["step", "when (UTC)", "who", "what", "window", "why"],
        [
            [
                step.number,
                f"{step.recorded_at:%Y-%m-%d %H:%M:%S}",
                step.actor,
                f"{step.kind}: {step.data}" if step.kind == StepKind.RECONCILED and step.data else step.kind,
                step.window or "",
                excerpt(step.summary, 400),
            ]
            for step in steps
        ],
    )


def describe_policy(version: PolicyVersion) -> str:
    policy = version.policy
    parts = [f"up to {limit:,} {unit}" for unit, limit in policy.limits.items()] or ["no limit"]
    parts += [f"once per {' and '.join(policy.once_per)}"] if policy.once_per else []
    hours = policy.key_lifetime.total_seconds() / 3600
    return ", ".join([*parts, f"keys last {hours:g} h", f"at most {policy.max_attempts} attempts"])


def _status(execution: Execution) -> str:
    return f"waits for {execution.waiting_for}" if execution.waiting_for else execution.action.status


def _json(value: object) -> str:
    return "[erased]" if value is None else json.dumps(value, ensure_ascii=False)
