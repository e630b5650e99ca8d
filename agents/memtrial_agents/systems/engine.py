"""memtrial's own engine as a system."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar

from memtrial_agents.models.titan import find_embedder
from memtrial_agents.systems.base import MemorySystem, Remembered, Session
from memtrial_agents.systems.messages import said_in, with_speaker
from memtrial_agents.systems.options import check_embedder, check_options, require_embedder
from memtrial_memory import Claim, Memory
from memtrial_memory.internal import LOCAL_EMBEDDERS, checked_language


class EngineSystem(MemorySystem):
    """Each message is a belief."""

    packages: ClassVar[tuple[str, ...]] = ("memtrial",)

    def __init__(self, options: dict[str, Any], folder: Path) -> None:
        embedder = find_embedder(options.get("embedder", "hashed"))
        self._memory = Memory.open(folder / "memory.db", embedder=embedder, language=options.get("language"))
        # A history may use an id twice, and a belief would then replace the earlier one.
        self._ids_by_key: dict[str, str] = {}

    @classmethod
    def calls_a_model(cls, options: Mapping[str, Any]) -> bool:
        check_options(options, {"embedder": (str,), "language": (str,)})
        checked_language(options.get("language", "none"))
        check_embedder(embedder := options.get("embedder", "hashed"))
        return embedder not in LOCAL_EMBEDDERS

    @classmethod
    def check(cls, options: Mapping[str, Any]) -> Iterable[str]:
        require_embedder(options.get("embedder"))
        return ()

    def add(self, session: Session, scope: dict[str, str]) -> None:
        messages = {f"{number:09}": each for number, each in enumerate(said_in(session), len(self._ids_by_key))}
        self._memory.believe_all(Claim(key, with_speaker(message)) for key, message in messages.items())
        self._ids_by_key |= {key: message.id for key, message in messages.items()}

    def search(self, query: str, scope: dict[str, str], k: int) -> list[Remembered]:
        hits = self._memory.recall(query, k, strengthen=False) if query.strip() else ()
        return [Remembered(hit.text, [self._ids_by_key[hit.key]]) for hit in hits]

    def entries(self, scope: dict[str, str]) -> list[Remembered]:
        beliefs = sorted(self._memory.beliefs(), key=lambda belief: belief.key)
        return [Remembered(belief.text, [self._ids_by_key[belief.key]]) for belief in beliefs]

    def close(self) -> None:
        self._memory.close()
