"""Records SmolLM2-1.7B on the second task: python -m benchmarks.recorded.record DATA

It needs torch and transformers, and goes on where it stopped. A desk's name starts with a token of its own, so one
forward pass gives the chance of every answer at any temperature.
"""

import json
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from memtrial.arms.blocks import Block
from memtrial.arms.placebos import FILLERS, placebo
from memtrial.sources import read_memory

from .answers import load
from .replay import RESTAURANTS, replay
from .restaurants import DESKS, MEMORIES, PROMPT, Caller, callers

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
_CALLERS_A_BATCH = 48


class Scorer:
    def __init__(self) -> None:
        self._tokenizer = AutoTokenizer.from_pretrained(MODEL)
        self._model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
        tokens = [self._tokenizer.encode(f" {desk}")[0] for desk in DESKS]
        assert len(set(tokens)) == len(DESKS)
        self._desks = self._model.lm_head.weight[tokens]
        self._prompt: list[int] = []
        self._cache: Any = None

    def logits(self, memory: str, cases: Sequence[Caller]) -> Iterator[tuple[str, list[float]]]:
        with torch.inference_mode():
            self._read(self._tokenizer.encode(PROMPT.format(memory=memory.rstrip())))
            alike = sorted(cases, key=lambda case: case.text)
            for start in range(0, len(alike), _CALLERS_A_BATCH):
                batch = alike[start : start + _CALLERS_A_BATCH]
                scores = self._scores([tuple(self._tokenizer.encode(f" {case.text}\nDesk:")) for case in batch])
                for case, row in zip(batch, (scores - scores.amax(1, keepdim=True)).tolist(), strict=True):
                    yield case.id, [round(value, 2) for value in row]

    def _read(self, prompt: list[int]) -> None:
        """From where it differs from the last one."""
        same = next((at for at, pair in enumerate(zip(prompt, self._prompt, strict=False)) if pair[0] != pair[1]), 0)
        if same:
            self._cache.crop(same - len(self._prompt))
        read = self._model.model(torch.tensor([prompt[same:]]), past_key_values=self._cache if same else None)
        self._prompt, self._cache = prompt, read.past_key_values

    def _scores(self, tails: Sequence[tuple[int, ...]]) -> Any:
        """The callers follow the prompt as a tree, so that those who start alike share the work."""
        nodes = sorted({tail[:end] for tail in tails for end in range(1, len(tail) + 1)})
        ancestors = torch.tensor([[node[: len(other)] == other for other in nodes] for node in nodes])
        visible = torch.cat([torch.ones(len(nodes), len(self._prompt)), ancestors], 1)
        states = self._model.model(
            torch.tensor([[node[-1] for node in nodes]]),
            attention_mask=visible.log()[None, None],
            position_ids=visible.sum(1).long()[None] - 1,
            past_key_values=self._cache,
        ).last_hidden_state
        self._cache.crop(-len(nodes))
        return states[0, list(map(nodes.index, tails))] @ self._desks.T


def padded(text: str) -> list[str]:
    """The product's own placebos of a memory."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "memory.md")
        path.write_text(text, encoding="utf-8")
        version = read_memory(path).version
    block = Block(version.id, version, range(len(version.entries)))
    return [placebo(block, number).text for number in range(1, len(FILLERS) + 1)]


def wanted(cases: Sequence[Caller]) -> Iterator[tuple[str, str, Sequence[Caller]]]:
    yield from ((name, text, cases) for name, text in MEMORIES.items())
    yield from ((f"base+{number}", text, cases) for number, text in enumerate(padded(MEMORIES["base"]), 1))
    # A trial pads the edit itself for only a few cases, so one at temperature 0 shows which to record.
    for name in list(MEMORIES)[1:]:
        replay(RESTAURANTS, name, 0, 0)
        asked = {case for _, case in load(RESTAURANTS).estimated}
        if own := [case for case in cases if case.id in asked]:
            yield from ((f"{name}+{number}", text, own) for number, text in enumerate(padded(MEMORIES[name]), 1))


def _best(logits: list[float]) -> str:
    return DESKS[logits.index(0)]


@click.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
def main(data: Path) -> None:
    cases, scorer = callers(data), Scorer()
    head = {"model": MODEL, "answers": DESKS, "cases": [{"id": case.id, "queue": case.desk} for case in cases]}
    memories = json.loads(RESTAURANTS.read_text(encoding="utf-8"))["memories"] if RESTAURANTS.exists() else {}
    for name, text, own in wanted(cases):
        if name not in memories:
            logits = dict(scorer.logits(text, own))
            memories[name] = {"text": text, "logits": logits}
            RESTAURANTS.write_text(json.dumps(head | {"memories": memories}, separators=(",", ":")), encoding="utf-8")
            print(name, sum(_best(logits[case.id]) == case.desk for case in own), "right of", len(own), flush=True)


if __name__ == "__main__":
    main()
