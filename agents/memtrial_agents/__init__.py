"""What talks to an agent or a model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from memtrial_agents.protocol import Refused, Reply, Request, ToolCall, Unavailable

if TYPE_CHECKING:
    from memtrial_agents.chat import Chat, Turn
    from memtrial_agents.config import BedrockModelConfig, OpenAIModelConfig, Price
    from memtrial_agents.http_handler import HttpHandler
    from memtrial_agents.judge import ModelJudge
    from memtrial_agents.secrets import resolve_secret
    from memtrial_agents.titan import TitanEmbedder

__all__ = [
    "BedrockModelConfig",
    "Chat",
    "HttpHandler",
    "ModelJudge",
    "OpenAIModelConfig",
    "Price",
    "Refused",
    "Reply",
    "Request",
    "TitanEmbedder",
    "ToolCall",
    "Turn",
    "Unavailable",
    "resolve_secret",
]
# Imported on first use, so that an agent which needs only Reply loads no client.
_HOMES = {
    "BedrockModelConfig": "config",
    "Chat": "chat",
    "HttpHandler": "http_handler",
    "ModelJudge": "judge",
    "OpenAIModelConfig": "config",
    "Price": "config",
    "TitanEmbedder": "titan",
    "Turn": "chat",
    "resolve_secret": "secrets",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
