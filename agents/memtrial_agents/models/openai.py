"""Any server that speaks OpenAI's chat completions."""

import json
import os
import re
from typing import Any, Literal
from urllib.parse import urlsplit

from memtrial_agents.core.config import SecretReference, ValuesOrReferences, WebAddress
from memtrial_agents.core.http import Endpoint, is_loopback
from memtrial_agents.core.secrets import resolve_secret, resolve_secrets
from memtrial_agents.core.template import with_secrets
from memtrial_agents.models.base import (
    Exchange,
    Model,
    ModelConfig,
    ModelReply,
    Question,
    is_about_the_content,
    rejection,
)
from memtrial_agents.protocol import Refused, ToolCall, Unavailable
from memtrial_memory import InputError

OPENAI_URL = "https://api.openai.com/v1"
# What memtrial adds by itself, and how a server that lacks it says so.
_OPTIONAL_FIELDS = {
    "response_format": re.compile(r"response_format|json_schema|structured output|mime.?type", re.I),
    "seed": re.compile(r"\bseed\b"),
}


class OpenAIModelConfig(ModelConfig):
    """A model behind any server that speaks OpenAI's chat completions."""

    type: Literal["openai"] = "openai"
    base_url: WebAddress | None = None
    """The server's address. The default is OPENAI_BASE_URL, else OpenAI's own."""
    api_key: SecretReference | None = None
    """The key, as env:NAME or ssm:/path. Without it, OPENAI_API_KEY goes to OpenAI, OPENAI_BASE_URL or loopback."""
    headers: ValuesOrReferences = {}
    """Further HTTP headers."""
    structured: Literal["auto", "schema", "none"] = "auto"
    """Whether to send a JSON Schema for the answer. "auto" leaves it out beside tools, or if it is refused."""

    def open_client(self, concurrency: int = 8, timeout: float = 120) -> Model:
        return OpenAIModel(self)


class OpenAIModel:
    def __init__(self, config: OpenAIModelConfig) -> None:
        self._config = config
        base = resolve_secret(config.base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI_URL).rstrip("/")
        key = _api_key(config, base)
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        parts = urlsplit(base)
        url = parts._replace(path=parts.path.removesuffix("/chat/completions") + "/chat/completions").geturl()
        self._endpoint = Endpoint(url, headers | resolve_secrets(config.headers))
        self._extra = with_secrets(config.extra, scheme="Bearer ")
        self._limit_field = "max_completion_tokens" if base == OPENAI_URL else "max_tokens"
        self._droppable = {"seed", "response_format"} if config.structured == "auto" else {"seed"}
        self._dropped: set[str] = set()
        self._has_answered = False

    async def ask(self, question: Question) -> ModelReply:
        body = {name: value for name, value in self._body(question).items() if name not in self._dropped}
        response = await self._endpoint.post(body | self._extra, question.traceparent)
        if response.status < 400:
            reply = self._reply(response.text)
            self._has_answered = True
            return reply
        if self._adapt(body, response.text):
            return await self.ask(question)
        raise rejection(response.summary, self._has_answered)

    async def close(self) -> None:
        await self._endpoint.close()

    def _adapt(self, body: dict[str, Any], error: str) -> bool:
        """Leave out what the server lacks, and say whether this request would now be sent differently."""
        if not self._has_answered and not is_about_the_content(error):  # settled early, so both arms are asked alike
            self._dropped |= {name for name in self._droppable & body.keys() if _OPTIONAL_FIELDS[name].search(error)}
            if "max_completion_tokens" in error:
                self._limit_field = "max_completion_tokens"
        renamed = "max_tokens" in body and self._limit_field != "max_tokens"
        return renamed or bool(self._dropped & body.keys())

    def _body(self, question: Question) -> dict[str, Any]:
        config = self._config
        body: dict[str, Any] = {
            "model": config.model,
            "messages": [
                {"role": "system", "content": question.system},
                {"role": "user", "content": question.user},
                *(message for exchange in question.exchanges for message in _messages(exchange)),
            ],
            "temperature": config.temperature,
            "top_p": config.top_p,
            self._limit_field: config.max_tokens,
            "seed": None if question.seed is None else question.seed % 2**31,  # some servers take no more
        }
        # Given both, vLLM and Ollama force JSON text and so call no tool, and Gemini 2.5 refuses.
        if question.schema and (config.structured == "schema" or (config.structured == "auto" and not question.tools)):
            schema = {"name": "answer", "strict": True, "schema": question.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        if question.tools:
            body["tools"] = [{"type": "function", "function": tool.to_data()} for tool in question.tools]
        return {name: value for name, value in body.items() if value is not None}

    def _reply(self, text: str) -> ModelReply:
        try:
            completion = json.loads(text)
            message = completion["choices"][0]["message"]
            content = message.get("content") or message.get("refusal") or ""
            if isinstance(content, list):
                content = "".join(part.get("text") or "" for part in content)
            functions = [call["function"] for call in message.get("tool_calls") or ()]
            usage = completion.get("usage") or {}
            input_tokens, output_tokens = usage.get("prompt_tokens"), usage.get("completion_tokens")
            if input_tokens is not None and output_tokens is not None:
                # Some servers count reasoning in the total alone.
                output_tokens = max(output_tokens, (usage.get("total_tokens") or 0) - input_tokens)
            return ModelReply(
                content,
                input_tokens,
                output_tokens,
                [ToolCall.parse(function["name"], function.get("arguments")) for function in functions],
                reasoning_tokens=(usage.get("completion_tokens_details") or {}).get("reasoning_tokens"),
                cached_tokens=(usage.get("prompt_tokens_details") or {}).get("cached_tokens"),
                cache_write_tokens=(usage.get("prompt_tokens_details") or {}).get("cache_write_tokens"),
                model=self._config.model,
                reasoning=str(message.get("reasoning_content") or message.get("reasoning") or ""),
                cut_off=completion["choices"][0].get("finish_reason") == "length",
                message=message,
            )
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            # The model did not write the envelope, so a broken one is no wrong answer.
            if self._has_answered or '"error"' in text:
                raise Unavailable(f"The server's answer is not a chat completion: {text}") from None
            raise Refused(f"Check base_url. The server's answer is not a chat completion: {text}") from None


def _messages(exchange: Exchange) -> list[dict[str, Any]]:
    if not exchange.results:
        return [{"role": "assistant", "content": exchange.text}, {"role": "user", "content": exchange.user}]
    message = {name: value for name, value in exchange.reply.message.items() if value or name == "content"}
    calls = [call | {"id": call.get("id") or f"call_{place}"} for place, call in enumerate(message["tool_calls"])]
    results = zip(calls, exchange.results, strict=True)
    return [
        message | {"role": "assistant", "tool_calls": calls},
        *({"role": "tool", "tool_call_id": call["id"], "content": result} for call, result in results),
    ]


def _api_key(config: OpenAIModelConfig, base: str) -> str | None:
    if config.api_key:
        return resolve_secret(config.api_key)
    # OPENAI_API_KEY goes only where it was meant to go. Any other host needs `api_key`.
    meant_for_it = base in (OPENAI_URL, os.environ.get("OPENAI_BASE_URL", "").rstrip("/")) or is_loopback(base)
    if meant_for_it and os.environ.get("OPENAI_API_KEY"):
        return resolve_secret("env:OPENAI_API_KEY")
    if base == OPENAI_URL:
        raise InputError('OpenAI needs a key. Set OPENAI_API_KEY, or write api_key = "env:NAME".')
    return None
