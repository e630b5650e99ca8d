"""An agent that is a model, with a prompt and perhaps tools whose results the suite scripts."""

import json
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from memtrial_agents.callers.agent_types import AgentConfig, AgentSpec
from memtrial_agents.core.attempt import combined
from memtrial_agents.core.command_line import require_columns
from memtrial_agents.core.config import JsonTable, newer
from memtrial_agents.core.environment import variables
from memtrial_agents.core.extract import without_reasoning
from memtrial_agents.core.template import fill, placeholders
from memtrial_agents.models.base import Exchange, Model, ModelConfig, ModelReply, Question
from memtrial_agents.models.bedrock import BedrockModel, BedrockModelConfig
from memtrial_agents.models.openai import OpenAIModelConfig
from memtrial_agents.models.prompt import Prompt, case_message
from memtrial_agents.protocol import Adapter, Crash, Reply, Request, RunState, ToolCall, with_partial
from memtrial_agents.usercode.functions import UserCode
from memtrial_memory import InputError, MemtrialError
from memtrial_memory.internal import not_one_of


class PromptSettings(ModelConfig, AgentConfig):
    """An agent that is a model, with a prompt that memtrial puts together."""

    prompt: str | None = None
    """A file with the system prompt. The memory goes where it says {{memory}}, or else after it."""
    tools: str | None = None
    """A JSON file of tools that the model may call. The calls are graded, never executed."""
    tool_results: JsonTable = newer({})
    """For each tool, what a call of it gives back. A list has one result for each call, and its last is repeated."""
    max_steps: int = newer(10, ge=1, le=100)
    """With `tool_results`: how often the model may be asked for one message. To need more is a wrong answer."""

    def open_adapter(self, spec: AgentSpec, code: UserCode) -> Adapter:
        assert spec.prompt is not None
        return ModelAdapter(self.open_client(spec.concurrency, spec.timeout), spec.prompt, self)

    def check_against_suite(self, where: str, columns: Sequence[str], delivery: str) -> None:
        if delivery in ("agent", "files"):
            what = "retrieve for itself" if delivery == "agent" else "read files"
            raise InputError(f'{where}: a model cannot {what}. Use delivery = "block" or "recall".')
        names = placeholders(self.tool_results)
        require_columns(f"{where}.tool_results", names, columns)
        for name in sorted(name for name in names if not name.startswith(("case.", "arguments."))):
            raise InputError(f"{where}.tool_results: write {{{{case.COLUMN}}}} or {{{{arguments.NAME}}}}, not {name}.")

    def check_tools(self, where: str, tools: Sequence[str]) -> None:
        for name in (name for name in self.tool_results if name not in tools):
            problem = not_one_of(name, tools) if tools else 'name the file of tools too, with tools = "tools.json".'
            raise InputError(f"{where}.tool_results: {problem}")
        for name in (name for name in tools if self.tool_results and self.tool_results.get(name, []) == []):
            raise InputError(f'{where}.tool_results: "{name}" has no result. Add one, such as {name} = "done".')

    def opening(self, prompt: Prompt, memory: str, case: Mapping[str, str], first: str | None) -> tuple[str, str]:
        """The system message and the user's first. `first` is None if the case is no conversation."""
        if self.tool_results:  # the model learns those columns only by calling a tool
            scripted = placeholders(self.tool_results) - {"case.id"}
            case = {column: text for column, text in case.items() if f"case.{column}" not in scripted}
        if first is None:
            return prompt.system(memory), case_message(case)
        about = case_message({column: text for column, text in case.items() if text and column != "id"})
        return prompt.system(memory) + (f"\n\nAbout this conversation:\n{about}" if about else ""), first

    def fingerprint_settings(self) -> dict[str, Any]:
        """The prompt and the tools count by their text, and a new key makes no new agent."""
        settings = super().fingerprint_settings()
        return {name: value for name, value in settings.items() if name not in ("prompt", "tools", "api_key")}

    def prompt_files(self) -> tuple[str | None, str | None]:
        return self.prompt, self.tools

    def priced_model(self, reported: str | None) -> tuple[str | None, str | None]:
        return self.model, self.price_list


class OpenAIConfig(OpenAIModelConfig, PromptSettings):
    """A model behind an OpenAI-compatible API."""

    def fingerprint_settings(self) -> dict[str, Any]:
        return super().fingerprint_settings() | {"base_url": self.base_url or os.environ.get("OPENAI_BASE_URL")}

    def default_variables(self) -> list[str]:
        return [] if self.api_key or self.base_url else ["OPENAI_API_KEY"]


class BedrockConfig(BedrockModelConfig, PromptSettings):
    """A model on Amazon Bedrock."""

    def fingerprint_variables(self) -> dict[str, str]:
        """boto3 takes the region and the address from the first of each list that is set."""
        region = {} if self.region else variables("AWS_REGION", "AWS_DEFAULT_REGION", "AWS_PROFILE")
        address = variables("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_ENDPOINT_URL")
        chosen = {
            name: next(iter(found.values())) for name, found in (("region", region), ("address", address)) if found
        }
        return super().fingerprint_variables() | chosen

    def why_slow_at_first(self, adapter: Adapter) -> str | None:
        assert isinstance(adapter, ModelAdapter) and isinstance(adapter.model, BedrockModel)
        is_compiling = adapter.prompt.schema and adapter.model.may_be_compiling
        return "Bedrock may still be compiling the answer's schema." if is_compiling else None


class ModelAdapter:
    def __init__(self, model: Model, prompt: Prompt, config: PromptSettings) -> None:
        self.model = model
        self.prompt = prompt
        self._config = config

    async def call(self, request: Request, state: RunState) -> Reply:
        first = request.messages[0]["content"] if state.is_conversation else None
        system, user = self._config.opening(self.prompt, request.memory, request.case, first)
        question = Question(system, user, self.prompt.schema, self.prompt.tools, request.seed, request.traceparent)
        history: list[Exchange] = state.history
        if history:
            history[-1] = replace(history[-1], user=request.message)
        steps: list[ModelReply] = []
        try:
            while len(steps) < self._config.max_steps:
                steps.append(
                    reply := await self.model.ask(replace(question, exchanges=history) if history else question)
                )
                if not (reply.tool_calls and self._config.tool_results) or reply.cut_off:
                    history.append(Exchange(reply))
                    return _as_one(steps)
                made = Counter(call.name for exchange in history for call in exchange.reply.tool_calls)
                results = []
                for call in reply.tool_calls:
                    results.append(self._result(call, made[call.name], request.case))
                    made[call.name] += 1
                history.append(Exchange(reply, results))
                state.tool_results += results
            raise Crash(f"The model was still calling tools after {len(steps)} steps, which is its max_steps.")
        except MemtrialError as error:
            raise (with_partial(error, _as_one(steps)) if steps else error) from None

    async def close(self) -> None:
        await self.model.close()

    def _result(self, call: ToolCall, earlier_calls: int, case: Mapping[str, str]) -> str:
        script = self._config.tool_results.get(call.name, {"error": "There is no such tool."})
        template = script[min(earlier_calls, len(script) - 1)] if isinstance(script, list) else script
        given = call.arguments if isinstance(call.arguments, Mapping) else {}
        arguments = {name: given.get(name.removeprefix("arguments."), "") for name in placeholders(template)}
        result = fill(template, {**arguments, "case": case})
        return result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)


def _as_one(steps: Sequence[Reply]) -> Reply:
    """What a model says beside a tool call reaches the user too."""
    if len(steps) == 1:
        return steps[0]
    # Once they are joined, nothing would show where a step's reasoning begins, if the chat template opened it.
    said = [without_reasoning(step.output) for step in steps]
    kept = [
        step if text == step.output.strip() else replace(step, reasoning=step.reasoning or step.output)
        for step, text in zip(steps, said, strict=True)
    ]
    return combined(kept, "\n\n".join(filter(None, said)))
