"""What talks to an agent or a model."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from memtrial_agents.protocol import Refused, Reply, Request, ToolCall, Unavailable
from memtrial_memory.internal import MovedModules

if TYPE_CHECKING:
    from memtrial_agents.chat import Chat, Turn
    from memtrial_agents.core.config import Price
    from memtrial_agents.core.secrets import resolve_secret
    from memtrial_agents.http_handler import HttpHandler
    from memtrial_agents.models.bedrock import BedrockModelConfig
    from memtrial_agents.models.judge import ModelJudge
    from memtrial_agents.models.openai import OpenAIModelConfig
    from memtrial_agents.models.titan import TitanEmbedder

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
    "BedrockModelConfig": "models.bedrock",
    "Chat": "chat",
    "HttpHandler": "http_handler",
    "ModelJudge": "models.judge",
    "OpenAIModelConfig": "models.openai",
    "Price": "core.config",
    "TitanEmbedder": "models.titan",
    "Turn": "chat",
    "resolve_secret": "core.secrets",
}
_MOVED = {
    "memtrial_agents.attempt": ["memtrial_agents.core.attempt"],
    "memtrial_agents.config": [
        "memtrial_agents.core.config",
        "memtrial_agents.models.bedrock",
        "memtrial_agents.models.openai",
        *(f"memtrial_agents.callers.adapters.{name}" for name in ("command", "http", "model", "python")),
    ],
    "memtrial_agents.judge": ["memtrial_agents.models.judge"],
    "memtrial_agents.prompt": ["memtrial_agents.models.prompt"],
    "memtrial_agents.secrets": ["memtrial_agents.core.secrets"],
    "memtrial_agents.titan": ["memtrial_agents.models.titan"],
}
sys.meta_path.append(MovedModules(_MOVED))


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
