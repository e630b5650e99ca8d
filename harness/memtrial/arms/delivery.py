"""How a version of the memory becomes what each case is given."""

from itertools import takewhile
from typing import Protocol

from memtrial.arms.blocks import Block
from memtrial.arms.embedding import caching_embedder
from memtrial.arms.rendering import BlockHasher, Renderer
from memtrial.arms.systems import Systems, SystemView
from memtrial.sources.system import is_system
from memtrial.suite.agents import Agent
from memtrial.suite.cases import Case
from memtrial_agents.workspace.memory_files import NOTES
from memtrial_memory import InputError, Version
from memtrial_memory.internal import Selector, Spans, content_hash


class MemoryView(Protocol):
    def view(self, case: Case) -> Block:
        """What the agent is given for this case."""


def open_view(agent: Agent, version: Version, systems: Systems | None = None) -> MemoryView:
    """Deliver a version as the agent's [memory] settings say."""
    if is_system(version):
        if not systems:
            raise InputError("This command takes a memory of entries, and not a memory system.")
        return SystemView(systems, agent, version)
    return OwnStoreView(version) if agent.retrieves else BlockBuilder(agent, version)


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
        self._renderer = Renderer(version)
        # A model sees the text alone. Other agents are handed the entries too.
        self._hasher = BlockHasher(self._renderer, version, with_entries=not agent.prompt)
        self._blocks: dict[Spans, Block] = {}
        # Notes on how files are saved come first, and are nothing to an agent that is given text.
        notes = takewhile(lambda entry: entry.source == NOTES, () if agent.delivery.as_files else version.entries)
        self._notes = len(list(notes))

    def view(self, case: Case) -> Block:
        delivery = self._agent.delivery
        scope = {name: case.columns[column] for name, column in delivery.scope.items()}
        if (query := delivery.query_for(case.columns)) is not None:
            ordinals = Spans.of(self._selector.recall(query, delivery.top_k, scope))
        else:
            ordinals = Spans.of(self._selector.visible(scope))
        if self._notes:
            ordinals = Spans.of([ordinal for ordinal in ordinals if ordinal >= self._notes])
        if (block := self._blocks.get(ordinals)) is None:
            block = Block(self._hasher.id(ordinals), self._version, ordinals, True, self._renderer, delivery.as_files)
            self._blocks[ordinals] = block
        return block
