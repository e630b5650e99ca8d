"""Mem0, kept inside one folder and made to raise its failures.

By itself it logs many of them and carries on, so that a broken model looks like a user who said nothing of note.
"""

import json
import logging
import os
import re
import threading
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from memtrial_agents.core.secrets import redactor
from memtrial_agents.models.titan import find_embedder
from memtrial_agents.systems.clients import Meter, patiently
from memtrial_memory import InputError, ModelError
from memtrial_memory.internal import LOCAL_EMBEDDERS, excerpt

T = TypeVar("T")

_DATES = re.compile(r"(?s)(.*\n## Observation Date\n)[\d-]+(\n\n## Current Date\n)[\d-]+")
_setting_up = threading.Lock()
_local_model = threading.Lock()  # a tokenizer may not be shared by threads
_widths: dict[str, int] = {}


class _Failure(BaseException):
    """It passes through Mem0's `except Exception`."""


class _RaiseFailures(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        is_expected = "spaCy is not installed" in message or record.name.startswith("mem0.llms")  # those raise
        if re.match(r"(?i)[^:]*(fail|error)", message) and not is_expected:
            raise _Failure(f"Mem0 logged a failure, and would have gone on. {message}")


class GuardedMem0:
    def __init__(self, config: Mapping[str, Any], folder: Path, infers: bool) -> None:
        self.meter = Meter()
        self.day: date | None = None
        """That of the conversation which is being added."""
        with _setting_up:
            _import_mem0(folder.parent)
            try:
                self._memory = self._open(config, folder, infers)
            except ValidationError as error:  # its own text quotes a part of the input, which may be a part of a key
                first = error.errors()[0]
                raise InputError(f"Mem0 refuses {'.'.join(map(str, first['loc']))}: {first['msg']}.") from None
            except _Failure as failure:
                raise ModelError(str(failure)) from None
            except Exception as error:
                raise InputError(f"Mem0 cannot start with these options. {type(error).__name__}: {error}") from None
        if infers:
            self.meter.watch(getattr(self._memory.llm, "client", None))
            self._generate, self._memory.llm.generate_response = self._memory.llm.generate_response, self._extract

    def call(self, method: str, *arguments: Any, **named: Any) -> list[dict[str, Any]]:
        try:
            return list(getattr(self._memory, method)(*arguments, **named)["results"])
        except _Failure as failure:
            raise ModelError(str(failure)) from None

    def close(self) -> None:
        self._memory.vector_store.client.close()
        self._memory.close()

    def _open(self, options: Mapping[str, Any], folder: Path, infers: bool) -> Any:
        from mem0 import Memory
        from mem0.configs.base import MemoryConfig
        from mem0.embeddings.configs import EmbedderConfig

        config = {name: value for name, value in options.items() if name != "embedder"}
        if not infers:  # Mem0 makes a client even so, and wants a key for it
            config["llm"] = {"provider": "openai", "config": {"api_key": "unused"}}
        elif "openai_base_url" in config.get("llm", {}).get("config", {}):
            os.environ.pop("OPENROUTER_API_KEY", None)  # or the history would go to OpenRouter, and not there
        embedder = _Embedder(options.get("embedder", {}), self.meter)
        store = {"path": str(folder / "qdrant"), "embedding_model_dims": embedder.width}
        config |= {"vector_store": {"provider": "qdrant", "config": store}, "history_db_path": f"{folder}/history.db"}
        checked = MemoryConfig(**config)
        checked.embedder = EmbedderConfig.model_construct(provider="memtrial", config={"model": embedder})
        return Memory(checked)

    def _extract(self, messages: list[dict[str, str]], **named: Any) -> Any:
        if self.day:  # as on the day itself. Mem0 takes no date, and would read "yesterday" against today
            dated = _DATES.sub(rf"\g<1>{self.day}\g<2>{self.day}", messages[-1]["content"], count=1)
            messages = [*messages[:-1], messages[-1] | {"content": dated}]
        reply = _or_fail("Mem0's model", lambda: self._generate(messages=messages, **named))
        # It is not asked again, since in production Mem0 would lose this conversation.
        if not _is_an_extraction(reply):
            said = excerpt(redactor()(repr(reply)), 300)  # blanked first, since a cut could halve a secret
            raise _Failure(
                'Mem0\'s model did not reply with {"memory": [{"text": ...}]}, and Mem0 would have stored nothing. '
                f"Check the model, its max_tokens and the instructions. It said: {said}"
            )
        return reply


class _Embedder:
    """It has the methods of Mem0's embedders."""

    def __init__(self, option: str | Mapping[str, Any], meter: Meter) -> None:
        key, shared = json.dumps(option, sort_keys=True), is_local(option)
        self._inner = _shared_embedder(key) if shared else _new_embedder(option)
        self._turn: AbstractContextManager[Any] = (
            _local_model if shared and not isinstance(option, str) else nullcontext()
        )
        if not shared:
            meter.watch(getattr(self._inner, "client", None))
        # The store must know it first, and a model's settings need not say it.
        self.width = _widths[key] = _widths.get(key) or len(self.embed("width", "search"))

    def embed(self, text: str, memory_action: str | None = None) -> Any:
        with self._turn:
            return _or_fail("Mem0's embedder", lambda: self._inner.embed(text, memory_action))

    def embed_batch(self, texts: list[str], memory_action: str = "add") -> Any:
        with suppress(Exception), self._turn:  # not every server takes a batch
            if len(vectors := self._inner.embed_batch(texts, memory_action)) == len(texts):
                return vectors
        return [self.embed(text, memory_action) for text in texts]


class _OwnEmbedder:
    def __init__(self, name: str) -> None:
        self._embedder = find_embedder(name)

    def embed(self, text: str, memory_action: str | None) -> Any:
        return self.embed_batch([text], memory_action)[0]

    def embed_batch(self, texts: list[str], memory_action: str | None) -> Any:
        import numpy as np

        return np.asarray(self._embedder.embed(texts), float).tolist()


def is_local(embedder: str | Mapping[str, Any]) -> bool:
    """Whether it runs in this process."""
    if isinstance(embedder, str):
        return embedder in LOCAL_EMBEDDERS
    is_served = "huggingface_base_url" in embedder.get("config", {})
    return embedder.get("provider") in ("huggingface", "fastembed") and not is_served


def given_embedder(config: Any) -> Any:
    """Mem0's factory calls this for the provider "memtrial"."""
    return config.model


@cache
def _import_mem0(home: Path) -> None:
    """On import it reads these variables, and writes to its home."""
    os.environ.update(MEM0_TELEMETRY="false", MEM0_DIR=str(home / "mem0"))
    os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", ORT_DISABLE_TELEMETRY="1")
    from mem0.utils.factory import EmbedderFactory

    EmbedderFactory.provider_to_class["memtrial"] = f"{__name__}.{given_embedder.__name__}"
    logging.getLogger("mem0").setLevel(logging.WARNING)
    logging.getLogger("mem0").addHandler(_RaiseFailures())


def _new_embedder(option: str | Mapping[str, Any]) -> Any:
    from mem0.utils.factory import EmbedderFactory

    if isinstance(option, str):
        return _OwnEmbedder(option)
    return EmbedderFactory.create(option.get("provider", "openai"), option.get("config", {}), None)


@cache
def _shared_embedder(option: str) -> Any:
    """Mem0 would load the model again for each user."""
    return _new_embedder(json.loads(option))


def _or_fail(what: str, call: Callable[[], T]) -> T:
    try:
        return patiently(what, call)
    except ModelError as error:
        raise _Failure(str(error)) from None


def _is_an_extraction(reply: object) -> bool:
    """It reads the reply as Mem0 does."""
    from mem0.memory.utils import extract_json, remove_code_blocks

    text = remove_code_blocks(reply)
    for candidate in (text, extract_json(text)):
        with suppress(ValueError, RecursionError):
            found = json.loads(candidate, strict=False)
            memories = found.get("memory") if isinstance(found, dict) else None
            return isinstance(memories, list) and all(
                isinstance(each, dict) and isinstance(each.get("text"), str) for each in memories
            )
    return False
