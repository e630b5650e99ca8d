"""A step of a trace, read from the attributes of OpenInference or of OpenTelemetry's gen_ai conventions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from memtrial.curation.importing.messages import Call, content_parts
from memtrial.curation.importing.values import Record, an_object, decoded, first, seconds
from memtrial.files import limits
from memtrial.files.cells import as_text

LLM, TOOL, STEP, ASIDE = "llm", "tool", "step", "aside"
KINDS = {
    **dict.fromkeys(("llm", "generation", "chat", "text_completion", "generate_content"), LLM),
    **dict.fromkeys(("tool", "execute_tool"), TOOL),
    **dict.fromkeys(("retriever", "retrieval", "embedding", "embeddings", "reranker", "prompt", "event"), ASIDE),
    **dict.fromkeys(("guardrail", "evaluator", "create_agent"), ASIDE),
}
_KIND_NAMES = (
    "openinference.span.kind",
    "gen_ai.operation.name",
    "langfuse.observation.type",
    "traceloop.span.kind",
    "llm.request.type",
)
_SESSIONS = ("session.id", "gen_ai.conversation.id", "traceloop.association.properties.session_id")
_SESSIONS_IN_METADATA = ("session_id", "thread_id", "conversation_id")


@dataclass(frozen=True, slots=True)
class Span:
    trace: str
    id: str
    parent: str
    name: str
    kind: str
    """An ASIDE, such as a search of the memory or a guardrail, is no part of the conversation."""
    started: float
    input: Any
    output: Any
    session: str = ""
    failed: bool = False
    call: Call | None = None
    """For a TOOL."""
    from_a_trial: bool = False


def span_of(
    ids: Sequence[str], name: str, started: Any, failed: bool, attributes: Record, events: Sequence[Record]
) -> Span:
    """`ids` are the trace's, the span's and its parent's. `attributes` have dotted names."""
    for event in events:
        if event.get("name") == "gen_ai.client.inference.operation.details":
            attributes = {**an_object(event.get("attributes")), **attributes}

    def get(*names: str) -> Any:
        return next((found for name in names if (found := _gathered(attributes, name)) not in (None, "")), None)

    kind = KINDS.get(as_text(get(*_KIND_NAMES)).lower(), STEP)
    asked, answered = _messages_in_events(events)
    # OpenLLMetry also gives the input of a step as a "user message", with LangChain's tags and settings inside it.
    given, made = (_entity(get(f"traceloop.entity.{side}"), side) for side in ("input", "output"))
    arguments = given or get("gen_ai.tool.call.arguments")
    if kind != LLM:  # its own input is whole, and a list of messages on it may not be
        given, made = given or get("input.value"), made or get("output.value")
    # Phoenix adds llm.* to the gen_ai attributes that it is sent, and loses some parts of messages in doing so.
    given = given or get("gen_ai.input.messages", "llm.input_messages", "gen_ai.prompt") or asked
    made = made or get("gen_ai.output.messages", "llm.output_messages", "gen_ai.completion") or answered
    given = given or get("input.value", "langfuse.observation.input", "langfuse.trace.input")
    made = made or get("output.value", "langfuse.observation.output", "langfuse.trace.output")
    call = None
    if kind == TOOL:
        tool = as_text(get("tool.name", "gen_ai.tool.name")) or name.removeprefix("execute_tool ")
        call = tool_call(tool, arguments or given, as_text(get("gen_ai.tool.call.id", "tool_call.id", "tool.id")))
    metadata = an_object(get("metadata"))
    session = as_text(get(*_SESSIONS) or first(metadata, *_SESSIONS_IN_METADATA))
    trace, own, parent = ids
    from_a_trial = {"trial", "arm", "case"} <= metadata.keys()
    return Span(trace, own, parent, name, kind, seconds(started) or 0, given, made, session, failed, call, from_a_trial)


def _entity(value: Any, side: str) -> Any:
    wrapper = an_object(value)
    return first(wrapper, f"{side}s", f"{side}_str") if "kwargs" in wrapper and "args" not in wrapper else value


def tool_call(name: str, given: Any, call_id: str = "") -> Call:
    arguments = decoded(given)
    if isinstance(arguments, dict) and arguments.keys() == {"args", "kwargs"} and not arguments["args"]:
        arguments = arguments["kwargs"]  # as a decorator records a function's arguments
    return Call(name, {} if arguments in (None, "") else arguments, call_id)


def flattened(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Nested attributes under dotted names."""
    if isinstance(value, list) and value and all(isinstance(member, dict) for member in value):
        value = dict(enumerate(value))
    if isinstance(value, dict) and value:
        for step, member in value.items():
            yield from flattened(member, f"{name}.{step}" if name else str(step))
    elif value not in (None, ""):
        yield name, value


def _gathered(attributes: Record, name: str) -> Any:
    """The attribute, or the lists and objects that were flattened into name.0.role and so on."""
    if name in attributes:
        return attributes[name]
    tree: dict[str, Any] = {}
    prefix = f"{name}."
    for dotted, value in attributes.items():
        if dotted.startswith(prefix):
            *steps, last = dotted.removeprefix(prefix).split(".", limits.NESTING)
            branch = tree
            for step in steps:
                if not isinstance(branch.get(step), dict):
                    branch[step] = {}
                branch = branch[step]
            branch[last] = value
    return _with_lists(tree) or None


def _with_lists(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return tree
    if tree and all(step.isdecimal() for step in tree):
        return [_with_lists(tree[step]) for step in sorted(tree, key=lambda step: (len(step), step))]
    return {step: _with_lists(member) for step, member in tree.items()}


def _messages_in_events(events: Sequence[Record]) -> tuple[list[Record], list[Record]]:
    """Before version 1.37, the conventions made each message an event."""
    asked, answered = list[Record](), list[Record]()
    for event in events:
        body = an_object(event.get("attributes"))
        match as_text(event.get("name")).split("."):
            case ["gen_ai", role, "message"]:
                asked.append({**body, "role": role, "content": content_parts(body.get("content"))})
            case ["gen_ai", "choice"] if not answered:
                message = an_object(body.get("message")) or {
                    "content": content_parts(first(body, "message", "content"))
                }
                answered.append({**message, "role": "assistant"})
    return asked, answered
