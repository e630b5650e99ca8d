"""Which model judges evidence and answers in the chat."""

import os
from pathlib import Path

from memtrial.location import suite_file
from memtrial.suite.file import read_settings
from memtrial_agents.config import MODEL_TYPES, ModelConfig
from memtrial_memory import InputError


def chosen_model(named: str | None = None, suite: Path | None = None) -> ModelConfig | None:
    """The one that --model or MEMTRIAL_MODEL names, else the suite's [model], else none."""
    if named := named or os.environ.get("MEMTRIAL_MODEL"):
        provider, _, name = named.partition(":")
        if provider not in MODEL_TYPES or not name:
            raise InputError(f'Write the model as openai:NAME or bedrock:ID, not "{named}".')
        return MODEL_TYPES[provider](model=name)
    file = suite_file(suite)
    return read_settings(file).model if file.is_file() else None
