"""What one trace says: the user's message, the reply, and each tool call once."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from memtrial.curation.importing.messages import (
    SYSTEM,
    USER,
    Call,
    Message,
    Turn,
    calls_of,
    messages_in,
    reply_of,
    turns_of,
)
from memtrial.curation.importing.spans import ASIDE, LLM, TOOL, Span
from memtrial.curation.importing.values import decoded, folded
from memtrial.files import limits
from memtrial.files.cells import as_text, fold

_SELF = re.compile(r"<[\w.<>]+( object at \w+)?>")
_QUESTIONS = ("message", "usermessage", "userinput", "input", "question", "query", "text", "prompt", "content")
_REPLIES = ("output", "finaloutput", "reply", "response", "answer", "result", "text", "content", "message")
_NOT_THE_USERS = ("system", "instruction", "memor", "context", "history", "notes", "session", "thread", "config")
_FEWEST_PROMPT_WORDS = 4


@dataclass(frozen=True)
class Exchange:
    turn: Turn
    history: list[Turn]
    """The earlier turns that it was given."""
    begun: Turn | None
    """The turn so far, if it only carries one on. Without a span around it, each step of a tool loop is a trace."""
    started: float


def exchanges_of(spans: Sequence[Span]) -> Iterator[Exchange]:
    """Usually one. The outermost span with an input has the user's own words, before a prompt was built on them."""
    by_id = {span.id: span for span in spans}
    above = {span.id: list(_ancestors(span, by_id)) for span in spans}
    # What happens inside a tool is the tool's business, and a model's span inside another describes the same call.
    steps = [
        span
        for span in sorted(spans, key=lambda span: (span.started, len(above[span.id])))
        if span.kind != ASIDE
        and not any(
            outer.kind in (TOOL, ASIDE) or (outer.kind == span.kind == LLM and outer.output) for outer in above[span.id]
        )
    ]
    asked = {span.id: turns for span in steps if span.kind != TOOL and (turns := _asked(span))}
    groups: list[list[Span]] = []
    for span in steps:
        is_entry = span.id in asked and not any(outer.id in asked for outer in above[span.id])
        if is_entry and (not groups or _is_next_turn(groups[-1][0], span, asked)):
            groups.append([])
        if groups:
            groups[-1].append(span)
    for group in groups:
        outermost = [span for span in group if span.id in asked and not any(up.id in asked for up in above[span.id])]
        failed = outermost[-1].failed or any(up.failed for up in above[group[0].id] if len(groups) == 1)
        yield _exchange(group, outermost[-1], asked, failed)


def _ancestors(span: Span, by_id: dict[str, Span]) -> Iterator[Span]:
    for _ in range(limits.NESTING):
        if span.parent == span.id or span.parent not in by_id:
            return
        yield (span := by_id[span.parent])


def _is_next_turn(earlier: Span, span: Span, asked: dict[str, list[Turn]]) -> bool:
    """Or else it is a further step in answering the same message."""
    before, now = ([turn.user for turn in asked[each.id]] for each in (earlier, span))
    return (now[-2:-1] == before[-1:] and now != before) or (span.kind != LLM and span.name == earlier.name)


def _exchange(group: Sequence[Span], last: Span, asked: dict[str, list[Turn]], failed: bool) -> Exchange:
    *history, opening = asked[group[0].id]
    models = [span for span in group if span.kind == LLM]
    for span in models:  # an agent that keeps its own sessions shows the history only to its model
        if not history and span.id in asked and opening.user in asked[span.id][-1].user:
            history = asked[span.id][:-1]
    for message in (message for span in models for message in messages_in(span.input) if message.role == SYSTEM):
        if len(message.text.split()) >= _FEWEST_PROMPT_WORDS:  # a program may record its whole prompt as its input
            opening = replace(opening, user=opening.user.replace(message.text, "").strip())
    said = _answered(last.output)
    replies = (reply_of(_answered(span.output)) for span in (last, *reversed(models)))
    calls = _calls(group) or calls_of(said)[len(opening.calls) if _holds_history(last.output) else 0 :]
    turn = replace(opening, reply=next(filter(None, replies), ""), calls=calls, failed=failed)
    return Exchange(turn, history, opening if opening.calls else None, group[0].started)


def _calls(group: Sequence[Span]) -> tuple[Call, ...]:
    """A call shows twice, when the model asks for it and when the tool runs. Each request takes one run with it."""
    requests = [
        (at, call) for at, span in enumerate(group) if span.kind == LLM for call in calls_of(_answered(span.output))
    ]
    runs = {at: span.call for at, span in enumerate(group) if span.call}
    for asked_at, call in requests:
        named = [at for at, run in runs.items() if run.name == call.name and at > asked_at]
        if named:
            del runs[max(named, key=lambda at: (bool(call.id) and runs[at].id == call.id, runs[at] == call, -at))]
    return tuple(call for _, call in sorted([*requests, *runs.items()], key=lambda pair: pair[0]))


def _asked(span: Span) -> list[Turn]:
    """The conversation in a span's input. It ends with the turn that the span answers."""
    value = _unwrapped(decoded(span.input))
    question = _member(value, _QUESTIONS)
    if messages := messages_in(value):
        turns = turns_of(messages)
        is_apart = question and (not turns or turns[-1].reply)  # {"question": ..., "chat_history": [...]}
        return [*turns, Turn(question)] if is_apart else turns
    if isinstance(value, dict) and not question:
        value = {
            name: each for name, each in value.items() if not any(map(fold(str(name)).__contains__, _NOT_THE_USERS))
        }
        value = next(iter(value.values())) if len(value) == 1 else value
    text = question or (as_text(value).strip() if value else "")
    return [Turn(text)] if text else []


def _unwrapped(value: Any) -> Any:
    """A decorator records a function's input as its args and kwargs."""
    if not (isinstance(value, dict) and isinstance(value.get("args"), list) and isinstance(value.get("kwargs"), dict)):
        return value
    given = [each for each in value["args"] if not (isinstance(each, str) and _SELF.fullmatch(each))]
    return value["kwargs"] if _member(value["kwargs"], _QUESTIONS) or not given else given[0]


def _member(value: Any, names: Sequence[str]) -> str:
    members = folded(value) if isinstance(value, dict) else {}
    return next((text.strip() for name in names if isinstance(text := members.get(name), str) and text.strip()), "")


def _holds_history(output: Any) -> bool:
    return any(message.role == USER for message in messages_in(output))


def _answered(output: Any) -> list[Message]:
    """A graph's output is its whole state, so only what follows the user's last message counts."""
    value = decoded(output)
    messages = messages_in(value)
    if new := messages[max((at + 1 for at, each in enumerate(messages) if each.role == USER), default=0) :]:
        is_apart = _member(value, _REPLIES[:5]) and _holds_history(value)
        return [Message("assistant", _member(value, _REPLIES))] if is_apart else new
    # An object with other members is the answer itself, and its fields can be graded.
    is_wrapper = isinstance(value, dict) and (len(value) == 1 or _member(value, _QUESTIONS[1:6]))
    text = (is_wrapper and _member(value, _REPLIES)) or ("" if messages else as_text(value).strip())
    return [Message("assistant", text)] if text else []
