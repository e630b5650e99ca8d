"""The record of one call to an agent: plain text and numbers, with secrets blanked, fit to store."""

import dataclasses
import json
import math
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass
from enum import Enum
from typing import Any, Literal, NamedTuple

from memtrial_agents.protocol import MAX_REPLY_BYTES, Crash, Reply, ToolCall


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


@dataclass(frozen=True, slots=True)
class Attempt:
    status: Literal["answered", "crashed", "unavailable", "refused"]
    seconds: float
    text: str = ""
    """The answer, or else what went wrong."""
    tool_calls: str = ""
    """JSON: a list of {name, arguments}. Empty for none."""
    reasoning: str = ""
    tokens: Tokens = Tokens()  # noqa: RUF009 (a tuple)
    model: str | None = None
    cost: float | None = None
    read_memory: bool | None = None
    """Whether the agent looked at its memory, where that can be seen."""
    throttled: bool = False
    retry_after: float | None = None


def answered(reply: Reply, seconds: float, read_memory: bool | None, clean: Callable[[str], str]) -> Attempt:
    output = reply.output
    if isinstance(output, bytes):
        output = output.decode(errors="replace")
    text = output if isinstance(output, str) else "" if output is None else _to_json(output)
    tool_calls = _to_json([_tool_call(call) for call in reply.tool_calls]) if reply.tool_calls else ""
    reasoning = str(reply.reasoning or "")
    if len(text) + len(tool_calls) + len(reasoning) > MAX_REPLY_BYTES:
        raise Crash(f"The reply is over the limit of {MAX_REPLY_BYTES:,} bytes.")
    counts = (reply.input_tokens, reply.output_tokens, reply.reasoning_tokens, reply.cached_tokens)
    amounts = map(_amount, (*counts, reply.cache_write_tokens))
    return Attempt(
        "answered",
        seconds,
        clean(text),
        clean(tool_calls),
        clean(reasoning),
        Tokens(*(None if amount is None else int(amount) for amount in amounts)),
        clean(str(reply.model)) if reply.model else None,
        _amount(reply.cost),
        read_memory,
    )


def _amount(value: Any) -> float | None:
    """A bad count is unknown. It does not make the answer wrong."""
    if value is None:
        return None
    try:
        amount = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return amount if math.isfinite(amount) and 0 <= amount < 1e12 else None


def _tool_call(call: ToolCall | Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(call, ToolCall):
        return {"name": call.name, "arguments": call.arguments}
    call = call.get("function", call)  # as OpenAI writes one
    arguments: Any = next((call[name] for name in ("arguments", "args", "input") if name in call), {})
    return {
        "name": call["name"],
        "arguments": json.loads(arguments or "{}") if isinstance(arguments, str) else arguments,
    }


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
