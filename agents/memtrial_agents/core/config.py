"""The settings of each type of agent and model, as a suite file gives them."""

import json
import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal
from urllib.parse import parse_qsl, urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from memtrial_agents.core.secrets import SECRET_NAME, is_reference

# Narrower than SECRET_NAME, since in a body or an argument a plain "key" or "token" is usually data.
_CREDENTIAL = re.compile(r"(?i)(?:(?:api|access|auth|secret)[-_]?(?:key|token)|password|secret|authorization)$")


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)


def _reference(value: str) -> str:
    if not is_reference(value):
        raise ValueError('write "env:NAME" or "ssm:/path" here, never the secret itself')
    return value


def _no_literal_secrets(values: dict[str, str]) -> dict[str, str]:
    for name, value in values.items():
        if SECRET_NAME.search(name):
            _require_reference(name, value)
    return values


def _require_reference(name: str, value: str) -> None:
    if not is_reference(value.rpartition(" ")[2]):
        raise ValueError(f'{name} looks like a secret: write "env:NAME" or "ssm:/path", or "Bearer env:NAME"')


def _web_address(url: str) -> str:
    if is_reference(url):
        return url
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("write an address that starts with http:// or https://")
    if "@" in parts.netloc or any(SECRET_NAME.search(name) for name, _ in parse_qsl(parts.query)):
        raise ValueError('the address holds a secret: send it in a header, or write the whole address as "env:NAME"')
    return url


def _target(target: str) -> str:
    if not re.fullmatch(r".+:[^\W\d][\w.]*", target):
        raise ValueError('write "path/to/file.py:function" or "package.module:function"')
    return target


def _json_table(table: dict[str, Any]) -> dict[str, Any]:
    try:
        json.dumps(table, allow_nan=False)
    except (TypeError, ValueError):
        raise ValueError("JSON has no dates, nan or inf: put such a value in quotes") from None
    _no_literal_secrets(
        {name: text for name, text in _strings_in(table) if _CREDENTIAL.search(name) and "{{" not in text}
    )
    return table


def _strings_in(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else ((name, child) for child in value):
            yield from _strings_in(child, key)


def _arguments(words: list[str]) -> list[str]:
    for word, following in zip(words, [*words[1:], ""], strict=True):
        flag, _, value = word.partition("=")
        if flag.startswith("-") and _CREDENTIAL.search(flag) and (value or following)[:1] not in ("", "-"):
            raise ValueError(f'{flag} looks like a secret: have the program read it from env = {{ NAME = "env:NAME" }}')
    return words


JsonTable = Annotated[dict[str, Any], AfterValidator(_json_table)]
SecretReference = Annotated[str, AfterValidator(_reference)]
ValuesOrReferences = Annotated[dict[str, str], AfterValidator(_no_literal_secrets)]
WebAddress = Annotated[str, AfterValidator(_web_address)]
Target = Annotated[str, AfterValidator(_target)]


class Price(Settings):
    """US dollars for a million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached: float | None = Field(None, ge=0)


class ModelSettings(Settings):
    """No sampling setting is sent unless it is given here, since some models refuse them."""

    model: str = Field(min_length=1)
    temperature: float | None = Field(None, ge=0)
    top_p: float | None = Field(None, gt=0, le=1)
    max_tokens: int | None = Field(None, gt=0)
    extra: JsonTable = {}
    """Further fields for the provider, sent as they are."""
    price: Price | None = None
    """For the chat's daily cap. An agent's `price` is a setting of its trial, and does not arrive here."""


class OpenAIModelConfig(ModelSettings):
    type: Literal["openai"] = "openai"
    base_url: WebAddress | None = None
    api_key: SecretReference | None = None
    headers: ValuesOrReferences = {}
    structured: Literal["auto", "schema", "none"] = "auto"


class BedrockModelConfig(ModelSettings):
    type: Literal["bedrock"] = "bedrock"
    region: str | None = None
    profile: str | None = None
    structured: Literal["auto", "schema", "tool", "none"] = "auto"


ModelConfig = OpenAIModelConfig | BedrockModelConfig


class PromptSettings(Settings):
    prompt: str | None = None
    """A file with the system prompt."""
    tools: str | None = None
    """A JSON file of tools that the model may call. The calls are graded, never executed."""


class HookSettings(Settings):
    """For `delivery = "agent"`: `setup(version)` returns a handle, and `teardown(handle)` removes it."""

    setup: Target | None = None
    teardown: Target | None = None


class OpenAIConfig(OpenAIModelConfig, PromptSettings):
    pass


class BedrockConfig(BedrockModelConfig, PromptSettings):
    pass


class PythonConfig(HookSettings):
    type: Literal["python"] = "python"
    target: Target


class CommandConfig(HookSettings):
    type: Literal["command"] = "command"
    command: Annotated[list[str], AfterValidator(_arguments)] = Field(min_length=1)
    env: ValuesOrReferences = {}


class HttpConfig(HookSettings):
    type: Literal["http"] = "http"
    url: WebAddress
    headers: ValuesOrReferences = {}
    body: JsonTable | None = None
    """A template whose strings may hold {{memory}}, {{case.COLUMN}} and the request's other names."""
    answer_path: str | None = None


AgentConfig = PythonConfig | OpenAIConfig | BedrockConfig | CommandConfig | HttpConfig
AGENT_TYPES: dict[str, type[AgentConfig]] = {
    "python": PythonConfig,
    "openai": OpenAIConfig,
    "bedrock": BedrockConfig,
    "command": CommandConfig,
    "http": HttpConfig,
}
MODEL_TYPES: dict[str, type[ModelConfig]] = {"openai": OpenAIModelConfig, "bedrock": BedrockModelConfig}
