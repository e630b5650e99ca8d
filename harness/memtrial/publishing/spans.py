"""A stored run as a trace, in OpenInference form.

The spans are made directly, with no tracer. So their ids and times are the stored ones, no sampler or limit from the
environment drops any, and an agent's own tracer in this process never sees them.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from typing import NamedTuple

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, Status, StatusCode, TraceFlags

from memtrial.arms.placebos import Placebo
from memtrial.publishing.grades import check_results
from memtrial.publishing.model_messages import Message, last_request
from memtrial.reports.transcripts import command_ending, exchanges, has_transcript
from memtrial.results import Trial
from memtrial.trials.case_result import CaseResult
from memtrial.trials.given import given_block
from memtrial.trials.runs import Run
from memtrial_agents.core.details import read_details
from memtrial_agents.core.secrets import redactor
from memtrial_memory.internal import content_hash, excerpt, storable

MOST_CHARACTERS = 50_000
MOST_DOCUMENTS = 50
ROOT = "AGENT"
_MOST_TOOL_CALLS = _MOST_MESSAGES = _MOST_FILES = 200
_TRACE_CHARACTERS = 500_000
_SHORTEST_LIMIT = 500
_BATCH_BYTES = 2_000_000  # collectors often refuse a request above 4 MB
_BATCH_TRACES = 100
_JSON = "application/json"
_PROVIDERS = {"openai": "openai", "bedrock": "aws"}

Attributes = dict[str, str | int | float | None]


class _Span(NamedTuple):
    kind: str
    name: str
    attributes: Attributes
    parent: str | None = ROOT
    error: str | None = None
    is_timed: bool = False
    """Only the whole run was timed. Other spans have no duration, and start in their order."""


@dataclass(frozen=True)
class Trace:
    case: CaseResult
    run: Run

    @property
    def id(self) -> str:
        return self.run.result.id

    @cached_property
    def span_ids(self) -> dict[str, str]:
        """By each span's key. The root's is the one that the agent was given as its parent."""
        agent, attempt = self.case.item.agent, self.run.attempt
        retrieved = not agent.retrieves
        asked_a_model = bool(agent.prompt or attempt.model) or attempt.tokens.total is not None
        children = [kind for kind, present in (("RETRIEVER", retrieved), ("LLM", asked_a_model)) if present]
        children += _events(self)
        return {ROOT: self.id[:16]} | {key: content_hash(self.id, key)[:16] for key in children}


def shortened(text: str, most: int = MOST_CHARACTERS) -> str:
    if (over := len(text) - most) <= 0:
        return text
    return f"{text[: most // 2]}\n[{over:,} characters left out]\n{text[-most // 2 :]}"


def traces_of(trial: Trial) -> list[Trace]:
    return [Trace(case, run) for case in trial.cases for run in (*case.runs, *case.placebo_runs)]


class SpanMaker:
    def __init__(self, trial: Trial, project: str) -> None:
        self._trial = trial
        self._resource = Resource({"service.name": "memtrial", "openinference.project.name": project})
        self._scope = InstrumentationScope("memtrial", version("memtrial"))
        self._redact = redactor()

    def batches(self, traces: list[Trace]) -> Iterator[tuple[list[Trace], list[ReadableSpan]]]:
        """Whole traces, few enough for one request."""
        start, size, spans = 0, 0, list[ReadableSpan]()
        for end, trace in enumerate(traces, 1):
            own = self.spans(trace)
            spans += own
            size += sum(len(str(value).encode()) for span in own for value in (span.attributes or {}).values())
            if size >= _BATCH_BYTES or end - start == _BATCH_TRACES or end == len(traces):
                yield traces[start:end], spans
                start, size, spans = end, 0, []

    def spans(self, trace: Trace) -> list[ReadableSpan]:
        attempt, ids = trace.run.attempt, trace.span_ids
        error = None if attempt.status == "answered" else attempt.text
        spans = {ROOT: _Span("AGENT", *self._agent(trace), None, error, is_timed=True)}
        if "RETRIEVER" in ids:
            spans["RETRIEVER"] = _Span("RETRIEVER", *_retrieval(trace))
        if "LLM" in ids:
            spans["LLM"] = _Span("LLM", *_model(trace), error=error, is_timed=True)
        spans |= _events(trace)
        most = _longest_text([value for span in spans.values() for value in span.attributes.values()])
        return [self._span(trace, key, span, place, most) for place, (key, span) in enumerate(spans.items())]

    def clean(self, text: str, most: int = MOST_CHARACTERS) -> str:
        return shortened(storable(self._redact(text)), most)

    def _span(self, trace: Trace, key: str, span: _Span, place: int, most: int) -> ReadableSpan:
        began = trace.run.result.started_at * 1000
        ended = began + round(trace.run.attempt.seconds * 1e9)
        start = min(began + place * 1000, ended)  # viewers sort by start
        given = {"openinference.span.kind": span.kind, "session.id": self._session(trace), **span.attributes}
        attributes = {
            name: self.clean(value, most) if isinstance(value, str) else value
            for name, value in given.items()
            if value is not None
        }
        return ReadableSpan(
            self.clean(span.name, _SHORTEST_LIMIT),
            _context(trace.id, trace.span_ids[key]),
            _context(trace.id, trace.span_ids[span.parent]) if span.parent else None,
            self._resource,
            attributes,
            status=Status(StatusCode.OK)
            if span.error is None
            else Status(StatusCode.ERROR, excerpt(self.clean(span.error), 500)),
            start_time=start,
            end_time=ended if span.is_timed else start,
            instrumentation_scope=self._scope,
        )

    def _session(self, trace: Trace) -> str:
        """A conversation is a session of its own. Other runs share their case's."""
        case = trace.case
        return f"{self._trial.id}/{case.agent}/{case.case}" + f"/{trace.id}" * bool(
            case.item.agent.settings.turns_column
        )

    def _agent(self, trace: Trace) -> tuple[str, Attributes]:
        case, run, trial = trace.case, trace.run, self._trial
        facts: dict[str, object] = {
            "suite": trial.plan.name,
            "trial": trial.id,
            "agent": case.agent,
            "case": case.case,
            "arm": run.call.arm,
            "phase": run.call.phase,
            "version": case.item.block(run.call.arm).version.id,
            "seed": run.result.seed,
            "attempts": run.result.attempts,
            "grade": run.label,
        }
        if isinstance(block := given_block(case.item, run), Placebo):
            facts |= {"placebo": run.call.placebo, "fillers": block.fillers}
        if checks := check_results(case, run):
            facts["checks"] = {check.name.removeprefix("check "): check.label for check in checks}
            facts["faults"] = [check.explanation for check in checks if not check.score]
        calls = "" if run.attempt.text and has_transcript(case.item.agent) else run.attempt.tool_calls
        return case.agent, {
            "agent.name": case.agent,
            "metadata": _json(facts),
            "input.value": _json(dict(case.item.case.columns)),
            "input.mime_type": _JSON,
            "output.value": "\n".join(filter(None, (run.attempt.text, calls))),
        }


def _retrieval(trace: Trace) -> tuple[str, Attributes]:
    item = trace.case.item
    delivery, entries = item.agent.delivery, given_block(item, trace.run).entries
    attributes: Attributes = {"input.value": delivery.query_for(item.case.columns)}
    shown = size = 0
    while shown < min(len(entries), MOST_DOCUMENTS) and size < MOST_CHARACTERS:
        entry, prefix = entries[shown], f"retrieval.documents.{shown}.document"
        attributes |= {f"{prefix}.id": entry.key, f"{prefix}.content": entry.text}
        attributes[f"{prefix}.metadata"] = _json({"source": entry.source, "headings": entry.headings})
        shown, size = shown + 1, size + len(entry.text)
    attributes["metadata"] = _json({"delivery": delivery.delivery, "entries": len(entries), "shown": shown})
    return "memory", attributes


def _model(trace: Trace) -> tuple[str, Attributes]:
    item, attempt = trace.case.item, trace.run.attempt
    config, tokens = item.agent.settings.config, attempt.tokens
    name = attempt.model or getattr(config, "model", None)
    attributes: Attributes = {
        "llm.model_name": name,
        "llm.provider": _PROVIDERS.get(config.type),
        "llm.token_count.prompt": tokens.input,
        "llm.token_count.completion": tokens.output,
        "llm.token_count.total": tokens.total,
        "llm.token_count.prompt_details.cache_read": tokens.cached,
        "llm.token_count.prompt_details.cache_write": tokens.cache_write,
        "llm.token_count.completion_details.reasoning": tokens.reasoning,
        "llm.cost.total": attempt.cost,
        "metadata": _json({"reasoning": attempt.reasoning[: MOST_CHARACTERS // 4]}) if attempt.reasoning else None,
    }
    sent, reply = last_request(trace.case, trace.run)
    if sent:  # any other agent's prompt is its own, and unknown here
        kept = sent if len(sent) <= _MOST_MESSAGES else [*sent[:2], *sent[2 - _MOST_MESSAGES :]]
        for number, message in enumerate(kept):
            attributes |= _message(f"llm.input_messages.{number}.message", message)
        attributes["input.value"] = next(message.content for message in reversed(sent) if message.role == "user")
        settings = config.model_dump(include={"model", "temperature", "top_p", "max_tokens"}, exclude_none=True)
        attributes["llm.invocation_parameters"] = _json(settings)
    if reply:
        attributes |= {"output.value": reply.content, **_message("llm.output_messages.0.message", reply)}
    return name or "model", attributes


def _message(prefix: str, message: Message) -> Attributes:
    attributes: Attributes = {f"{prefix}.role": message.role, f"{prefix}.content": message.content}
    for number, call in enumerate(message.calls[:_MOST_TOOL_CALLS]):
        function = f"{prefix}.tool_calls.{number}.tool_call.function"
        attributes |= {f"{function}.name": call.name, f"{function}.arguments": call.arguments}
    return attributes


def _events(trace: Trace) -> dict[str, _Span]:
    """What happened in the run, in order and by key: turns, tool calls, the changes to files, and commands."""
    attempt = trace.run.attempt
    if not (attempt.details or attempt.tool_calls or trace.case.item.agent.settings.turns_column):
        return {}
    spans, calls = {}, 0
    for number, exchange in enumerate(exchanges(trace.case, trace.run), 1):
        parent = ROOT
        if exchange.message is not None and exchange.was_sent:
            parent = f"turn {number}"
            said: Attributes = {"input.value": exchange.message, "output.value": exchange.reply}
            spans[parent] = _Span("CHAIN", parent, said, error=exchange.error)
        for call in exchange.calls[: _MOST_TOOL_CALLS - calls]:
            used: Attributes = {"tool.name": call.name, "input.value": call.arguments, "input.mime_type": _JSON}
            spans[f"tool {(calls := calls + 1)}"] = _Span(
                "TOOL", call.name, used | {"output.value": call.result}, parent
            )
    if workspace := read_details(attempt.details).workspace:
        facts = {
            "changed_files": workspace.changed_files[:_MOST_FILES],
            "changed": len(workspace.changed_files),
            "diff_is_whole": workspace.diff_is_whole,
        }
        spans["changes"] = _Span("CHAIN", "changed files", {"output.value": workspace.diff, "metadata": _json(facts)})
        for name, result in workspace.commands.items():
            ran: Attributes = {"output.value": result.output, "metadata": _json({"exit_code": result.exit_code})}
            error = None if result.exit_code == 0 else command_ending(result)
            spans[f"command {name}"] = _Span("EVALUATOR", name, ran, error=error)
    return spans


def _longest_text(values: Sequence[object]) -> int:
    """The limit for each text at which a whole trace still fits into one request."""
    lengths, most = [len(value) for value in values if isinstance(value, str)], MOST_CHARACTERS
    while most > _SHORTEST_LIMIT and sum(min(length, most) for length in lengths) > _TRACE_CHARACTERS:
        most //= 2
    return most


def _context(trace_id: str, span_id: str) -> SpanContext:
    return SpanContext(int(trace_id, 16), int(span_id, 16), False, TraceFlags(TraceFlags.SAMPLED))


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
