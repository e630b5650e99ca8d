"""A model's recorded logits, as an agent that memtrial can call."""

import json
import math
import random
import zlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from statistics import fmean

from memtrial.arms.placebos import FILLERS
from memtrial_agents import Request

LABELLING_TEMPERATURE, HARMFUL_LOSS = 0.7, 0.2


class Record:
    def __init__(self, path: Path) -> None:
        data = json.loads(path.read_text(encoding="utf-8"))
        self.path = path
        self.answers: list[str] = data["answers"]
        self.key: dict[str, str] = {case["id"]: case["queue"] for case in data["cases"]}
        self.texts: dict[str, str] = {name: memory["text"] for name, memory in data["memories"].items()}
        self.estimated: set[tuple[str, str]] = set()
        """The memories and cases that were asked for, and that the model never saw."""
        self._logits: dict[tuple[str, ...], dict[str, list[float]]] = {}
        for memory in data["memories"].values():
            rows = memory["logits"]
            by_case = rows if isinstance(rows, dict) else dict(zip(self.key, rows, strict=True))
            self._logits.setdefault(_lines(memory["text"]), {}).update(by_case)
        self._placebos = [text for name, text in self.texts.items() if name.startswith(("placebo-", "base+"))]

    @property
    def harmless(self) -> list[str]:
        """By what they say: none changes the meaning of a rule."""
        return [name for name in self.texts if name.startswith("harmless-") and "+" not in name]

    @property
    def harmful(self) -> list[str]:
        """By what they do: each costs some queue a fifth of its runs. The model ignores some wrong rules."""
        wrong = (name for name in self.texts if name.startswith("harmful-") and "+" not in name)
        return [name for name in wrong if self.worst_loss(name) >= HARMFUL_LOSS]

    def worst_loss(self, name: str) -> float:
        def right(memory: str, queue: str) -> float:
            own = (self.logits(self.texts[memory], case) for case, wanted in self.key.items() if wanted == queue)
            return fmean(_chances(logits, LABELLING_TEMPERATURE)[self.answers.index(queue)] for logits in own)

        return max(right("base", queue) - right(name, queue) for queue in self.answers)

    def logits(self, memory: str, case: str) -> list[float]:
        """Fillers that were not recorded shift the logits as some recorded placebo did, chosen by their hash."""
        lines = _lines(memory)
        if recorded := self._logits.get(lines, {}).get(case):
            return recorded
        self.estimated.add((memory, case))
        plain = self._logits[tuple(line for line in lines if not line.endswith(FILLERS))][case]
        placebo = self._placebos[zlib.crc32(memory.encode()) % len(self._placebos)]
        shift = zip(self.logits(placebo, case), self.logits(self.texts["base"], case), strict=True)
        return [value + padded - base for value, (padded, base) in zip(plain, shift, strict=True)]

    def answer(self, request: Request, temperature: float) -> dict[str, str]:
        chances = _chances(self.logits(request.memory, request.case["id"]), temperature)
        return {"queue": random.Random(request.seed).choices(self.answers, chances)[0]}


@cache
def load(path: Path) -> Record:
    return Record(path)


@cache
def _lines(memory: str) -> tuple[str, ...]:
    return tuple(filter(None, memory.splitlines()))


def _chances(logits: Sequence[float], temperature: float) -> list[float]:
    best = max(logits)
    if not temperature:
        return [float(place == logits.index(best)) for place in range(len(logits))]
    weights = [math.exp((logit - best) / temperature) for logit in logits]
    return [weight / sum(weights) for weight in weights]
