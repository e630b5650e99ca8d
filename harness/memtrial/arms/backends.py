"""How a version of the memory becomes what each case is given."""

from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

from memtrial.arms.blocks import Block
from memtrial.arms.embedding import caching_embedder
from memtrial.suite.agents import Agent
from memtrial.suite.cases import Case
from memtrial_memory import Version
from memtrial_memory.internal import Selector, content_hash, render


class MemoryView(Protocol):
    def view(self, case: Case) -> Block:
        """What the agent is given for this case."""


class MemoryBackend(Protocol):
    """It serves one agent."""

    def open(self, version: Version) -> MemoryView: ...

    def close(self) -> None:
        """Free whatever `open` has set up. The blocks stay usable."""


class DeliveryBackend:
    """Delivers a version as the agent's [memory] settings say."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent

    def open(self, version: Version) -> MemoryView:
        return OwnStoreView(version) if self._agent.retrieves else BlockBuilder(self._agent, version)

    def close(self) -> None:
        """It holds nothing. An agent's own store is set up and torn down by its caller, where the agent runs."""


class OwnStoreView:
    """The agent retrieves for itself, so every case is given the whole version, and no text."""

    def __init__(self, version: Version) -> None:
        self._block = Block(content_hash("store", version.id), version, range(len(version.entries)), rendered=False)

    def view(self, case: Case) -> Block:
        return self._block


class BlockBuilder:
    """Renders the entries that are in a case's scope: all of them, or those that recall picks."""

    def __init__(self, agent: Agent, version: Version) -> None:
        self._agent = agent
        self._version = version
        embedder = agent.delivery.embedder
        self._selector = Selector(version, agent.delivery.always, caching_embedder(embedder) if embedder else None)
        self._blocks: dict[Sequence[int], Block] = {}

    def view(self, case: Case) -> Block:
        delivery = self._agent.delivery
        scope = {name: case.columns[column] for name, column in delivery.scope.items()}
        ordinals: Sequence[int]
        if (query := delivery.query_for(case.columns)) is not None:
            ordinals = tuple(self._selector.recall(query, delivery.top_k, scope))
        else:
            visible = self._selector.visible(scope)
            ordinals = tuple(visible) if scope else visible
        if ordinals not in self._blocks:
            self._blocks[ordinals] = self._new_block(ordinals)
        return self._blocks[ordinals]

    def _new_block(self, ordinals: Sequence[int]) -> Block:
        # A model sees the text alone. Other agents are handed the entries too.
        entries = [] if self._agent.prompt else [self._entry_hashes[ordinal] for ordinal in ordinals]
        return Block(content_hash("".join(render(self._version, ordinals)), entries), self._version, ordinals)

    @cached_property
    def _entry_hashes(self) -> list[str]:
        return [
            content_hash(entry.key, entry.text, entry.source, entry.headings, dict(entry.metadata))
            for entry in self._version.entries
        ]
