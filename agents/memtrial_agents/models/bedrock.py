"""Amazon Bedrock, through boto3's Converse."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from memtrial_agents.core.template import with_secrets
from memtrial_agents.models.base import (
    Exchange,
    Model,
    ModelConfig,
    ModelReply,
    Question,
    Tool,
    is_about_the_content,
    rejection,
)
from memtrial_agents.protocol import Refused, TimedOut, ToolCall, Unavailable
from memtrial_agents.usercode.threads import DaemonThreads
from memtrial_memory import InputError, MemtrialError

# Bedrock reserves quota for the most that a reply could take, so a limit is always sent.
_DEFAULT_MAX_TOKENS = 4096
_ANSWER_TOOL = "answer"
# Models differ in what they take, and new ones keep arriving, so "auto" tries these in order rather than keep a list.
_WAYS = ("schema", "tool", "none")
_LACKS_THE_WAY = {
    "schema": re.compile(r"output_?config|output.format|textFormat|schema|structured output", re.I),
    "tool": re.compile(r"tool", re.I),
}
_SPENT_QUOTA = re.compile(r"per day|daily", re.I)


class BedrockModelConfig(ModelConfig):
    """A model on Amazon Bedrock, called with the usual AWS credentials."""

    type: Literal["bedrock"] = "bedrock"
    region: str | None = None
    """The AWS region. The default is AWS_REGION."""
    profile: str | None = None
    """The AWS profile to use."""
    structured: Literal["auto", "schema", "tool", "none"] = "auto"
    """How the answer's shape is enforced. "auto" tries the others in this order."""

    price_list: ClassVar[str | None] = "aws"

    def open_client(self, concurrency: int = 8, timeout: float = 120) -> Model:
        return BedrockModel(self, concurrency, timeout)


def bedrock_client(region: str | None, profile: str | None, connections: int, timeout: float) -> Any:
    """A client that never retries by itself: botocore would send a timed-out request again."""
    import boto3
    from botocore import exceptions
    from botocore.config import Config

    config = Config(
        max_pool_connections=connections, retries={"total_max_attempts": 1}, connect_timeout=10, read_timeout=timeout
    )
    region = region or os.environ.get("AWS_REGION") or None
    try:
        return boto3.Session(profile_name=profile, region_name=region).client("bedrock-runtime", config=config)
    except exceptions.NoRegionError:
        raise InputError('Bedrock needs a region. Write region = "us-east-1", or set AWS_REGION.') from None
    except (exceptions.BotoCoreError, ValueError) as error:
        raise InputError(f"Cannot set up Bedrock: {error}") from None


def bedrock_failure(error: Exception, has_answered: bool) -> MemtrialError:
    """What one of botocore's errors means for a run."""
    from botocore import exceptions

    if isinstance(error, exceptions.ReadTimeoutError):
        return TimedOut("No reply before the timeout.")
    if isinstance(error, exceptions.ConnectionError | exceptions.HTTPClientError):
        return Unavailable(str(error))
    if not isinstance(error, exceptions.ClientError):
        return Refused(f"Check the AWS credentials and settings. {error}")
    code, explanation = error.response["Error"].get("Code"), error.response["Error"].get("Message", "")
    status = error.response["ResponseMetadata"]["HTTPStatusCode"]
    message = f"{code}: {explanation}"
    if code == "ServiceQuotaExceededException" or (status == 429 and _SPENT_QUOTA.search(explanation)):
        return Refused(f"The quota is spent. {message}")
    if status in (408, 424, 429) or status >= 500:
        return Unavailable(message, throttled=status == 429)
    if code == "ValidationException":
        return rejection(message, has_answered)
    return Refused(f"Check the credentials, the region and the model's id. {message}")


class BedrockModel:
    def __init__(self, config: BedrockModelConfig, concurrency: int, timeout: float) -> None:
        self._config = config
        self._extra = with_secrets(config.extra, scheme="Bearer ")
        self._client = bedrock_client(config.region, config.profile, concurrency, timeout)
        self._threads = DaemonThreads()
        self._way = _WAYS[0] if config.structured == "auto" else config.structured
        self._has_answered = False

    async def ask(self, question: Question) -> ModelReply:
        from botocore import exceptions

        way = self._way if question.schema else "none"
        request = self._request(question, way)
        try:
            response = await self._threads.run(lambda: self._client.converse(**request))
        except (exceptions.BotoCoreError, exceptions.ClientError) as error:
            if not self._can_fall_back(way, str(error)):
                raise bedrock_failure(error, self._has_answered) from None
            if self._way == way:
                self._way = _WAYS[_WAYS.index(way) + 1]
            return await self.ask(question)
        self._has_answered = True
        return self._reply(response, forced=way == "tool" and not question.tools)

    @property
    def may_be_compiling(self) -> bool:
        """Bedrock can take minutes over a schema that is new to it."""
        return self._way == "schema" and not self._has_answered

    async def close(self) -> None:
        self._threads.close()
        self._client.close()

    def _can_fall_back(self, way: str, error: str) -> bool:
        unsettled = self._config.structured == "auto" and way != "none" and (self._way != way or not self._has_answered)
        is_invalid = "ValidationException" in error and not is_about_the_content(error)
        return unsettled and is_invalid and bool(_LACKS_THE_WAY[way].search(error))

    def _request(self, question: Question, way: str) -> dict[str, Any]:
        config = self._config
        sampling = {"temperature": config.temperature, "topP": config.top_p}
        request: dict[str, Any] = {
            "modelId": config.model,
            "system": [{"text": question.system}] if question.system.strip() else [],
            "messages": [
                {"role": "user", "content": [{"text": question.user}]},
                *(message for exchange in question.exchanges for message in _messages(exchange)),
            ],
            "inferenceConfig": {"maxTokens": config.max_tokens or _DEFAULT_MAX_TOKENS}
            | {name: value for name, value in sampling.items() if value is not None},
        }
        if self._extra:
            request["additionalModelRequestFields"] = self._extra
        if way == "schema":
            structure = {"jsonSchema": {"name": "answer", "schema": json.dumps(question.schema)}}
            request["outputConfig"] = {"textFormat": {"type": "json_schema", "structure": structure}}
        if question.tools:  # forcing the answer tool would rule these out
            request["toolConfig"] = {"tools": [_tool_spec(tool) for tool in question.tools]}
        elif way == "tool":
            answer = Tool(_ANSWER_TOOL, "Give the answer.", question.schema or {})
            request["toolConfig"] = {"tools": [_tool_spec(answer)], "toolChoice": {"tool": {"name": _ANSWER_TOOL}}}
        return request

    def _reply(self, response: Mapping[str, Any], forced: bool) -> ModelReply:
        blocks = response.get("output", {}).get("message", {}).get("content", [])
        calls = [
            ToolCall(block["toolUse"]["name"], block["toolUse"]["input"]) for block in blocks if "toolUse" in block
        ]
        answers = [call for call in calls if forced and call.name == _ANSWER_TOOL]
        texts = [json.dumps(call.arguments, ensure_ascii=False) for call in answers] or [
            block["text"] for block in blocks if "text" in block
        ]
        thoughts = (block.get("reasoningContent", {}).get("reasoningText", {}).get("text", "") for block in blocks)
        usage = response.get("usage", {})
        cached, written = usage.get("cacheReadInputTokens"), usage.get("cacheWriteInputTokens")
        return ModelReply(
            "".join(texts),
            # Bedrock leaves cached tokens out of inputTokens.
            usage["inputTokens"] + (cached or 0) + (written or 0) if "inputTokens" in usage else None,
            usage.get("outputTokens"),
            [call for call in calls if call not in answers],
            cached_tokens=cached,
            cache_write_tokens=written,
            model=self._config.model,
            reasoning="".join(thoughts),
            cut_off=response.get("stopReason") in ("max_tokens", "model_context_window_exceeded"),
            message=blocks,
        )


def _messages(exchange: Exchange) -> list[dict[str, Any]]:
    said: list[Any] = [{"text": exchange.text}]
    answer: list[Any] = [{"text": exchange.user}]
    if exchange.results:
        said = exchange.reply.message
        ids = [block["toolUse"]["toolUseId"] for block in said if "toolUse" in block]
        results = zip(ids, exchange.results, strict=True)
        answer = [{"toolResult": {"toolUseId": id, "content": [{"text": text or "(empty)"}]}} for id, text in results]
    return [{"role": "assistant", "content": said}, {"role": "user", "content": answer}]


def _tool_spec(tool: Tool) -> dict[str, Any]:
    description = tool.description or tool.name
    return {"toolSpec": {"name": tool.name, "description": description, "inputSchema": {"json": tool.parameters}}}
