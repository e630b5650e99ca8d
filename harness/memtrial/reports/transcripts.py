"""A run as a reader follows it: each message with its reply and tool calls, then the files and the commands."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from memtrial.grading.grade_run import only_read_values
from memtrial.reports.faults import failed_turn
from memtrial.suite.agents import Agent
from memtrial.trials.case_result import CaseResult
from memtrial.trials.plan import PlannedCase
from memtrial.trials.runs import Run
from memtrial.wording import listed
from memtrial_agents.callers.adapters.model import PromptSettings
from memtrial_agents.core.details import CommandResult, Details, WorkspaceResult, read_details
from memtrial_agents.models.prompt import case_message
from memtrial_memory.internal import storable

DIFF_IS_CUT = "The diff is cut: it was too long, or a file was too large."
_FILE_HEADER = re.compile(r"^diff --git a/(.*)\n", re.MULTILINE)


class ToolUse(NamedTuple):
    name: str
    arguments: str
    """JSON."""
    result: str | None
    """What the suite's script gave back."""


class Exchange(NamedTuple):
    message: str | None
    """The user's. None if the case is no conversation."""
    reply: str | None
    """None if the run stopped before it."""
    calls: Sequence[ToolUse] = ()
    error: str | None = None
    """Why the run stopped here."""

    @property
    def was_sent(self) -> bool:
        return self.reply is not None or self.error is not None


def has_transcript(agent: Agent) -> bool:
    """Whether there is more to its runs than the values in one reply."""
    is_scripted = isinstance(config := agent.settings.config, PromptSettings) and config.tool_results
    return bool(agent.settings.turns_column or agent.workspace or is_scripted) or not only_read_values(agent.fields)


def messages_of(item: PlannedCase) -> list[str]:
    return list(map(storable, item.agent.turns(item.case)))


def case_texts(item: PlannedCase, columns: Sequence[str] | None = None) -> list[str]:
    """What a case says: the user's messages, then these of its other columns."""
    shown = item.agent.shown(item.case)
    others = (shown.get(column, "") for column in columns or shown if column != "id")
    return [*messages_of(item), *filter(None, others)]


def opening(item: PlannedCase, memory: str) -> tuple[str, str]:
    """A model's system message, and the user's first. Any other agent has only the case."""
    agent, shown = item.agent, item.agent.shown(item.case)
    if agent.prompt and isinstance(config := agent.settings.config, PromptSettings):
        return config.opening(agent.prompt, memory, shown, next(iter(messages_of(item)), None))
    return agent.prompt.system(memory) if agent.prompt else "", case_message(shown)


def exchanges(case: CaseResult, run: Run) -> list[Exchange]:
    """One for each of the user's messages, or just one if the case is no conversation."""
    attempt, details = run.attempt, read_details(run.attempt.details)
    calls = [
        ToolUse(call["name"], json.dumps(call["arguments"], ensure_ascii=False), result)
        for call, result in zip(json.loads(attempt.tool_calls or "[]"), _results(details), strict=False)
    ]
    error = None if attempt.status == "answered" else attempt.text
    if not (messages := messages_of(case.item)):
        return [Exchange(None, attempt.text if error is None else None, calls, error)]
    shown, stopped_at = [], failed_turn(case, run)
    for number, (message, turn) in enumerate(zip_longest(messages, details.turns), 1):
        count = len(calls) if number == stopped_at else turn.calls if turn else 0
        shown.append(
            Exchange(message, turn.text if turn else None, calls[:count], error if number == stopped_at else None)
        )
        calls = calls[count:]
    return shown


def _results(details: Details) -> Iterator[str | None]:
    """For each call in order, without end. The calls of a reply that was cut off got none."""
    results = iter(details.tool_results)
    for step in details.steps:
        yield from (next(results, None) if step.got_results else None for _ in range(step.calls))
    while True:
        yield next(results, None)


def file_diffs(workspace: WorkspaceResult) -> dict[str, str | None]:
    """Each changed file's part of the diff. None if the diff was cut before it."""
    _, *parts = _FILE_HEADER.split(workspace.diff)
    by_header = dict(zip(parts[::2], parts[1::2], strict=True))
    shown = {name: name if name.isprintable() else repr(name) for name in workspace.changed_files}
    return {name: by_header.get(f"{each} b/{each}") for name, each in shown.items()}


def command_ending(result: CommandResult) -> str:
    return "ran out of time" if result.exit_code is None else f"exit code {result.exit_code}"


def transcript_text(case: CaseResult, run: Run) -> str:
    """For where there is only plain text."""
    lines = []
    for exchange in (exchange for exchange in exchanges(case, run) if exchange.was_sent):
        lines += [f"User: {exchange.message}"] if exchange.message else []
        for call in exchange.calls:
            result = "" if call.result is None else f" → {call.result}"
            lines.append(f"Tool: {call.name}({call.arguments}){result}")
        lines += [f"Agent: {exchange.reply}"] if exchange.reply else []
        lines += [f"Error: {exchange.error}"] if exchange.error else []
    if workspace := read_details(run.attempt.details).workspace:
        lines.append(f"Changed: {listed(workspace.changed_files, 20) or 'no file'}")
        lines += (f"Command {name}: {command_ending(result)}" for name, result in workspace.commands.items())
        lines += filter(None, (workspace.diff.rstrip("\n"), "" if workspace.diff_is_whole else DIFF_IS_CUT))
    return "\n".join(lines)
