"""memtrial's own engine as a system."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from memtrial_agents.systems.base import MemorySystem, Remembered, Session
from memtrial_memory import Memory
from memtrial_memory.internal import not_one_of

_OPTIONS = ("embedder",)


class EngineSystem(MemorySystem):
    """Each message is a belief."""

    packages: ClassVar[tuple[str, ...]] = ("memtrial",)

    def __init__(self, options: dict[str, Any], folder: Path) -> None:
        self._memory = Memory.open(folder / "memory.db", embedder=options.get("embedder"))

    @classmethod
    def calls_a_model(cls, options: Mapping[str, Any]) -> bool:
        for name in (name for name in options if name not in _OPTIONS):
            raise ValueError(not_one_of(name, _OPTIONS))
        return False

    def add(self, session: Session, scope: dict[str, str]) -> None:
        for message in session.messages:
            self._memory.believe(message.id, message.content)

    def search(self, query: str, scope: dict[str, str], k: int) -> list[Remembered]:
        return [Remembered(hit.text, [hit.key]) for hit in self._memory.recall(query, k, strengthen=False)]

    def entries(self, scope: dict[str, str]) -> list[Remembered]:
        return [Remembered(belief.text, [belief.key]) for belief in self._memory.beliefs()]

    def close(self) -> None:
        self._memory.close()
