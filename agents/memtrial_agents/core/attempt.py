"""The record of one call to an agent: plain text and numbers, with secrets blanked, fit to store."""

import dataclasses
import json
import math
from collections.abc import Callable, Mapping, Sequence, Set
from enum import Enum
from typing import Any, Literal, NamedTuple

from memtrial_agents.core.details import NO_DETAILS, Details, read_details
from memtrial_agents.core.secrets import REDACTED
from memtrial_agents.protocol import MAX_REPLY_BYTES, Crash, Reply, ToolCall, reply_too_large
from memtrial_memory.internal import storable


class Tokens(NamedTuple):
    """None is unknown. `input` includes the cached tokens, and `output` the reasoning."""

    input: int | None = None
    output: int | None = None
    reasoning: int | None = None
    cached: int | None = None
    cache_write: int | None = None

    @property
    def total(self) -> int | None:
        return None if self.input is None and self.output is None else (self.input or 0) + (self.output or 0)


@dataclasses.dataclass(frozen=True, repr=False)
class Unredacted:
    """A reply as the agent gave it. It holds a secret, so only the grader may see it."""

    text: str
    tool_calls: str
    details: str = ""


class Attempt(NamedTuple):
    status: Literal["answered", "crashed", "unavailable", "refused"]
    seconds: float
    text: str = ""
    """The answer, or else what went wrong."""
    tool_calls: str = ""
    """JSON: a list of {name, arguments}. Empty for none."""
    reasoning: str = ""
    tokens: Tokens = Tokens()
    model: str | None = None
    cost: float | None = None
    """US dollars. None is unknown."""
    read_memory: bool | None = None
    """Whether the agent looked at its memory, where that can be seen."""
    throttled: bool = False
    retry_after: float | None = None
    cut_off: bool = False
    unredacted: Unredacted | None = None
    """Set if a secret was blanked in the answer or the tool calls. It is never stored."""
    details: str = ""
    """JSON, for `read_details`. Empty for a run of one message with no workspace and no scripted tool."""
    retrieval: str = ""
    """JSON, for `read_retrieval`. Empty unless a memory system gave the run its memory."""

    @property
    def can_be_graded(self) -> bool:
        """False for a stored reply in which a secret was blanked, since that may have been the answer."""
        graded = self.text + self.tool_calls + self.details
        return self.status != "answered" or bool(self.unredacted) or REDACTED not in graded

    @property
    def behaviour(self) -> tuple[str, ...]:
        """All that the agent said and did, to tell whether two runs went alike."""
        details = read_details(self.details)
        diff = details.workspace.diff if details.workspace else ""
        return self.text, self.tool_calls, diff, *(turn.text for turn in details.turns)


def reply_text(reply: Reply) -> str:
    output = reply.output
    if isinstance(output, bytes):
        output = output.decode(errors="replace")
    return output if isinstance(output, str) else "" if output is None else _to_json(output)


def combined(replies: Sequence[Reply], output: Any) -> Reply:
    """Several replies as one, with all their tool calls and all that they took."""

    def total(amounts: Sequence[float | None]) -> Any:
        known = [each for each in amounts if each is not None]
        return sum(known) if known else None

    tokens = Tokens._make(map(total, zip(Tokens(), *map(tokens_of, replies), strict=True)))
    costs = [amount(reply.cost) for reply in replies]
    return Reply(
        output,
        tokens.input,
        tokens.output,
        [call for reply in replies for call in reply.tool_calls or ()],
        *(tokens.reasoning, tokens.cached, tokens.cache_write),
        model=next((reply.model for reply in reversed(replies) if reply.model), None),
        cost=None if None in costs else total(costs),
        reasoning="\n\n".join(str(reply.reasoning) for reply in replies if reply.reasoning),
        cut_off=any(reply.cut_off for reply in replies),
    )


def answered(
    reply: Reply, seconds: float, read_memory: bool | None, clean: Callable[[str], str], details: Details = NO_DETAILS
) -> Attempt:
    text = reply_text(reply)
    tool_calls = _to_json([tool_call_data(call) for call in reply.tool_calls]) if reply.tool_calls else ""
    reasoning = str(reply.reasoning or "")
    earlier = "".join(turn.text for turn in details.turns[:-1])
    if len((earlier + text + tool_calls + reasoning).encode(errors="replace")) > MAX_REPLY_BYTES:
        raise reply_too_large()
    clean_text, clean_calls = clean(text), _clean_calls(tool_calls, clean)
    clean_details = details.to_json(clean)
    is_redacted = REDACTED in clean_text + clean_calls + clean_details
    return Attempt(
        "answered",
        seconds,
        clean_text,
        clean_calls,
        clean(reasoning),
        tokens_of(reply),
        clean(str(reply.model)) if reply.model else None,
        amount(reply.cost),
        read_memory,
        cut_off=bool(reply.cut_off),
        unredacted=Unredacted(storable(text), storable(tool_calls), details.to_json(storable)) if is_redacted else None,
        details=clean_details,
    )


def _clean_calls(tool_calls: str, clean: Callable[[str], str]) -> str:
    """The result is still JSON, even where a secret was a bare number."""
    if REDACTED not in (cleaned := clean(tool_calls)):
        return cleaned
    calls = json.loads(tool_calls)
    return _to_json([ToolCall.parse(clean(call["name"]), clean(_to_json(call["arguments"]))) for call in calls])


def tokens_of(reply: Reply) -> Tokens:
    counts = (reply.input_tokens, reply.output_tokens, reply.reasoning_tokens, reply.cached_tokens)
    amounts = [None if count is None else amount(count) for count in (*counts, reply.cache_write_tokens)]
    return Tokens._make([None if count is None else int(count) for count in amounts])


def amount(value: Any) -> float | None:
    """A bad count is unknown. It does not make the answer wrong."""
    if value is None:
        return None
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) and 0 <= number < 1e12 else None


def tool_call_data(call: Any) -> dict[str, Any]:
    """From a ToolCall, or from a mapping or an object as OpenAI, Anthropic, LangChain or pydantic-ai writes one."""
    call = first_member(call, "function") or call
    name = first_member(call, "name", "tool_name")
    if not isinstance(name, str):
        raise Crash('Each of tool_calls needs a name, as in {"name": "refund", "arguments": {"amount": 5}}.')
    return vars(ToolCall.parse(name, first_member(call, "arguments", "args", "input")))


def first_member(owner: Any, *names: str) -> Any:
    """The first of these keys or attributes that is not None."""
    values = (owner.get(name) if isinstance(owner, Mapping) else getattr(owner, name, None) for name in names)
    return next((value for value in values if value is not None), None)


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Set):
        return sorted(value, key=str)
    return value.tolist() if hasattr(value, "tolist") else str(value)


_to_json = json.JSONEncoder(ensure_ascii=False, default=_plain).encode
