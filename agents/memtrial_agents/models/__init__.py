"""Chat models behind one small interface."""

from memtrial_agents.core.config import ModelConfig, OpenAIModelConfig
from memtrial_agents.models.base import Model, Tool

__all__ = ["Tool", "open_model"]  # a pickle from 0.1.0 looks for Tool here


def open_model(config: ModelConfig, concurrency: int = 8, timeout: float = 120) -> Model:
    """Resolve the model's secrets and get ready to call it. Nothing is sent yet."""
    if isinstance(config, OpenAIModelConfig):
        from memtrial_agents.models.openai import OpenAIModel

        return OpenAIModel(config)
    from memtrial_agents.models.bedrock import BedrockModel

    return BedrockModel(config, concurrency, timeout)
