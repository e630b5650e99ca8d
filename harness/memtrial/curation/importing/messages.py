"""Chat messages, as OpenAI, Anthropic, Bedrock, Gemini, LangChain, ShareGPT and OpenTelemetry write them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from memtrial.curation.importing.values import Record, an_object, decoded, first, objects_in
from memtrial.files.cells import as_text, fold

USER, ASSISTANT, TOOL, SYSTEM = "user", "assistant", "tool", "system"
ROLES = {
    **dict.fromkeys(("user", "human", "customer", "visitor", "enduser", "client"), USER),
    **dict.fromkeys(("assistant", "ai", "gpt", "bot", "chatbot", "agent", "model", "functioncall"), ASSISTANT),
    **dict.fromkeys(("tool", "function", "observation", "functioncalloutput", "functionresponse", "toolresult"), TOOL),
    **dict.fromkeys(("system", "developer", "reasoning"), SYSTEM),
}
LISTS = ("messages", "conversations", "conversation", "chat", "history", "chat_history", "transcript", "contents")
"""The names under which an object holds a conversation."""
_TEXTS = ("text", "input_text", "output_text", "refusal")
_CALLS = ("tool_use", "tool_call", "tool-call", "function_call")
_RESULTS = ("tool_result", "tool_call_response", "tool-result", "toolResult", "functionResponse", "function_response")


@dataclass(frozen=True)
class Call:
    name: str
    arguments: Any
    id: str = field(default="", compare=False)


@dataclass(frozen=True)
class Message:
    role: str
    text: str = ""
    calls: tuple[Call, ...] = ()
    has_attachment: bool = False


@dataclass(frozen=True)
class Turn:
    """What the user said, and all that the agent did before the user spoke again."""

    user: str
    reply: str = ""
    calls: tuple[Call, ...] = ()
    failed: bool = False
    has_attachment: bool = False


@dataclass
class Conversation:
    source: str
    """How a person can find it again, such as "session 41"."""
    turns: list[Turn]
    started: float | None = None
    untraced: int = 0
    """How many of the first turns are known only from the history in a later one."""


def turns_of(messages: Sequence[Message]) -> list[Turn]:
    """System prompts, tools' results and a greeting before the user's first message are left out."""
    groups: list[tuple[list[Message], list[Message]]] = []
    for message in messages:
        if message.role == USER:
            if not groups or groups[-1][1]:
                groups.append(([], []))
            groups[-1][0].append(message)
        elif message.role == ASSISTANT and groups:
            groups[-1][1].append(message)
    return [
        Turn(
            "\n\n".join(message.text for message in asked if message.text),
            reply_of(answered),
            calls_of(answered),
            has_attachment=any(message.has_attachment for message in asked),
        )
        for asked, answered in groups
    ]


def reply_of(messages: Sequence[Message]) -> str:
    """What the agent said after its last tool call, or else the last thing that it said."""
    said = [message for message in messages if message.role == ASSISTANT]
    after = max((at + 1 for at, message in enumerate(said) if message.calls), default=0)
    closing = "\n\n".join(message.text for message in said[after:] if message.text)
    return closing or next((message.text for message in reversed(said) if message.text), "")


def calls_of(messages: Sequence[Message]) -> tuple[Call, ...]:
    return tuple(call for message in messages if message.role == ASSISTANT for call in message.calls)


def messages_in(value: Any) -> list[Message]:
    """Those of a message, a list, a request or a response. There are none in any other value."""
    value = decoded(value)
    if isinstance(value, list):
        if len(value) == 2 and all(isinstance(each, str) for each in value) and fold(value[0]) in ROLES:
            return [Message(ROLES[fold(value[0])], value[1].strip())]  # LangChain's ("user", "Hello")
        return [message for each in value if not isinstance(each, str) for message in messages_in(each)]
    if not isinstance(value, dict):
        return []
    if message := read_message(value):
        return [message]
    for name in ("choices", "candidates", "generations"):  # alternatives, of which programs take the first
        if alternatives := value.get(name):
            return messages_in(alternatives)[:1]
    inner = (value[name] for name in (*LISTS, "message", "input", "output", "content") if name in value)
    return next(filter(None, map(messages_in, inner)), [])


def content_parts(content: Any) -> Any:
    """The list of parts that a cell or an attribute holds as JSON. Any other content stays as it was written."""
    parts = decoded(content)
    kinds = {as_text(part.get("type")) or next(iter(part), "") for part in objects_in(parts)}
    return parts if isinstance(parts, list) and kinds & {*_TEXTS, *_CALLS, *_RESULTS, "toolUse"} else content


def role_of(record: Record) -> str | None:
    kind = record["id"][-1] if record.get("lc") and isinstance(record.get("id"), list) and record["id"] else None
    written = kind or first(record, "role", "from", "sender", "speaker", "author", "type")
    return ROLES.get(fold(as_text(written)).removesuffix("chunk").removesuffix("message"))


def read_message(record: Record) -> Message | None:
    if not (role := role_of(record)):
        return None
    body = an_object(first(record, "kwargs", "data")) or record
    content = first(body, "content", "contents", "parts", "text", "value", "message", "refusal")
    if body.get("example") is True or body.get("name") in ("example_user", "example_assistant"):
        return Message(SYSTEM)
    if record.get("type") == "function_call":
        return Message(role, calls=tuple(_calls(record)))
    if record.get("from") == "function_call":
        return Message(role, calls=tuple(_calls(content)))
    if record.get("type") == "function" and "content" not in record:  # a tool's definition, which Langfuse lists too
        return Message(SYSTEM)
    texts, calls, others = [], list[Call](), set[str]()
    for part in content if isinstance(content, list) else [content]:
        if not isinstance(part, dict):
            texts.append(as_text(part))
            continue
        part = an_object(part.get("message_content")) or part
        kind = as_text(part.get("type")) or next(iter(part), "")
        if kind in _CALLS or first(part, "toolUse", "functionCall", "function_call"):
            calls += _calls(first(part, "toolUse", "functionCall", "function_call") or part)
        elif kind in _TEXTS or ("type" not in part and "text" in part):
            texts.append("" if part.get("thought") else as_text(first(part, "text", "content", "refusal")))
        elif isinstance(content, dict) and "type" not in part:  # an answer in JSON
            texts.append(as_text(part))
        else:
            others.add(kind)
    text = "\n".join(filter(None, texts)).strip()
    # Anthropic sends a tool's result as the user. Where its content was not recorded, the message is empty.
    if role == USER and (others.intersection(_RESULTS) or body.get("tool_call_id") or not (text or others)):
        return Message(TOOL)
    # LangChain repeats each call in the provider's own form, so only one of these places is read.
    listed = first(body, "tool_calls", "toolCalls", "function_call") or first(
        an_object(body.get("additional_kwargs")), "tool_calls", "function_call"
    )
    return Message(role, text, tuple(_calls(listed)) or tuple(calls), bool(others - {"cachePoint"}))


def _calls(value: Any) -> Iterator[Call]:
    for record in objects_in(value):
        outer = an_object(record.get("tool_call")) or record
        call = an_object(outer.get("function")) or outer
        if name := as_text(first(call, "name", "toolName")):
            arguments = decoded(first(call, "arguments", "args", "input"))
            yield Call(
                name, {} if arguments is None else arguments, as_text(first(outer, "call_id", "id", "toolUseId"))
            )
