"""Which model judges evidence and answers in the chat."""

import os
from pathlib import Path

from memtrial.location import suite_file
from memtrial.suite.file import read_settings
from memtrial_agents.core.config import Price
from memtrial_agents.models.base import MODEL_TYPES, ModelConfig
from memtrial_memory import InputError


def chosen_model(
    named: str | None = None, suite: Path | None = None, price: tuple[float, float] | None = None
) -> ModelConfig | None:
    """The one that --model or MEMTRIAL_MODEL names, else the suite's [model], else none."""
    if named := named or os.environ.get("MEMTRIAL_MODEL"):
        provider, _, name = named.partition(":")
        if provider not in MODEL_TYPES or not name:
            raise InputError(f'Write the model as openai:NAME or bedrock:ID, not "{named}".')
        model: ModelConfig | None = MODEL_TYPES.validate({"type": provider, "model": name})
    else:
        model = read_settings(file).model if (file := suite_file(suite)).is_file() else None
    return model.model_copy(update={"price": Price(input=price[0], output=price[1])}) if model and price else model
