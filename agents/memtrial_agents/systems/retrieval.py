"""What a system retrieved for one run. It is stored with the run, as JSON under these names."""

import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from memtrial_agents.systems.base import Remembered


class Retrieval(NamedTuple):
    hits: Sequence[Remembered]
    seconds: float
    build: str
    """The key of the build that was searched."""
    scope: Mapping[str, str]
    """Whose memory that was. Erasure finds the run by it."""

    def to_json(self) -> str:
        return json.dumps(self._asdict(), ensure_ascii=False)


@lru_cache(maxsize=256)
def read_retrieval(stored: str) -> Retrieval:
    data = json.loads(stored)
    return Retrieval(**data | {"hits": tuple(Remembered(text, tuple(ids)) for text, ids in data["hits"])})
