"""An agent that is one call to a model."""

import os
from collections.abc import Sequence
from typing import Any

from memtrial_agents.callers.agent_types import AgentConfig, AgentSpec
from memtrial_agents.models.base import Model, ModelConfig, Question
from memtrial_agents.models.bedrock import BedrockModelConfig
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


class ModelAdapter:
    def __init__(self, model: Model, prompt: Prompt) -> None:
        self._model = model
        self._prompt = prompt

    async def call(self, request: Request) -> Reply:
        system, user = self._prompt.system(request.memory), case_message(request.case)
        question = Question(system, user, self._prompt.schema, self._prompt.tools, request.seed, request.traceparent)
        return await self._model.ask(question)

    async def close(self) -> None:
        await self._model.close()
