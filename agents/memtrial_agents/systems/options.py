"""Checks that the built-in systems share."""

from collections.abc import Collection, Mapping
from importlib.util import find_spec
from typing import Any

from memtrial_agents.core.config import no_literal_secrets_in
from memtrial_agents.models.titan import EMBEDDERS
from memtrial_memory.internal import missing_extra, not_one_of


def check_options(options: Mapping[str, Any], kinds: Mapping[str, tuple[type, ...]]) -> None:
    """A misspelt option would be a change that is never tested. Raises ValueError."""
    words = {str: "text", dict: "a table", bool: "true or false", float: "a number", int: "a number"}
    for name, value in options.items():
        if name not in kinds:
            raise ValueError(not_one_of(name, kinds))
        if type(value) not in kinds[name]:
            raise ValueError(f"{name} must be {' or '.join(dict.fromkeys(words[kind] for kind in kinds[name]))}.")
    no_literal_secrets_in(dict(options))


def check_embedder(name: str, otherwise: str = "") -> None:
    if name not in EMBEDDERS:
        raise ValueError(f"the embedder {not_one_of(name, EMBEDDERS)} {otherwise}".strip())


def require_extra(what: str, extra: str, modules: Collection[str]) -> None:
    if not all(map(find_spec, modules)):
        raise missing_extra(what, extra)


def require_embedder(embedder: object) -> None:
    if embedder == "minilm":
        require_extra("The minilm embedder", "embeddings", ("onnxruntime", "tokenizers", "huggingface_hub"))
