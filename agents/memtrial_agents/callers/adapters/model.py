"""An agent that is one call to a model."""

import os
from collections.abc import Sequence
from typing import Any

from memtrial_agents.callers.agent_types import AgentConfig, AgentSpec
from memtrial_agents.core.environment import variables
from memtrial_agents.models.base import Model, ModelConfig, Question
from memtrial_agents.models.bedrock import BedrockModel, BedrockModelConfig
from memtrial_agents.models.openai import OpenAIModelConfig
from memtrial_agents.models.prompt import Prompt, case_message
from memtrial_agents.protocol import Adapter, Reply, Request
from memtrial_agents.usercode.functions import UserCode
from memtrial_memory import InputError


class PromptSettings(ModelConfig, AgentConfig):
    """An agent that is one call to a model, with a prompt that memtrial puts together."""

    prompt: str | None = None
    """A file with the system prompt. The memory goes where it says {{memory}}, or else after it."""
    tools: str | None = None
    """A JSON file of tools that the model may call. The calls are graded, never executed."""

    def open_adapter(self, spec: AgentSpec, code: UserCode) -> Adapter:
        assert spec.prompt is not None
        return ModelAdapter(self.open_client(spec.concurrency, spec.timeout), spec.prompt)

    def check_against_suite(self, where: str, columns: Sequence[str], retrieves: bool) -> None:
        if retrieves:
            raise InputError(f'{where}: a model cannot retrieve for itself. Use delivery = "block" or "recall".')

    def fingerprint_settings(self) -> dict[str, Any]:
        """The prompt and the tools count by their text, and a new key makes no new agent."""
        settings = super().fingerprint_settings()
        return {name: value for name, value in settings.items() if name not in ("prompt", "tools", "api_key")}

    def prompt_files(self) -> tuple[str | None, str | None]:
        return self.prompt, self.tools

    def priced_model(self, reported: str | None) -> tuple[str | None, str | None]:
        return self.model, self.price_list


class OpenAIConfig(OpenAIModelConfig, PromptSettings):
    """One call to a model behind an OpenAI-compatible API."""

    def fingerprint_settings(self) -> dict[str, Any]:
        return super().fingerprint_settings() | {"base_url": self.base_url or os.environ.get("OPENAI_BASE_URL")}

    def default_variables(self) -> list[str]:
        return [] if self.api_key or self.base_url else ["OPENAI_API_KEY"]


class BedrockConfig(BedrockModelConfig, PromptSettings):
    """One call to a model on Amazon Bedrock."""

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
    def __init__(self, model: Model, prompt: Prompt) -> None:
        self.model = model
        self.prompt = prompt

    async def call(self, request: Request) -> Reply:
        system, user = self.prompt.system(request.memory), case_message(request.case)
        question = Question(system, user, self.prompt.schema, self.prompt.tools, request.seed, request.traceparent)
        return await self.model.ask(question)

    async def close(self) -> None:
        await self.model.close()
