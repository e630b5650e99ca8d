"""What a model agent was sent, rebuilt from a stored run."""

from collections.abc import Sequence
from typing import NamedTuple

from memtrial.reports.transcripts import ToolUse, exchanges, opening
from memtrial.trials.case_result import CaseResult
from memtrial.trials.given import given_block
from memtrial.trials.runs import Run
from memtrial_agents.core.details import ModelStep, read_details
from memtrial_agents.models.base import text_for_history


class Message(NamedTuple):
    role: str
    content: str
    calls: Sequence[ToolUse] = ()


def last_request(case: CaseResult, run: Run) -> tuple[list[Message], Message | None]:
    """Its messages, which hold those of all earlier requests, and the reply if one came.

    Of an agent that is no model, only the reply is known.
    """
    turns, item = exchanges(case, run), case.item
    answered = run.attempt.status == "answered"
    if not item.agent.prompt:
        return [], Message("assistant", run.attempt.text, turns[-1].calls) if answered else None
    system, first = opening(item, given_block(item, run).text)
    sent = [Message("system", system), Message("user", first)]
    calls, later = [call for turn in turns for call in turn.calls], [turn.message or "" for turn in turns[1:]]
    steps = read_details(run.attempt.details).steps or [
        ModelStep(turn.reply, len(turn.calls), False) for turn in turns if turn.reply is not None
    ]
    # A run that used up its steps ends with results that no request carried.
    in_last_turn = next((count for count, step in enumerate(reversed(steps)) if not step.got_results), len(steps))
    has_last_reply = answered or in_last_turn == getattr(item.agent.settings.config, "max_steps", None)
    for number, step in enumerate(steps, 1):
        own, calls = calls[: step.calls], calls[step.calls :]
        if number == len(steps) and (has_last_reply or not (step.got_results or later)):
            return sent, Message("assistant", step.text, own)
        if step.got_results:
            sent += [Message("assistant", step.text, own), *(Message("tool", call.result or "") for call in own)]
        else:
            said = text_for_history(step.text, [call.name for call in own])
            sent += [Message("assistant", said), Message("user", later.pop(0))]
    return sent, None
