"""A stored run as a trace, in OpenInference form.

The spans are made directly, with no tracer. So their ids and times are the stored ones, no sampler or limit from the
environment drops any, and an agent's own tracer in this process never sees them.
"""

import json
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from typing import NamedTuple

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, Status, StatusCode, TraceFlags

from memtrial.arms.placebos import Placebo
from memtrial.results import Trial
from memtrial.trials.case_result import CaseResult
from memtrial.trials.runs import Run
from memtrial_agents.core.secrets import redactor
from memtrial_agents.models.prompt import case_message
from memtrial_memory.internal import content_hash, excerpt, storable

MOST_CHARACTERS = 50_000
MOST_DOCUMENTS = 50
_BATCH_BYTES = 2_000_000  # collectors often refuse a request above 4 MB
_BATCH_TRACES = 100
_JSON = "application/json"
_PROVIDERS = {"openai": "openai", "bedrock": "aws"}

Attributes = dict[str, str | int | float | None]


class Trace(NamedTuple):
    case: CaseResult
    run: Run

    @property
    def id(self) -> str:
        return self.run.result.id

    @property
    def span_ids(self) -> dict[str, str]:
        """By kind. The root's is the one that the agent was given as its parent."""
        agent, attempt = self.case.item.agent, self.run.attempt
        retrieved = not agent.retrieves
        asked_a_model = bool(agent.prompt or attempt.model) or attempt.tokens.total is not None
        children = [kind for kind, present in (("RETRIEVER", retrieved), ("LLM", asked_a_model)) if present]
        return {"AGENT": self.id[:16]} | {kind: content_hash(self.id, kind)[:16] for kind in children}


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
        describe = {"AGENT": self._agent, "RETRIEVER": _retrieval, "LLM": _model}
        ids = trace.span_ids
        return [self._span(trace, kind, ids, *describe[kind](trace)) for kind in ids]

    def _span(self, trace: Trace, kind: str, ids: Mapping[str, str], name: str, given: Attributes) -> ReadableSpan:
        attempt = trace.run.attempt
        start = trace.run.result.started_at * 1000
        end = start if kind == "RETRIEVER" else start + round(attempt.seconds * 1e9)  # memory is chosen before a call
        if kind == "LLM":
            start = min(start + 1000, end)  # viewers sort by start, and this came second
        failed = attempt.status != "answered" and kind != "RETRIEVER"
        attributes = {
            key: self._clean(value) if isinstance(value, str) else value
            for key, value in {"openinference.span.kind": kind, **given}.items()
            if value is not None
        }
        return ReadableSpan(
            self._clean(name),
            _context(trace.id, ids[kind]),
            None if kind == "AGENT" else _context(trace.id, ids["AGENT"]),
            self._resource,
            attributes,
            status=Status(StatusCode.ERROR, excerpt(self._clean(attempt.text), 500))
            if failed
            else Status(StatusCode.OK),
            start_time=start,
            end_time=end,
            instrumentation_scope=self._scope,
        )

    def _clean(self, text: str) -> str:
        text = storable(self._redact(text))
        if (over := len(text) - MOST_CHARACTERS) <= 0:
            return text
        return f"{text[: MOST_CHARACTERS // 2]}\n[{over:,} characters left out]\n{text[-MOST_CHARACTERS // 2 :]}"

    def _agent(self, trace: Trace) -> tuple[str, Attributes]:
        (case, run), trial = trace, self._trial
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
        if isinstance(block := case.item.block_for(run.call), Placebo):
            facts |= {"placebo": run.call.placebo, "fillers": block.fillers}
        return case.agent, {
            "agent.name": case.agent,
            "session.id": f"{trial.id}/{case.agent}/{case.case}",
            "metadata": _json(facts),
            "input.value": _json(dict(case.item.case.columns)),
            "input.mime_type": _JSON,
            "output.value": "\n".join(filter(None, (run.attempt.text, run.attempt.tool_calls))),
        }


def _retrieval(trace: Trace) -> tuple[str, Attributes]:
    item = trace.case.item
    delivery, entries = item.agent.delivery, item.block_for(trace.run.call).entries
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
    if prompt := item.agent.prompt:  # any other agent's prompt is its own, and unknown here
        messages = {
            "system": prompt.system(item.block_for(trace.run.call).text),
            "user": case_message(item.case.columns),
        }
        for number, (role, content) in enumerate(messages.items()):
            prefix = f"llm.input_messages.{number}.message"
            attributes |= {f"{prefix}.role": role, f"{prefix}.content": content}
        attributes["input.value"] = messages["user"]
        settings = config.model_dump(include={"model", "temperature", "top_p", "max_tokens"}, exclude_none=True)
        attributes["llm.invocation_parameters"] = _json(settings)
    if attempt.status == "answered":
        prefix = "llm.output_messages.0.message"
        attributes |= {"output.value": attempt.text, f"{prefix}.role": "assistant", f"{prefix}.content": attempt.text}
        for number, call in enumerate(json.loads(attempt.tool_calls or "[]")):
            function = f"{prefix}.tool_calls.{number}.tool_call.function"
            attributes |= {f"{function}.name": call["name"], f"{function}.arguments": _json(call["arguments"])}
    return name or "model", attributes


def _context(trace_id: str, span_id: str) -> SpanContext:
    return SpanContext(int(trace_id, 16), int(span_id, 16), False, TraceFlags(TraceFlags.SAMPLED))


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
