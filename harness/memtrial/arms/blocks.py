"""The memory that an agent is given for a case."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from memtrial.arms.embedding import remembering
from memtrial.suite.agents import Agent
from memtrial_memory import Entry, Version
from memtrial_memory.internal import Selector, content_hash, render


@dataclass(frozen=True, eq=False)
class Block:
    """Two blocks have the same id exactly when the agent cannot tell them apart, whichever versions they are from."""

    id: str
    version: Version
    ordinals: Sequence[int]
    rendered: bool = True
    """False when the agent retrieves for itself: it is given the version in its own store, and no text."""

    @property
    def pieces(self) -> list[str]:
        return list(render(self.version, self.ordinals)) if self.rendered else []

    @property
    def text(self) -> str:
        if self.rendered and len(self.ordinals) == len(self.version.entries):
            return self.version.text
        return "".join(self.pieces)

    @property
    def entries(self) -> tuple[Entry, ...]:
        if len(self.ordinals) == len(self.version.entries):
            return self.version.entries
        return tuple(self.version.entries[ordinal] for ordinal in self.ordinals)


class BlockBuilder:
    """Makes one agent's blocks from one version."""

    def __init__(self, agent: Agent, version: Version) -> None:
        self._agent = agent
        self._version = version
        embedder = agent.delivery.embedder
        self._selector = Selector(version, agent.delivery.always, remembering(embedder) if embedder else None)
        self._blocks: dict[Sequence[int], Block] = {}

    def block(self, case: Mapping[str, str]) -> Block:
        delivery = self._agent.delivery
        scope = {name: case[column] for name, column in delivery.scope.items()}
        ordinals: Sequence[int]
        if delivery.delivery == "recall":
            query = "\n".join(case[column] for column in delivery.query)
            ordinals = tuple(self._selector.recall(query, delivery.top_k, scope))
        else:
            visible = self._selector.visible(scope)
            ordinals = tuple(visible) if scope else visible
        if ordinals not in self._blocks:
            self._blocks[ordinals] = self._new_block(ordinals)
        return self._blocks[ordinals]

    def _new_block(self, ordinals: Sequence[int]) -> Block:
        if self._agent.delivery.delivery == "agent":
            return Block(content_hash("store", self._version.id), self._version, ordinals, rendered=False)
        # A model sees the text alone. Other agents are handed the entries too.
        entries = [] if self._agent.prompt else [self._entry_hashes[ordinal] for ordinal in ordinals]
        return Block(content_hash("".join(render(self._version, ordinals)), entries), self._version, ordinals)

    @cached_property
    def _entry_hashes(self) -> list[str]:
        return [
            content_hash(entry.key, entry.text, entry.source, entry.headings, dict(entry.metadata))
            for entry in self._version.entries
        ]


def to_spans(ordinals: Sequence[int]) -> list[list[int]]:
    """Ascending ordinals as half-open ranges."""
    spans: list[list[int]] = []
    for ordinal in ordinals:
        if spans and spans[-1][1] == ordinal:
            spans[-1][1] += 1
        else:
            spans.append([ordinal, ordinal + 1])
    return spans


def from_spans(spans: Sequence[Sequence[int]]) -> Sequence[int]:
    ranges = [range(start, stop) for start, stop in spans]
    return ranges[0] if len(ranges) == 1 else tuple(ordinal for each in ranges for ordinal in each)
