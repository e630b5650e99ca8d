"""Mem0's open-source library as a system. It is imported only in a system's own process."""

import os
import re
from collections.abc import Iterator, Mapping
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar

from memtrial_agents.protocol import Reply
from memtrial_agents.systems.base import MemorySystem, Message, Remembered, Session
from memtrial_agents.systems.mem0_guard import GuardedMem0, is_local
from memtrial_agents.systems.messages import likely_sources, said_in, with_speaker
from memtrial_agents.systems.options import check_embedder, check_options, require_embedder, require_extra
from memtrial_memory import InputError
from memtrial_memory.internal import missing_extra

_CONFIG: dict[str, tuple[type, ...]] = {
    "llm": (dict,),
    "embedder": (dict, str),
    "reranker": (dict,),
    "custom_instructions": (str,),
    "version": (str,),
}
_STORES: dict[str, tuple[type, ...]] = {"vector_store": (dict,), "graph_store": (dict,), "history_db_path": (str,)}
_OF_ADD: dict[str, tuple[type, ...]] = {"infer": (bool,), "prompt": (str,)}
_OF_SEARCH: dict[str, tuple[type, ...]] = {"threshold": (float, int), "rerank": (bool,)}
_OLD_PROMPTS = ("custom_fact_extraction_prompt", "custom_update_memory_prompt", "custom_prompt")
_SCOPES = ("user_id", "agent_id", "run_id")
# Any other role is the user's. Mem0's extraction would pass over a role that it does not know, such as "human".
_ROLES = {
    **dict.fromkeys(("assistant", "ai", "agent", "bot", "model"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function"), "tool"),
}


class Mem0System(MemorySystem):
    """Its options are those of `Memory.from_config`, with a few arguments of `add` and `search`."""

    packages: ClassVar[tuple[str, ...]] = (
        *("memtrial", "mem0ai", "qdrant-client"),
        *("fastembed", "spacy", "en_core_web_sm", "sentence-transformers"),
    )
    variables: ClassVar[tuple[str, ...]] = ("OPENAI_BASE_URL", "OPENAI_API_BASE", "OPENROUTER_API_BASE")
    replaced: ClassVar[tuple[str, ...]] = tuple(_STORES)

    def __init__(self, options: dict[str, Any], folder: Path) -> None:
        _require_packages(options)
        self._of_add = {"infer": True} | _among(options, _OF_ADD)
        self._of_search = {"rerank": "reranker" in options} | _among(options, _OF_SEARCH)
        self._mem0 = GuardedMem0(_among(options, _CONFIG), folder, self._of_add["infer"])
        self._sources: dict[str, list[str]] = {}

    @classmethod
    def calls_a_model(cls, options: Mapping[str, Any]) -> bool:
        for name in (name for name in _OLD_PROMPTS if name in options):
            raise ValueError(f"Mem0 2 ignores {name}. Remove it, or move its text to custom_instructions.")
        check_options(options, _CONFIG | _STORES | _OF_ADD | _OF_SEARCH)
        if isinstance(embedder := options.get("embedder", {}), str):
            check_embedder(embedder, "For one of Mem0's, write a table with its provider and config.")
        for name, part in _among(options, ("llm", "embedder", "reranker")).items():
            if isinstance(part, dict) and (part.keys() - {"provider", "config"} or not _has_a_table(part)):
                raise ValueError(f"{name} takes a provider and a table named config, which holds all its settings.")
        return bool(options.get("infer", True) or not is_local(embedder) or "reranker" in options)

    @classmethod
    def check(cls, options: Mapping[str, Any]) -> Iterator[str]:
        _require_packages(options)
        yield (
            "memtrial replaces Mem0's vector store and history database with a local Qdrant and SQLite in a temporary "
            "folder, and leaves out any graph store. Your own are neither read nor written."
        )
        parts = {"fastembed": "keyword search", "spacy": "entity matching"}
        if off := [f"{part} ({module})" for module, part in parts.items() if not find_spec(module)]:
            yield f"Mem0 runs without its {' and '.join(off)}. Install the packages that you have in production."
        llm = options.get("llm", {})
        is_rerouted = llm.get("provider", "openai") == "openai" and "openai_base_url" not in llm.get("config", {})
        if is_rerouted and options.get("infer", True) and os.environ.get("OPENROUTER_API_KEY"):
            yield "OPENROUTER_API_KEY is set, so Mem0 sends its model's calls to OpenRouter."

    def add(self, session: Session, scope: dict[str, str]) -> Reply:
        self._mem0.day = session.time.date() if session.time else None
        named = (
            _ids(scope) | self._of_add | {"metadata": {"created_at": session.time.isoformat()} if session.time else {}}
        )
        if not named["infer"]:
            for message in said_in(session):
                for added in self._mem0.call("add", [_as_chat(message)], **named):
                    self._sources[added["id"]] = [message.id]
        elif spoken := [each for each in session.messages if _as_chat(each)["role"] in ("user", "assistant")]:
            for added in self._mem0.call("add", list(map(_as_chat, session.messages)), **named):
                self._sources[added["id"]] = likely_sources(added["memory"], spoken)
        return self._mem0.meter.take()

    def search(self, query: str, scope: dict[str, str], k: int) -> list[Remembered]:
        hits = (
            self._mem0.call("search", query, filters=_ids(scope), top_k=k, **self._of_search) if query.strip() else ()
        )
        return list(map(self._remembered, hits))

    def entries(self, scope: dict[str, str]) -> list[Remembered]:
        stored = self._mem0.call("get_all", filters=_ids(scope), top_k=len(self._sources) + 1)
        places = {id: place for place, id in enumerate(self._sources)}  # Mem0 lists them by their random ids
        return list(map(self._remembered, sorted(stored, key=lambda each: places[each["id"]])))

    def close(self) -> None:
        self._mem0.close()

    def _remembered(self, stored: Mapping[str, Any]) -> Remembered:
        return Remembered(stored["memory"], self._sources[stored["id"]])


def _require_packages(options: Mapping[str, Any]) -> None:
    require_extra("A mem0 system", "mem0", ["mem0"])
    try:
        version = metadata.version("mem0ai")
    except metadata.PackageNotFoundError:
        raise missing_extra("A mem0 system", "mem0") from None
    if not re.match(r"2\.(?![01]\.)", version):
        raise InputError(
            f'type = "mem0" needs Mem0 2.2 or a later 2.x, and {version} is installed. For another version, wrap it in '
            'a class of your own, with type = "python".'
        )
    require_embedder(options.get("embedder"))
    if find_spec("spacy") and not find_spec("en_core_web_sm"):
        raise InputError(
            "spaCy is installed without its English model, which Mem0 would download and install during the trial. "
            "Run: python -m spacy download en_core_web_sm"
        )


def _among(options: Mapping[str, Any], names: Any) -> dict[str, Any]:
    return {name: options[name] for name in names if name in options}


def _has_a_table(part: Mapping[str, Any]) -> bool:
    return isinstance(part.get("config", {}), dict)


def _as_chat(message: Message) -> dict[str, str]:
    return {"role": _ROLES.get(message.role.lower(), "user"), "content": with_speaker(message)}


def _ids(scope: Mapping[str, str]) -> dict[str, str]:
    """Mem0 needs one, with no spaces. Users cannot mix whatever it is, since each build has a store of its own."""
    return {name: "_".join(id.split()) for name, id in _among(scope, _SCOPES).items()} or {"user_id": "user"}
